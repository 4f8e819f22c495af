#include "tune/exploration.hpp"

#include <set>

#include "base/text.hpp"
#include "bench/measure.hpp"
#include "bench/progress.hpp"
#include "tuning/json.hpp"

namespace tutti::cli {
namespace {

using core::Json;
using core::Operation;

constexpr int calls_between_looks = 8;
/// With fewer, the leader may not have been timed often enough to be saved.
constexpr int least_looks = 2;

/// The report's entry for the calls that have just been made. Those with private counts are filed by the size
/// that ranks have agreed on, so there it is the entry that has grown most since `calls`.
Json size_class_of(const Communicator& world, Operation operation, std::uint64_t bytes,
                   std::map<std::string, std::uint64_t>& calls) {
  Json found;
  std::uint64_t most = 0;
  const Json report = Json::parse(world.report(TUTTI_REPORT_JSON));
  for (const Json& size_class : report["communicators"][0]["collectives"]) {
    if (size_class["operation"] != core::name_of(operation) || size_class["tuner"] == "off") continue;
    std::uint64_t& before =
        calls[Json{size_class["operation"], size_class["arithmetic"], size_class["largest"]}.dump()];
    const std::uint64_t now = size_class["calls"];
    const std::uint64_t growth = now - std::exchange(before, now);
    if (growth > most && (core::has_private_counts(operation) ||
                          (size_class["smallest"] <= bytes && size_class["largest"] >= bytes))) {
      most = growth;
      found = size_class;
    }
  }
  return found;
}

bool print_row(const Json& size_class, const Workload& workload, std::uint64_t bytes) {
  Json measured;
  int tried = 0;
  for (const Json& candidate : size_class.is_null() ? Json::array() : size_class["candidates"]) {
    tried += candidate["calls"] != 0 ? 1 : 0;
    if (candidate["settings"] == size_class["settings"]) measured = candidate["measured"];
  }
  const std::string outcome = measured.is_null() ? "not tuned: the settings leave no choice"
                                                 : size_class["name"].get<std::string>() +
                                                       (size_class["settled"] ? "" : " (out of time)");
  fmt::print("{:<22}{:>12}{:>12}{:>7}  {}\n", workload.name(), core::size_text(bytes),
             measured.is_null() ? "-" : core::seconds_text(measured), tried, outcome);
  std::fflush(stdout);
  return !measured.is_null();
}

}  // namespace

int explore(Communicator& world, const Exploration& exploration) {
  std::vector<std::pair<Workload, std::uint64_t>> size_classes;
  for (const Operation operation : exploration.operations) {
    const Workload workload{
        .operation = operation, .type = exploration.type, .in_place = operation == Operation::broadcast};
    std::set<std::uint64_t> sizes;
    for (const std::uint64_t size : exploration.sizes)
      sizes.insert(fitted_bytes(workload, size, world.size()));
    for (const std::uint64_t size : sizes) size_classes.emplace_back(workload, size);
  }
  const bool prints = world.rank() == 0;
  if (prints) fmt::print("{:<22}{:>12}{:>12}{:>7}  {}\n", "operation", "size", "time", "tried", "fastest");
  std::map<std::string, std::uint64_t> calls;
  int tuned = 0;
  for (std::size_t done = 0; done < size_classes.size(); ++done) {
    const auto& [workload, bytes] = size_classes[done];
    const auto deadline = core::Clock::now() + exploration.limit;
    Json size_class;
    int looks = 0;
    for (std::array<int, 1> goes_on{1}; goes_on[0] != 0;) {
      const ProgressLine progress(prints, done, size_classes.size(),
                                  fmt::format("{} of {}", workload.name(), core::size_text(bytes)));
      measure(world, workload, bytes, {.time = {}, .calls = calls_between_looks});
      size_class = size_class_of(world, workload.operation,
                                 workload.operation == Operation::barrier ? 0 : bytes, calls);
      const bool has_time = core::Clock::now() < deadline || ++looks < least_looks;
      goes_on[0] = !size_class.is_null() && !size_class["settled"] && has_time ? 1 : 0;
      world.allreduce(goes_on, tutti::min);
    }
    tuned += prints && print_row(size_class, workload, bytes) ? 1 : 0;
  }
  return tuned;
}

}  // namespace tutti::cli
