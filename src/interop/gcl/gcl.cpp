// Graphcore's GCL: string options, for a call or in GCL_OPTIONS, and the variables of its log.
#include "interop/gcl/gcl.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "tuning/json.hpp"

namespace tutti::core {
namespace {

constexpr std::string_view gcl_broadcast_limit = "2048";
constexpr const char* gcl_levels = "TRACE DEBUG INFO WARN ERR ERROR OFF";
constexpr std::size_t longest_options = MiB;

std::span<const ForeignName> gcl_options() {
  using enum Dialect;
  static const auto* const options = new std::vector<ForeignName>{
      {gcl, "method", "allreduce allgather reduce_scatter",
       "an option: the algorithm. broadcast is an allreduce's one_shot, and auto starts one_shot_limit at "
       "2048",
       "auto clockwise_ring anticlockwise_ring bidirectional_ring_pair meet_in_middle_ring "
       "quad_directional_ring broadcast"},
      {gcl, "syncful.maxBroadcastSize", "one_shot_limit",
       "an option: the most that group size x bytes may be for method=auto to run broadcast"},
      {gcl, "syncful.useForwardingToSupportStridedGroups", "forwarding", "an option: auto, true or false"},
      {gcl, "syncful.useOptimisedLayout", "staging",
       "an option: true works on the caller's buffers, and false always stages them"},
      {gcl, "syncful.allToAll", "", "its schedules are for IPU links; the setting alltoall names tutti's"},
      {gcl, "collectiveImplementation", "", "tutti has one implementation"},
      {gcl, "useSynclessCollectives", "", "tutti has one implementation"},
      {gcl, "useReplicatedImplementation", "", "tutti has one implementation"},
      {gcl, "maxBytesPerTile", "", "a rank has no tiles"},
  };
  return *options;
}

const ForeignName* find_option(std::string_view name) {
  const auto options = gcl_options();
  const auto found = std::ranges::find(options, lower_case(name),
                                       [](const ForeignName& one) { return lower_case(one.name); });
  return found == options.end() ? nullptr : &*found;
}

std::vector<std::string_view> option_names() {
  std::vector<std::string_view> names;
  for (const ForeignName& option : gcl_options()) names.emplace_back(option.name);
  return names;
}

[[noreturn]] void refuse_option(std::string_view name, std::string_view place) {
  const auto names = option_names();
  fail(Status::setting, "{}GCL has no option {}{}; it has {}", place, in_quotes(name),
       suggestion(name, names), listed(std::vector<std::string>(names.begin(), names.end())));
}

/// The limit is a part of GCL's choice of an allreduce, which TUTTI_ALLREDUCE replaces as a whole.
bool limit_yields(const Settings& settings) {
  return settings.entry("allreduce").source == Source::environment;
}

void apply_method(Settings& settings, std::string_view method, const Provenance& provenance) {
  for (const Operation operation : {Operation::allreduce, Operation::allgather, Operation::reduce_scatter}) {
    std::vector<Rule> rules;
    if (method != "auto" && (method != "broadcast" || operation == Operation::allreduce))
      rules.push_back(
          {.algorithm = std::string(method), .dialect = Dialect::gcl, .falls_back = true, .least_ranks = 2});
    settings.set_rules(operation, false, std::move(rules), provenance);
  }
  if (method == "auto" && !limit_yields(settings))
    settings.set("one_shot_limit", gcl_broadcast_limit, {Source::standard, provenance.origin});
}

/// Returns how messages name it.
std::string apply_option(Settings& settings, const ForeignName& option, std::string_view value,
                         Provenance provenance) {
  // The place already ends in a colon, which ForeignValue adds too.
  const ForeignValue given{std::string(provenance.place) + option.name, std::string(value)};
  provenance.origin = ForeignValue{option.name, given.value}.words();
  if (provenance.source == Source::gcl_options) provenance.origin += in_gcl_options;
  const std::string_view word = option.choices.empty() ? "" : given.choice(option.choices);
  if (option.name == "method") {
    apply_method(settings, word, provenance);
  } else if (option.settings == "one_shot_limit") {
    const std::uint64_t limit = given.size();
    if (!limit_yields(settings)) settings.set(option.settings, std::to_string(limit), provenance);
  } else if (option.settings == "forwarding") {
    settings.set(option.settings, given.choice("auto true false 1 0"), provenance);
  } else if (option.settings == "staging") {
    if (parse_number(value).value_or(0) > 1) given.refuse("true or false, or 1 or 0");
    settings.set(option.settings, given.truth() ? "false" : "true", provenance);
  } else if (provenance.source != Source::gcl_options) {
    warn_once(option.name, fmt::format("{} has no meaning here: {}", option.name, option.remark));
  }
  return provenance.origin;
}

void for_each_option(std::string_view text, std::string_view place, auto&& visit) {
  if (text.size() > longest_options)
    fail(Status::setting, "{}options are limited to {}", place, size_text(longest_options));
  const std::string example = R"(expected a JSON object such as {"method": "auto"})";
  if (text.find(':') != text.npos && text.find_first_of("\"'") == text.npos)
    fail(Status::setting, "{}{}; in a shell, put single quotes round it to keep the double ones", place,
         example);
  const Json object = parse_json(text, std::string(place) + example);
  if (!object.is_object()) fail(Status::setting, "{}{}", place, example);
  for (const auto& member : object.items()) visit(trimmed(member.key()), scalar_text(member.value()));
}

void read_gcl_options(Importer& importer, const ForeignValue& options) {
  const Provenance provenance{.source = Source::gcl_options, .place = "GCL_OPTIONS: "};
  const bool yields = limit_yields(importer.settings());
  for_each_option(options.value, provenance.place, [&](std::string_view name, const std::string& value) {
    importer.attempt([&] {
      if (find_option(name) == nullptr) {
        if (!suggestion(name, option_names()).empty()) refuse_option(name, provenance.place);
        // GCL's source is closed, and its versions have had options that its guide does not list.
        return importer.warn({std::string(name), value}, "in GCL_OPTIONS is unknown, and is ignored");
      }
      const ForeignName& option = *find_option(name);
      const std::string origin = apply_option(importer.settings(), option, value, provenance);
      for (const std::string_view setting : split(option.settings, " "))
        importer.credit(origin, std::string(yields && setting == "one_shot_limit" ? "allreduce" : setting));
      if (option.name == "method" && lower_case(value) == "auto" && !yields)
        importer.credit(origin, "one_shot_limit");
      if (option.settings.empty())
        importer.note({option.name, value}, "has no meaning here: " + option.remark);
    });
  });
}

}  // namespace

std::vector<ForeignName> gcl_names() {
  using enum Dialect;
  std::vector<ForeignName> names{
      {gcl, "GCL_OPTIONS", "allreduce allgather reduce_scatter one_shot_limit forwarding staging",
       "options as one JSON object, which override the program's"},
      {gcl, "GCL_LOG_LEVEL", "log_level", "TRACE is debug", gcl_levels},
      {gcl, "GCL_API_LOG_LEVEL", "log_calls", "from INFO on, a line for each collective", gcl_levels},
      {gcl, "GCL_LOG_DEST", "log_file", "stderr, stdout or a path"},
      {gcl, "GCL_CROSS_REPLICA_COPY_GRAPH_PATH", "graph_folder", "a folder for the graphs, as Graphviz DOT"},
  };
  for (const std::string_view variable : split(
           "GCL_NUM_IO_TILES GCL_MAX_BYTES_PER_TILE GCL_REAL_COLLECTIVES GCL_LIBRARY_PATH GCL_GP_PATH", " "))
    names.push_back({gcl, std::string(variable), "", "it steers the code of older versions for IPUs"});
  std::ranges::copy(gcl_options(), std::back_inserter(names));
  return names;
}

bool translate_gcl_option(Settings& settings, std::string_view name, std::string_view value,
                          const Provenance& provenance) {
  const ForeignName* option = find_option(name);
  if (option != nullptr) {
    apply_option(settings, *option, value, provenance);
  } else if (lower_case(name).starts_with("syncful") || !suggestion(name, option_names()).empty()) {
    refuse_option(name, provenance.place);
  }
  return option != nullptr;
}

void apply_gcl_object(Settings& settings, std::string_view text, const Provenance& provenance) {
  for_each_option(text, provenance.place, [&](std::string_view name, std::string_view value) {
    const ForeignName* option = find_option(name);
    if (option == nullptr) refuse_option(name, provenance.place);
    apply_option(settings, *option, value, provenance);
  });
}

void read_gcl(Importer& importer, const Environment& environment) {
  const ForeignValues variables = ForeignValues::of(environment, "GCL_");
  importer.review(gcl_names, variables);
  importer.read(variables, "GCL_OPTIONS",
                [&](const ForeignValue& options) { read_gcl_options(importer, options); });
  importer.read(variables, "GCL_LOG_LEVEL", [&](const ForeignValue& level) {
    const std::string_view word = level.choice(gcl_levels);
    importer.give(level, "log_level", word == "TRACE" ? "debug" : word == "ERR" ? "error" : word);
  });
  importer.read(variables, "GCL_API_LOG_LEVEL", [&](const ForeignValue& level) {
    importer.give(level, "log_calls",
                  is_one_of(level.choice(gcl_levels), "TRACE", "DEBUG", "INFO") ? "true" : "false");
  });
  importer.read(variables, "GCL_LOG_DEST",
                [&](const ForeignValue& file) { importer.give(file, "log_file", file.value); });
  importer.read(variables, "GCL_CROSS_REPLICA_COPY_GRAPH_PATH",
                [&](const ForeignValue& folder) { importer.give(folder, "graph_folder", folder.value); });
}

}  // namespace tutti::core
