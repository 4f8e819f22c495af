// The tables of settings and algorithms, for the terminal and for the manual.
#pragma once

#include <string>

#include "base/settings.hpp"

namespace tutti::cli {

/// A line for each, which starts with its name, so that grep finds all of it.
std::string list_settings(const core::Settings& settings);
std::string list_algorithms();

std::string settings_markdown();
std::string algorithms_markdown();

}  // namespace tutti::cli
