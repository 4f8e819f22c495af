// Replays recorded timings through each tuner. docs/performance.md says what it reads and prints.
#include <iostream>
#include <map>

#include "base/error.hpp"
#include "simulated_tuner.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

constexpr int replayed_calls = 200;

double replay(const Json& record, std::string_view tuner) {
  const auto operation =
      static_cast<Operation>(std::ranges::find(operation_names, record.at("operation").get<std::string>()) -
                             operation_names.begin());
  if (!is_collective(operation)) fail(Status::argument, "{} is no collective", record["operation"].dump());
  const Json& network = record.at("network");
  // Each candidate's timings come round in their recorded order.
  std::map<std::string, std::size_t> used;
  const auto time = [&](const Choice& choice, const Problem& /*problem*/) {
    const std::string settings = settings_for(choice, operation);
    const Json times = record.at("timings").value(settings, Json::array());
    if (times.empty()) fail(Status::argument, "there are no timings of {}", settings);
    const double seconds = times[used[settings]++ % times.size()];
    return Sample{seconds, seconds};
  };
  const double survey_seconds =
      network.at("seconds").get<double>() / std::max(network.at("surveys").get<int>(), 1);
  SimulatedTuner simulated(Layout::even(record.at("hosts"), 1), fmt::format("tuner={} reorder=on", tuner),
                           {topology_in(network), survey_seconds, record.at("meeting_seconds"), time});
  simulated.crowded = network.at("crowding") > 0;
  for (int call = 0; call < replayed_calls; ++call) simulated.call(operation, record.at("bytes"));
  return simulated.seconds;
}

}  // namespace
}  // namespace tutti::core

int main() try {
  using namespace tutti::core;
  Json results = Json::array();
  for (const Json& record : Json::parse(std::cin)) {
    Json& result = results.emplace_back();
    for (const std::string_view tuner : tuner_names) result[tuner] = replay(record, tuner);
  }
  std::cout << results << '\n';
} catch (const std::exception& error) {
  std::cerr << "tutti_replay: " << error.what() << '\n';
  return 1;
}
