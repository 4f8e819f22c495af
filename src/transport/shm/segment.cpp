#include "transport/shm/segment.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "base/error.hpp"
#include "base/log.hpp"

namespace tutti::core {
namespace {

using shm::Presence;

/// Looking at a rank takes about a microsecond, so this costs a host a hundredth of a core at most.
constexpr Duration check_interval_per_rank = std::chrono::microseconds(100);

/// The last page shows that `ulimit -f` allows every other.
void reserve_end(const Fd& file, const shm::Offsets& offsets) {
  reserve_pages(file, offsets.size() - shm::page, shm::page);
}

std::shared_ptr<Mapping> map_segment(const Fd& file, const shm::Offsets& offsets, int self) {
  if (file_size(file) != offsets.size()) fail(Status::system, "the host's shared memory has another size");
  reserve_end(file, offsets);
  reserve_pages(file, offsets.ring(self, 0), offsets.rings_size());
  reserve_pages(file, offsets.pool(self), offsets.pool_size());
  return map_once(file);
}

}  // namespace

Fd Segment::make_file(const shm::Offsets& offsets) {
  Fd file = make_shared_file("tutti-segment");
  reserve_end(file, offsets);
  reserve_pages(file, 0, offsets.common_size());
  return file;
}

Segment::Segment(Fd file, const shm::Offsets& offsets, int self)
    : file_(std::move(file)),
      offsets_(offsets),
      self_(self),
      memory_(map_segment(file_, offsets, self)),
      own_(status(self)) {
  struct stat pids {};
  stat("/proc/self/ns/pid", &pids);
  own_.pid = getpid();
  own_.pid_namespace = pids.st_ino;
  // Constant, so that reading it through the kernel races with nothing.
  own_.probe_address = reinterpret_cast<std::uintptr_t>(closed_fault);
  doorbell_.name().copy(own_.doorbell.data(), own_.doorbell.size());
  own_.presence = Presence::attached;
}

Segment::~Segment() { close(self_); }

bool Segment::reserve(std::size_t offset, std::size_t bytes) const {
  try {
    reserve_pages(file_, offset, bytes);
    return true;
  } catch (const Error& error) {
    warn_once("segment", fmt::format("doing with fewer buffers between ranks of one host: {}", error.what()));
    return false;
  }
}

bool Segment::call(int peer) {
  shm::Status& theirs = status(peer);
  if (theirs.presence == Presence::attached && doorbell_.exists(doorbell_of(peer))) {
    opened(peer, self_) = true;
    ++theirs.callers;
    if (theirs.presence == Presence::attached) return true;
  }
  return has_called(peer);
}

void Segment::check_for_deaths() {
  // Ranks may have different clocks, in time namespaces.
  const Duration::rep now = Clock::now().time_since_epoch().count();
  std::atomic<Duration::rep>& last = at<shm::Common>(0).last_check;
  if (std::abs(now - last.load(std::memory_order_relaxed)) <
      offsets_.ranks() * check_interval_per_rank.count())
    return;
  last.store(now, std::memory_order_relaxed);
  for (int peer = 0; peer < offsets_.ranks(); ++peer) {
    const bool was_there = is_one_of(status(peer).presence.load(), Presence::attached, Presence::leaving);
    if (peer != self_ && was_there && !doorbell_.exists(doorbell_of(peer))) close(peer);
  }
}

void Segment::close(int rank) {
  status(rank).presence = Presence::closed;
  for (int peer = 0; peer < offsets_.ranks(); ++peer) {
    const bool is_linked = opened(peer, rank) || opened(rank, peer);
    if (peer != self_ && is_linked && status(peer).asleep && !is_closed(peer)) wake(peer);
  }
}

std::optional<pid_t> Segment::process_of(int peer) const {
  const bool is_near = own_.pid_namespace != 0 && status(peer).pid_namespace == own_.pid_namespace;
  return is_near ? std::optional(status(peer).pid) : std::nullopt;
}

void Segment::take_doorbell() {
  doorbell_.clear();
  set_asleep(false);
  ++own_.doorbells_taken;
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void Segment::wake(int peer) {
  shm::Status& theirs = status(peer);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const std::uint32_t next = theirs.doorbells_taken + 1;
  if (theirs.rung != next && doorbell_.ring(doorbell_of(peer))) theirs.rung = next;
}

Address Segment::doorbell_of(int peer) const {
  const auto& name = status(peer).doorbell;
  return Address::local({name.data(), strnlen(name.data(), name.size())}).value();
}

}  // namespace tutti::core
