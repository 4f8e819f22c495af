// The table of settings, and how each kind of value is read.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "base/record.hpp"
#include "base/text.hpp"
#include "base/wait.hpp"
#include "settings/settings.hpp"

namespace tutti::core {
namespace {

using Spelling = std::optional<std::string>;

auto text(std::string Values::*field) {
  return [=](Values& values, std::string_view value) -> Spelling { return values.*field = value; };
}

template <class Field>
auto number(Field Values::*field, int least, int most) {
  return [=](Values& values, std::string_view value) -> Spelling {
    const auto parsed = parse_number(value);
    if (value.empty() || lower_case(value) == "auto") {
      values.*field = Field{};
      return "auto";
    }
    if (!parsed || std::cmp_less(*parsed, least) || std::cmp_greater(*parsed, most)) return std::nullopt;
    values.*field = static_cast<int>(*parsed);
    return std::to_string(*parsed);
  };
}

template <class Enum, std::size_t count>
auto one_of(Enum Values::*field, const std::array<std::string_view, count>& names) {
  return [=](Values& values, std::string_view value) -> Spelling {
    const auto name = std::ranges::find(names, lower_case(value));
    if (name == names.end()) return std::nullopt;
    values.*field = static_cast<Enum>(name - names.begin());
    return std::string(*name);
  };
}

std::optional<Switch> parse_switch(std::string_view value) {
  const std::string word = lower_case(value);
  if (is_one_of(word, "on", "true", "yes", "1")) return Switch::on;
  if (is_one_of(word, "off", "false", "no", "0")) return Switch::off;
  return word == "auto" ? std::optional(Switch::automatic) : std::nullopt;
}

auto three_way(Switch Values::*field) {
  return [=](Values& values, std::string_view value) -> Spelling {
    const auto parsed = parse_switch(value);
    if (!parsed) return std::nullopt;
    values.*field = *parsed;
    return std::array{"auto", "on", "off"}.at(index_of(*parsed));
  };
}

auto two_way(bool Values::*field) {
  return [=](Values& values, std::string_view value) -> Spelling {
    const auto parsed = parse_switch(value);
    if (!parsed || *parsed == Switch::automatic) return std::nullopt;
    values.*field = *parsed == Switch::on;
    return values.*field ? "true" : "false";
  };
}

Spelling read_timeout(Values& values, std::string_view value) {
  const auto parsed = lower_case(value) == "none" ? Duration::zero() : parse_duration(value);
  if (!parsed) return std::nullopt;
  values.timeout = *parsed == Duration::zero() ? forever : *parsed;
  return values.timeout == forever ? "none" : duration_text(*parsed);
}

Spelling read_transport(Values& values, std::string_view value) {
  const auto words = split(value, ",+ ");
  const bool mixed = words.size() == 2 && lower_case(words.front()) == "shm";
  if (words.size() != 1 && !mixed) return std::nullopt;
  const Spelling last = one_of(&Values::transport, transport_names)(values, words.back());
  const bool in_memory = is_one_of(values.transport, TransportChoice::automatic, TransportChoice::shm);
  if (!last || (mixed && in_memory)) return std::nullopt;
  values.shared_memory = mixed || in_memory;
  return mixed ? "shm," + *last : *last;
}

Spelling read_busy_wait(Values& values, std::string_view value) {
  const auto parsed = parse_duration(value);
  if (!parsed) return std::nullopt;
  values.busy_wait = *parsed;
  return duration_text(*parsed);
}

Spelling read_join_timeout(Values& values, std::string_view value) {
  Values scratch;
  Spelling spelling = lower_case(value) == "auto" ? "auto" : read_timeout(scratch, value);
  if (spelling) values.join_timeout = scratch.timeout;
  return spelling;
}

auto slice_bytes(std::uint64_t Values::*field) {
  return [=](Values& values, std::string_view value) -> Spelling {
    const auto parsed = lower_case(value) == "auto" ? 0 : parse_size(value);
    if (!parsed || *parsed > GiB) return std::nullopt;
    values.*field = *parsed;
    return *parsed == 0 ? "auto" : size_text(*parsed);
  };
}

Spelling read_delta(Values& values, std::string_view value) {
  if (!two_way(&Values::delta)(values, value)) return std::nullopt;
  return values.delta ? "on" : "off";
}

Spelling read_delta_memory(Values& values, std::string_view value) {
  const auto parsed = parse_size(value);
  if (!parsed) return std::nullopt;
  values.delta_memory = *parsed;
  return size_text(*parsed);
}

Spelling read_one_shot_limit(Values& values, std::string_view value) {
  values.one_shot_limit = parse_size(value);
  if (values.one_shot_limit) return size_text(*values.one_shot_limit);
  return lower_case(value) == "auto" ? Spelling("auto") : std::nullopt;
}

/// "3,8-11" is 3, 8, 9, 10, 11: at most 65,536 numbers, each below that.
std::optional<std::vector<int>> parse_cores(std::string_view text) {
  constexpr std::size_t limit = 1 << 16;
  std::vector<int> cores;
  for (const std::string_view item : split(text, ",")) {
    const std::size_t dash = item.find('-');
    const auto first = parse_number(item.substr(0, dash));
    const auto last = dash == item.npos ? first : parse_number(item.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= limit || cores.size() + (*last - *first) >= limit)
      return std::nullopt;
    for (auto core = *first; core <= *last; ++core) cores.push_back(static_cast<int>(core));
  }
  return cores.empty() ? std::nullopt : std::optional(cores);
}

Spelling read_worker_affinity(Values& values, std::string_view value) {
  const auto cores = lower_case(value) == "auto" ? std::vector<int>() : parse_cores(value);
  if (!cores) return std::nullopt;
  values.worker_affinity = *cores;
  return cores->empty() ? "auto" : fmt::format("{}", fmt::join(*cores, ","));
}

/// A number for which tutti has no choice of its own.
auto required_number(int Values::*field, int least, int most, std::string_view unit = {}) {
  return [=](Values& values, std::string_view value) -> Spelling {
    if (value.ends_with(unit)) value = trimmed(value.substr(0, value.size() - unit.size()));
    const Spelling spelling = parse_number(value) ? number(field, least, most)(values, value) : std::nullopt;
    return spelling ? *spelling + std::string(unit) : spelling;
  };
}

Spelling read_tuner_factor(Values& values, std::string_view value) {
  double factor = 0;
  const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), factor);
  if (error != std::errc() || end != value.data() + value.size() || !(factor >= 1 && factor <= 1000))
    return std::nullopt;
  values.tuner_factor = factor;
  return fmt::format("{:g}", factor);
}

Spelling read_tuner(Values& values, std::string_view value) {
  const auto word = parse_switch(value);
  return one_of(&Values::tuner, tuner_names)(values, !word ? value : word == Switch::off ? "off" : "auto");
}

Spelling read_report(Values& values, std::string_view value) {
  const auto word = parse_switch(value);
  return one_of(&Values::report, std::to_array<std::string_view>({"off", "on", "all"}))(
      values, word == Switch::on    ? "on"
              : word == Switch::off ? "off"
                                    : value);
}

Spelling read_port_range(Values& values, std::string_view value) {
  values.port_range = {};
  if (lower_case(value) == "any") return "any";
  const auto ends = split(value, "-:");
  if (ends.empty() || ends.size() > 2) return std::nullopt;
  const auto first = parse_number(ends.front());
  const auto last = parse_number(ends.back());
  if (!first || !last || *first == 0 || *first > *last || *last > UINT16_MAX) return std::nullopt;
  values.port_range = {static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)};
  return fmt::format("{}-{}", *first, *last);
}

std::optional<Rule> parse_rule(std::string_view text) {
  const std::size_t colon = text.find(':');
  Rule rule{lower_case(trimmed(text.substr(0, colon)))};
  if (colon == std::string_view::npos) return rule;
  const auto ends = split(text.substr(colon + 1), "-");
  if (ends.size() != 2) return std::nullopt;
  const auto smallest = parse_size(ends[0]);
  const auto largest = lower_case(ends[1]) == "max" ? UINT64_MAX : parse_size(ends[1]);
  if (!smallest || !largest || *smallest > *largest) return std::nullopt;
  rule.smallest = *smallest;
  rule.largest = *largest;
  return rule;
}

auto rules(Rules Values::*field, std::size_t collective) {
  return [=](Values& values, std::string_view value) -> Spelling {
    std::vector<Rule> parsed;
    for (const std::string_view piece : split(value, ";")) {
      const auto rule = parse_rule(piece);
      if (!rule) return std::nullopt;
      parsed.push_back(*rule);
    }
    if (parsed.empty()) return std::nullopt;
    std::string spelling = rules_text(parsed);
    (values.*field).at(collective) =
        spelling == "auto" ? std::vector<Rule>() : with_bounds(std::move(parsed));
    return spelling;
  };
}

std::vector<Setting> make_table() {
  using enum Scope;
  constexpr bool agreed = true;
  constexpr bool local = false;
  std::vector<Setting> table{
      {"rank", "a number from 0", "", job, local, "This process's rank. A launcher sets it.",
       number(&Values::rank, 0, max_ranks - 1)},
      {"size", "a number from 1 to 32768", "", job, local, "The number of ranks. A launcher sets it.",
       number(&Values::size, 1, max_ranks)},
      {"address", "HOST:PORT or @NAME", "", job, local,
       "Where rank 0 listens at start-up. @NAME is a socket that only its own host can reach.",
       text(&Values::address)},
      {"job_key", "text", "", job, local,
       "A secret that every rank needs in order to join, however the job starts. Without it, ranks that have "
       "no launcher's channel use the key file.",
       text(&Values::job_key)},
      {"require_key", "true or false", "false", job, local,
       "Without `job_key`, ranks need the key file even where a launcher or a store lets them in. It is for "
       "stores that others can write.",
       two_way(&Values::require_key)},
      {"encrypt", "auto, on or off", "auto", job, agreed,
       "Whether TCP links use TLS 1.3. auto does unless both ends have loopback, link-local or private "
       "addresses. on is an error with a transport that cannot.",
       three_way(&Values::encrypt)},
      {"host", "text", "", job, local,
       "Replaces the host name. Ranks that give different names count as different hosts.",
       text(&Values::host)},
      {"transport", "auto, shm, tcp, ofi or mpi; or shm,tcp or shm,ofi or shm,mpi", "auto", job, agreed,
       "One name carries all traffic; a pair names the transport within hosts, then between them. auto is "
       "shm,tcp, or shm,mpi under tutti mpi and tutti_join_mpi.",
       read_transport},
      {"interface", "names, starts of names, addresses, ipv4 or ipv6, with commas", "", job, local,
       "Limits TCP to the first of these that the host has. Without it, peers try each address.",
       text(&Values::interface)},
      {"port_range", "any, a port, or FIRST-LAST", "any", job, local,
       "Ports to listen on, for firewalls. A process needs one.", read_port_range},
      {"single_copy", "auto, on or off", "auto", job, local,
       "Lets a peer on the host read ordinary buffers through the kernel, where that is permitted. auto "
       "times both ways on large point-to-point messages, and keeps the faster. It also uses it for a "
       "large alltoall of many ranks that share cores.",
       three_way(&Values::single_copy)},
      {"settings_file", "a path", "", job, local, "A file of `name = value` lines.",
       text(&Values::settings_file)},
      {"foreign_settings", "true or false", "true", job, local,
       "Also read the variables and files of GCL, oneCCL and Open MPI.", two_way(&Values::foreign_settings)},
      {"log_level", "off, error, warn, info or debug", "warn", job, local,
       "What is logged. info names each algorithm when it is first chosen.",
       one_of(&Values::log_level, log_level_names)},
      {"log_file", "stderr, stdout or a path", "stderr", job, local,
       "Where the log goes. All ranks add to the end of a file.", text(&Values::log_file)},
      {"log_calls", "true or false", "false", call, local,
       "Logs a line for each collective, with its algorithm, whatever `log_level` is.",
       two_way(&Values::log_calls)},
      {"replace_gloo", "true or false", "false", job, local,
       "Sends PyTorch's Gloo and default CPU groups to tutti. Only the variable counts, since PyTorch reads "
       "it on import.",
       two_way(&Values::replace_gloo)},
      {"mpi_library", "a path", "", job, local,
       "The MPI that transport=mpi loads in a program that has none. Without it, tutti looks beside mpiexec, "
       "then among the system's libraries.",
       text(&Values::mpi_library)},
      {"mpi_host_buffers", "true or false", "false", job, agreed,
       "Promises that no collective of an MPI program gets a GPU's memory. Without it, the preload leaves "
       "every call to an MPI that takes such buffers.",
       two_way(&Values::mpi_host_buffers)},
      {"busy_wait", "a time such as 300us or 1s", "300us", job, local,
       "How long a rank with a core of its own polls before it sleeps. In the preload it keeps polling by "
       "default, as MPI does, whose traffic moves only meanwhile.",
       read_busy_wait},
      {"worker_count", "a number from 1 to 256", "1", job, local,
       "How many threads share the copying and reducing of a call of 1 MiB or more, the one that drives it "
       "included. The bits are the same.",
       required_number(&Values::worker_count, 1, 256)},
      {"worker_affinity", "auto, or cores such as 3,8-11", "auto", job, local,
       "`worker_count` cores for each rank of a host. Its background thread is bound to the first, and its "
       "workers to the others. auto leaves them on the rank's cores.",
       read_worker_affinity},
      {"local_rank", "auto, or a number from 0", "auto", job, local,
       "Which cores of `worker_affinity` are this process's. auto counts the job's ranks on its host.",
       number(&Values::local_rank, 0, max_ranks - 1)},
      {"ipc_cache_size", "a number from 1 to 1000000", "1000", job, local,
       "How many of its peers' GPU buffers a rank keeps mapped. A call may need more while it runs.",
       required_number(&Values::ipc_cache_size, 1, 1000000)},
      {"join_timeout", "auto, none, or a time such as 90 or 10min", "auto", job, local,
       "How long the start-up may take. auto is `timeout`.", read_join_timeout},
      {"timeout", "a time such as 90, 500ms or 10min; or none", "30min", call, local,
       "How long a call may go without progress before it fails.", read_timeout},
      {"synchronous", "true or false", "false", call, local,
       "Starting a non-blocking or persistent collective also waits for it, unless it has a completion "
       "callback.",
       two_way(&Values::synchronous)},
      {"hold_streams", "auto, on or off", "auto", call, local,
       "Whether a device's stream waits for a non-blocking call. If not, starting one that is not detached "
       "waits for it. auto holds SYCL's queues only; for CUDA, on also needs CUDA_MODULE_LOADING=EAGER.",
       three_way(&Values::hold_streams)},
      {"staging", "true or false", "false", call, local,
       "Copies a collective's data through tutti's own memory, so that no algorithm and no peer works on the "
       "caller's buffers.",
       two_way(&Values::staging)},
      {"one_shot_limit", "auto, or a size such as 2K", "auto", call, agreed,
       "Where no rule applies, an allreduce runs one_shot exactly if ranks x bytes is within this and its "
       "group has no stride.",
       read_one_shot_limit},
      {"slice_size", "auto, or a size up to 1G such as 64K", "auto", call, agreed,
       "Large calls run in slices, which take this many bytes of each rank's block, or of the whole vector "
       "where there are no blocks. Elsewhere this is called the segment size.",
       slice_bytes(&Values::slice_size)},
      {"slice_count", "auto, or a number from 1 to 32768", "auto", call, agreed,
       "Without `slice_size`, cuts each call into at least this many slices, as far as `min_slice_size` "
       "allows.",
       number(&Values::slice_count, 1, max_ranks)},
      {"min_slice_size", "auto, or a size up to 1G such as 64K", "auto", call, agreed,
       "The smallest slice that `slice_count` makes. auto is 64K.", slice_bytes(&Values::min_slice_size)},
      {"slices_in_flight", "auto, or a number from 1 to 16", "auto", call, local,
       "How many slices of a call may run at once.", number(&Values::slices_in_flight, 1, 16)},
      {"radix", "auto, or a number from 1 to 32768", "auto", call, agreed,
       "The radix, fan-out or number of chains, for algorithms that take one.",
       number(&Values::radix, 1, max_ranks)},
      {"max_transfers", "auto, or a number from 1 to 32768", "auto", call, agreed,
       "The most messages that a rank has in flight, for algorithms that take a cap.",
       number(&Values::max_transfers, 1, max_ranks)},
      {"board", "auto, on or off", "auto", call, agreed,
       "Whether a large message for several ranks of a host is written once, for all to read. auto lets the "
       "tuner choose.",
       three_way(&Values::board)},
      {"deterministic", "true or false", "false", call, agreed,
       "Reduce in rank order and round once, so that the bits of a result depend only on the inputs and "
       "their ranks.",
       two_way(&Values::deterministic)},
      {"reorder", "auto, on or off", "auto", call, agreed,
       "Whether the tuner may try any order of summing floats, so that their last bits can change from call "
       "to call. auto is on only under tuner=star and star_pruned.",
       three_way(&Values::reorder)},
      {"compress", "auto, on or off", "auto", call, local,
       "Lossless coding of what this rank sends over a network. auto codes where that saves time, but never "
       "on "
       "encrypted links or from device buffers. on codes whatever shrinks.",
       three_way(&Values::compress)},
      {"quantize", "off or int8", "off", call, agreed,
       "Lossy: sums and means of over 64 KiB of fp32, bf16 or fp16 travel between hosts as 8-bit numbers.",
       one_of(&Values::quantize, quantization_names)},
      {"delta", "off or on", "off", call, agreed,
       "A broadcast between hosts sends only what differs from the contents that the receivers already hold.",
       read_delta},
      {"delta_memory", "a size such as 16G", "4G", call, local,
       "The most that a root keeps of what it has broadcast with `delta`, for each communicator.",
       read_delta_memory},
      {"forwarding", "auto, true or false", "auto", call, agreed,
       "Store and forward: the ranks in between pass on a collective's messages that would go beyond "
       "`reach`. auto does so if `reach` is set.",
       three_way(&Values::forwarding)},
      {"reach", "auto, or a number from 1 to 32768", "auto", call, agreed,
       "With forwarding, the largest difference in rank that a message may cover. auto is 1.",
       number(&Values::reach, 1, max_ranks)},
      {"graph_folder", "a path", "", call, local,
       "Rank 0 of each communicator writes the graph of each distinct plan there, as Graphviz DOT.",
       text(&Values::graph_folder)},
      {"tuner", "auto, off, model, star or star_pruned", "auto", call, agreed,
       "What chooses the algorithms that no setting forces: trials on live calls, a fixed table, the cost "
       "model alone, or STAR-MPI's method with all or only the promising algorithms.",
       read_tuner},
      {"tuner_budget", "a percentage from 1 to 100", "2%", call, agreed,
       "The share of the collectives' time that tuner=auto may spend on trials and on tuning rounds.",
       required_number(&Values::tuner_budget, 1, 100, "%")},
      {"tuner_trials", "a number from 1 to 1000", "10", call, agreed,
       "How many calls star and star_pruned give each algorithm.",
       required_number(&Values::tuner_trials, 1, 1000)},
      {"tuner_factor", "a number from 1 to 1000, such as 1.5", "2", call, agreed,
       "star_pruned drops an algorithm whose predicted time is over this many times the best.",
       read_tuner_factor},
      {"arrangement", "auto, given, fitted or racks", "auto", call, agreed,
       "The order of rings and trees: by rank, or fitted to the measured network; racks also makes each "
       "rack a level of a hierarchy. auto lets the tuner choose, and is given for a forced algorithm.",
       one_of(&Values::arrangement, arrangement_names)},
      {"tuning_file", "a path", "", job, local, "What `tutti tune` or earlier jobs have learnt.",
       text(&Values::tuning_file)},
      {"tuning_mode", "start, save or freeze", "start", job, agreed,
       "Start from the tuning file and go on learning; also save to it; or follow it with no trials.",
       one_of(&Values::tuning_mode, std::to_array<std::string_view>({"start", "save", "freeze"}))},
      {"report", "off, on or all", "off", job, local,
       "At the end, print what ran and why to standard error: on the job's rank 0, or on all ranks.",
       read_report},
      {"report_file", "a path", "", job, local,
       "Rank 0 keeps the report there, as JSON. If the path holds %r, each rank does, with its number there.",
       text(&Values::report_file)},
      {"timeline_file", "a path", "", job, local,
       "The ranks write each collective there, in the trace format that Perfetto opens. With %r, each has "
       "its own.",
       text(&Values::timeline_file)},
  };
  const std::string form = "auto, an algorithm, or ranges such as NAME:0-64K;NAME:65537-max";
  for (std::size_t collective = 0; collective < collective_count; ++collective) {
    const auto operation = static_cast<Operation>(collective);
    const std::string name(name_of(operation));
    const bool follows = is_reduce_scatter(operation) && operation != Operation::reduce_scatter;
    table.push_back(
        {name, form, "auto", call, agreed,
         fmt::format("The algorithm of {}.{}", name, follows ? " auto follows reduce_scatter." : ""),
         rules(&Values::rules, collective)});
  }
  for (const Operation operation :
       {Operation::allreduce, Operation::reduce, Operation::broadcast, Operation::allgather,
        Operation::reduce_scatter, Operation::alltoall, Operation::barrier}) {
    table.push_back({fmt::format("{}_scale_out", name_of(operation)), form, "auto", call, agreed,
                     fmt::format("The algorithm between hosts when {} runs topo.", name_of(operation)),
                     rules(&Values::scale_out_rules, index_of(operation))});
  }
  return table;
}

std::string rule_text(const Rule& rule) {
  std::string text = rule.algorithm;
  if (rule.smallest != 0 || rule.largest != UINT64_MAX) {
    text += fmt::format(":{}-{}", rule.smallest,
                        rule.largest == UINT64_MAX ? "max" : std::to_string(rule.largest));
  }
  // Open MPI's rules all start at two ranks.
  if (rule.least_ranks > 2) text += fmt::format(" from {} ranks", rule.least_ranks);
  if (rule.most_ranks < max_ranks) text += fmt::format(" to {} ranks", rule.most_ranks);
  text += std::array{"", " one per host", " on one host"}.at(index_of(rule.spread));
  for (const auto& [name, value] : {std::pair<const char*, std::uint64_t>{"radix", rule.radix},
                                    {"max_transfers", rule.max_transfers},
                                    {"slice_size", rule.slice_size},
                                    {"slice_count", rule.slice_count},
                                    {"min_slice_size", rule.min_slice_size}}) {
    if (value != 0) text += fmt::format(" {} {}", name, value);
  }
  return text;
}

}  // namespace

std::string rules_text(std::span<const Rule> rules) {
  if (rules.empty()) return "auto";
  std::string text;
  for (const Rule& rule : rules) text += (text.empty() ? "" : ";") + rule_text(rule);
  const Rule& first = rules.front();
  // The preload looks for `direct`, which has no size and needs no fallback.
  if (first.dialect == Dialect::tutti || text == "direct") return text;
  // Each rank shows this to all others.
  if (text.size() > 160) text = fmt::format("{} rules, hash {:016x}", rules.size(), hash_text(text));
  return fmt::format("{} ({}{})", text, dialect_names.at(index_of(first.dialect)),
                     first.falls_back ? "" : ", no fallback");
}

std::span<const Setting> all_settings() {
  static const auto* const table = new std::vector<Setting>(make_table());
  return *table;
}

}  // namespace tutti::core
