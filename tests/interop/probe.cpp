// A rank that prints what settings have done to it: foreign_probe WHAT [A CALL'S SETTINGS].
#include <tutti/tutti.hpp>

#include <dirent.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <functional>
#include <string>

namespace {

/// The cores on which that thread may run; empty until it has started and taken its name.
std::string cores_of_named_worker(const std::string& wanted) {
  std::string text;
  DIR* threads = opendir("/proc/self/task");
  while (const dirent* entry = readdir(threads)) {  // NOLINT(concurrency-mt-unsafe)
    const auto thread = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
    std::array<char, 32> name{};
    if (thread == 0 || thread == getpid()) continue;
    FILE* file = std::fopen(("/proc/self/task/" + std::to_string(thread) + "/comm").c_str(), "r");
    if (file == nullptr) continue;
    const bool is_worker =
        std::fgets(name.data(), name.size(), file) != nullptr && name.data() == wanted + "\n";
    std::fclose(file);
    cpu_set_t cores{};
    if (!is_worker || sched_getaffinity(thread, sizeof cores, &cores) != 0) continue;
    for (int core = 0; core < CPU_SETSIZE; ++core) {
      if (CPU_ISSET(core, &cores)) text += (text.empty() ? "" : ",") + std::to_string(core);
    }
  }
  closedir(threads);
  return text;
}

std::string worker_cores(const std::string& name) {
  for (int tries = 0; tries < 30000 && cores_of_named_worker(name).empty(); ++tries) usleep(1000);
  return cores_of_named_worker(name);
}

/// Rank 1 joins the allreduce when it hears from rank 0, or after half a second.
std::string start_waits(tutti::Communicator& world) {
  std::array data{1};
  std::array word{0};
  if (world.rank() == 0) {
    tutti::Request sum = world.nonblocking().allreduce(data);
    const bool finished = sum.test();
    world.send(word, 1);
    return finished ? "finished" : "running";
  }
  tutti::Request heard = world.nonblocking().receive(word, 0);
  for (int tries = 0; tries < 500 && !heard.test(); ++tries) usleep(1000);
  world.allreduce(data);
  return "late";
}

struct Watch {
  std::array<int, 64> data{};
  bool touched = false;
};

/// Whether the operator is handed the caller's own buffer.
std::string buffers_used(tutti::Communicator& world) {
  Watch watch;
  const tutti_function note = [](const void* left, void* right, std::uint64_t /*count*/, void* context) {
    Watch& seen = *static_cast<Watch*>(context);
    for (const void* operand : {left, static_cast<const void*>(right)}) {
      const std::less<const void*> before;
      seen.touched |= !before(operand, seen.data.begin()) && before(operand, seen.data.end());
    }
  };
  world.allreduce(watch.data, {TUTTI_USER, 0, note, &watch, true});
  return watch.touched ? "own" : "staged";
}

std::string choice_of(tutti::Communicator& world, const char* settings) {
  std::array data{1, 2, 3, 4, 5, 6, 7, 8};
  world.with(settings).allreduce(data);
  return data[0] == world.size() ? world.last_choice().algorithm : "a wrong sum";
}

/// Of the numbers of two ranks that are half the job apart.
std::string strided_sum(tutti::Communicator& world) {
  std::array data{world.rank()};
  world.with({.group_size = 2, .group_stride = world.size() / 2}).allreduce(data);
  return std::to_string(data[0]);
}

}  // namespace

int main(int count, char** words) {
  try {
    tutti::Communicator world = tutti::join();
    const std::string what = words[1];
    const std::string seen = what == "background" ? worker_cores("tutti")
                             : what == "worker"   ? worker_cores("tutti-worker")
                             : what == "start"    ? start_waits(world)
                             : what == "buffers"  ? buffers_used(world)
                             : what == "strided"  ? strided_sum(world)
                                                  : choice_of(world, count > 2 ? words[2] : nullptr);
    std::printf("saw %d %s\n", world.rank(), seen.c_str());
    return 0;
  } catch (const tutti::invalid_option& error) {
    std::printf("invalid_option: %s\n", error.what());
  } catch (const tutti::Error& error) {
    std::printf("error: %s\n", error.what());
  }
  return 1;
}
