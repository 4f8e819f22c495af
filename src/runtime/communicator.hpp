// What a tutti_comm stands for.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "bootstrap/exchange.hpp"
#include "dispatch/selector.hpp"
#include "runtime/config.hpp"
#include "runtime/job_state.hpp"

namespace tutti::core {

class Communicator {
 public:
  Communicator(std::shared_ptr<JobState> job, const Membership& membership, const Config& config);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] CommunicatorState& state() const { return state_; }
  [[nodiscard]] JobState& job() const { return *job_; }
  [[nodiscard]] const Dispatcher& dispatcher() const { return dispatcher_; }
  [[nodiscard]] const Settings& settings() const { return selector_.settings(); }

  /// A child of a fork has none of the descriptors and threads, so it must leave the communicator alone.
  [[nodiscard]] bool is_inherited() const { return generation_ != generation(); }
  [[nodiscard]] ProgressEngine& engine() const {
    if (is_inherited()) [[unlikely]]
      fail(Status::forked, "this process was forked from a rank, and cannot use its communicators");
    return engine_;
  }

  Selector& selector() { return selector_; }
  /// With a call's own settings on top.
  std::shared_ptr<Selector> selector(std::string_view settings);

  /// Of all of the job's communicators in this process.
  [[nodiscard]] std::string report(bool as_json) const;
  void note_passed(std::string_view call, std::string_view reason, std::uint64_t calls);
  /// The program's candidate has refused a call that was being timed.
  void note_refusal();

  /// Null for a negative color.
  std::shared_ptr<Communicator> split(int color, int key, const Config& config, bool duplicates);
  /// Its members talk through `exchange`, so this communicator's calls go on undisturbed.
  std::shared_ptr<Communicator> subset(const std::vector<Rank>& members, const Allgather& exchange,
                                       const Config& config);
  std::shared_ptr<Communicator> shrink(std::vector<Rank> excluded, const Config& config);
  /// Whether all members call this, by an agreement like a shrink's and in its place. All that are still
  /// there get the same answer, or an error.
  bool are_all_there(Duration timeout);
  /// If so, members that find it destroyed here know that this rank goes on in another.
  void set_superseded(bool is_superseded) {
    const auto lock = engine().lock();
    state_.is_superseded = is_superseded;
  }
  /// For tutti's own use.
  void allgather(const void* own, void* all, std::size_t bytes) {
    run_own(Operation::allgather, own, all, bytes);
  }

 private:
  /// `context_ids` has the members' numbers for it.
  std::shared_ptr<Communicator> make_part(std::string_view suffix, const std::vector<Rank>& members,
                                          std::vector<std::uint32_t> context_ids, const Config& config);
  /// tutti's own collective on bytes, which the program's choice of algorithms does not reach.
  void run_own(Operation operation, const void* send, void* receive, std::size_t bytes);

  const unsigned generation_ = generation();
  const Rank rank_;
  const int size_;
  std::shared_ptr<JobState> job_;
  ProgressEngine& engine_;
  Dispatcher dispatcher_;
  Selector selector_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Selector>, std::less<>> selectors_;
  std::optional<Selector> own_selector_;
  int splits_ = 0;
  CommunicatorState& state_;  ///< Last, so that it is not opened if anything else throws.
};

}  // namespace tutti::core

struct tutti_comm {
  std::shared_ptr<tutti::core::Communicator> communicator;
};
