#include "runtime/worker_threads.hpp"

#include <pthread.h>
#include <sched.h>

#include <climits>

#include "base/log.hpp"

namespace tutti::core {
namespace {

bool bind_thread(pthread_t thread, int core) {
  std::vector<cpu_set_t> cores(core / CPU_SETSIZE + 1);
  const std::size_t bytes = cores.size() * sizeof(cpu_set_t);
  CPU_SET_S(core, bytes, cores.data());
  return pthread_setaffinity_np(thread, bytes, cores.data()) == 0;
}

void bind_workers(std::span<const pthread_t> threads, const Settings& settings, int local_rank) {
  const std::vector<int>& cores = settings.worker_affinity;
  std::size_t entry = static_cast<std::size_t>(local_rank) * settings.worker_count;
  for (const pthread_t& thread : threads) {
    const bool is_listed = entry < cores.size();
    if (!is_listed || !bind_thread(thread, cores[entry])) {
      warn_once(
          "worker_affinity",
          fmt::format("{}: local rank {} has {}, so {} is not bound", settings.as_given("worker_affinity"),
                      local_rank,
                      is_listed ? fmt::format("core {}, which this host lacks or denies it", cores[entry])
                                : "no entry",
                      &thread == threads.data() ? "its background thread" : "a worker"));
    }
    ++entry;
  }
}

}  // namespace

Workers start_workers(BackgroundThread& background, const Settings& settings, const Layout& hosts, Rank self,
                      int cores) {
  const bool binds = !settings.worker_affinity.empty();
  // The threads serve all of the process's jobs, and the first has the ranks that the list was written for.
  const bool is_first = background.is_unused();
  const int most = !binds     ? cores
                   : is_first ? INT_MAX
                              : static_cast<int>(background.worker_pool().grow_to(0).size()) + 1;
  const int count = std::min(settings.worker_count, most);
  if (count < settings.worker_count) {
    warn_once("worker_count", fmt::format("{}: using fewer workers, since rank {} has cores for only {}",
                                          settings.as_given("worker_count"), self, count));
  }
  std::vector threads = background.worker_pool().grow_to(static_cast<std::size_t>(count - 1));
  if (binds && is_first) {
    int earlier = 0;
    for (Rank rank = 0; rank < self; ++rank) earlier += hosts.host_of(rank) == hosts.host_of(self) ? 1 : 0;
    threads.insert(threads.begin(), background.thread());
    bind_workers(threads, settings, settings.local_rank.value_or(earlier));
  }
  return {background.worker_pool(), count};
}

}  // namespace tutti::core
