// From a schedule within a group to one on the communicator: renumbering, and store-and-forward.
#pragma once

#include <functional>

#include "schedule/grouping.hpp"
#include "schedule/schedule.hpp"

namespace tutti::core {

/// Gives the schedule of a rank of the communicator, in its group's numbering.
using ScheduleOf = std::function<Schedule(Rank)>;

/// The schedule of `rank`, in the communicator's numbering. With a `reach` above zero, no message travels
/// between ranks whose numbers differ by more: the ranks in between pass it on, in its group or not.
Schedule place(const ScheduleOf& schedule_of, Grouping grouping, Rank rank, int reach);

}  // namespace tutti::core
