// What ran and why. The text is made from the JSON, so both say the same.
#pragma once

#include "report/section.hpp"
#include "tuning/json.hpp"

namespace tutti::core {

/// An entry of a report's "communicators".
Json report_of(const Section& section);

std::string report_text(const Json& report);

}  // namespace tutti::core
