// Every setting, declared once in the table of settings_table.cpp, and the ways to give one.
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
#include "base/socket.hpp"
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
enum class TuningMode : std::uint8_t { start, save, freeze };
enum class Reporters : std::uint8_t { none, first, all };

/// Use `algorithm` for calls of `smallest` to `largest` bytes, both included.
struct Rule {
  std::string algorithm;
  std::uint64_t smallest = 0;
  std::uint64_t largest = UINT64_MAX;
};

/// By collective. With none, tutti chooses.
using Rules = std::array<std::vector<Rule>, collective_count>;

/// The typed values. The table says what each means; a zero leaves the choice to tutti.
struct Values {
  std::optional<int> rank;
  std::optional<int> size;
  std::string address;
  std::string job_key;
  std::string host;
  TransportChoice transport{};
  bool shared_memory = true;  ///< Within each host, so that `transport` serves only between hosts.
  std::string interface;
  PortRange port_range;
  Switch single_copy{};
  std::string settings_file;
  LogLevel log_level{};
  bool replace_gloo = false;
  std::string mpi_library;
  bool mpi_host_buffers = false;
  Duration busy_wait{};
  Duration timeout{};
  std::uint64_t slice_size = 0;
  int slices_in_flight = 0;
  int radix = 0;
  int max_transfers = 0;
  bool deterministic = false;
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
enum class Source : std::uint8_t { standard, file, program, environment };
inline constexpr auto source_names =
    std::to_array<std::string_view>({"default", "file", "program", "environment"});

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

class Settings : public Values {
 public:
  /// The defaults.
  Settings();

  /// For joining: tutti's defaults and the program's, the file, the program's `text` and the environment.
  static Settings load(std::string_view text, std::string_view defaults = {});
  /// These settings with the program's `text` laid over them, for a communicator or a call.
  [[nodiscard]] Settings with(std::string_view text) const;

  struct Entry {
    std::string text;
    Source source = Source::standard;
  };
  /// In the order of the table.
  [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
  /// Of the settings that must be the same on all ranks.
  [[nodiscard]] std::uint64_t agreed_hash() const;
  /// A setting's value in its standard spelling. Throws if there is no such setting.
  [[nodiscard]] const std::string& text_of(std::string_view name) const;
  /// How the user gave a setting, such as "TUTTI_ALLREDUCE=ring".
  [[nodiscard]] std::string as_given(std::string_view name) const;

 private:
  /// `place` starts any message.
  void set(std::string_view name, std::string_view value, Source source, Scope scope, std::string_view place);
  void apply(std::string_view text, Source source, Scope scope, std::string_view place);
  void read_environment();
  void read_file();

  std::vector<Entry> entries_;
};

}  // namespace tutti::core
