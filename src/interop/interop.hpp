// Settings from what people have written for GCL, oneCCL and Open MPI.
#pragma once

#include "interop/common/foreign.hpp"

namespace tutti::core {

/// The variables and files of this process.
Environment process_environment();

/// Of all three libraries.
std::span<const ForeignName> foreign_names();

/// As Settings::load and Settings::with, but `text` may hold GCL's options, as pairs or as one JSON object.
Settings load_with_options(std::string_view text, std::string_view defaults = {});
Settings with_options(const Settings& settings, std::string_view text);

/// Adds what the other libraries would have read. Throws if its library would refuse some of it.
ImportResult inherit(Settings& settings, const Environment& environment = process_environment());
/// Likewise, but passes over what is refused, and lists it.
ImportResult inherit_despite_faults(Settings& settings,
                                    const Environment& environment = process_environment());

}  // namespace tutti::core
