#include "transport/shm/buffer_pool.hpp"

namespace tutti::core {
namespace {

/// A peer that runs returns a buffer much sooner, since it is woken for that.
constexpr Duration longest_shortage = std::chrono::milliseconds(50);
/// The other handles keep a link moving, however long its peer borrows.
constexpr int most_lendable_handles = 12;

}  // namespace

BufferPool::BufferPool(Segment& segment)
    : segment_(segment),
      unit_(segment.offsets().frame_limit() / units_per_block),
      all_units_(static_cast<unsigned>(segment.offsets().pool_size() / unit_)),
      // Looking costs a cache line, but not looking spreads the traffic over more memory.
      reclaim_batch_(std::max(static_cast<int>(spare_handle) / (segment.offsets().ranks() - 1), 1)),
      free_(all_units_ / units_per_block, UINT64_MAX),
      holders_(segment.offsets().ranks()) {}

std::optional<BufferPool::Buffer> BufferPool::take(int peer, std::size_t bytes) {
  last_peer_ = peer;
  Holder& holder = holders_[peer];
  const auto units = static_cast<unsigned>((bytes + unit_ - 1) / unit_);
  const auto is_within_share = [&] { return holder.units + units <= all_units_ / 2; };
  if (std::popcount(holder.held) >= reclaim_batch_ || !is_within_share()) reclaim(peer);
  const auto handle = static_cast<unsigned>(std::countr_one(holder.held));
  if (handle >= spare_handle || !is_within_share()) return std::nullopt;

  std::optional<Run> run = allocate(units);
  if (!run) {
    reclaim_all();
    run = allocate(units);
  }
  if (!run) return take_spare(peer, units);
  if (units >= wanted_units_) wanted_units_ = 0;
  const bool is_lendable = may_lend(holder, units);
  holder.runs.at(handle) = *run;
  holder.held |= 1U << handle;
  holder.units += units;
  if (is_lendable) {
    holder.lendable |= 1U << handle;
    holder.lendable_units += units;
    lendable_units_ += units;
  }
  const std::size_t first_unit = std::size_t{run->block} * units_per_block + run->first;
  return Buffer{segment_.offsets().pool(segment_.self()) + first_unit * unit_, handle, is_lendable};
}

/// The lowest run that is free, so that few pages are ever touched.
std::optional<BufferPool::Run> BufferPool::allocate(unsigned units) {
  for (std::size_t block = 0; block < free_.size(); ++block) {
    // The bits at which so many free ones start.
    std::uint64_t starts = free_[block];
    for (unsigned length = 1; length < units && starts != 0;) {
      const unsigned step = std::min(length, units - length);
      starts &= starts >> step;
      length += step;
    }
    if (starts == 0) continue;
    const Run run{static_cast<std::uint16_t>(block), static_cast<std::uint8_t>(std::countr_zero(starts)),
                  static_cast<std::uint8_t>(units)};
    free_[block] &= ~run.bits();
    return run;
  }
  return std::nullopt;
}

bool BufferPool::may_lend(const Holder& holder, unsigned units) {
  const auto fits = [&] {
    return std::popcount(holder.lendable) < most_lendable_handles &&
           holder.lendable_units + units <= all_units_ / 4 && lendable_units_ + units <= all_units_ / 4 * 3;
  };
  if (!fits()) reclaim_all();
  return fits();
}

std::optional<BufferPool::Buffer> BufferPool::take_spare(int peer, unsigned units) {
  const Clock::time_point now = Clock::now();
  if (wanted_units_ == 0) wanted_since_ = now;
  wanted_units_ = std::max(wanted_units_, units);
  has_run_out_ = true;
  Holder& holder = holders_[peer];
  if (now - wanted_since_ < longest_shortage || (holder.held >> spare_handle) != 0) return std::nullopt;
  const std::size_t offset = segment_.offsets().spare(segment_.self(), peer);
  holder.has_spare_pages =
      holder.has_spare_pages || segment_.reserve(offset, segment_.offsets().frame_limit());
  if (!holder.has_spare_pages) return std::nullopt;
  holder.held |= 1U << spare_handle;
  return Buffer{offset, spare_handle, false};
}

void BufferPool::put_back(int peer, unsigned handle) {
  Holder& holder = holders_[peer];
  const std::uint32_t bit = 1U << handle;
  holder.held &= ~bit;
  if (handle == spare_handle) return;
  const Run run = holder.runs.at(handle);
  free_[run.block] |= run.bits();
  holder.units -= run.units;
  if ((holder.lendable & bit) == 0) return;
  holder.lendable &= ~bit;
  holder.lendable_units -= run.units;
  lendable_units_ -= run.units;
}

void BufferPool::reclaim(int peer) {
  Holder& holder = holders_[peer];
  if (holder.held == 0) return;
  const std::uint32_t word = segment_.ring(peer, segment_.self()).returned.load(std::memory_order_acquire);
  const std::uint32_t flipped = word ^ std::exchange(holder.returned, word);
  const bool frees_all = segment_.is_closed(peer) && holder.filling == 0;
  for (std::uint32_t back = frees_all ? holder.held : holder.held & flipped; back != 0; back &= back - 1)
    put_back(peer, static_cast<unsigned>(std::countr_zero(back)));
}

void BufferPool::reclaim_all() {
  for (int peer = 0; peer < std::ssize(holders_); ++peer) reclaim(peer);
}

std::optional<std::size_t> BufferPool::grant_exchange_buffer(int peer) {
  const shm::Offsets& offsets = segment_.offsets();
  // Where there are not enough for all peers, they go to those with which this rank talks alone.
  const bool is_scarce = (holders_.size() - 1) * shm::exchange_buffers_per_link > offsets.exchange_buffers();
  unsigned& granted = holders_[peer].exchange_buffers;
  if (granted == shm::exchange_buffers_per_link || exchange_buffers_ == offsets.exchange_buffers() ||
      (is_scarce && last_peer_ != peer))
    return std::nullopt;
  const std::size_t offset = offsets.exchange_buffer(segment_.self(), exchange_buffers_++);
  ++granted;
  return segment_.reserve(offset, offsets.frame_limit()) ? std::optional(offset) : std::nullopt;
}

}  // namespace tutti::core
