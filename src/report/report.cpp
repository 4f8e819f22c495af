#include "report/report.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t shown_candidates = 5;
constexpr std::size_t shown_late_ranks = 3;

Json if_positive(double value) { return value > 0 ? Json(value) : Json(); }

Json gain_of(const Cell& cell) {
  const double theirs = cell.candidates_times.typical();
  const double own = theirs > 0 ? cell.seconds_of(cell.leader) : 0;
  return own > 0 ? Json{{"over", cell.problem.candidate}, {"seconds", own}, {"their_seconds", theirs}}
                 : Json();
}

Json report_of(const Cell& cell) {
  const Operation operation = cell.problem.operation;
  const Choice& choice = cell.leading();
  const auto settings_of = [&](const Choice& one) {
    return one.algorithm != nullptr ? settings_for(one, operation)
                                    : fmt::format("{}={}", name_of(operation), cell.problem.candidate);
  };
  const double share_clocked = static_cast<double>(cell.clocked_calls) / static_cast<double>(cell.calls);
  Json value{
      {"operation", name_of(operation)},
      {"arithmetic", cell.arithmetic == Arithmetic::float16 ? name_of(cell.problem.type)
                                                            : arithmetic_names.at(index_of(cell.arithmetic))},
      {"rounds", rounds(cell.problem) && cell.problem.where.layout.hosts() > 1},
      {"keeps_order", cell.keeps_order && choice.algorithm != nullptr && choice.algorithm->is(nested)},
      {"tuner", tuner_names.at(index_of(cell.tuner))},
      {"smallest", smallest_in(cell.size_class)},
      {"largest", largest_in(cell.size_class)},
      {"calls", cell.calls},
      {"clocked_calls", cell.clocked_calls},
      {"seconds", if_positive(share_clocked > 0 ? cell.clocked_seconds / share_clocked : 0)},
      {"name", cell.leader_name},
      {"algorithm", algorithm_name(choice, cell.problem)},
      {"settings", settings_of(choice)},
      {"gain", gain_of(cell)},
      {"reason", cell.reason},
      {"settled", cell.settled || cell.tuner == TunerChoice::off},
      {"candidates", Json::array()},
      {"switch_count", cell.change_count},
      {"switches", Json::array()},
      {"compared_calls", cell.compared_calls},
      {"late", Json::array()}};
  for (const Candidate& candidate : cell.candidates) {
    value["candidates"].push_back(
        {{"name", name_of(candidate.choice, cell.problem)},
         {"algorithm", algorithm_name(candidate.choice, cell.problem)},
         {"settings", settings_of(candidate.choice)},
         {"predicted", candidate.choice.algorithm != nullptr ? Json(candidate.predicted) : Json()},
         {"measured", if_positive(cell.seconds_of(static_cast<int>(&candidate - cell.candidates.data())))},
         {"calls", candidate.calls}});
  }
  for (const auto& [call, from, to, reason] : cell.changes)
    value["switches"].push_back({{"call", call}, {"from", from}, {"to", to}, {"reason", reason}});
  auto late = cell.late;
  std::ranges::stable_sort(late, std::greater(), &Lateness::seconds);
  for (const auto& [rank, seconds, calls] : late) {
    if (calls > 0) value["late"].push_back({{"rank", rank}, {"seconds", seconds}, {"calls", calls}});
  }
  return value;
}

/// Null where sums may change from call to call.
Json sum_order_of(const Section& section) {
  const Layout& layout = section.where.layout;
  if (may_reorder(*section.settings) && layout.hosts() > 1 && layout.ranks() > 2) return {};
  std::span<const int> followed;
  for (const Cell& cell : section.tuner->cells()) {
    if (!cell.problem.racks.empty()) followed = cell.problem.racks;
  }
  Json racks = Json::array();
  for (std::size_t host = 0; host < followed.size(); ++host) racks[followed[host]].push_back(host);
  const bool leaves_sums = section.leaves_sums && layout.hosts() > 1 && !section.settings->deterministic;
  return {{"fingerprint",
           fmt::format("{:016x}", sum_fingerprint(layout, followed, *section.settings, leaves_sums))},
          {"racks", racks},
          {"by_candidate", leaves_sums}};
}

Json links_of(const Section& section) {
  Json links = Json::array();
  for (const LinkGroup& group : section.links ? section.links() : std::vector<LinkGroup>()) {
    links.push_back({{"ranks", group.ranks},
                     {"transport", group.transport},
                     {"encryption", group.is_encrypted ? Json("TLS 1.3") : Json()}});
  }
  return links;
}

std::string links_text(const Json& links) {
  if (std::ranges::all_of(links, [](const Json& group) { return group["transport"] == "shm"; })) return {};
  std::string text;
  for (const Json& group : links) {
    const auto& transport = group["transport"].get_ref<const std::string&>();
    text += fmt::format("{}{} to {}", text.empty() ? "  links: " : "; ", transport,
                        ranks_text(group["ranks"].get<std::vector<Rank>>()));
    if (!group["encryption"].is_null()) {
      text += ", with " + group["encryption"].get<std::string>();
    } else if (!is_one_of(transport, "shm", "socket")) {
      text += ", not encrypted";
    }
  }
  return text + "\n";
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}
std::string time_text(const Json& seconds) { return seconds.is_null() ? "-" : seconds_text(seconds); }

std::string rate_text(double bytes_per_second) {
  const double megabits = bytes_per_second * 8e-6;
  return megabits < 1000 ? fmt::format("{:.3g} Mbit/s", megabits)
                         : fmt::format("{:.3g} Gbit/s", megabits / 1000);
}

std::string hosts_text(const Json& hosts) {
  // The same form as a list of ranks.
  return ranks_text(hosts.get<std::vector<int>>()).replace(0, 4, "host");
}

std::string sum_order_text(const Json& order) {
  if (order.is_null()) return "  order of sums: free, so their last bits may change from call to call\n";
  std::string text = "  order of sums: fingerprint " + order["fingerprint"].get<std::string>();
  if (order["by_candidate"]) text += "; between hosts, the other library's";
  for (const Json& rack : order["racks"])
    text += (&rack == &order["racks"].front() ? "; large ones by racks: " : " | ") + hosts_text(rack);
  return text + "\n";
}

std::string network_text(const Json& network, bool one_host) {
  const Json& medium = one_host ? network["within_host"] : network;
  std::string text = fmt::format(
      "  {}: {}, latency {}; {}\n", one_host ? "between ranks" : "network", rate_text(medium["bandwidth"]),
      time_text(medium["latency"]),
      network["surveys"] == 0
          ? "measured on another communicator"
          : fmt::format("{} took {}", counted(network["surveys"], "survey"), time_text(network["seconds"])));
  if (network["doubtful"]) text += "    the hosts were busy meanwhile, so this may be wrong\n";
  for (const Json& rack : network["racks"]) {
    text += fmt::format("    {} to the rest: {}\n", hosts_text(rack["hosts"]), rate_text(rack["bandwidth"]));
  }
  return text;
}

std::string candidates_text(const Json& cell) {
  std::vector<const Json*> rows;
  for (const Json& candidate : cell["candidates"]) rows.push_back(&candidate);
  if (rows.size() < 2) return {};
  std::ranges::stable_sort(rows, {}, [&](const Json* row) {
    const Json& measured = (*row)["measured"];
    return std::tuple((*row)["settings"] != cell["settings"], measured.is_null(),
                      measured.is_null() ? 0 : measured.get<double>());
  });
  std::string text =
      fmt::format("    {:<52}{:>11}{:>11}{:>7}\n", fmt::format("of {} candidates", rows.size()), "predicted",
                  "measured", "timed");
  for (const Json* row : std::span(rows).first(std::min(rows.size(), shown_candidates))) {
    text += fmt::format("      {:<50}{:>11}{:>11}{:>7}\n", (*row)["name"].get<std::string>(),
                        time_text((*row)["predicted"]), time_text((*row)["measured"]),
                        (*row)["calls"].get<std::uint64_t>());
  }
  return text;
}

std::string cell_text(const Json& cell, const Json& all) {
  const auto text_at = [](const Json& object, const char* name) { return object[name].get<std::string>(); };
  std::string text = "  " + text_at(cell, "operation");
  const auto differs_in_rounding = [&](const Json& other) {
    return other["rounds"] != cell["rounds"] && other["operation"] == cell["operation"] &&
           other["largest"] == cell["largest"];
  };
  if (!cell["rounds"] && std::ranges::any_of(all, differs_in_rounding)) text += " (exact)";
  if (cell["arithmetic"] != "plain") text += fmt::format(" ({})", text_at(cell, "arithmetic"));
  if (cell["operation"] != "barrier") {
    const std::uint64_t smallest = cell["smallest"];
    text +=
        fmt::format(", {}up to {}", smallest == 0 ? "" : fmt::format("over {} and ", size_text(smallest - 1)),
                    size_text(cell["largest"]));
  }
  text += ": " + counted(cell["calls"], "call");
  if (!cell["seconds"].is_null())
    text += fmt::format(", {}{}", cell["clocked_calls"] == cell["calls"] ? "" : "about ",
                        time_text(cell["seconds"]));
  text += fmt::format("\n    runs {}: {}\n{}", text_at(cell, "name"), text_at(cell, "reason"),
                      candidates_text(cell));
  if (const Json& gain = cell["gain"]; !gain.is_null() && gain["over"] != cell["name"]) {
    text += fmt::format("    {:.2f} times the speed of {}, which takes {}\n",
                        gain["their_seconds"].get<double>() / gain["seconds"].get<double>(),
                        text_at(gain, "over"), time_text(gain["their_seconds"]));
  }
  if (const std::uint64_t earlier = cell["switch_count"].get<std::uint64_t>() - cell["switches"].size();
      earlier > 0)
    text += fmt::format("    earlier switches: {}\n", earlier);
  for (const Json& change : cell["switches"]) {
    text += fmt::format("    call {}: from [{}] to [{}]: {}\n", change["call"].get<std::uint64_t>(),
                        text_at(change, "from"), text_at(change, "to"), text_at(change, "reason"));
  }
  for (std::size_t i = 0; i < std::min(cell["late"].size(), shown_late_ranks); ++i) {
    const Json& late = cell["late"][i];
    text += fmt::format("    rank {} came last by {} in all, in {} of the {} compared\n",
                        late["rank"].get<int>(), time_text(late["seconds"]),
                        late["calls"].get<std::uint64_t>(), counted(cell["compared_calls"], "call"));
  }
  return text;
}

/// Over all cells in which the program's candidate has been timed.
std::string gain_text(const Json& report) {
  std::string name;
  std::uint64_t calls = 0;
  double own = 0;
  double theirs = 0;
  for (const Json& section : report["communicators"]) {
    for (const Json& cell : section["collectives"]) {
      const Json& gain = cell["gain"];
      if (gain.is_null()) continue;
      name = gain["over"];
      calls += cell["calls"].get<std::uint64_t>();
      own += cell["calls"].get<double>() * gain["seconds"].get<double>();
      theirs += cell["calls"].get<double>() * gain["their_seconds"].get<double>();
    }
  }
  if (calls == 0) return {};
  return fmt::format("gain: without waits for late ranks, {} take {} here and {} with {} ({:.2f} times)\n",
                     counted(calls, "call"), seconds_text(own), seconds_text(theirs), name, theirs / own);
}

}  // namespace

Json report_of(const Section& section) {
  const Tuner& tuner = *section.tuner;
  Json network;
  if (tuner.is_surveyed()) {
    network = json_of(tuner.model()->wiring());
    network.update({{"surveys", section.surveys}, {"seconds", section.survey_seconds}});
  }
  std::vector<const Cell*> cells;
  for (const Cell& cell : tuner.cells()) {
    if (cell.calls > 0 && !cell.internal) cells.push_back(&cell);
  }
  std::ranges::stable_sort(
      cells, {}, [](const Cell* cell) { return std::pair(cell->problem.operation, cell->size_class); });
  Json collectives = Json::array();
  for (const Cell* cell : cells) collectives.push_back(report_of(*cell));
  return {{"name", section.name},
          {"ranks", section.where.layout.ranks()},
          {"hosts", section.where.layout.hosts()},
          {"transport", section.transport},
          {"links", links_of(section)},
          {"network", network},
          {"sum_order", sum_order_of(section)},
          {"meetings", section.meetings},
          {"meeting_seconds", section.meeting_seconds},
          {"meeting_wait_seconds", section.meeting_wait_seconds},
          {"collectives", collectives}};
}

std::string report_text(const Json& report) {
  std::string text = fmt::format("tutti report of rank {}\n", report["rank"].get<int>());
  for (const Json& section : report["communicators"]) {
    text += fmt::format("{}: {} on {}", section["name"].get<std::string>(), counted(section["ranks"], "rank"),
                        counted(section["hosts"], "host"));
    if (section["transport"] != "shm") text += ", over " + section["transport"].get<std::string>();
    if (section["meetings"] != 0)
      text += fmt::format("; {} to compare times took {}, after {} of waiting for late ranks",
                          counted(section["meetings"], "meeting"), time_text(section["meeting_seconds"]),
                          time_text(section["meeting_wait_seconds"]));
    text += "\n" + links_text(section["links"]);
    if (!section["network"].is_null()) text += network_text(section["network"], section["hosts"] == 1);
    const auto is_reduction = [](const Json& cell) {
      const auto& name = cell["operation"].get_ref<const std::string&>();
      return reduces(
          static_cast<Operation>(std::ranges::find(operation_names, name) - operation_names.begin()));
    };
    if (section["ranks"] != 1 && std::ranges::any_of(section["collectives"], is_reduction))
      text += sum_order_text(section["sum_order"]);
    if (section["collectives"].empty()) text += "  no collectives\n";
    for (const Json& cell : section["collectives"]) text += cell_text(cell, section["collectives"]);
  }
  if (report["left_out"] != 0)
    text +=
        fmt::format("and {} with less time in them\n", counted(report["left_out"], "destroyed communicator"));
  for (const Json& passed : report["passed_on"]) {
    text += fmt::format("passed on: {} of {}: {}\n", counted(passed["calls"], "call"),
                        passed["call"].get<std::string>(), passed["reason"].get<std::string>());
  }
  return text + gain_text(report);
}

}  // namespace tutti::core
