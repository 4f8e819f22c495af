#include "bootstrap/ancestors.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {

std::optional<int> number_variable(const char* name, int most) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  const auto number = parse_number(trimmed(text));
  if (!number || std::cmp_greater(*number, most))
    fail(Status::setting, "{} is {}, but must be a number up to {}", name, in_quotes(text), most);
  return static_cast<int>(*number);
}

std::string Ancestor::file(const char* leaf) const {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", pid, leaf)).rdbuf();
  return text.str();
}

bool Ancestor::shares(std::span<const char* const> variables) const {
  const std::string entries = '\0' + file("environ");
  return std::ranges::all_of(variables, [&](const char* wanted) {
    const std::string value = variable(wanted);
    return value.empty() || entries.find('\0' + (wanted + ("=" + value)) + '\0') != std::string::npos;
  });
}

bool Ancestor::shares_network() const {
  const auto network = [](const std::string& process) {
    std::string target(64, '\0');
    return readlink(fmt::format("/proc/{}/ns/net", process).c_str(), target.data(), target.size()) > 0
               ? target
               : "";
  };
  const std::string theirs = network(std::to_string(pid));
  return theirs.empty() || theirs == network("self");
}

std::vector<Ancestor> ancestors() {
  constexpr std::size_t most = 64;
  std::vector<Ancestor> line;
  for (pid_t pid = getppid(); pid > 0 && line.size() < most;) {
    // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    const std::string status = Ancestor{pid}.file("stat");
    const std::size_t open = status.find('(');
    const std::size_t close = status.rfind(')');
    if (close == std::string::npos || open > close) break;
    line.push_back({pid, status.substr(open + 1, close - open - 1)});
    const auto fields = split(std::string_view(status).substr(close + 1), " ");
    pid = fields.size() < 2 ? 0 : static_cast<pid_t>(parse_number(fields[1]).value_or(0));
  }
  return line;
}

}  // namespace tutti::core
