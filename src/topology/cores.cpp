#include "topology/cores.hpp"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string_view>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

/// Empty if the file cannot be read.
std::string contents(const std::string& path) {
  std::ifstream file(path);
  std::string text;
  std::getline(file, text, '\0');
  return text;
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split(controllers, ","), "cpu") != 0;
}

/// This process's group, from lines of "id:controllers:path". Version 2 names no controllers.
std::optional<std::string_view> own_group(std::string_view groups, bool version2) {
  for (std::string_view line : split(groups, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::size_t colon = line.find(':');
    if (version2 ? colon == 0 : lists_cpu(line.substr(0, colon))) return line.substr(colon + 1);
  }
  return std::nullopt;
}

/// "max" and "-1", which mean no limit, are not numbers.
std::optional<double> quota_in(const std::string& folder, bool version2) {
  const std::string text =
      version2 ? contents(folder + "/cpu.max")
               : contents(folder + "/cpu.cfs_quota_us") + " " + contents(folder + "/cpu.cfs_period_us");
  const auto words = split(text, " ");
  if (words.size() != 2) return std::nullopt;
  const auto quota = parse_number(words[0]);
  const auto period = parse_number(words[1]);
  if (!quota || !period || *period == 0) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

/// A container mounts only a subtree. A group outside it is judged by the mounted one alone.
std::string_view below(std::string_view subtree, std::string_view group) {
  if (subtree == "/") subtree = {};
  if (!group.starts_with(subtree) || group.starts_with("/..")) return {};
  group.remove_prefix(subtree.size());
  return group.size() > 1 && group.front() == '/' ? group : std::string_view();
}

}  // namespace

Cpus allowed_cpus() {
  // The kernel refuses a mask that is shorter than its own, and does not say how long that is.
  constexpr std::size_t most_sets = 1024;
  std::vector<cpu_set_t> mask(1);
  const auto bytes = [&] { return mask.size() * sizeof(cpu_set_t); };
  while (sched_getaffinity(0, bytes(), mask.data()) != 0) {
    if (errno != EINVAL || mask.size() >= most_sets) fail_system("read the CPU affinity");
    mask.resize(2 * mask.size());
  }
  Cpus cpus;
  for (std::size_t cpu = 0; cpu < 8 * bytes(); ++cpu) {
    if (CPU_ISSET_S(cpu, bytes(), mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

bool overflows_cache(std::uint64_t buffers) {
  // Not sysconf: in a virtual machine on an EPYC, that gives the sum of all the socket's caches.
  static const std::size_t bytes = [] {
    std::size_t largest = 0;
    for (int index = 0; index < 5; ++index) {
      const std::string path = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/size", index);
      largest = std::max(largest, parse_size(trimmed(contents(path))).value_or(0));
    }
    return largest > 0 ? largest : 32 * MiB;
  }();
  return buffers > bytes;
}

std::string hardware_name() {
  std::ifstream processors("/proc/cpuinfo");
  utsname system{};
  uname(&system);
  // Arm has a part number instead of a name.
  for (std::string line; std::getline(processors, line) && !line.empty();) {
    const std::string_view value = trimmed(std::string_view(line).substr(line.find(':') + 1));
    if (line.starts_with("model name")) return std::string(value);
    if (line.starts_with("CPU part")) return std::string(system.machine).append(" ").append(value);
  }
  return system.machine;
}

std::optional<double> cpu_quota(const std::string& root) {
  const std::string groups = contents(root + "/proc/self/cgroup");
  const std::string mounts = contents(root + "/proc/self/mountinfo");
  std::optional<double> tightest;
  for (const std::string_view line : split(mounts, "\n")) {
    if (line.find(" - cgroup") == std::string_view::npos) continue;
    // id parent device subtree folder options ... - type source controllers
    const auto fields = split(line, " ");
    const bool version2 = line.find(" - cgroup2 ") != std::string_view::npos;
    if (fields.size() < 9 || !(version2 || lists_cpu(fields.back()))) continue;
    const auto group = own_group(groups, version2);
    if (!group) continue;
    for (std::string_view path = below(fields[3], *group);; path = path.substr(0, path.rfind('/'))) {
      const auto quota = quota_in(fmt::format("{}{}{}", root, fields[4], path), version2);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (path.empty()) break;
    }
  }
  return tightest;
}

}  // namespace tutti::core
