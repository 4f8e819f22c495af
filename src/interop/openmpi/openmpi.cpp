// Open MPI: the parameters of its component coll/tuned, with the precedence of version 5.
#include "interop/openmpi/openmpi.hpp"

#include <algorithm>
#include <climits>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "interop/openmpi/files.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view mca_prefix = "OMPI_MCA_";
constexpr const char* gate_name = "coll_tuned_use_dynamic_rules";
constexpr const char* knomial_radix_name = "coll_tuned_bcast_algorithm_knomial_radix";
constexpr const char* alltoall_requests_name = "coll_tuned_alltoall_algorithm_max_requests";

std::string algorithm_parameter(const OpenMpiCollective& collective) {
  return fmt::format("{}{}_algorithm", tuned_prefix, collective.name);
}

/// Open MPI reads ~/ as the user's home.
std::string expanded_path(std::string_view path, const Environment& environment) {
  return path.starts_with("~/") ? fmt::format("{}{}", environment["HOME"], path.substr(1))
                                : std::string(path);
}

/// Open MPI's own list names both of its usual files, whether they exist or not. "none" is its word for no
/// file.
bool may_be_absent(std::string_view path) {
  return path == "none" || path.ends_with("/.openmpi/mca-params.conf") ||
         path.ends_with("/openmpi-mca-params.conf");
}

/// The strongest value of each parameter, from the environment and then from files.
ForeignValues gather_parameters(Importer& importer, const Environment& environment) {
  ForeignValues values;
  for (const auto& [name, given] : ForeignValues::of(environment, mca_prefix)) {
    const std::string key = parameter_key(name.substr(mca_prefix.size()));
    if (is_meant_for_tuned(key)) values[key] = given;
  }
  const auto add_file = [&](const std::string& path) {
    bool exists = true;
    importer.attempt([&] {
      const auto text = environment.file(path, "parameter file");
      exists = text.has_value();
      if (!text) return;
      ParameterFile file = parse_mca_file(*text, path);
      for (const std::string& warning : file.warnings)
        importer.warn({"the parameter file", path}, "has a part that is ignored: " + warning);
      values.merge(file.values);
    });
    return exists;
  };
  const char* usual_files = environment["OMPI_MCA_mca_base_param_files"].empty()
                                ? "OMPI_MCA_mca_param_files"
                                : "OMPI_MCA_mca_base_param_files";
  // The first two are how `mpirun --tune` and `mpirun --am` pass their files on.
  for (const char* name :
       {"OMPI_MCA_mca_base_envar_file_prefix", "OMPI_MCA_mca_base_param_file_prefix", usual_files}) {
    for (const std::string_view path : split(unquoted(environment[name]), ",")) {
      if (add_file(expanded_path(path, environment))) continue;
      const ForeignValue list{name, std::string(environment[name])};
      const std::string outcome = "names a file that does not exist: " + in_quotes(path);
      may_be_absent(path) ? importer.note(list, outcome) : importer.warn(list, outcome);
    }
  }
  const bool launched = !environment["OMPI_COMM_WORLD_SIZE"].empty();
  if (launched && environment[usual_files].empty() && !environment["HOME"].empty())
    add_file(expanded_path("~/.openmpi/mca-params.conf", environment));
  return values;
}

bool is_integer_parameter(std::string_view name) {
  return name.ends_with("_segmentsize") || name.ends_with("_fanout") ||
         name.ends_with("_algorithm_max_requests") || name == knomial_radix_name;
}

/// As Open MPI reads one: in C's notation, as far as that goes, and times K, M or G.
std::int64_t read_integer(Importer& importer, const ForeignValue& given) {
  const LeadingNumber number(given.value, 0);
  const std::string unit = number.rest.size() < given.value.size() ? lower_case(number.rest) : "?";
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmg").find(unit.front()) + 1;
  const std::int64_t factor = std::int64_t{1} << (10 * power);
  if (number.value > INT_MAX / factor || number.value < INT_MIN / factor)
    given.refuse(fmt::format("a number up to {}", INT_MAX));
  if (!unit.empty() && (power == 0 || !is_one_of(unit.substr(1), "", "b", "ib")))
    importer.warn(given, fmt::format("is read as {}, as in Open MPI", number.value * factor));
  return number.value * factor;
}

class TunedReader {
 public:
  TunedReader(Importer& importer, ForeignValues values) : importer_(importer), values_(std::move(values)) {}

  void read(const Environment& environment) {
    importer_.review(openmpi_names, values_);
    for (const ForeignName& known : openmpi_names()) {
      if (is_integer_parameter(known.name))
        importer_.read(values_, known.name, [&](const ForeignValue& parameter) {
          integers_[&parameter] = read_integer(importer_, parameter);
        });
    }
    importer_.read(values_, gate_name, [&](const ForeignValue& gate) {
      open_ = gate.truth();
      importer_.note(gate, open_ ? "lets forced algorithms and the rules file count"
                                 : "keeps forced algorithms and the rules file from counting");
    });
    importer_.read(values_, rules_file_name, [&](const ForeignValue& file) {
      if (passes_gate(file)) read_rules(file, environment);
    });
    for (const OpenMpiCollective& collective : openmpi_collectives())
      importer_.attempt([&] { read_forced(collective); });
    for (const auto& [parameter, value] : integers_) {
      importer_.note(*parameter, effects_.contains(parameter)
                                     ? effects_.at(parameter)
                                     : "does nothing, since no algorithm that takes it is forced");
    }
  }

 private:
  bool passes_gate(const ForeignValue& given) {
    if (!open_)
      importer_.warn(given, fmt::format("is ignored, as in Open MPI, since {} is not 1", gate_name));
    return open_;
  }

  /// Null unless it is given, and is a number.
  [[nodiscard]] const ForeignValue* parameter_named(std::string_view name) const {
    return integers_.contains(values_.get(name)) ? values_.get(name) : nullptr;
  }

  [[nodiscard]] std::optional<std::int64_t> value_of(const ForeignValue* parameter) const {
    return parameter == nullptr ? std::nullopt : std::optional(integers_.at(parameter));
  }

  void use(const ForeignValue* parameter, bool shapes = true) {
    effects_[parameter] = shapes ? "shapes the rule of its algorithm" : "leaves the value to tutti";
  }

  void give(const ForeignValue& given, Operation operation, std::vector<Rule> rules) {
    const ForeignValue* radix = parameter_named(knomial_radix_name);
    for (Rule& rule : rules) {
      if (radix == nullptr || operation != Operation::broadcast || rule.algorithm != "knomial") continue;
      rule.radix = static_cast<int>(std::clamp<std::int64_t>(integers_.at(radix), 2, max_ranks));
      use(radix);
    }
    importer_.give_rules(given, operation, false, std::move(rules));
  }

  void read_rules(const ForeignValue& given, const Environment& environment) {
    const auto text = environment.file(expanded_path(given.value, environment), "rules file");
    if (!text) given.refuse("the path of a rules file, and there is none");
    RulesFile file;
    try {
      file =
          parse_rules_file(*text, given.value, value_of(parameter_named(alltoall_requests_name)).value_or(0));
    } catch (const Error& error) {
      return importer_.warn(given, fmt::format("is ignored as a whole, as in Open MPI: {}", error.what()));
    }
    file.warnings.resize(std::min(file.warnings.size(), most_file_warnings));
    for (const std::string& warning : file.warnings) importer_.warn(given, "has a doubtful part: " + warning);
    if (file.rules.empty()) importer_.note(given, "has no rules");
    for (auto& [operation, rules] : file.rules) give(given, operation, std::move(rules));
  }

  void read_forced(const OpenMpiCollective& collective) {
    const std::string name = algorithm_parameter(collective);
    const ForeignValue* given = values_.get(name);
    if (given == nullptr) return;
    const auto id = openmpi_id(collective, given->value);
    if (!id) given->refuse(openmpi_choices(collective) + suggestion(given->value, collective.algorithms));
    if (*id == 0) return importer_.note(*given, "forces nothing");
    if (!passes_gate(*given)) return;

    const std::string shape = collective.operation == Operation::allgather ? "tree" : "chain";
    const ForeignValue* usual_fan_out = parameter_named(fmt::format("{}init_{}_fanout", tuned_prefix, shape));
    const ForeignValue* fan_out = parameter_named(fmt::format("{}_{}_fanout", name, shape));
    if (fan_out == nullptr) fan_out = usual_fan_out;
    const ForeignValue* segment = parameter_named(name + "_segmentsize");
    const ForeignValue* requests = parameter_named(name + "_max_requests");
    const Rule rule = openmpi_rule(
        collective, *id, {value_of(fan_out), value_of(segment).value_or(0), value_of(requests).value_or(0)});
    // A parameter of zero leaves no trace in the rule.
    const Rule takes = openmpi_rule(collective, *id, {1, 1, 1});
    if (takes.radix != 0) use(fan_out, rule.radix != 0);
    if (takes.radix != 0 && fan_out != usual_fan_out)
      effects_.emplace(usual_fan_out, "yields to " + fan_out->words());
    if (takes.slice_size != 0) use(segment, rule.slice_size != 0);
    if (takes.max_transfers != 0) use(requests);
    give(*given, collective.operation, {rule});
  }

  Importer& importer_;
  const ForeignValues values_;
  bool open_ = false;
  std::map<const ForeignValue*, std::int64_t> integers_;
  std::map<const ForeignValue*, std::string> effects_;  ///< Of the parameters that a forced algorithm takes.
};

}  // namespace

std::vector<ForeignName> openmpi_names() {
  using enum Dialect;
  std::vector<ForeignName> names;
  std::string all;
  for (const OpenMpiCollective& collective : openmpi_collectives()) {
    const std::string name = algorithm_parameter(collective);
    const std::string setting(name_of(collective.operation));
    all += (all.empty() ? "" : " ") + setting;
    names.push_back({openmpi, name, setting, openmpi_choices(collective)});
    names.push_back({openmpi, name + "_count", "", "it only tells how many algorithms there are"});
    if (is_one_of(collective.name, "alltoallv", "barrier", "scan", "exscan")) continue;
    names.push_back(
        {openmpi, name + "_segmentsize", setting, "slice_size, for a forced algorithm that has segments"});
    for (const char* fan_out : {"_tree_fanout", "_chain_fanout"})
      names.push_back(
          {openmpi, name + fan_out, setting, "radix, for a forced algorithm that takes this fan-out"});
    if (is_one_of(collective.name, "alltoall", "reduce", "scatter"))
      names.push_back({openmpi, name + "_max_requests", setting,
                       "max_transfers, for a forced algorithm that takes a cap"});
  }
  names.insert(
      names.end(),
      {
          {openmpi, gate_name, all,
           "without it, forced algorithms and the rules file are ignored, with a warning"},
          {openmpi, rules_file_name, all, "a rules file, classic or JSON"},
          {openmpi, knomial_radix_name, "broadcast", "radix, for knomial"},
          {openmpi, "coll_tuned_init_tree_fanout", "allgather", "the default of the tree fan-outs"},
          {openmpi, "coll_tuned_init_chain_fanout", "broadcast reduce", "the default of the chain fan-outs"},
          {openmpi, "coll_tuned_priority", "", "it orders Open MPI's components"},
          {openmpi, "coll_tuned_verbose", "", "log_level and report say what tutti runs"},
      });
  for (const std::string_view threshold :
       split("alltoall_small_msg alltoall_intermediate_msg alltoall_large_msg alltoall_min_procs "
             "scatter_intermediate_msg scatter_large_msg scatter_min_procs",
             " ")) {
    names.push_back({openmpi, fmt::format("{}{}", tuned_prefix, threshold), "",
                     "it steers Open MPI's fixed decisions, for which tutti has its tuner"});
  }
  return names;
}

void read_openmpi(Importer& importer, const Environment& environment) {
  ForeignValues values = gather_parameters(importer, environment);
  if (!values.empty()) TunedReader(importer, std::move(values)).read(environment);
}

}  // namespace tutti::core
