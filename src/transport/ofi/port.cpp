#include "transport/ofi/port.hpp"

#include <rdma/fi_cm.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

#include "base/error.hpp"
#include "base/log.hpp"
#include "transport/fabric.hpp"

namespace tutti::core {
namespace {

/// With more, arrivals would rotate through memory that the cache has dropped. The provider holds the rest.
constexpr std::size_t expected_arrivals = 16;
constexpr std::size_t least_room = 256;
constexpr std::size_t packet_slab = 4 * MiB;

// FI_OPT_MAX_MSG_SIZE and FI_OPT_INJECT_MSG_SIZE, which the library may know though its headers are older.
constexpr int option_max_message = 12;
constexpr int option_max_injection = 16;

/// `open` is given the place for libfabric's pointer.
template <class Object>
void open_object(OfiObject<Object>& object, std::string_view action, auto&& open) {
  Object* opened = nullptr;
  Libfabric::get().check(open(&opened), action);
  object.reset(opened);
}

}  // namespace

OfiPort::OfiPort(OfiInfo info, int ranks)
    : info_(std::move(info)),
      most_expected_(std::clamp<std::size_t>(info_->rx_attr->size, 1, expected_arrivals)),
      peers_(ranks, FI_ADDR_NOTAVAIL) {
  completions_.reserve(most_arrivals_in_pass);
  open_object(fabric_, "open the fabric of " + provider(),
              [&](auto** out) { return library_.fabric(info_->fabric_attr, out, nullptr); });
  open_object(domain_, "open a domain of " + provider(),
              [&](auto** out) { return fi_domain(fabric_.get(), info_.get(), out, nullptr); });
  fi_av_attr table{};
  table.type = info_->domain_attr->av_type == FI_AV_UNSPEC ? FI_AV_TABLE : info_->domain_attr->av_type;
  table.count = peers_.size();
  open_object(address_vector_, fmt::format("make room for {} addresses of {}", ranks, provider()),
              [&](auto** out) { return fi_av_open(domain_.get(), &table, out, nullptr); });
  open_queue();
  open_object(endpoint_, "open an endpoint of " + provider(),
              [&](auto** out) { return fi_endpoint(domain_.get(), info_.get(), out, nullptr); });
  library_.check(fi_ep_bind(endpoint_.get(), &address_vector_->fid, 0), "bind an address vector");
  library_.check(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV), "bind a completion queue");
  library_.check(fi_enable(endpoint_.get()), "enable an endpoint of " + provider());
  read_limits();
  read_address();
  expect_arrivals();
}

void OfiPort::open_queue() {
  fi_cq_attr wanted{};
  wanted.size = info_->tx_attr->size + most_expected_;
  wanted.format = FI_CQ_FORMAT_MSG;
  wanted.wait_obj = FI_WAIT_FD;
  if (fid_cq* queue = nullptr; fi_cq_open(domain_.get(), &wanted, &queue, nullptr) == 0) {
    queue_.reset(queue);
    fid* waited = &queue->fid;
    const bool has_descriptor = fi_control(waited, FI_GETWAIT, &descriptor_) == 0;
    const int armed = has_descriptor ? fi_trywait(fabric_.get(), &waited, 1) : -FI_ENOSYS;
    if (armed == 0 || armed == -FI_EAGAIN) return;
  }
  descriptor_ = -1;
  wanted.wait_obj = FI_WAIT_NONE;
  open_object(queue_, "open a completion queue",
              [&](auto** out) { return fi_cq_open(domain_.get(), &wanted, out, nullptr); });
}

/// The attributes give the most for any kind of transfer, which on EFA is that of remote access.
void OfiPort::read_limits() {
  const auto limit = [&](int option, std::size_t for_any_kind) {
    std::size_t value = for_any_kind;
    std::size_t length = sizeof value;
    const bool is_known = fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, option, &value, &length) == 0;
    return is_known ? std::min(value, for_any_kind) : for_any_kind;
  };
  const std::size_t most = limit(option_max_message, info_->ep_attr->max_msg_size);
  if (most < KiB + sizeof(OfiLabel))
    fail(Status::setting, "libfabric's provider {} takes only {} bytes in a message", provider(), most);
  longest_payload_ = std::min(most - sizeof(OfiLabel), whole_limit);
  longest_injection_ = limit(option_max_injection, info_->tx_attr->inject_size);
}

void OfiPort::read_address() {
  std::size_t length = FI_NAME_MAX;
  address_.resize(length);
  int result = fi_getname(&endpoint_->fid, address_.data(), &length);
  address_.resize(length);
  if (result == -FI_ETOOSMALL) result = fi_getname(&endpoint_->fid, address_.data(), &length);
  library_.check(result, "tell its endpoint's address");
}

void OfiPort::add_peer(Rank peer, const std::string& address) {
  // libfabric is told no length. Text ends where std::string ends it, at the latest.
  if (address.empty() || (address_format() != FI_ADDR_STR && address.size() != address_.size()))
    fail(Status::setting, "rank {} has another kind of libfabric address than this rank", peer);
  const int added = fi_av_insert(address_vector_.get(), address.c_str(), 1, &peers_[peer], 0, nullptr);
  if (added != 1) library_.check(added < 0 ? added : -FI_EADDRNOTAVAIL, fmt::format("address rank {}", peer));
}

void OfiPort::add_slab() {
  Mapping slab(packet_slab);
  slabs_.reserve(slabs_.size() + 1);
  const int mode = info_->domain_attr->mr_mode;
  if ((mode & FI_MR_LOCAL) != 0) {
    // After a fork, an old kernel would give the parent copies of the pages, and leave the device the old
    // ones.
    if (madvise(slab.data(), slab.size(), MADV_DONTFORK) != 0)
      fail_system("keep packets from forked children");
    if ((mode & FI_MR_ALLOCATED) != 0) std::memset(slab.data(), 0, slab.size());
    // The key must differ within the domain, unless the provider picks its own.
    const std::uint64_t key = regions_.size();
    OfiObject<fid_mr> region;
    open_object(region, "register memory (is `ulimit -l` too low?)", [&](auto** out) {
      return fi_mr_reg(domain_.get(), slab.data(), slab.size(), FI_SEND | FI_RECV, 0, key, 0, out, nullptr);
    });
    if ((mode & FI_MR_ENDPOINT) != 0) {
      library_.check(fi_mr_bind(region.get(), &endpoint_->fid, 0), "bind memory to its endpoint");
      library_.check(fi_mr_enable(region.get()), "enable registered memory");
    }
    regions_.push_back(std::move(region));
  }
  slabs_.push_back(std::move(slab));
  slab_used_ = 0;
}

Packet& OfiPort::take(std::size_t payload) {
  const std::size_t room = std::bit_ceil(std::max(payload, least_room));
  Packet*& first = free_[std::countr_zero(room)];
  if (first != nullptr) [[likely]]
    return *std::exchange(first, first->next);
  if (slabs_.empty() || packet_slab - slab_used_ < sizeof(Packet) + room) add_slab();
  auto* packet = new (slabs_.back().data() + slab_used_) Packet{};
  slab_used_ += sizeof(Packet) + room;
  packet->registration = regions_.empty() ? nullptr : fi_mr_desc(regions_.back().get());
  packet->room = room;
  return *packet;
}

void OfiPort::give(Packet& packet) {
  packet.next = std::exchange(free_[std::countr_zero(packet.room)], &packet);
}

ssize_t OfiPort::send(Packet& packet) {
  const std::size_t bytes = sizeof packet.label + packet.size;
  const fi_addr_t peer = peers_[packet.destination];
  if (injects(packet)) return fi_inject(endpoint_.get(), &packet.label, bytes, peer);
  return fi_send(endpoint_.get(), &packet.label, bytes, packet.registration, peer, &packet.context);
}

bool OfiPort::is_in_slab(const void* address) const {
  return std::ranges::any_of(slabs_, [&](const Mapping& slab) {
    return std::bit_cast<std::uintptr_t>(address) - std::bit_cast<std::uintptr_t>(slab.data()) < slab.size();
  });
}

void OfiPort::expect_arrivals() {
  for (; expects_too_few(); ++expected_) {
    Packet& packet = take(longest_payload_);
    packet.destination = -1;
    const ssize_t result = fi_recv(endpoint_.get(), &packet.label, sizeof packet.label + longest_payload_,
                                   packet.registration, FI_ADDR_UNSPEC, &packet.context);
    if (result == 0) continue;
    give(packet);
    if (result == -FI_EAGAIN) return;
    library_.check(result, "receive");
  }
}

std::span<const OfiPort::Completion> OfiPort::complete() {
  completions_.clear();
  const auto add = [&](void* context, std::size_t bytes, int error) {
    auto* packet = static_cast<Packet*>(context);
    if (packet->destination < 0) --expected_;
    completions_.push_back({packet, bytes, error});
  };
  std::array<fi_cq_msg_entry, most_arrivals_in_pass> entries;
  const ssize_t count = fi_cq_read(queue_.get(), entries.data(), entries.size());
  for (ssize_t i = 0; i < count; ++i) add(entries[i].op_context, entries[i].len, 0);
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry failure{};
    const ssize_t found = fi_cq_readerr(queue_.get(), &failure, 0);
    if (found != -FI_EAGAIN) library_.check(found, "tell which operation failed");
    // Some providers negate the code.
    const int error = failure.err == 0 ? FI_EOTHER : std::abs(failure.err);
    if (found > 0) log(LogLevel::debug, "an operation of libfabric failed: {}", library_.strerror(error));
    // An injected packet that fails has no context. Its peer is then found dead, or silent.
    if (found > 0 && is_in_slab(failure.op_context)) add(failure.op_context, 0, error);
  } else if (count < 0 && count != -FI_EAGAIN) {
    library_.check(count, "read its completion queue");
  }
  return completions_;
}

bool OfiPort::arm() {
  fid* waited = &queue_->fid;
  return descriptor_ < 0 || fi_trywait(fabric_.get(), &waited, 1) == 0;
}

void OfiPort::close() {
  // The manual has the endpoint go first, but a provider may refuse that while memory is bound to it.
  if (fid_ep* endpoint = endpoint_.release(); endpoint != nullptr && fi_close(&endpoint->fid) == -FI_EBUSY)
    endpoint_.reset(endpoint);
  regions_.clear();
  endpoint_.reset();
  queue_.reset();
  address_vector_.reset();
  domain_.reset();
  fabric_.reset();
}

}  // namespace tutti::core
