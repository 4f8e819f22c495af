// One reader for each library, and the names that it knows.
#pragma once

#include "interop/common/importer.hpp"

namespace tutti::core {

/// Ends the origin of all that the variable gives.
inline constexpr std::string_view in_gcl_options = " in GCL_OPTIONS";

std::vector<ForeignName> gcl_names();
void read_gcl(Heir& heir, const Environment& environment);
/// A Settings::Translator.
bool translate_gcl_option(Settings& settings, std::string_view name, std::string_view value,
                          const Giver& giver);
/// Options as one JSON object.
void apply_gcl_object(Settings& settings, std::string_view text, const Giver& giver);

std::vector<ForeignName> oneccl_names();
void read_oneccl(Heir& heir, const Environment& environment);

std::vector<ForeignName> openmpi_names();
void read_openmpi(Heir& heir, const Environment& environment);

}  // namespace tutti::core
