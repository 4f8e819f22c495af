// What a tutti_comm stands for.
#pragma once

#include <tutti/tutti.h>

#include <map>
#include <memory>
#include <mutex>

#include "api/boundary.hpp"
#include "api/profile.hpp"
#include "bootstrap/allgather.hpp"
#include "foreign/foreign.hpp"
#include "transport/datagram_link.hpp"

namespace tutti::core {

/// A tutti_config, checked.
struct Config {
  /// For a job's first communicator. A process that `joins` keeps a fault in other libraries' settings.
  explicit Config(const tutti_config* given, bool joins = false);
  Config(const tutti_config* given, const Settings& parents_settings, IdleHook parents_idle);

  Settings settings;
  Inheritance inheritance;
  /// Raised once the ranks have met, so that all hear of it: a file may be bad on only one host.
  std::optional<Error> fault;
  IdleHook idle;
  tutti_candidate candidate{};
  std::string candidate_name;
  std::optional<Carrier> carrier;
  ProgressHook progress;
  std::string name = "world";

 private:
  void read_hooks(const tutti_config& given);
};

class Communicator {
 public:
  Communicator(std::shared_ptr<Home> home, const Membership& membership, const Config& config);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] Rank rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Channel& channel() const { return channel_; }
  [[nodiscard]] const Office& office() const { return office_; }

  /// A child of a fork has none of the descriptors and threads, so it must leave the communicator alone.
  [[nodiscard]] bool is_inherited() const { return generation_ != generation(); }
  [[nodiscard]] Endpoint& endpoint() const {
    if (is_inherited()) [[unlikely]]
      fail(Status::forked, "this process was forked from a rank, and cannot use its communicators");
    return endpoint_;
  }

  Profile& profile() { return profile_; }
  /// With a call's own settings on top.
  std::shared_ptr<Profile> profile(std::string_view settings);

  /// Of all of the job's communicators in this process.
  [[nodiscard]] std::string report(bool as_json) const;
  void note_passed(std::string_view call, std::string_view reason, std::uint64_t calls);
  /// The program's candidate has refused a call that was being timed.
  void note_refusal();

  /// Null for a negative color.
  std::shared_ptr<Communicator> split(int color, int key, const tutti_config* given, bool duplicates);
  /// Its members talk through `allgather`, so this communicator's calls go on undisturbed.
  std::shared_ptr<Communicator> subset(const std::vector<Rank>& members, const Allgather& allgather,
                                       const tutti_config* given);
  std::shared_ptr<Communicator> shrink(std::vector<Rank> excluded, const tutti_config* given);

 private:
  [[nodiscard]] Config config_for_part(const tutti_config* given) const;
  /// `channels` has the members' numbers for it.
  std::shared_ptr<Communicator> make_part(std::string_view suffix, const std::vector<Rank>& members,
                                          std::vector<std::uint32_t> channels, const Config& config);
  /// tutti's own collective on bytes, which the program's choice of algorithms does not reach.
  void run_own(Operation operation, const void* send, void* receive, std::size_t bytes);

  const unsigned generation_ = generation();
  const Rank rank_;
  const int size_;
  std::shared_ptr<Home> home_;
  Endpoint& endpoint_;
  Office office_;
  Profile profile_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Profile>, std::less<>> profiles_;
  std::optional<Profile> own_profile_;
  int splits_ = 0;
  Channel& channel_;  ///< Last, so that it is not opened if anything else throws.
};

}  // namespace tutti::core

struct tutti_comm {
  std::shared_ptr<tutti::core::Communicator> communicator;
};
