#include "report/report.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t shown_candidates = 5;
constexpr std::size_t shown_late_ranks = 3;

Json if_positive(double value) { return value > 0 ? Json(value) : Json(); }

Json gain_of(const SizeClass& size_class) {
  const double theirs = size_class.candidates_times.typical();
  const double own = theirs > 0 ? size_class.seconds_of(size_class.leader) : 0;
  return own > 0 ? Json{{"over", size_class.problem.candidate}, {"seconds", own}, {"their_seconds", theirs}}
                 : Json();
}

Json report_of(const SizeClass& size_class) {
  const Operation operation = size_class.problem.operation;
  const Choice& choice = size_class.leading();
  const auto settings_of = [&](const Choice& one) {
    return one.algorithm != nullptr ? settings_for(one, operation)
                                    : fmt::format("{}={}", name_of(operation), size_class.problem.candidate);
  };
  const double share_clocked =
      static_cast<double>(size_class.clocked_calls) / static_cast<double>(size_class.calls);
  Json value{
      {"operation", name_of(operation)},
      {"arithmetic", size_class.arithmetic == Arithmetic::float16
                         ? name_of(size_class.problem.type)
                         : arithmetic_names.at(index_of(size_class.arithmetic))},
      {"rounds", has_rounding_between_hosts(size_class.problem)},
      {"keeps_order", size_class.keeps_order && choice.algorithm != nullptr && choice.algorithm->is(nested)},
      {"tuner", tuner_names.at(index_of(size_class.tuner))},
      {"smallest", smallest_in(size_class.log2_size)},
      {"largest", largest_in(size_class.log2_size)},
      {"calls", size_class.calls},
      {"clocked_calls", size_class.clocked_calls},
      {"seconds", if_positive(share_clocked > 0 ? size_class.clocked_seconds / share_clocked : 0)},
      {"name", size_class.leader_name},
      {"algorithm", algorithm_name(choice, size_class.problem)},
      {"settings", settings_of(choice)},
      {"gain", gain_of(size_class)},
      {"reason", size_class.reason},
      {"settled", size_class.settled || size_class.tuner == TunerChoice::off},
      {"candidates", Json::array()},
      {"switch_count", size_class.change_count},
      {"switches", Json::array()},
      {"compared_calls", size_class.compared_calls},
      {"late", Json::array()}};
  for (const Candidate& candidate : size_class.candidates) {
    value["candidates"].push_back(
        {{"name", name_of(candidate.choice, size_class.problem)},
         {"algorithm", algorithm_name(candidate.choice, size_class.problem)},
         {"settings", settings_of(candidate.choice)},
         {"predicted", candidate.choice.algorithm != nullptr ? Json(candidate.predicted) : Json()},
         {"measured",
          if_positive(size_class.seconds_of(static_cast<int>(&candidate - size_class.candidates.data())))},
         {"calls", candidate.calls}});
  }
  for (const auto& [call, from, to, reason] : size_class.changes)
    value["switches"].push_back({{"call", call}, {"from", from}, {"to", to}, {"reason", reason}});
  auto late = size_class.late;
  std::ranges::stable_sort(late, std::greater(), &Lateness::seconds);
  for (const auto& [rank, seconds, calls] : late) {
    if (calls > 0) value["late"].push_back({{"rank", rank}, {"seconds", seconds}, {"calls", calls}});
  }
  return value;
}

/// Null where sums may change from call to call.
Json sum_order_of(const CommunicatorRecord& record) {
  const Layout& layout = record.where.layout;
  if (may_reorder(*record.settings) && layout.hosts() > 1 && layout.ranks() > 2) return {};
  std::span<const int> followed;
  for (const SizeClass& size_class : record.tuner->size_classes()) {
    if (!size_class.problem.racks.empty()) followed = size_class.problem.racks;
  }
  Json racks = Json::array();
  for (std::size_t host = 0; host < followed.size(); ++host) racks[followed[host]].push_back(host);
  const bool leaves_sums = record.leaves_sums && layout.hosts() > 1 && !record.settings->deterministic;
  return {{"fingerprint",
           fmt::format("{:016x}", sum_fingerprint(layout, followed, *record.settings, leaves_sums))},
          {"racks", racks},
          {"by_candidate", leaves_sums}};
}

Json links_of(const CommunicatorRecord& record) {
  Json links = Json::array();
  for (const LinkGroup& group : record.links()) {
    links.push_back({{"ranks", group.ranks},
                     {"transport", group.transport},
                     {"encryption", group.is_encrypted ? Json("TLS 1.3") : Json()},
                     {"repairs", group.repairs},
                     {"bytes_saved", group.bytes_saved},
                     {"most_connections", group.most_connections}});
  }
  return links;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string megabytes_text(double bytes) { return fmt::format("{:.1f} MB", bytes / 1e6); }

Json delta_of(const CommunicatorRecord& record) {
  const auto& [calls, bytes, sent, kept] = record.delta;
  return calls == 0 ? Json()
                    : Json{{"calls", calls},
                           {"bytes", bytes},
                           {"bytes_saved", bytes - std::min(sent, bytes)},
                           {"bytes_kept", kept}};
}

std::string delta_text(const Json& delta) {
  if (delta.is_null()) return {};
  return fmt::format("  delta: {} of {} in all, {} saved; this rank keeps {}\n",
                     counted(delta["calls"], "broadcast"), megabytes_text(delta["bytes"]),
                     megabytes_text(delta["bytes_saved"]), megabytes_text(delta["bytes_kept"]));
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
    if (const std::uint64_t most = group["most_connections"]; most > 1)
      text += fmt::format(", over up to {} connections each", most);
    if (group["bytes_saved"] != 0)
      text += fmt::format(", {} saved by coding", megabytes_text(group["bytes_saved"]));
    if (group["repairs"] != 0) text += ", " + counted(group["repairs"], "repair");
  }
  return text + "\n";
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
  const Json& link = one_host ? network["within_host"] : network;
  std::string text = fmt::format(
      "  {}: {}, latency {}; {}\n", one_host ? "between ranks" : "network", rate_text(link["bandwidth"]),
      time_text(link["latency"]),
      network["surveys"] == 0
          ? "measured on another communicator"
          : fmt::format("{} took {}", counted(network["surveys"], "survey"), time_text(network["seconds"])));
  if (network["doubtful"]) text += "    the hosts were busy meanwhile, so this may be wrong\n";
  for (const Json& rack : network["racks"]) {
    text += network["site_latency"] != 0
                ? fmt::format("    a site of {}: latency up to {} to the rest\n", hosts_text(rack["hosts"]),
                              time_text(network["site_latency"]))
                : fmt::format("    {} to the rest: {}\n", hosts_text(rack["hosts"]),
                              rate_text(rack["bandwidth"]));
  }
  return text;
}

std::string candidates_text(const Json& size_class) {
  std::vector<const Json*> rows;
  for (const Json& candidate : size_class["candidates"]) rows.push_back(&candidate);
  if (rows.size() < 2) return {};
  std::ranges::stable_sort(rows, {}, [&](const Json* row) {
    const Json& measured = (*row)["measured"];
    return std::tuple((*row)["settings"] != size_class["settings"], measured.is_null(),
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

std::string size_class_text(const Json& size_class, const Json& all) {
  const auto text_at = [](const Json& object, const char* name) { return object[name].get<std::string>(); };
  std::string text = "  " + text_at(size_class, "operation");
  const auto differs_in_rounding = [&](const Json& other) {
    return other["rounds"] != size_class["rounds"] && other["operation"] == size_class["operation"] &&
           other["largest"] == size_class["largest"];
  };
  if (!size_class["rounds"] && std::ranges::any_of(all, differs_in_rounding)) text += " (exact)";
  if (size_class["arithmetic"] != "plain") text += fmt::format(" ({})", text_at(size_class, "arithmetic"));
  if (size_class["operation"] != "barrier") {
    const std::uint64_t smallest = size_class["smallest"];
    text +=
        fmt::format(", {}up to {}", smallest == 0 ? "" : fmt::format("over {} and ", size_text(smallest - 1)),
                    size_text(size_class["largest"]));
  }
  text += ": " + counted(size_class["calls"], "call");
  if (!size_class["seconds"].is_null())
    text += fmt::format(", {}{}", size_class["clocked_calls"] == size_class["calls"] ? "" : "about ",
                        time_text(size_class["seconds"]));
  text += fmt::format("\n    runs {}: {}\n{}", text_at(size_class, "name"), text_at(size_class, "reason"),
                      candidates_text(size_class));
  if (const Json& gain = size_class["gain"]; !gain.is_null() && gain["over"] != size_class["name"]) {
    text += fmt::format("    {:.2f} times the speed of {}, which takes {}\n",
                        gain["their_seconds"].get<double>() / gain["seconds"].get<double>(),
                        text_at(gain, "over"), time_text(gain["their_seconds"]));
  }
  if (const std::uint64_t earlier =
          size_class["switch_count"].get<std::uint64_t>() - size_class["switches"].size();
      earlier > 0)
    text += fmt::format("    earlier switches: {}\n", earlier);
  for (const Json& change : size_class["switches"]) {
    text += fmt::format("    call {}: from [{}] to [{}]: {}\n", change["call"].get<std::uint64_t>(),
                        text_at(change, "from"), text_at(change, "to"), text_at(change, "reason"));
  }
  for (std::size_t i = 0; i < std::min(size_class["late"].size(), shown_late_ranks); ++i) {
    const Json& late = size_class["late"][i];
    text += fmt::format("    rank {} came last by {} in all, in {} of the {} compared\n",
                        late["rank"].get<int>(), time_text(late["seconds"]),
                        late["calls"].get<std::uint64_t>(), counted(size_class["compared_calls"], "call"));
  }
  return text;
}

/// Over all size classes in which the program's candidate has been timed.
std::string gain_text(std::span<const CommunicatorReport> communicators) {
  std::string name;
  std::uint64_t calls = 0;
  double own = 0;
  double theirs = 0;
  for (const CommunicatorReport& communicator : communicators) {
    for (const Json& size_class : communicator.json->at("collectives")) {
      const Json& gain = size_class["gain"];
      if (gain.is_null()) continue;
      name = gain["over"];
      calls += size_class["calls"].get<std::uint64_t>();
      own += size_class["calls"].get<double>() * gain["seconds"].get<double>();
      theirs += size_class["calls"].get<double>() * gain["their_seconds"].get<double>();
    }
  }
  if (calls == 0) return {};
  return fmt::format("gain: without waits for late ranks, {} take {} here and {} with {} ({:.2f} times)\n",
                     counted(calls, "call"), seconds_text(own), seconds_text(theirs), name, theirs / own);
}

}  // namespace

CommunicatorReport report_of(const CommunicatorRecord& record) {
  const Tuner& tuner = *record.tuner;
  Json network;
  if (tuner.is_surveyed()) {
    network = json_of(tuner.model()->topology());
    network.update({{"surveys", record.surveys}, {"seconds", record.survey_seconds}});
  }
  std::vector<const SizeClass*> size_classes;
  for (const SizeClass& size_class : tuner.size_classes()) {
    if (size_class.calls > 0 && !size_class.internal) size_classes.push_back(&size_class);
  }
  std::ranges::stable_sort(size_classes, {}, [](const SizeClass* size_class) {
    return std::pair(size_class->problem.operation, size_class->log2_size);
  });
  Json collectives = Json::array();
  for (const SizeClass* size_class : size_classes) collectives.push_back(report_of(*size_class));
  Json json{{"name", record.name},
            {"ranks", record.where.layout.ranks()},
            {"hosts", record.where.layout.hosts()},
            {"transport", record.transport},
            {"links", links_of(record)},
            {"delta", delta_of(record)},
            {"network", network},
            {"sum_order", sum_order_of(record)},
            {"meetings", record.tuning_rounds},
            {"meeting_seconds", record.round_seconds},
            {"meeting_wait_seconds", record.round_wait_seconds},
            {"collectives", collectives}};
  return {std::make_shared<const Json>(std::move(json)),
          std::ranges::any_of(size_classes, [](const SizeClass* size_class) {
            return reduces(size_class->problem.operation);
          })};
}

std::string report_text(const Json& job, std::span<const CommunicatorReport> communicators) {
  std::string text = fmt::format("tutti report of rank {}\n", job["rank"].get<int>());
  for (const auto& [json, has_reductions] : communicators) {
    const Json& entry = *json;
    text += fmt::format("{}: {} on {}", entry["name"].get<std::string>(), counted(entry["ranks"], "rank"),
                        counted(entry["hosts"], "host"));
    if (entry["transport"] != "shm") text += ", over " + entry["transport"].get<std::string>();
    if (entry["meetings"] != 0)
      text += fmt::format("; {} to compare times took {}, after {} of waiting for late ranks",
                          counted(entry["meetings"], "tuning round"), time_text(entry["meeting_seconds"]),
                          time_text(entry["meeting_wait_seconds"]));
    text += "\n" + links_text(entry["links"]) + delta_text(entry["delta"]);
    if (!entry["network"].is_null()) text += network_text(entry["network"], entry["hosts"] == 1);
    if (entry["ranks"] != 1 && has_reductions) text += sum_order_text(entry["sum_order"]);
    if (entry["collectives"].empty()) text += "  no collectives\n";
    for (const Json& size_class : entry["collectives"])
      text += size_class_text(size_class, entry["collectives"]);
  }
  if (job["left_out"] != 0)
    text +=
        fmt::format("and {} with less time in them\n", counted(job["left_out"], "destroyed communicator"));
  for (const Json& passed : job["passed_on"]) {
    text += fmt::format("passed on: {} of {}: {}\n", counted(passed["calls"], "call"),
                        passed["call"].get<std::string>(), passed["reason"].get<std::string>());
  }
  return text + gain_text(communicators);
}

}  // namespace tutti::core
