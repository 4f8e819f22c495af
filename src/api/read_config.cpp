#include "api/read_config.hpp"

#include "api/boundary.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

/// It ends up in reports and graphs.
std::string checked_name(std::string_view name) {
  constexpr std::size_t longest = 48;
  const auto is_fit = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) ||
           std::string_view(" _-.:").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (name.empty() || name.size() > longest || !std::ranges::all_of(name, is_fit)) {
    fail(Status::argument, "name is {}, but must be 1 to {} letters, digits, spaces and \"_-.:\"",
         in_quotes(name), longest);
  }
  return std::string(name);
}

void read_hooks(const tutti_config& given, Config& config) {
  if (given.idle != nullptr) {
    if (!(given.idle_seconds >= 0 && given.idle_seconds < 1e9))
      fail(Status::argument, "idle_seconds is {}", given.idle_seconds);
    const std::chrono::duration<double> period(given.idle_seconds == 0 ? 0.1 : given.idle_seconds);
    config.idle = {given.idle, given.idle_context, std::chrono::ceil<Duration>(period)};
  }
  if (given.candidate != nullptr) {
    config.candidate = versioned(given.candidate, "candidate");
    config.candidate_name = lower_case(text_of(config.candidate.name));
    if (config.candidate_name.empty() || config.candidate.run == nullptr)
      fail(Status::argument, "candidate needs both name and run");
  }
  check_rules(config.settings, config.candidate_name);
}

UserTransport read_transport(const tutti_transport& given) {
  if (given.send == nullptr || given.receive == nullptr)
    fail(Status::argument, "transport needs both send and receive");
  if (given.max_bytes < KiB)
    fail(Status::argument, "transport.max_bytes is {}, but must be at least 1024", given.max_bytes);
  return {given.context, std::min(given.max_bytes, MiB), given.thread_safe != 0, given.send, given.receive,
          given.pending};
}

}  // namespace

Config read_config(const tutti_config* given_config, bool joins) {
  const tutti_config given = versioned(or_zeros(given_config), "config");
  Config config{load_with_options(text_of(given.settings), text_of(given.defaults))};
  try {
    config.imported = inherit(config.settings);
  } catch (const Error& error) {
    if (!joins) throw;
    config.fault = error;
  }
  config.progress = {given.progress, given.progress_context};
  if (given.name != nullptr) config.name = checked_name(given.name);
  if (given.within != nullptr) config.within = given.within->communicator;
  read_hooks(given, config);
  if (given.transport == nullptr) return config;
  if (config.settings.entry("transport").source == Source::inherited)
    config.settings.set("transport", "auto", {Source::program});
  config.user_transport = read_transport(versioned(given.transport, "transport"));
  return config;
}

Config read_config(const tutti_config* given_config, const Communicator& parent) {
  const tutti_config given = versioned(or_zeros(given_config), "config");
  const char* misplaced = given.transport != nullptr  ? "transport"
                          : given.defaults != nullptr ? "defaults"
                          : given.name != nullptr     ? "name"
                          : given.progress != nullptr ? "progress"
                          : given.within != nullptr   ? "within"
                                                      : nullptr;
  if (misplaced != nullptr) fail(Status::argument, "{} can be given only when joining the job", misplaced);
  // The parent's candidate is not inherited, so neither are rules that name it.
  Settings inherited = parent.settings();
  for (std::vector<Rule>& rules : inherited.rules) {
    for (Rule& rule : rules) {
      if (rule.algorithm == parent.dispatcher().candidate_name && rule.dialect == Dialect::tutti &&
          given.candidate == nullptr)
        rule.algorithm = "auto";
    }
  }
  Config config{.settings = with_options(inherited, text_of(given.settings)),
                .idle = parent.state().idle_hook()};
  read_hooks(given, config);
  return config;
}

}  // namespace tutti::core
