// The reader of GCL's settings, and the names that it knows.
#pragma once

#include "interop/common/importer.hpp"

namespace tutti::core {

/// Ends the origin of all that the variable gives.
inline constexpr std::string_view in_gcl_options = " in GCL_OPTIONS";

std::vector<ForeignName> gcl_names();
void read_gcl(Importer& importer, const Environment& environment);
/// A Settings::Translator.
bool translate_gcl_option(Settings& settings, std::string_view name, std::string_view value,
                          const Provenance& provenance);
/// Options as one JSON object.
void apply_gcl_object(Settings& settings, std::string_view text, const Provenance& provenance);

}  // namespace tutti::core
