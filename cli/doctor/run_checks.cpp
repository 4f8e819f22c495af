#include "doctor/run_checks.hpp"

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "base/text.hpp"
#include "doctor/device_checks.hpp"
#include "doctor/host_checks.hpp"
#include "doctor/link_speeds.hpp"
#include "doctor/placement_checks.hpp"
#include "doctor/reachability.hpp"
#include "interop/interop.hpp"

namespace tutti::cli {
namespace {

/// Bad ones are a finding. The other checks then go by the defaults.
core::Settings settings_or_finding(const std::string& text, Findings& findings) {
  try {
    core::Settings settings = core::load_with_options(text);
    for (const std::string& warning : core::inherit(settings).warnings)
      findings.push_back({Grade::note, "settings", warning, "`tutti info` shows what became of each"});
    return settings;
  } catch (const core::Error& error) {
    findings.push_back({Grade::fault, "settings", error.what(), "`tutti info` lists them"});
    return {};
  }
}

int conclude(const std::string& title, const Findings& findings, bool prints) {
  if (prints) fmt::print("{}\n{}", title, findings_text(findings));
  std::fflush(stdout);
  return has_fault(findings) ? 1 : 0;
}

/// Through the doctor's own rendezvous, since some launchers serve only one.
Communicator join_through(core::Exchange& exchange, const std::string& settings) {
  const tutti_exchange description{
      sizeof description, &exchange, [](void* context, const void* own, void* all, std::size_t bytes) {
        try {
          auto* next = static_cast<char*>(all);
          for (const std::string& text :
               static_cast<core::Exchange*>(context)->gather({static_cast<const char*>(own), bytes})) {
            if (text.size() != bytes) return -1;
            next = std::copy(text.begin(), text.end(), next);
          }
          return 0;
        } catch (const core::Error& error) {
          core::log(core::LogLevel::error, "{}", error.what());
          return -1;
        }
      }};
  tutti_config config{};
  config.size = sizeof config;
  config.settings = settings.c_str();
  tutti_comm* comm = nullptr;
  check(tutti_join_exchange(&description, exchange.place().rank, exchange.place().size, &config, &comm));
  return Communicator(comm);
}

/// Uses the library as a program would. Adds the result to this rank's findings, and the speeds to the
/// job's.
void try_library(core::Exchange& exchange, const std::string& settings, const core::Layout& hosts,
                 Findings& own, Findings& common) {
  try {
    Communicator world = join_through(exchange, settings);
    std::array<std::int64_t, 1> sum{world.rank() + 1};
    world.allreduce(sum);
    const std::int64_t size = world.size();
    if (sum[0] != size * (size + 1) / 2)
      throw std::runtime_error(fmt::format("an allreduce gave {}", sum[0]));
    append(common, check_link_speeds(world, hosts));
    own.push_back({Grade::ok, "start-up", "joined, and an allreduce was right"});
  } catch (const std::exception& error) {
    own.push_back({Grade::fault, "start-up", error.what()});
  }
}

}  // namespace

int check_this_host(const std::string& settings_text) {
  Findings findings;
  const core::Settings settings = settings_or_finding(settings_text, findings);
  append(findings, check_network(settings));
  append(findings, check_memory(settings));
  append(findings, check_devices());
  append(findings, check_cores());
  const auto ranks = static_cast<int>(core::allowed_cpus().size());
  findings.push_back(check_descriptors(ranks, ranks));
  return conclude("Host " + core::host_name(), findings, true);
}

int check_this_job(const std::string& settings_text, core::Duration timeout) {
  const core::Settings settings = core::load_with_options(settings_text);
  core::set_log_level(settings.log_level);
  Findings own = check_network(settings);
  append(own, check_memory(settings));
  append(own, check_cores());
  const auto exchange = core::meet_by_launcher(settings, core::Deadline(timeout));
  const auto [rank, size] = exchange->place();

  std::vector<RankPlacement> placements;
  for (const std::string& text : exchange->gather(pack_own_placement(settings)))
    placements.push_back(unpack_placement(text));
  const core::Layout hosts = hosts_of(placements);
  const auto is_neighbour = [&own_placement = placements[rank]](const RankPlacement& placement) {
    return placement.machine == own_placement.machine;
  };
  const auto neighbours = static_cast<int>(std::ranges::count_if(placements, is_neighbour));
  own.push_back(check_descriptors(size, neighbours));
  if (neighbours < size) {
    const bool is_first = std::ranges::find_if(placements, is_neighbour) == placements.begin() + rank;
    append(own, check_reachability(*exchange, settings, is_first));
  }
  Findings findings = merge_findings(exchange->gather(pack_findings(own)));
  append(findings, check_placement(placements));

  // A job over MPI starts through MPI, and a fault would only be found again, slowly.
  if (!has_fault(findings) && settings.transport != core::TransportChoice::mpi) {
    own.clear();
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(timeout / 4).count();
    try_library(*exchange, fmt::format("timeout={}ms\n{}", milliseconds, settings_text), hosts, own,
                findings);
    append(findings, merge_findings(exchange->gather(pack_findings(own))));
  }
  const int status = conclude(fmt::format("Job of {} rank{} on {} host{}", size, size == 1 ? "" : "s",
                                          hosts.hosts(), hosts.hosts() == 1 ? "" : "s"),
                              findings, rank == 0);
  // A launcher may kill rank 0 as soon as another fails.
  return rank == 0 ? status : 0;
}

}  // namespace tutti::cli
