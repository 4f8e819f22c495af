// Reading a rank's report.
#pragma once

#include <nlohmann/json.hpp>

#include "support/job.hpp"

namespace tutti::testing {

using Json = nlohmann::json;

inline Json section_in(const Json& report, std::string_view name = "world") {
  for (const Json& section : report.at("communicators")) {
    if (section.at("name") == name) return section;
  }
  throw std::runtime_error("the report has no " + std::string(name));
}

inline Json section_of(tutti_comm* comm, std::string_view name = "world") {
  const char* text = nullptr;
  MUST(tutti_report(comm, TUTTI_REPORT_JSON, &text));
  return section_in(Json::parse(text), name);
}

/// Makes `calls` allreduces of that many integers.
inline void repeat(tutti_comm* comm, int calls, std::size_t count) {
  std::vector<int> data(count);
  while (calls-- > 0) MUST(tutti_allreduce(comm, data.data(), data.data(), count, TUTTI_INT32, TUTTI_SUM));
}

}  // namespace tutti::testing
