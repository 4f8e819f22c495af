// The C interface: what the launcher says about this process.
#include <map>

#include "api/boundary.hpp"
#include "base/text.hpp"
#include "bootstrap/launchers.hpp"

using namespace tutti::core;

tutti_status tutti_launch_property(const char* name, const char** value) {
  return guarded([&] {
    thread_local std::string kept;
    required(value, "value") = "";
    const Launch launch = describe_launch();
    const auto [rank, size] = launch.place;
    const PortRange ports = hub_ports(launch);
    const std::map<std::string_view, std::string> properties{
        {"launcher", std::string(launch.launcher)},
        {"rank", size > 0 ? std::to_string(rank) : ""},
        {"size", size > 0 ? std::to_string(size) : ""},
        {"job", launch.job},
        {"one_host", launch.one_host ? "true" : "false"},
        {"host", launch.host},
        {"ports", launch.host.empty() ? "" : fmt::format("{}-{}", ports.first, ports.last)},
        {"listens", !launch.host.empty() && launch.opens_hub.value_or(rank == 0) ? "true" : "false"}};
    const auto found = properties.find(&required(name, "name"));
    if (found == properties.end()) fail(Status::argument, "a launch has no property {}", in_quotes(name));
    kept = found->second;
    *value = kept.c_str();
  });
}
