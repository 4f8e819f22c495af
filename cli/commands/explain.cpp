#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "base/text.hpp"
#include "commands/commands.hpp"
#include "commands/values.hpp"
#include "explain/ranking.hpp"
#include "explain/summary.hpp"
#include "interop/interop.hpp"
#include "schedule/graph.hpp"
#include "topology/cores.hpp"

namespace tutti::cli {
namespace {

struct ExplainOption {
  const char* name;
  const char* value;
  const char* help;
};

constexpr auto call_options = std::to_array<ExplainOption>({
    {"--ranks", "N", "How many ranks make the call"},
    {"--bytes", "SIZE", "The size of the whole vector"},
    {"--type", "NAME", "The type of its elements (float32)"},
    {"--root", "R", "The root, within each group (0)"},
    {"--group-size", "N", "Run in groups of this many ranks, all at once"},
    {"--group-stride", "N", "How far apart a group's ranks are (1)"},
    {"--algorithm", "NAME", "Show this one, whatever the settings say"},
    {"--settings", "TEXT", "As a program would give them: \"name=value name=value\""},
    {"--rank", "R", "List the steps of this rank only"},
    {"--dot", "FILE", "Write the communication graph as Graphviz DOT; - prints nothing else"},
});

constexpr auto network_options = std::to_array<ExplainOption>({
    {"--hosts", "N", "How many hosts; consecutive ranks fill each"},
    {"--ranks-per-host", "N", "How many ranks share a host's link"},
    {"--latency", "TIME", "Between hosts, one way (10us)"},
    {"--bandwidth", "RATE", "Of a host's link, each way, such as 25Gbit or 3GB (100Gbit)"},
    {"--overhead", "TIME", "How long a message between hosts keeps each end busy (1us)"},
    {"--racks", "N", "How many racks, each joined to the rest by one link (1)"},
    {"--rack-order", "HOW", "Which hosts share a rack: consecutive (the default) or alternating"},
    {"--rack-bandwidth", "RATE", "Of a rack's link (as a host's)"},
    {"--host-latency", "TIME", "Within a host (0.3us)"},
    {"--host-bandwidth", "RATE", "Within a host, for each rank (10GB)"},
});

constexpr auto rack_orders = std::to_array<std::string_view>({"consecutive", "alternating"});

struct TypedExplain {
  std::string operation;
  bool steps = false;
  std::map<std::string_view, std::optional<std::string>> options;

  [[nodiscard]] const std::optional<std::string>& operator[](std::string_view option) const {
    return options.at(option);
  }
  [[nodiscard]] int number(std::string_view option, int standard, int least, int most) const {
    return (*this)[option] ? number_value(option, *(*this)[option], least, most) : standard;
  }
  [[nodiscard]] double seconds(std::string_view option, double standard) const {
    // Elsewhere a bare number is seconds, which nobody means here.
    if ((*this)[option] && (*this)[option] != "0" &&
        (*this)[option]->find_first_not_of("0123456789. ") == std::string::npos) {
      throw UsageError(fmt::format("{} needs a unit, as in 10us", option));
    }
    return (*this)[option] ? std::chrono::duration<double>(duration_value(option, *(*this)[option])).count()
                           : standard;
  }
  [[nodiscard]] double rate(std::string_view option, double standard) const {
    return (*this)[option] ? rate_value(option, *(*this)[option]) : standard;
  }
  [[nodiscard]] bool describes_network() const {
    return std::ranges::any_of(network_options,
                               [&](const ExplainOption& one) { return (*this)[one.name].has_value(); });
  }
};

/// Any two of ranks, hosts and ranks per host give the third.
Cluster hosts_from(const TypedExplain& typed) {
  const int ranks = typed.number("--ranks", 0, 1, core::max_ranks);
  int hosts = typed.number("--hosts", 0, 1, core::max_ranks);
  int each = typed.number("--ranks-per-host", 0, 1, core::max_ranks);
  if (ranks == 0 && hosts == 0)
    throw UsageError("give --ranks or --hosts, as in: tutti explain allreduce --ranks 8 --bytes 1M");
  for (const auto& [option, number] : {std::pair{"--hosts", hosts}, {"--ranks-per-host", each}}) {
    if (number != 0 && ranks % number != 0)
      throw UsageError(fmt::format("{} {} does not divide --ranks {}", option, number, ranks));
  }
  if (hosts == 0) hosts = each == 0 ? 1 : ranks / each;
  if (each == 0) each = std::max(ranks / hosts, 1);
  if (ranks != 0 && hosts * each != ranks)
    throw UsageError(fmt::format("{} hosts x {} ranks are not --ranks {}", hosts, each, ranks));
  if (hosts * each > core::max_ranks)
    throw UsageError(
        fmt::format("{} hosts x {} ranks are more than the limit of {}", hosts, each, core::max_ranks));
  return {.hosts = hosts, .ranks_per_host = each};
}

Cluster cluster_from(const TypedExplain& typed) {
  Cluster cluster = hosts_from(typed);
  for (const std::string_view option : {"--latency", "--bandwidth", "--overhead", "--racks"}) {
    if (typed[option] && cluster.hosts == 1)
      throw UsageError(fmt::format("{} needs more than one host: give --hosts", option));
  }
  cluster.racks = typed.number("--racks", 1, 1, cluster.hosts);
  for (const std::string_view option : {"--rack-order", "--rack-bandwidth"}) {
    if (typed[option] && cluster.racks == 1)
      throw UsageError(fmt::format("{} needs more than one rack: give --racks", option));
  }
  cluster.alternating =
      name_value("--rack-order", typed["--rack-order"].value_or("consecutive"), rack_orders) == 1;
  core::LinkCost& network = cluster.network;
  network = {typed.seconds("--latency", network.latency), typed.rate("--bandwidth", network.bandwidth),
             typed.seconds("--overhead", network.overhead)};
  cluster.rack_bandwidth = typed.rate("--rack-bandwidth", network.bandwidth);
  cluster.within_host.latency = typed.seconds("--host-latency", cluster.within_host.latency);
  cluster.within_host.bandwidth = typed.rate("--host-bandwidth", cluster.within_host.bandwidth);
  return cluster;
}

core::Settings settings_from(const TypedExplain& typed) {
  core::Settings settings = core::load_with_options(typed["--settings"].value_or(""));
  for (const std::string& warning : core::inherit(settings).warnings)
    fmt::print(stderr, "tutti: {}\n", warning);
  if (const auto& name = typed["--algorithm"]) {
    if (name->empty() || name->find_first_of("=;:,#'\" \t\r\n") != std::string::npos)
      throw UsageError(fmt::format("--algorithm: {} is not one name", core::in_quotes(*name)));
    // The strongest source, without the warning that it overrides a program.
    core::set_log_level(core::LogLevel::error);
    settings.set(typed.operation, *name, {core::Source::environment, "--algorithm " + *name});
  }
  core::check_rules(settings, {});
  return settings;
}

Query query_from(const TypedExplain& typed) {
  Query query;
  query.operation = static_cast<core::Operation>(name_value(
      "OPERATION", typed.operation, std::span(core::operation_names).first<core::collective_count>()));
  const bool barrier = query.operation == core::Operation::barrier;
  for (const auto& [option, unfit] :
       {std::pair{"--bytes", barrier}, {"--type", barrier}, {"--root", !core::has_root(query.operation)}}) {
    if (unfit && typed[option])
      throw UsageError(fmt::format("{} does not apply to {}", option, typed.operation));
  }
  query.cluster = cluster_from(typed);
  query.racks = query.cluster.topology().racks;
  if (!barrier && !typed["--bytes"]) throw UsageError("give the size of the whole vector, as in: --bytes 1M");
  query.bytes = size_value("--bytes", typed["--bytes"].value_or("0"));
  query.type =
      static_cast<core::Type>(name_value("--type", typed["--type"].value_or("float32"), core::type_names));
  const int ranks = query.cluster.ranks();
  query.grouping = core::Grouping::checked(typed.number("--group-size", ranks, 1, core::max_ranks),
                                           typed.number("--group-stride", 1, 1, core::max_ranks), ranks);
  query.root = typed.number("--root", 0, 0, query.grouping.size - 1);
  query.settings = settings_from(typed);
  return query;
}

/// Prints what needs the chosen algorithm's traffic, and frees it before the ranking builds others.
void show_choice(const TypedExplain& typed, const Query& query, const core::Choice& choice) {
  const std::optional<std::string>& file = typed["--dot"];
  const bool lists = typed.steps || typed["--rank"];
  const int rank = typed.number("--rank", -1, 0, query.cluster.ranks() - 1);
  if (lists && file == "-")
    throw UsageError("--dot - prints only the graph: name a file, or leave out the steps");
  if (!query.footprint(choice)) {
    if (lists || file)
      throw UsageError(fmt::format("{} has too many steps on {} ranks to list or draw: try fewer ranks",
                                   choice.algorithm->name, query.cluster.ranks()));
    return fmt::print("{}", summary_of(query, choice, nullptr));
  }
  const core::Layout layout = query.cluster.layout();
  const core::Traffic traffic = query.spec(choice).traffic(layout);
  if (file) {
    const std::string graph = core::draw(
        traffic, layout, fmt::format("{}: {}", choice.algorithm->name, query.text()), query.share_bytes());
    if (file == "-") return fmt::print("{}", graph);
    if (!(std::ofstream(*file) << graph << std::flush)) core::fail_system("write " + core::in_quotes(*file));
  }
  fmt::print("{}", summary_of(query, choice, &traffic));
  if (const auto cores = std::ssize(core::allowed_cpus());
      !typed.describes_network() && query.cluster.ranks() > cores) {
    fmt::print("This assumes a core for each rank. A job on the {} here may choose otherwise.\n", cores);
  }
  if (lists) fmt::print("{}", steps_of(query, traffic, rank < 0 ? std::nullopt : std::optional(rank)));
}

}  // namespace

Action declare_explain(CLI::App& command) {
  const auto typed = std::make_shared<TypedExplain>();
  command.add_option("OPERATION", typed->operation, "A collective, such as allreduce")->required();
  const auto add = [&](const ExplainOption& option) {
    const std::string names = option.name == std::string_view("--ranks") ? "-n,--ranks" : option.name;
    return command.add_option(names, typed->options[option.name], option.help)->type_name(option.value);
  };
  for (const ExplainOption& option : call_options) add(option);
  command.add_flag("--steps", typed->steps, "List every rank's steps");
  for (const ExplainOption& option : network_options)
    add(option)->group("A network, on which all algorithms are ranked");
  command.footer(
      "Examples:\n"
      "  tutti explain allreduce --ranks 4 --bytes 1M --algorithm ring --steps\n"
      "  tutti explain broadcast --ranks 8 --bytes 1K --algorithm binomial --dot - | dot -Tsvg > tree.svg\n"
      "  tutti explain allreduce --hosts 16 --ranks-per-host 4 --bytes 64M --bandwidth 25Gbit");

  return [typed](const Words& /*words*/) {
    const Query query = query_from(*typed);
    const core::Choice choice = core::choose(query.problem(), query.settings);
    show_choice(*typed, query, choice);
    if ((*typed)["--dot"] == "-") return 0;
    if (typed->describes_network()) fmt::print("{}", ranking_of(query, choice));
    return 0;
  };
}

}  // namespace tutti::cli
