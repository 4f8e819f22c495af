// Intel's oneCCL: the variables CCL_*, as of version 2021.14, with the values that others have added.
#include "interop/oneccl/oneccl.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr const char* oneccl_launchers = "hydra torchrun torch pmix none";
constexpr const char* oneccl_levels = "error warn info debug trace";
constexpr const char* oneccl_transports = "mpi ofi";

struct RuleCondition {
  std::string_view variable;
  Operation operation;
  std::string_view algorithms;
  std::optional<Operation> scales_out_as{};
};

/// Where two give one setting, the later wins.
constexpr auto selectors = [] {
  using enum Operation;
  constexpr std::string_view gathers = "direct naive ring flat multi_bcast topo";
  constexpr std::string_view exchanges = "direct naive scatter topo";
  constexpr std::string_view broadcasts = "direct ring double_tree naive topo";
  return std::to_array<RuleCondition>({
      {"CCL_ALLREDUCE", allreduce,
       "direct rabenseifner nreduce ring ring_rma double_tree recursive_doubling 2d topo", allreduce},
      {"CCL_ALLGATHERV", allgatherv, gathers, allgather},
      {"CCL_ALLGATHER", allgather, gathers, allgather},
      {"CCL_ALLTOALLV", alltoallv, exchanges},
      {"CCL_ALLTOALL", alltoall, exchanges, alltoall},
      {"CCL_BARRIER", barrier, "direct ring"},
      {"CCL_BROADCAST", broadcast, broadcasts},
      {"CCL_BCAST", broadcast, broadcasts},
      {"CCL_REDUCE", reduce, "direct rabenseifner ring tree double_tree topo", reduce},
      {"CCL_REDUCE_SCATTER", reduce_scatter, "direct naive ring topo", reduce_scatter},
  });
}();

/// Of versions up to 2021.5.
std::string_view present_name(std::string_view name) {
  return name == "starlike"          ? "nreduce"
         : name == "topo_ring"       ? "topo"
         : name == "scatter_barrier" ? "scatter"
                                     : name;
}

/// Exactly as oneCCL reads them; nothing if it would throw. `cut` gets a bound that is more than a number.
std::optional<std::vector<Rule>> blocks_in_oneccl(std::string_view text, std::string_view algorithms,
                                                  std::string& cut) {
  const auto bound = [&](std::string_view word) {
    if (lower_case(word) == "max") return UINT64_MAX;
    if (const auto whole = parse_number(word)) return *whole;
    const LeadingNumber number(word, 10);
    if (!number.rest.empty()) cut = fmt::format("{} is read as {}", in_quotes(word), number.value);
    return static_cast<std::uint64_t>(number.value);
  };
  const auto names = split(algorithms, " ");
  std::vector<Rule> rules;
  for (const std::string_view block : split(text, ";")) {
    const std::size_t colon = block.find(':');
    Rule& rule = rules.emplace_back(
        Rule{.algorithm = std::string(present_name(block.substr(0, colon))), .dialect = Dialect::oneccl});
    if (std::ranges::count(names, rule.algorithm) == 0) return std::nullopt;
    if (colon == block.npos) continue;
    const std::string_view range = block.substr(colon + 1);
    const std::size_t dash = range.find('-');
    if (dash == range.npos || dash + 1 == range.size()) return std::nullopt;
    rule.smallest = bound(range.substr(0, dash));
    rule.largest = bound(range.substr(dash + 1, range.find('-', dash + 1) - dash - 1));
    if (rule.smallest > rule.largest) return std::nullopt;
  }
  return rules.empty() ? std::nullopt : std::optional(std::move(rules));
}

Rule parse_block(const ForeignValue& block, std::string_view algorithms) {
  const std::size_t colon = block.value.find(':');
  const ForeignValue name{block.name, std::string(present_name(trimmed(block.value.substr(0, colon))))};
  Rule rule{.algorithm = std::string(name.choice(algorithms)), .dialect = Dialect::oneccl};
  if (colon == std::string::npos) return rule;
  const auto bound = [](std::string_view text) -> std::optional<std::uint64_t> {
    if (lower_case(trimmed(text)) == "max") return UINT64_MAX;
    return parse_number(text) ? parse_number(text) : parse_size(text);
  };
  const std::string_view range = std::string_view(block.value).substr(colon + 1);
  const std::size_t dash = range.find('-');
  const auto smallest = bound(range.substr(0, dash));
  const auto largest = dash == range.npos ? std::nullopt : bound(range.substr(dash + 1));
  if (!smallest || !largest)
    block.refuse("NAME:SMALLEST-LARGEST, where each bound is a number of bytes or max");
  if (*smallest > *largest) block.refuse("a range whose first bound is not above its second");
  rule.smallest = *smallest;
  rule.largest = *largest;
  return rule;
}

/// With spaces, units, commas and any letter case.
std::vector<Rule> blocks_as_meant(const ForeignValue& given, std::string_view algorithms) {
  const auto blocks = split(given.value, ";,");
  if (blocks.empty()) given.refuse("blocks of NAME or NAME:SMALLEST-LARGEST");
  std::vector<Rule> rules;
  for (const std::string_view block : blocks) {
    const std::string name =
        blocks.size() == 1 ? given.name : fmt::format("block {} of {}", rules.size() + 1, given.name);
    rules.push_back(parse_block({name, std::string(block)}, algorithms));
  }
  return rules;
}

/// oneCCL's reading counts wherever it has one, except that it stops at the first space.
std::vector<Rule> parse_blocks(Importer& importer, const ForeignValue& given, std::string_view algorithms) {
  const std::string_view word = std::string_view(given.value).substr(0, given.value.find_first_of(" \t\r\n"));
  std::string cut;
  std::optional<std::vector<Rule>> theirs = blocks_in_oneccl(word, algorithms, cut);
  if (!theirs) return blocks_as_meant(given, algorithms);
  if (word.size() < given.value.size()) {
    try {
      return blocks_as_meant(given, algorithms);
    } catch (const Error&) {
      cut = "only its first word is read";
    }
  }
  if (!cut.empty()) importer.warn(given, fmt::format("is doubtful: {}, as in oneCCL", cut));
  return std::move(*theirs);
}

/// oneCCL reads decimal digits as far as they go. Scripts give 0 or -1 for "none", which is nothing here.
std::optional<int> read_count(Importer& importer, const ForeignValue& given, int most) {
  const LeadingNumber number(given.value, 10);
  if (number.rest.size() == given.value.size()) {
    importer.warn(given, "is ignored, since it is no number");
  } else if (number.value < 1) {
    importer.note(given, "leaves the value to tutti");
  } else {
    if (!number.rest.empty()) importer.warn(given, fmt::format("is read as {}, as in oneCCL", number.value));
    return static_cast<int>(std::min<std::int64_t>(number.value, most));
  }
  return std::nullopt;
}

/// oneCCL reads each core's number as far as it goes.
std::string plain_cores(std::string_view text) {
  std::string plain;
  for (const std::string_view range : split(text, ",")) {
    std::string_view separator = plain.empty() ? "" : ",";
    for (const std::string_view core : split(range, "-")) {
      const LeadingNumber number(core, 10);
      if (number.rest.size() == core.size() || range.starts_with('-')) return std::string(text);
      plain += fmt::format("{}{}", std::exchange(separator, "-"), number.value);
    }
  }
  return plain;
}

/// The smallest size that no rule covers.
std::optional<std::uint64_t> first_gap(std::vector<Rule> rules) {
  std::ranges::sort(rules, {}, &Rule::smallest);
  std::uint64_t next = 0;
  for (const Rule& rule : rules) {
    if (rule.smallest > next) break;
    if (rule.largest == UINT64_MAX) return std::nullopt;
    next = std::max(next, rule.largest + 1);
  }
  return next;
}

/// The variables that shape one of oneCCL's algorithms, and so count only where a rule names that.
class AlgorithmOptions {
 public:
  AlgorithmOptions(Importer& importer, const ForeignValues& variables) : variables_(variables) {
    for (const std::string name :
         {"CCL_RS_CHUNK_COUNT", "CCL_ALLREDUCE_2D_CHUNK_COUNT", "CCL_RS_MIN_CHUNK_SIZE",
          "CCL_ALLREDUCE_2D_MIN_CHUNK_SIZE", "CCL_ALLTOALL_SCATTER_MAX_OPS"}) {
      importer.read(variables, name, [&](const ForeignValue& given) {
        if (const auto count = read_count(importer, given, name.ends_with("SIZE") ? int{GiB} : max_ranks))
          values_[name] = {*count};
      });
    }
  }

  /// A rule for the phase between hosts stays as it is.
  void shape(Operation operation, Rule& rule, bool scale_out) {
    const auto use = [&](const std::string& name) {
      const auto found = values_.find(name);
      if (found == values_.end()) return 0;
      (scale_out ? found->second.named_between_hosts : found->second.used) = true;
      return scale_out ? 0 : found->second.number;
    };
    const bool sums_in_ring = is_one_of(operation, Operation::allreduce, Operation::reduce_scatter) &&
                              is_one_of(rule.algorithm, "ring", "ring_rma");
    if (sums_in_ring || rule.algorithm == "2d") {
      const std::string stem = sums_in_ring ? "CCL_RS_" : "CCL_ALLREDUCE_2D_";
      rule.slice_count = use(stem + "CHUNK_COUNT");
      rule.min_slice_size = use(stem + "MIN_CHUNK_SIZE");
    } else if (rule.algorithm == "scatter") {
      rule.max_transfers = use("CCL_ALLTOALL_SCATTER_MAX_OPS");
      if (rule.max_transfers != 0) rule.algorithm = "linear_sync";
    }
  }

  void account(Importer& importer) const {
    for (const auto& [name, value] : values_)
      importer.note(variables_.at(name),
                    value.used ? "shapes the rules of its algorithm"
                    : value.named_between_hosts
                        ? "does nothing, since it does not shape a _SCALEOUT variable's algorithm"
                        : "does nothing, since no rule names its algorithm");
  }

 private:
  struct Value {
    int number;
    bool used = false;
    bool named_between_hosts = false;
  };

  const ForeignValues& variables_;
  std::map<std::string, Value> values_;
};

void read_selectors(Importer& importer, const ForeignValues& variables) {
  bool falls_back = true;
  importer.read(variables, "CCL_ALGO_FALLBACK", [&](const ForeignValue& given) {
    falls_back = given.truth();
    importer.note(given,
                  falls_back ? "lets an unfit algorithm fall back" : "makes an unfit algorithm an error");
  });
  AlgorithmOptions options(importer, variables);
  for (const RuleCondition& selector : selectors) {
    for (const bool scale_out : {false, true}) {
      if (scale_out && !selector.scales_out_as) continue;
      const std::string name = std::string(selector.variable) + (scale_out ? "_SCALEOUT" : "");
      const Operation operation = scale_out ? *selector.scales_out_as : selector.operation;
      importer.read(variables, name, [&](const ForeignValue& given) {
        std::vector<Rule> rules = parse_blocks(importer, given, selector.algorithms);
        for (Rule& rule : rules) {
          rule.falls_back = falls_back;
          options.shape(selector.operation, rule, scale_out);
        }
        if (const auto gap = first_gap(rules)) {
          importer.warn(
              given, fmt::format("covers only some sizes, so tutti chooses at {} bytes; a shell cuts such a "
                                 "list at the first ; unless it is in quotes",
                                 *gap));
        }
        importer.give_rules(given, operation, scale_out, std::move(rules));
      });
    }
  }
  options.account(importer);
}

/// The nearest name would be another operation's.
void drop_absent_scale_outs(Importer& importer, ForeignValues& variables) {
  for (const char* stem : {"CCL_BARRIER", "CCL_BCAST", "CCL_BROADCAST", "CCL_SEND", "CCL_RECV"}) {
    if (const auto node = variables.extract(fmt::format("{}_SCALEOUT", stem)))
      importer.warn(node.mapped(), fmt::format("is ignored: oneCCL has no _SCALEOUT variable for {}", stem));
  }
}

void read_launcher(Importer& importer, const ForeignValues& variables, const Environment& environment) {
  const ForeignValue* launcher = variables.get("CCL_PROCESS_LAUNCHER");
  const std::string_view kind = launcher == nullptr ? "" : launcher->choice(oneccl_launchers);
  if (const ForeignValue* own = variables.get("CCL_LOCAL_RANK"); own != nullptr && kind != "none")
    importer.note(*own, "counts only with CCL_PROCESS_LAUNCHER=none");
  if (launcher == nullptr) return;
  const char* name = kind == "hydra"             ? "MPI_LOCALRANKID"
                     : kind.starts_with("torch") ? "LOCAL_RANK"
                     : kind == "none"            ? "CCL_LOCAL_RANK"
                                                 : "";
  const ForeignValue rank{name, std::string(unquoted(environment[name]))};
  // PyTorch's scripts set -1 for none.
  const std::int64_t number = rank.value.empty() ? -1 : LeadingNumber(rank.value, 10).value;
  if (number < 0 || number >= max_ranks)
    return importer.note(*launcher, "leaves it to tutti to count the ranks of each host");
  importer.note(*launcher, "takes the local rank from " + rank.name);
  importer.give(rank, "local_rank", std::to_string(number));
}

}  // namespace

std::vector<ForeignName> oneccl_names() {
  using enum Dialect;
  std::vector<ForeignName> names;
  for (const RuleCondition& selector : selectors) {
    const std::string variable(selector.variable);
    const std::string remark =
        fmt::format("NAME or NAME:SMALLEST-LARGEST, with ; between. Names: {}", selector.algorithms);
    names.push_back({oneccl, variable, std::string(name_of(selector.operation)), remark});
    if (selector.scales_out_as)
      names.push_back({oneccl, variable + "_SCALEOUT",
                       fmt::format("{}_scale_out", name_of(*selector.scales_out_as)), remark});
  }
  names.insert(
      names.end(),
      {
          {oneccl, "CCL_ALGO_FALLBACK", "allreduce reduce alltoallv", "0 makes an unfit algorithm an error"},
          {oneccl, "CCL_LOG_LEVEL", "log_level", "trace is debug", oneccl_levels},
          {oneccl, "CCL_PROCESS_LAUNCHER", "local_rank", "says which variable holds the local rank",
           oneccl_launchers},
          {oneccl, "CCL_LOCAL_RANK", "local_rank", "counts with the launcher none"},
          {oneccl, "CCL_ATL_TRANSPORT", "transport",
           "ofi is shm,ofi; mpi is the default, which uses the MPI of a job that has one", oneccl_transports},
          {oneccl, "CCL_KVS_CONNECTION_TIMEOUT", "join_timeout", "in seconds"},
          {oneccl, "CCL_WORKER_AFFINITY", "worker_affinity", "auto, or one list for all ranks of a host"},
          {oneccl, "CCL_WORKER_COUNT", "worker_count", "they share each large call"},
          {oneccl, "CCL_OP_SYNC", "synchronous", "1 or 0"},
          {oneccl, "CCL_ZE_CACHE_OPEN_IPC_HANDLES_THRESHOLD", "ipc_cache_size", "a number of buffers"},
          {oneccl, "CCL_CHUNK_COUNT", "slice_count", "for every algorithm"},
          {oneccl, "CCL_MIN_CHUNK_SIZE", "min_slice_size", "for every algorithm"},
          {oneccl, "CCL_RS_CHUNK_COUNT", "allreduce reduce_scatter", "slice_count, where a rule names ring"},
          {oneccl, "CCL_RS_MIN_CHUNK_SIZE", "allreduce reduce_scatter",
           "min_slice_size, where a rule names ring"},
          {oneccl, "CCL_ALLREDUCE_2D_CHUNK_COUNT", "allreduce", "slice_count, where a rule names 2d"},
          {oneccl, "CCL_ALLREDUCE_2D_MIN_CHUNK_SIZE", "allreduce", "min_slice_size, where a rule names 2d"},
          {oneccl, "CCL_ALLTOALL_SCATTER_MAX_OPS", "alltoall alltoallv",
           "max_transfers, where a rule names scatter"},
          {oneccl, "CCL_KVS_MODE", "",
           "in any mode, ranks meet through the store, the launcher or the MPI that the program has",
           "pmi mpi pmix_ofi pmix_ofi_shm"},
      });
  for (const auto& [variables, reason] : std::initializer_list<std::pair<const char*, const char*>>{
           {"CCL_FUSION*", "use fused calls, which join buffers without waiting for more"},
           {"CCL_SEND CCL_RECV", "messages have one way to travel"},
           {"CCL_ALLTOALLV_SCALEOUT", "topo does not serve alltoallv"},
           {"CCL_ALLREDUCE_2D_SWITCH_DIMS", "2d always starts within the hosts"},
           {"CCL_LOCAL_SIZE", "tutti counts the ranks of each host"},
           {"CCL_KVS_USE_MPI_RANKS", "the ranks are always those that the program gives"},
           {"CCL_KVS_GET_TIMEOUT", "CCL_KVS_CONNECTION_TIMEOUT limits the whole start-up"},
           {"CCL_KVS_IP_PORT CCL_KVS_IFACE",
            "ranks try each address; interface and port_range limit all of tutti's TCP"},
           {"CCL_ATL_SHM", "ranks of a host share memory, unless transport says otherwise"},
           {"CCL_ATL_SYNC_COLL", "tutti never starts MPI's non-blocking collectives for a call"},
           {"CCL_ATL_RMA", "ring_rma is the ring, and needs no one-sided writes"},
           {"CCL_ATL_HMEM", "the network is given host memory only"},
           {"CCL_MNIC*", "a rank uses one interface, which the setting interface names"},
           {"CCL_WORKER_MEM_AFFINITY", "memory lies where the kernel puts it"},
           {"CCL_WORKER_OFFLOAD CCL_MAX_SHORT_SIZE",
            "a waiting caller drives its call, and one thread drives the others"},
           {"CCL_WORKER_WAIT CCL_SPIN_COUNT CCL_YIELD", "busy_wait says how long a rank polls"},
           {"CCL_PRIORITY", "a communicator runs its calls in order; give urgent ones another"},
           {"CCL_UNORDERED_COLL", "match_id pairs no calls"},
           {"CCL_CHECK_INPLACE_ALIASING", "overlapping buffers are always checked"},
           {"CCL_ZE_CACHE_GET_IPC_HANDLES_THRESHOLD CCL_ZE_IPC_EXCHANGE CCL_SYCL_*",
            "it steers oneCCL's own GPU code"},
           {"CCL_ROOT CCL_CONFIGURATION CCL_CONFIGURATION_PATH", "it is for building programs"},
       }) {
    for (const std::string_view variable : split(variables, " "))
      names.push_back({oneccl, std::string(variable), "", reason});
  }
  return names;
}

void read_oneccl(Importer& importer, const Environment& environment) {
  ForeignValues variables = ForeignValues::of(environment, "CCL_");
  drop_absent_scale_outs(importer, variables);
  if (variables.empty()) return;
  importer.review(oneccl_names, variables);
  read_selectors(importer, variables);
  importer.attempt([&] { read_launcher(importer, variables, environment); });
  importer.read(variables, "CCL_LOG_LEVEL", [&](const ForeignValue& level) {
    importer.give(level, "log_level", level.choice(oneccl_levels) == "trace" ? "debug" : level.value);
  });
  importer.read(variables, "CCL_ATL_TRANSPORT", [&](const ForeignValue& transport) {
    transport.choice(oneccl_transports) == "ofi"
        ? importer.give(transport, "transport", "shm,ofi")
        : importer.note(transport,
                        "leaves the default: MPI between hosts in a job that is made from MPI, else TCP");
  });
  importer.read(variables, "CCL_UNORDERED_COLL", [&](const ForeignValue& unordered) {
    if (unordered.truth())
      importer.warn(unordered, "is not offered: all ranks must issue collectives in one order");
  });
  importer.read(variables, "CCL_OP_SYNC", [&](const ForeignValue& sync) {
    importer.give(sync, "synchronous", sync.truth() ? "true" : "false");
  });
  const auto pass_on = [&](const char* variable, const char* setting, int most, const char* aside = "") {
    importer.read(variables, variable, [&](const ForeignValue& given) {
      if (const auto count = read_count(importer, given, most))
        importer.give(given, setting, std::to_string(*count), aside);
    });
  };
  importer.read(variables, "CCL_KVS_CONNECTION_TIMEOUT", [&](const ForeignValue& given) {
    if (given.value.starts_with("0.") && parse_duration(given.value) > Duration::zero()) {
      importer.give(given, "join_timeout", given.value);
    } else if (const auto seconds = read_count(importer, given, 1'000'000'000)) {
      importer.give(given, "join_timeout", std::to_string(*seconds));
    }
  });
  pass_on("CCL_ZE_CACHE_OPEN_IPC_HANDLES_THRESHOLD", "ipc_cache_size", 1'000'000,
          ", which host buffers do not use");
  pass_on("CCL_WORKER_COUNT", "worker_count", 256);
  pass_on("CCL_CHUNK_COUNT", "slice_count", max_ranks);
  pass_on("CCL_MIN_CHUNK_SIZE", "min_slice_size", GiB);
  importer.read(variables, "CCL_WORKER_AFFINITY", [&](const ForeignValue& given) {
    importer.give(given, "worker_affinity", plain_cores(given.value));
  });
}

}  // namespace tutti::core
