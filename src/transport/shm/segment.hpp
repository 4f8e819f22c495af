// A rank's attachment to the memory that its job shares on this host: who is there, and who sleeps.
//
// The memory has no name. The host's first rank makes it, and the others fetch its descriptor as they join.
#pragma once

#include <memory>
#include <optional>

#include "memory/host/mapping.hpp"
#include "transport/shm/doorbell.hpp"
#include "transport/shm/layout.hpp"

namespace tutti::core {

class Segment {
 public:
  static Fd make_file(const shm::Offsets& offsets);
  /// Throws if this rank cannot have its part.
  Segment(Fd file, const shm::Offsets& offsets, int self);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  [[nodiscard]] const Fd& file() const { return file_; }
  [[nodiscard]] const shm::Offsets& offsets() const { return offsets_; }
  [[nodiscard]] int self() const { return self_; }
  [[nodiscard]] std::byte* data() const { return memory_->data(); }
  [[nodiscard]] shm::Status& status(int rank) const { return at<shm::Status>(shm::Offsets::status(rank)); }
  [[nodiscard]] shm::Ring& ring(int to, int from) const { return at<shm::Ring>(offsets_.ring(to, from)); }
  /// For a part of this rank's that it can do without. False, with a warning, if there are no pages for it.
  [[nodiscard]] bool reserve(std::size_t offset, std::size_t bytes) const;

  /// Tells the peer that this rank wants a link. False if the peer has never attached, or has gone, and had
  /// not called this rank.
  bool call(int peer);
  /// Whether `has_called` has changed since `note_callers`. It is cheap.
  [[nodiscard]] bool has_new_callers() const { return own_.callers.load() != callers_seen_; }
  void note_callers() { callers_seen_ = own_.callers.load(); }
  [[nodiscard]] bool has_called(int peer) const { return opened(self_, peer).load(); }
  /// From now on `call` fails for this rank's peers.
  void refuse_callers() { own_.presence = shm::Presence::leaving; }

  /// Whether the peer will never touch the segment again.
  [[nodiscard]] bool is_closed(int peer) const { return status(peer).presence == shm::Presence::closed; }
  /// Nothing tells of a death. So ranks that wait take turns at looking, and wake the others if they find
  /// one.
  void check_for_deaths();
  /// The peer's process, as this one numbers it.
  [[nodiscard]] std::optional<pid_t> process_of(int peer) const;

  /// The caller fences and looks for news once more before it sleeps on the descriptor.
  void set_asleep(bool asleep) { own_.asleep.store(asleep, std::memory_order_release); }
  [[nodiscard]] int descriptor() const { return doorbell_.descriptor(); }
  /// The descriptor has fired. The rank counts as awake now, and must look at all of its links.
  void take_doorbell();
  /// Wakes a thread of the peer that sleeps, or else its background thread.
  void wake(int peer);

 private:
  template <class T>
  [[nodiscard]] T& at(std::size_t offset) const {
    return *reinterpret_cast<T*>(data() + offset);
  }
  [[nodiscard]] std::atomic<bool>& opened(int to, int from) const {
    return at<std::atomic<bool>>(offsets_.opened(to, from));
  }
  [[nodiscard]] Address doorbell_of(int peer) const;
  void close(int rank);

  Fd file_;
  shm::Offsets offsets_;
  int self_;
  std::shared_ptr<Mapping> memory_;
  shm::Status& own_;
  Doorbell doorbell_;
  std::uint32_t callers_seen_ = 0;
};

}  // namespace tutti::core
