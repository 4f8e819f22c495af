// Every setting, declared once in the table of table.cpp, and the ways to give one.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "base/types.hpp"

namespace tutti::core {

enum class TransportChoice : std::uint8_t { automatic, shm, tcp, ofi, mpi };
inline constexpr auto transport_names = std::to_array<std::string_view>({"auto", "shm", "tcp", "ofi", "mpi"});
enum class Switch : std::uint8_t { automatic, on, off };

enum class TunerChoice : std::uint8_t { automatic, off, model, star, star_pruned };
inline constexpr auto tuner_names =
    std::to_array<std::string_view>({"auto", "off", "model", "star", "star_pruned"});
enum class Arrangement : std::uint8_t { automatic, given, fitted, racks };
inline constexpr auto arrangement_names =
    std::to_array<std::string_view>({"auto", "given", "fitted", "racks"});
enum class Quantization : std::uint8_t { off, int8 };
inline constexpr auto quantization_names = std::to_array<std::string_view>({"off", "int8"});
enum class TuningMode : std::uint8_t { start, save, freeze };
enum class Reporters : std::uint8_t { none, first, all };

/// Whose rule it is. That decides which size it compares, and what replaces an algorithm that is unfit.
enum class Dialect : std::uint8_t { tutti, gcl, oneccl, openmpi };
inline constexpr auto dialect_names = std::to_array<std::string_view>({"tutti", "GCL", "oneCCL", "Open MPI"});

enum class Spread : std::uint8_t { any, one_per_host, one_host };

/// Use `algorithm` for calls of `smallest` to `largest` bytes, both included.
struct Rule {
  std::string algorithm;
  std::uint64_t smallest = 0;
  std::uint64_t largest = UINT64_MAX;
  // Only other libraries' syntaxes can say the rest.
  Dialect dialect = Dialect::tutti;
  bool falls_back = false;
  int least_ranks = 0;
  int most_ranks = max_ranks;
  Spread spread = Spread::any;
  // Each yields to the setting of its name; zero for none.
  int radix = 0;
  int max_transfers = 0;
  std::uint64_t slice_size = 0;
  int slice_count = 0;
  std::uint64_t min_slice_size = 0;

  /// Of this rule and some before it, so that a search can pass over them all. As in a Fenwick tree, those
  /// are lowest_bit(n) rules for the nth.
  struct Bounds {
    std::uint64_t smallest = 0;
    std::uint64_t largest = UINT64_MAX;
    int least_ranks = 0;
    int most_ranks = max_ranks;
  } bounds{};
};

constexpr std::size_t lowest_bit(std::size_t number) { return number & -number; }
/// Sets the bounds of each.
std::vector<Rule> with_bounds(std::vector<Rule> rules);

/// Their standard spelling, which differs wherever they do.
std::string rules_text(std::span<const Rule> rules);

/// By collective. With none, tutti chooses.
using Rules = std::array<std::vector<Rule>, collective_count>;

/// The typed values. The table says what each means; a zero leaves the choice to tutti.
struct Values {
  std::optional<int> rank;
  std::optional<int> size;
  std::string address;
  std::string job_key;
  bool require_key = false;
  Switch encrypt{};
  std::string host;
  TransportChoice transport{};
  bool shared_memory = true;  ///< Within each host, so that `transport` serves only between hosts.
  std::string interface;
  PortRange port_range;
  Switch single_copy{};
  std::string settings_file;
  bool foreign_settings = true;
  LogLevel log_level{};
  std::string log_file;
  bool log_calls = false;
  bool replace_gloo = false;
  std::string mpi_library;
  bool mpi_host_buffers = false;
  Duration busy_wait{};
  int worker_count = 1;
  std::vector<int> worker_affinity;
  std::optional<int> local_rank;
  int ipc_cache_size = 0;
  Duration join_timeout{};
  Duration timeout{};
  bool synchronous = false;
  Switch hold_streams{};
  bool staging = false;
  std::optional<std::uint64_t> one_shot_limit;
  std::uint64_t slice_size = 0;
  int slice_count = 0;
  std::uint64_t min_slice_size = 0;
  int slices_in_flight = 0;
  int radix = 0;
  int max_transfers = 0;
  Switch board{};
  bool deterministic = false;
  Switch reorder{};
  Switch compress{};
  Quantization quantize{};
  bool delta = false;
  std::uint64_t delta_memory = 0;
  Switch forwarding{};
  int reach = 0;
  std::string graph_folder;
  TunerChoice tuner{};
  int tuner_budget = 0;
  int tuner_trials = 0;
  double tuner_factor = 0;
  Arrangement arrangement{};
  std::string tuning_file;
  TuningMode tuning_mode{};
  Reporters report{};
  std::string report_file;
  std::string timeline_file;
  Rules rules;
  Rules scale_out_rules;
};

/// Where a value came from, weakest first.
enum class Source : std::uint8_t { standard, inherited, file, program, gcl_options, environment };
inline constexpr auto source_names = std::to_array<std::string_view>(
    {"default", "inherited", "file", "program", "GCL_OPTIONS", "environment"});

enum class Scope : std::uint8_t {
  job,   ///< Fixed on joining.
  call,  ///< May also be given for one communicator or one call.
};

struct Setting {
  std::string name;
  std::string form;      ///< What a value looks like.
  std::string standard;  ///< The default.
  Scope scope;
  bool agreed;  ///< Must be the same on all ranks.
  std::string reason;
  /// Stores the value, and returns its standard spelling; nothing if it has not the right form.
  std::function<std::optional<std::string>(Values&, std::string_view)> read;

  [[nodiscard]] std::string variable() const;
};

std::span<const Setting> all_settings();

/// Where a value comes from.
struct Provenance {
  Source source = Source::standard;
  std::string origin{};  ///< The user's words, such as "CCL_BCAST=ring", if those are not tutti's.
  Scope scope = Scope::job;
  std::string_view place{};  ///< Starts any message.
};

class Settings : public Values {
 public:
  /// Is offered each name that is not a setting, and says whether it has dealt with it.
  using Translator = bool (*)(Settings&, std::string_view name, std::string_view value, const Provenance&);

  /// The defaults.
  Settings();

  /// For joining: tutti's defaults and the program's, the file, the program's `text` and the environment.
  /// interop/interop.hpp adds what other libraries would have read.
  static Settings load(std::string_view text, std::string_view defaults = {},
                       Translator translator = nullptr);
  /// These settings with the program's `text` laid over them, for a communicator or a call.
  [[nodiscard]] Settings with(std::string_view text, Translator translator = nullptr) const;

  /// Neither changes what a stronger source has given.
  void set(std::string_view name, std::string_view value, const Provenance& provenance);
  void set_rules(Operation operation, bool scale_out, std::vector<Rule> given, const Provenance& provenance);
  /// Gives a setting its default again, if its value is from another library's variable or file.
  void drop_foreign(std::string_view name);

  struct Entry {
    std::string text;
    Source source = Source::standard;
    std::string origin{};
    std::vector<std::string> overruled{};  ///< Other values, as they were given.
  };
  /// In the order of the table.
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
  /// Throws if there is no such setting.
  [[nodiscard]] const Entry& entry(std::string_view name) const;
  [[nodiscard]] Duration time_to_join() const {
    return join_timeout != Duration::zero() ? join_timeout : timeout;
  }
  /// Of the settings that must be the same on all ranks.
  [[nodiscard]] std::uint64_t agreed_hash() const;
  /// A setting's value in its standard spelling.
  [[nodiscard]] const std::string& text_of(std::string_view name) const { return entry(name).text; }
  /// How the user gave a setting, such as "TUTTI_ALLREDUCE=ring".
  [[nodiscard]] std::string as_given(std::string_view name) const;

 private:
  [[nodiscard]] std::string as_given(const Setting& setting, const Entry& entry) const;
  void record(std::size_t index, Entry given);
  void apply(std::string_view text, const Provenance& provenance, Translator translator);
  void read_environment();
  void read_file(Translator translator);

  std::vector<Entry> entries_;
};

}  // namespace tutti::core
