#include "launch/labels.hpp"

#include <algorithm>

#include "base/types.hpp"

namespace tutti::cli {
namespace {

/// Output with no newline is cut here, to bound memory.
constexpr std::size_t longest_line = core::MiB;

/// Removes the finished lines from `pending`, and returns them labelled. A progress bar's carriage return
/// ends a line too, or the bar would never show.
std::string take_lines(std::string& pending, const std::string& label) {
  std::string lines;
  std::size_t start = 0;
  for (std::size_t end = 0; (end = pending.find_first_of("\r\n", start)) != std::string::npos;
       start = end + 1) {
    if (pending.compare(end, 2, "\r\n") == 0) ++end;
    lines.append(label).append(pending, start, end + 1 - start);
  }
  pending.erase(0, start);
  return lines;
}

void copy_some(LabelledStream& stream, std::string& pending) {
  const bool open = read_more(stream.source.get(), pending);
  std::string lines = take_lines(pending, stream.label);
  if (!pending.empty() && (!open || pending.size() >= longest_line)) {
    lines += stream.label + std::exchange(pending, {}) + '\n';
  }
  // Closing the source passes a broken pipe on to the rank, as in `tutti run --label ... | head`.
  if (!write_all(stream.destination, lines) || !open) stream.source = {};
}

}  // namespace

void copy_labelled(std::vector<LabelledStream> streams) {
  std::vector<std::string> pending(streams.size());
  std::vector<pollfd> sources;
  sources.reserve(streams.size());
  for (const LabelledStream& stream : streams) sources.push_back({stream.source.get(), POLLIN, 0});
  while (std::ranges::any_of(sources, [](const pollfd& source) { return source.fd >= 0; })) {
    if (TEMP_FAILURE_RETRY(poll(sources.data(), sources.size(), -1)) < 0) return;
    for (std::size_t i = 0; i < streams.size(); ++i) {
      if (sources[i].revents == 0) continue;
      copy_some(streams[i], pending[i]);
      sources[i].fd = streams[i].source.get();
    }
  }
}

}  // namespace tutti::cli
