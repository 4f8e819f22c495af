#include "report/timeline.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t most_pending = 256 * KiB;
/// A job of tiny calls would otherwise fill a disk.
constexpr off_t longest_timeline = GiB;

}  // namespace

Timeline::Timeline(std::string path, int rank, bool starts_anew) : path_(std::move(path)), rank_(rank) {
  make_folder_for(path_);
  file_ = Fd::open("write the timeline " + in_quotes(path_), [&] {
    return open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (starts_anew ? O_TRUNC : 0), 0666);
  });
  add_label("process_name", 0, fmt::format("rank {}", rank));
}

void Timeline::add_label(std::string_view kind, int track, std::string_view name) {
  pending_ +=
      json_text(
          {{"ph", "M"}, {"name", kind}, {"pid", rank_ + 1}, {"tid", track}, {"args", {{"name", name}}}}) +
      ",\n";
}

int Timeline::add_track(std::string_view name) {
  // Perfetto wants a thread's number to be unique in the whole trace.
  static std::atomic<int> tracks = 0;
  const int track = (1 + tracks++ % 60'000) * max_ranks + rank_;
  add_label("thread_name", track, name);
  return track;
}

void Timeline::add(const Event& event) {
  if (!file_) return;
  const std::int64_t duration = std::max<std::int64_t>(event.end - event.begin, 0);
  // Since 1970 there are more microseconds than a double can hold with their fractions.
  const std::int64_t begin = event.begin % (std::int64_t{1} << 52);
  // Not format_to, which clang 16 cannot link against a libfmt 9 that g++ has built.
  pending_ +=
      fmt::format(R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{}.{:03},"dur":{}.{:03})", event.name,
                  rank_ + 1, event.track, begin / 1000, begin % 1000, duration / 1000, duration % 1000);
  if (!event.algorithm.empty())
    pending_ +=
        fmt::format(R"(,"args":{{"algorithm":{},"bytes":{}}})", json_text(event.algorithm), event.bytes);
  pending_ += "},\n";
  if (pending_.size() > most_pending) flush();
}

void Timeline::flush() {
  if (!file_ || pending_.empty()) return;
  // Only over NFS does appending need the lock, so a rank that has stopped with it must not stop others.
  try_to_lock(file_, std::chrono::milliseconds(100));
  const off_t length = lseek(file_.get(), 0, SEEK_END);
  if (length == 0) pending_.insert(0, "[\n");
  const bool full = length > longest_timeline;
  const bool written = !full && write(file_.get(), pending_.data(), pending_.size()) == std::ssize(pending_);
  const int error = errno;
  flock(file_.get(), LOCK_UN);
  pending_.clear();
  if (written) return;
  file_ = {};
  warn_once("timeline_file",
            fmt::format("the timeline {} ends here: {}", in_quotes(path_),
                        full ? "it is limited to " + size_text(longest_timeline) : system_message(error)));
}

}  // namespace tutti::core
