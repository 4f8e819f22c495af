#include "backend.hpp"

#include <ATen/EmptyTensor.h>

#include <iomanip>
#include <random>

#include "allocator.hpp"

namespace tutti::pytorch {
namespace {

constexpr std::size_t most_listed_ranks = 16;

std::string new_handle(int rank) {
  std::random_device random;
  std::ostringstream text;
  text << "tutti:" << std::setfill('0') << std::setw(5) << rank << ':' << std::hex << random() << random()
       << random();
  return text.str();
}

/// tutti's messages count ranks within the group, so the reader needs the key to them.
std::string label_for(const c10d::Backend::Options& options) {
  const c10::ArrayRef<std::uint64_t> ranks = options.global_ranks_in_group;
  if (ranks.empty()) return {};
  return c10::str("group ", options.group_name, ", whose ranks are the global ranks ",
                  ranks.slice(0, std::min(ranks.size(), most_listed_ranks)),
                  ranks.size() > most_listed_ranks ? " and more" : "");
}

}  // namespace

Backend::Backend(const Origin& origin, const Options& options, std::string settings)
    : c10d::Backend(origin.rank, origin.size),
      settings_(std::move(settings)),
      label_(origin.stands_alone ? "a group that was made from a store" : label_for(options)),
      first_timeout_(options.timeout),
      options_(c10::make_intrusive<Options>(options)),
      group_(origin.is_reconfigurable
                 ? std::make_shared<Group>(origin.rank, label_)
                 : Group::join(*origin.store, origin.rank, origin.size,
                               {settings_with_timeout(options), options.group_name, label_,
                                origin.replaced != nullptr ? origin.replaced->group_.get() : nullptr})),
      store_(origin.is_reconfigurable ? origin.store : nullptr),
      handle_(origin.is_reconfigurable ? new_handle(origin.rank) : ""),
      is_configured_(!origin.is_reconfigurable) {
  init();
}

Backend::Backend(std::shared_ptr<Group> group, int size, const Options& options, std::string settings)
    : c10d::Backend(group->communicator.rank(), size),
      settings_(std::move(settings)),
      first_timeout_(options.timeout),
      options_(c10::make_intrusive<Options>(options)),
      group_(std::move(group)) {
  init();
}

std::string Backend::timeout_text(std::chrono::milliseconds timeout) {
  return timeout.count() <= 0 || timeout > std::chrono::years(1) ? "none"
                                                                 : std::to_string(timeout.count()) + "ms";
}

std::string Backend::settings_with_timeout(const Options& options) const {
  return "timeout=" + timeout_text(options.timeout) + "\n" + settings_;
}

WorkPtr Backend::submit(Call& call, std::chrono::milliseconds timeout, bool blocking) {
  if (!is_configured_) fail("the process group has no members until its first reconfigure");
  if (timeout == c10d::kUnsetTimeout) timeout = options_->timeout;
  if (timeout != first_timeout_) call.set("timeout", timeout_text(timeout));
  WorkPtr work = group_->submit(std::move(call), timeout, blocking);
  if (coalesced_) coalesced_->push_back(work);
  return work;
}

void Backend::startCoalescing() { coalesced_.emplace(); }

WorkPtr Backend::endCoalescing() {
  if (!coalesced_) fail("coalescing was ended, but never started");
  return combine(*std::exchange(coalesced_, std::nullopt));
}

c10d::ErrorType Backend::getError() {
  const tutti_status failure = current_group()->communicator.failure();
  // There, an abort is only the first step of a change.
  if (failure == TUTTI_ERROR_ABORTED && is_reconfigurable()) return c10d::ErrorType::SUCCESS;
  switch (failure) {
    case TUTTI_SUCCESS:
      return c10d::ErrorType::SUCCESS;
    case TUTTI_ERROR_TIMEOUT:
      return c10d::ErrorType::TIMEOUT;
    case TUTTI_ERROR_PEER:
      return c10d::ErrorType::REMOTE_ERROR;
    default:
      return c10d::ErrorType::COMM_ERROR;
  }
}

c10::intrusive_ptr<c10d::Backend> Backend::split(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const std::vector<int>& ranks,
                                                 const c10::intrusive_ptr<Options>& options) {
  const auto own = std::ranges::find(ranks, getRank());
  if (own == ranks.end()) return nullptr;
  Options part("tutti", options->timeout);
  part.group_name = options->group_name;
  const std::vector<std::uint64_t>& parents = options_->global_ranks_in_group;
  for (const int rank : ranks) {
    if (rank < 0 || rank >= getSize()) fail("cannot split off rank ", rank, " from ", getSize(), " ranks");
    part.global_ranks_in_group.push_back(parents.empty() ? rank : parents[rank]);
  }
  return merge(store, c10::make_intrusive<Options>(part), static_cast<int>(own - ranks.begin()),
               static_cast<int>(ranks.size()));
}

c10::intrusive_ptr<c10d::Backend> Backend::merge(const c10::intrusive_ptr<c10d::Store>& store,
                                                 const c10::intrusive_ptr<Options>& options, const int& rank,
                                                 const int& size) {
  // PyTorch asks once for each kind of device, with one store, and keeps only the first answer.
  if (const auto made = std::exchange(latest_made_, std::nullopt); made && made->store.lock() == store) {
    if (auto backend = made->backend.lock()) return backend;
  }
  c10::intrusive_ptr<c10d::Backend> backend =
      c10::make_intrusive<Backend>(Origin{store, rank, size}, *options, settings_);
  latest_made_ =
      Made{c10::weak_intrusive_ptr<c10d::Store>(store), c10::weak_intrusive_ptr<c10d::Backend>(backend)};
  return backend;
}

c10::intrusive_ptr<c10d::Backend> Backend::shrink(const std::vector<std::int64_t>& excluded, int flags,
                                                  const c10::intrusive_ptr<Options>& options) {
  constexpr int shrink_abort = 1;
  if ((flags & shrink_abort) != 0) group_->communicator.abort("the process group is being shrunk");
  Options rest(*options_);
  if (options) rest.timeout = options->timeout;
  std::vector<std::uint64_t>& global_ranks = rest.global_ranks_in_group;
  for (int rank = static_cast<int>(global_ranks.size()) - 1; rank >= 0; --rank) {
    if (std::ranges::find(excluded, rank) != excluded.end()) global_ranks.erase(global_ranks.begin() + rank);
  }
  return c10::make_intrusive<Backend>(
      group_->shrink({excluded.begin(), excluded.end()},
                     rest.timeout == first_timeout_ ? "" : "timeout=" + timeout_text(rest.timeout),
                     label_for(rest)),
      getSize() - static_cast<int>(excluded.size()), rest, settings_);
}

at::Tensor Backend::allocateTensor(long size, at::TensorOptions options) {
  // Peers map a GPU's ordinary memory.
  if (options.device().is_cuda()) return at::empty({size}, options);
  if (!options.device().is_cpu()) fail("shared buffers are in host memory, not on ", options.device());
  return at::detail::empty_generic({size}, SharedAllocator::instance().get(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU), options.dtype().toScalarType(),
                                   std::nullopt);
}

std::shared_ptr<c10::Allocator> Backend::getMemAllocator() { return SharedAllocator::instance(); }

}  // namespace tutti::pytorch
