// The tables of settings and algorithms, for the terminal and for the manual.
#pragma once

#include <string>

#include "interop/interop.hpp"

namespace tutti::cli {

/// A line for each, which starts with its name, so that grep finds all of it.
std::string list_settings(const core::Settings& settings);
std::string list_imported(const core::ImportResult& imported);
std::string list_foreign_names();
std::string list_algorithms();

/// All four lists.
std::string info_json(std::string_view version, const core::Settings& settings,
                      const core::ImportResult& imported);

std::string settings_markdown();
std::string algorithms_markdown();

}  // namespace tutti::cli
