// Finding and ending everything that this process has started, at any depth.
#pragma once

#include <sys/types.h>

#include <vector>

namespace tutti::cli {

/// From now on, a descendant whose parent dies becomes a child of this process.
void adopt_orphans();

/// Counts those that have ended but are not yet reaped.
bool has_children();
std::vector<pid_t> children();

/// Kills and reaps children, then the orphans that they leave, until only the `spared` remain.
void kill_children(std::vector<pid_t> spared = {});

}  // namespace tutti::cli
