#include "engine/device/device_context.hpp"

#include <cstring>

#include "base/log.hpp"
#include "base/record.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_drain = 5s;
constexpr Duration review_interval = 100ms;

struct LendingDevices {
  std::atomic<int> count = 0;
};

/// Process ids repeat across namespaces.
struct ProcessName {
  std::uint64_t number = hash_text(random_text(32));
};

/// Unmapping may wait for all of a device's streams, so it is put off while tutti holds any of them up.
struct HeldStreams {
  std::mutex mutex;  ///< Held while unmapping, so that no stream is held up meanwhile.
  std::atomic<int> count = 0;
};

class CountedHold final : public StreamHold {
 public:
  CountedHold() {
    const std::scoped_lock lock(held_.mutex);
    ++held_.count;
  }
  ~CountedHold() override {
    stream_hold.reset();
    --held_.count;
  }

  std::unique_ptr<StreamHold> stream_hold;

 private:
  HeldStreams& held_ = per_process<HeldStreams>();
};

/// Unmapping is allowed while the result owns its lock.
std::unique_lock<std::mutex> try_lock_for_unmapping() {
  auto& held = per_process<HeldStreams>();
  std::unique_lock lock(held.mutex, std::try_to_lock);
  if (lock && held.count > 0) lock.unlock();
  return lock;
}

}  // namespace

DeviceContext::DeviceContext(std::unique_ptr<Device> device, Peers& peers, std::size_t most_imports,
                             bool& is_awaited)
    : device_(std::move(device)),
      peers_(peers),
      is_awaited_(is_awaited),
      scratch_(*device_, Device::Side::device),
      pinned_(*device_, Device::Side::pinned),
      most_imports_(most_imports) {
  if (lends()) ++per_process<LendingDevices>().count;
}

DeviceContext::~DeviceContext() {
  if (lends()) --per_process<LendingDevices>().count;
  imports_.leave(*device_);
}

Duration DeviceContext::longest_sleep() {
  return per_process<LendingDevices>().count > 0 ? review_interval : forever;
}

std::unique_ptr<StreamHold> DeviceContext::hold(void* stream) {
  auto counted = std::make_unique<CountedHold>();
  counted->stream_hold = device_->hold(stream);
  return counted->stream_hold ? std::move(counted) : nullptr;
}

bool DeviceContext::may_begin(StreamOrder& order) {
  if (order.earlier_work && order.earlier_work->has_passed()) order.earlier_work.reset();
  is_awaited_ |= order.earlier_work != nullptr;
  return order.earlier_work == nullptr;
}

void DeviceContext::end_call(Request& request) {
  DeviceContext& own = *request.call.device;
  request.on_device.reset();
  request.order = {};
  if (const auto may_unmap = try_lock_for_unmapping()) own.imports_.trim(own.most_imports_);
  own.review(Clock::now());
}

void DeviceContext::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  if (bytes == 0 || to == from) return;
  has_unrecorded_work_ = true;
  device_->copy(to, from, bytes);
}

void DeviceContext::zero(std::span<std::byte> bytes) {
  has_unrecorded_work_ = true;
  device_->zero(bytes.data(), bytes.size());
}

EventId DeviceContext::record_event() {
  if (has_unrecorded_work_) events_.push_back(device_->record(device_->stream()));
  has_unrecorded_work_ = false;
  is_awaited_ |= !events_.empty();
  return reached_ + events_.size();
}

EventId DeviceContext::progress() {
  for (; !events_.empty() && events_.front()->has_passed(); ++reached_) events_.pop_front();
  is_awaited_ |= !events_.empty();
  return reached_;
}

void DeviceContext::drain() noexcept {
  try {
    // One wait is enough for a stream that is stuck.
    const Deadline deadline(progress() < undrained_ ? Duration::zero() : longest_drain);
    undrained_ = record_event();
    while (progress() < undrained_ && !deadline.passed()) deadline.sleep({}, 100us);
    if (reached_ < undrained_)
      warn_once("drain",
                "the device has not finished the work of a failed call, and may yet write its buffers");
  } catch (const std::exception&) {
    // A device that has failed does no more work.
  }
}

DevicePool& DeviceContext::pinned() {
  if (reached_ < undrained_ && progress() < undrained_)
    fail(Status::system, "the device has not finished the work of a failed call");
  return pinned_;
}

std::optional<Export> DeviceContext::describe(Rank peer, Bytes bytes) {
  Export exported{};
  if (!device_->export_bytes(bytes, exported)) return std::nullopt;
  exported.owner = per_process<ProcessName>().number;
  Lent& lent = lent_[exported.base];
  if (lent.exported.id != exported.id) announce_freed(std::exchange(lent, {}));
  lent.exported = exported;
  lent.peers.insert(peer);
  return exported;
}

void DeviceContext::announce_freed(const Lent& lent) {
  // The id keeps these from replacing each other while they wait to be sent.
  for (const Rank peer : lent.peers) {
    peers_.post(peer, {.kind_and_call = kind_and_call(Kind::freed), .context_id = lent.exported.id},
                {reinterpret_cast<const char*>(&lent.exported), sizeof lent.exported});
  }
}

void DeviceContext::note_freed(Bytes payload) {
  Export exported{};
  if (payload.size() != sizeof exported) return;
  std::memcpy(&exported, payload.data(), sizeof exported);
  per_process<Imports>().retire(exported);
}

void DeviceContext::review(Clock::time_point now) {
  if (now < next_review_) return;
  next_review_ = now + review_interval / 2;
  try {
    std::erase_if(lent_, [&](const auto& entry) {
      if (device_->is_allocated(entry.second.exported)) return false;
      announce_freed(entry.second);
      return true;
    });
  } catch (const DeviceFault&) {
    // The next call on the device reports it.
  }
  const auto may_unmap = try_lock_for_unmapping();
  if (!may_unmap) return;
  imports_.trim(most_imports_);
  std::erase_if(lenders_, [&](const auto& lender) {
    return (peers_.is_gone(lender.first) || peers_.said_goodbye(lender.first)) &&
           imports_.leave(*device_, lender.second);
  });
  std::erase_if(former_lenders_, [&](std::uint64_t owner) { return imports_.leave(*device_, owner); });
}

void DeviceContext::forget(std::span<const Rank> peers) {
  for (const Rank peer : peers) {
    for (auto& [base, lent] : lent_) lent.peers.erase(peer);
    if (const auto lender = lenders_.extract(peer)) former_lenders_.push_back(lender.mapped());
  }
}

std::optional<Borrowed> DeviceContext::borrow(Rank peer, Arrival& arrival) {
  const Export exported = arrival.description();
  const std::uint64_t length = exported.pages * Export::page;
  Imports::Import* import = nullptr;
  try {
    const auto may_unmap = try_lock_for_unmapping();
    if (exported.offset < length && arrival.size() <= length - exported.offset)
      import = imports_.acquire(*device_, exported, most_imports_, may_unmap.owns_lock());
  } catch (const DeviceFault& fault) {
    warn_once("import",
              fmt::format("copying device buffers through the host, since one of rank {} is out of reach: {}",
                          peer, fault.what()));
  }
  if (import != nullptr) {
    lenders_[peer] = exported.owner;
    return Borrowed{peer, arrival.keep().loan, import, import->start + exported.offset};
  }
  peers_.decline(peer, arrival);
  return std::nullopt;
}

void DeviceContext::check(const Borrowed& borrowed) const {
  const ShmLink& link = as_shared(*peers_.network().link(borrowed.peer));
  if (link.is_withdrawn(borrowed.loan)) throw Withdrawn(link);
}

void DeviceContext::give_back(const Borrowed& borrowed) {
  imports_.release(*borrowed.import);
  peers_.release(borrowed.peer, Payload{.loan = borrowed.loan});
}

}  // namespace tutti::core
