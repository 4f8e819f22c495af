// Settings from what people have written for GCL, oneCCL and Open MPI.
#pragma once

#include <functional>
#include <map>

#include "base/error.hpp"
#include "settings/settings.hpp"

namespace tutti::core {

/// All that the readers may look at.
struct Environment {
  std::map<std::string, std::string, std::less<>> variables;
  /// Nothing if there is no such file. Errors call it a `kind`.
  std::function<std::optional<std::string>(const std::string& path, std::string_view kind)> file;

  static Environment of_process();
  /// Empty if it is not set.
  [[nodiscard]] std::string_view operator[](std::string_view name) const;
};

/// A variable, parameter or option of another library's.
struct ForeignName {
  Dialect library;
  std::string name;
  std::string settings;   ///< Those that it bears on, with spaces between. Empty: it has no meaning here.
  std::string remark;     ///< What it does here, or why it does nothing.
  std::string choices{};  ///< With spaces between, if there are few.
};

std::span<const ForeignName> foreign_names();

/// What tutti made of the foreign names that were given.
struct Inheritance {
  struct Finding {
    std::string given;
    std::string outcome;
  };
  std::vector<Finding> findings;
  std::vector<std::string> warnings;
  std::vector<Error> faults;  ///< Of the values that were refused.
};

/// As Settings::load and Settings::with, but `text` may hold GCL's options, as pairs or as one JSON object.
Settings load_with_options(std::string_view text, std::string_view defaults = {});
Settings with_options(const Settings& settings, std::string_view text);

/// Adds what the other libraries would have read. Throws if its library would refuse some of it.
Inheritance inherit(Settings& settings, const Environment& environment = Environment::of_process());
/// Likewise, but passes over what is refused, and lists it.
Inheritance inherit_despite_faults(Settings& settings,
                                   const Environment& environment = Environment::of_process());

}  // namespace tutti::core
