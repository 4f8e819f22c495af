// Starts and binds the threads that worker_count and worker_affinity ask for.
#pragma once

#include "engine/progress/background_thread.hpp"
#include "settings/settings.hpp"
#include "topology/layout.hpp"

namespace tutti::core {

/// Before the job's engine is made. `cores` is this rank's share of those that it may use.
Workers start_workers(BackgroundThread& background, const Settings& settings, const Layout& hosts, Rank self,
                      int cores);

}  // namespace tutti::core
