// What ran and why. The text is made from the JSON, so both say the same.
#pragma once

#include "journal/json.hpp"
#include "journal/section.hpp"

namespace tutti::core {

/// An entry of a report's "communicators".
Json report_of(const Section& section);

std::string report_text(const Json& report);

}  // namespace tutti::core
