// What all ranks know about their job.
#pragma once

#include <string>

#include "kernels/workers.hpp"
#include "topology/layout.hpp"

namespace tutti::core {

struct JobInfo {
  Layout layout = Layout::even(1, 1);
  bool shared_memory = true;  ///< Within each host.
  bool crowded = false;
  std::size_t buffer_size = 0;
  bool watched = false;  ///< Some rank wants a report or a timeline, so all time every call.
  bool has_tuning_file = false;
  bool frozen = false;
  std::vector<std::uint64_t> hosts;  ///< Hashes of their names.
  std::string fabric = "tcp";        ///< What carries all that shared memory does not.
  Workers workers{};                 ///< This rank's own.
};

}  // namespace tutti::core
