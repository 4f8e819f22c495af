// What the readers share: checking a foreign value, giving it to a setting, and saying what became of it.
#pragma once

#include "interop/common/foreign.hpp"

namespace tutti::core {

/// What C's strtoll finds at the start of a text.
struct LeadingNumber {
  LeadingNumber(std::string_view text, int base);

  std::int64_t value;     ///< Zero if there is none.
  std::string_view rest;  ///< All of the text if there is none.
};

/// One foreign name's value.
struct ForeignValue {
  std::string name;
  std::string value;
  std::string place{};  ///< "FILE:LINE", unless it is a variable.

  /// Safe to print.
  [[nodiscard]] std::string words() const;
  [[noreturn]] void refuse(std::string_view expected) const;
  // These throw if the value is of another form.
  [[nodiscard]] bool truth() const;
  [[nodiscard]] std::uint64_t size() const;
  /// One of `choices`, which have spaces between, whatever its letter case.
  [[nodiscard]] std::string_view choice(std::string_view choices) const;
};

/// By their names in the table.
class ForeignValues : public std::map<std::string, ForeignValue, std::less<>> {
 public:
  /// The variables whose names start with `prefix`.
  static ForeignValues of(const Environment& environment, std::string_view prefix);
  /// Null if it is not given.
  [[nodiscard]] const ForeignValue* get(std::string_view name) const;
};

/// "a, b, c"
std::string listed(std::span<const std::string> words);

class Importer {
 public:
  explicit Importer(Settings& settings) : settings_(settings) {}

  [[nodiscard]] Settings& settings() const { return settings_; }

  /// Checks values against their choices, and accounts for the names that are unknown or have no meaning
  /// here.
  void review(std::vector<ForeignName> (*known_names)(), const ForeignValues& variables);

  /// Lists the fault that `step` throws, so that one bad value does not hide what became of the others.
  void attempt(const std::function<void()>& step);
  /// Attempts `step` on that name's value, if it is given.
  void read(const ForeignValues& variables, std::string_view name,
            const std::function<void(const ForeignValue&)>& step) {
    if (const ForeignValue* given = variables.get(name)) attempt([&] { step(*given); });
  }

  /// An `aside` follows the finding that it sets the setting.
  void give(const ForeignValue& given, std::string_view setting, std::string_view value,
            std::string aside = {});
  void give_rules(const ForeignValue& given, Operation operation, bool scale_out, std::vector<Rule> rules);
  /// For what has been given to the setting in another way.
  void credit(std::string origin, std::string setting);
  void note(const ForeignValue& given, std::string outcome);
  void warn(const ForeignValue& given, const std::string& outcome);
  /// Makes warnings of the faults so far.
  void demote_faults();

  ImportResult finish();

 private:
  struct Assignment {
    std::string origin;
    std::string setting;
    std::string aside{};
  };

  Settings& settings_;
  ImportResult imported_;
  std::vector<Assignment> assignments_;
};

}  // namespace tutti::core
