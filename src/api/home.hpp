// What the communicators of one job share in a process.
#pragma once

#include <memory>

#include "engine/endpoint.hpp"
#include "journal/journal.hpp"

namespace tutti::core {

/// What all ranks know about their job.
struct Site {
  Layout layout = Layout::even(1, 1);
  bool shared_memory = true;  ///< Within each host.
  bool crowded = false;
  std::size_t cell_size = 0;
  bool watched = false;  ///< Some rank wants a report or a timeline, so all time every call.
  bool has_tuning_file = false;
  bool frozen = false;
  std::vector<std::uint64_t> hosts;  ///< Hashes of their names.
  std::string fabric = "tcp";        ///< What carries all that shared memory does not.
  Workers workers{};                 ///< This rank's own.
};

class Home {
 public:
  /// `job` is its id.
  static std::shared_ptr<Home> make(std::shared_ptr<Endpoint> endpoint, Site site, const Settings& settings,
                                    Rank rank, std::string job);
  /// A program need not destroy its communicators to get its report.
  static void finish_all_at_exit();

  Home(const Home&) = delete;
  Home& operator=(const Home&) = delete;
  ~Home();

  const std::shared_ptr<Endpoint> endpoint;
  const Site site;
  Journal journal;

 private:
  Home(std::shared_ptr<Endpoint> own, Site known, Journal fresh, std::string job);

  std::string job_;
};

}  // namespace tutti::core
