// What goes into a reader of another library's settings, and what comes out.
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

  /// Empty if it is not set.
  [[nodiscard]] std::string_view operator[](std::string_view name) const {
    const auto found = variables.find(name);
    return found == variables.end() ? std::string_view() : found->second;
  }
};

/// A variable, parameter or option of another library's.
struct ForeignName {
  Dialect library;
  std::string name;
  std::string settings;   ///< Those that it bears on, with spaces between. Empty: it has no meaning here.
  std::string remark;     ///< What it does here, or why it does nothing.
  std::string choices{};  ///< With spaces between, if there are few.
};

/// What tutti made of the foreign names that were given.
struct ImportResult {
  struct Finding {
    std::string given;
    std::string outcome;
  };
  std::vector<Finding> findings;
  std::vector<std::string> warnings;
  std::vector<Error> faults;  ///< Of the values that were refused.
};

}  // namespace tutti::core
