#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <mutex>
#include <set>

#include "base/process.hpp"
#include "base/types.hpp"

namespace tutti::core {
namespace {

// Not in spdlog's registry, which the program may use itself.
struct Log {
  Log() {
    logger.set_pattern("tutti %l [pid %P]: %v");
    logger.set_level(spdlog::level::trace);
  }
  std::atomic<LogLevel> level = LogLevel::warn;
  std::mutex mutex;
  spdlog::logger logger{"tutti", std::make_shared<spdlog::sinks::stderr_sink_st>()};
  std::set<std::string> topics;
};

}  // namespace

void set_log_level(LogLevel level) { per_process<Log>().level = level; }

bool logs(LogLevel level) { return level <= per_process<Log>().level; }

void write_log(LogLevel level, std::string_view message) {
  using namespace spdlog::level;
  constexpr std::array levels{off, err, warn, info, debug};
  Log& all = per_process<Log>();
  const std::scoped_lock lock(all.mutex);
  all.logger.log(levels.at(index_of(level)), spdlog::string_view_t(message.data(), message.size()));
}

void warn_once(const std::string& topic, std::string_view message) {
  Log& all = per_process<Log>();
  if (const std::scoped_lock lock(all.mutex); !all.topics.insert(topic).second) return;
  log(LogLevel::warn, "{}", message);
}

}  // namespace tutti::core
