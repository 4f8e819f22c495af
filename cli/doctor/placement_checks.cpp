#include "doctor/placement_checks.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::cli {
namespace {

constexpr std::size_t placement_fields = 5;

using RankList = std::vector<core::Rank>;

/// The ranks among `ranks` whose placements have equal labels, in the order of their first.
std::vector<RankList> alike(const std::vector<RankPlacement>& placements, const RankList& ranks,
                            auto&& label) {
  std::map<std::string, std::size_t> numbers;
  std::vector<RankList> lists;
  for (const core::Rank rank : ranks) {
    const std::size_t number = numbers.try_emplace(label(placements[rank]), numbers.size()).first->second;
    lists.resize(numbers.size());
    lists[number].push_back(rank);
  }
  return lists;
}

RankList all_ranks(const std::vector<RankPlacement>& placements) {
  RankList ranks(placements.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

std::string host_label(const RankPlacement& placement) { return placement.machine + " " + placement.host; }

/// For the ranks of one kernel.
Finding check_binding(const std::vector<RankPlacement>& placements, const RankList& ranks) {
  std::set<int> cpus;
  std::size_t claims = 0;
  for (const core::Rank rank : ranks) {
    cpus.insert(placements[rank].cpus.begin(), placements[rank].cpus.end());
    claims += placements[rank].cpus.size();
  }
  const std::string who = core::ranks_text(ranks);
  if (cpus.size() < ranks.size()) {
    return {Grade::note, "binding",
            fmt::format("{} have only {} processor{}, so they take turns", who, cpus.size(),
                        cpus.size() == 1 ? "" : "s"),
            "run fewer ranks on a host, or ask the launcher for more processors"};
  }
  if (claims == cpus.size()) return {Grade::ok, "binding", who + ": no processor is shared"};
  return {Grade::note, "binding", who + " may land on the same processors",
          "give each its own: tutti run, mpirun --bind-to core, or srun --cpu-bind=cores"};
}

void check_quota(const std::vector<RankPlacement>& placements, const RankList& ranks, Findings& findings) {
  const auto tight = std::ranges::find_if(ranks, [&](core::Rank rank) {
    return placements[rank].quota.value_or(HUGE_VAL) < static_cast<double>(ranks.size());
  });
  if (tight == ranks.end()) return;
  findings.push_back(
      {Grade::note, "CPU quota",
       fmt::format("that of rank {} is too small for {}, so they never spin while they wait", *tight,
                   core::ranks_text(ranks)),
       fmt::format("raise it to {} processors, or run fewer ranks on the host", ranks.size())});
}

/// A note if the ranks fall into several `parts`.
void check_walls(const std::vector<RankList>& parts, Finding finding, Findings& findings) {
  if (parts.size() < 2) return;
  finding.text = fmt::format("ranks {} and {} {}", parts[0].front(), parts[1].front(), finding.text);
  findings.push_back(std::move(finding));
}

}  // namespace

std::string pack_own_placement(const core::Settings& settings) {
  struct stat processes {};
  stat("/proc/self/ns/pid", &processes);
  std::string cpus;
  for (const int cpu : core::allowed_cpus()) cpus += fmt::format("{} ", cpu);
  const auto quota = core::cpu_quota();
  return core::pack({core::machine_identity(), settings.host.empty() ? core::host_name() : settings.host,
                     fmt::format("{} {}", processes.st_ino, geteuid()), cpus,
                     quota ? std::to_string(std::lround(*quota * 1000)) : ""});
}

RankPlacement unpack_placement(const std::string& text) {
  const core::Record fields = core::unpack(text).value_or(core::Record());
  if (fields.size() != placement_fields)
    core::fail(core::Status::setting, "another rank is not `tutti doctor` of this version");
  RankPlacement placement{fields[0], fields[1], fields[2], {}, {}};
  for (const std::string_view cpu : core::split(fields[3], " "))
    placement.cpus.push_back(static_cast<int>(core::parse_number(cpu).value_or(0)));
  if (const auto thousandths = core::parse_number(fields[4]))
    placement.quota = static_cast<double>(*thousandths) / 1000;
  return placement;
}

core::Layout hosts_of(const std::vector<RankPlacement>& placements) {
  std::vector<int> labels(placements.size());
  for (const RankList& ranks : alike(placements, all_ranks(placements), host_label)) {
    for (const core::Rank rank : ranks) labels[rank] = ranks.front();
  }
  return core::Layout(labels);
}

Findings check_placement(const std::vector<RankPlacement>& placements) {
  Findings findings;
  const auto kernel_label = [](const RankPlacement& placement) {
    return placement.machine.substr(0, placement.machine.find('/'));
  };
  for (const RankList& ranks : alike(placements, all_ranks(placements), kernel_label)) {
    findings.push_back(check_binding(placements, ranks));
    check_quota(placements, ranks, findings);
    const std::vector<RankList> hosts = alike(placements, ranks, host_label);
    check_walls(
        hosts,
        {Grade::note, "shared memory", "share a kernel, but not a network and a host name, so they use TCP",
         "if they are containers, give them one network and host name (docker run --network host)"},
        findings);
    for (const RankList& neighbours : hosts) {
      check_walls(
          alike(placements, neighbours,
                [](const RankPlacement& placement) { return placement.process_scope; }),
          {Grade::note, "single copy", "differ in user or PID namespace, so large messages are copied twice",
           "run them as one user in one PID namespace (docker run --pid host)"},
          findings);
    }
  }
  return findings;
}

}  // namespace tutti::cli
