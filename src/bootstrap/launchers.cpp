#include "bootstrap/launchers.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/ancestors.hpp"
#include "bootstrap/program_mpi.hpp"

namespace tutti::core {
namespace {

bool is_set(const char* name) { return !variable(name).empty(); }
bool is_after_first(const char* rank) { return parse_number(variable(rank)).value_or(0) > 0; }
bool equals_size(const char* name, const Launch& launch) {
  return parse_number(variable(name)) == static_cast<std::uint64_t>(launch.place.size);
}

/// The values of these variables as one name; empty without the first.
std::string job_named_by(std::initializer_list<const char*> names) {
  std::string job;
  for (const char* name : names) job += fmt::format("{}={} ", name, variable(name));
  return is_set(*names.begin()) ? job : "";
}

Launch placed_by(const char* rank_name, const char* size_name) {
  const auto rank = number_variable(rank_name, max_ranks - 1);
  const auto size = number_variable(size_name, max_ranks);
  if (!rank || !size) {
    fail(Status::setting, "{} says that this process is part of a job, but {} is not set",
         rank ? rank_name : size_name, rank ? size_name : rank_name);
  }
  return {{*rank, *size}, size_name};
}

bool has_pmi() { return is_set("PMI_FD") || is_set("PMI_PORT"); }

void offer_store(Launch& launch, decltype(pmi_store)* open, bool has_name_service) {
  launch.store = [=](const Deadline& deadline) { return open(has_name_service, deadline); };
}

/// The first of a list such as "gpu[007-009,12]-ib,cpu3".
std::string first_host(std::string_view list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    const std::size_t close = list.find(']', at);
    if (close == std::string_view::npos)
      fail(Status::setting, "SLURM_STEP_NODELIST is {}, which is not a list of hosts", in_quotes(list));
    host += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
    at = close;
  }
  return host;
}

/// What reading a launcher's variables may need.
struct LaunchContext {
  const Settings& settings;
  /// Null if no server of the launcher's may be asked.
  const Deadline* deadline;
};

constexpr Place unknown_place{0, 0};

Launch read_settings(const LaunchContext& context) {
  const Settings& settings = context.settings;
  if (!settings.rank || !settings.size)
    fail(Status::setting, "TUTTI_RANK and TUTTI_SIZE must be set together");
  return {{*settings.rank, *settings.size}, "TUTTI_SIZE"};
}

Launch read_torch(const LaunchContext& /*context*/) {
  Launch launch = placed_by("RANK", "WORLD_SIZE");
  launch.sought = "MASTER_ADDR with MASTER_PORT";
  if (!is_set("MASTER_ADDR") || !is_set("MASTER_PORT")) return launch;
  launch.host = variable("MASTER_ADDR");
  launch.job = job_named_by({"MASTER_PORT", "TORCHELASTIC_RUN_ID"});
  launch.one_host = equals_size("LOCAL_WORLD_SIZE", launch);
  // Otherwise the port is kept for a store that the program may open.
  if (variable("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    launch.store = [](const Deadline& deadline) {
      return torch_store(variable("MASTER_ADDR") + ":" + variable("MASTER_PORT"),
                         variable("TORCHELASTIC_RUN_ID"), deadline);
    };
  }
  return launch;
}

/// Open MPI 4 has few names for jobs, but each server on a host has its own port.
std::string pmix_job_name() { return job_named_by({"PMIX_NAMESPACE", "PMIX_SERVER_URI2"}); }

Launch read_open_mpi(const LaunchContext& /*context*/) {
  Launch launch = placed_by("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  launch.sought = "PMIX_NAMESPACE";
  launch.job = pmix_job_name();
  launch.one_host = equals_size("OMPI_COMM_WORLD_LOCAL_SIZE", launch);
  if (is_set("PMIX_NAMESPACE")) offer_store(launch, pmix_store, true);
  return launch;
}

Launch read_pmi(const LaunchContext& context) {
  const bool must_ask = is_set("PMI_PORT") && !is_set("PMI_FD") && !is_set("PMI_RANK");
  if (must_ask && context.deadline == nullptr) return {unknown_place};
  Launch launch = must_ask ? Launch{pmi_place(*context.deadline), "the launcher at PMI_PORT"}
                           : placed_by("PMI_RANK", "PMI_SIZE");
  launch.sought = "PMI_FD, PMI_PORT";
  if (has_pmi()) offer_store(launch, pmi_store, false);
  return launch;
}

Launch read_hydra(const LaunchContext& context) {
  Launch launch = read_pmi(context);
  if (has_pmi()) offer_store(launch, pmi_store, true);
  const auto line = ancestors();
  const auto proxy = std::ranges::find(line, "hydra_pmi_proxy", &Ancestor::name);
  if (proxy != line.end()) launch.job = fmt::format("hydra {} {}", proxy->pid, launch.place.size);
  // PMI_FD also reaches into a container that has a network of its own.
  launch.one_host = equals_size("MPI_LOCALNRANKS", launch) && proxy != line.end() && proxy->shares_network();
  return launch;
}

Launch read_slurm(const LaunchContext& /*context*/) {
  Launch launch =
      placed_by("SLURM_PROCID", is_set("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS");
  launch.sought = "PMIX_NAMESPACE, PMI_FD, SLURM_JOB_ID with SLURM_STEP_NODELIST";
  launch.job = job_named_by({"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_CLUSTER_NAME"});
  launch.one_host = variable("SLURM_STEP_NUM_NODES") == "1";
  if (variable("PMIX_NAMESPACE").starts_with("slurm.pmix.") && !pmix_would_break_mpi()) {
    offer_store(launch, pmix_store, false);
  } else if (is_set("PMI_FD") && is_set("PMI_JOBID") && program_mpi_state() == MpiState::absent) {
    // Slurm's server takes one greeting from each rank, which an MPI would need.
    offer_store(launch, pmi_store, true);
  }
  launch.host = first_host(variable("SLURM_STEP_NODELIST"));
  // With --distribution=arbitrary, rank 0 may be on any node.
  if (is_set("SLURM_NODEID") && is_set("SLURM_LOCALID"))
    launch.opens_hub = variable("SLURM_NODEID") == "0" && variable("SLURM_LOCALID") == "0";
  return launch;
}

Launch read_pmix(const LaunchContext& context) {
  if (context.deadline == nullptr) return {unknown_place};
  const PmixJob job = pmix_job();
  Launch launch{job.place, "the PMIx server", {}, {}, pmix_job_name(), job.one_host};
  offer_store(launch, pmix_store, false);
  return launch;
}

Launch read_pals(const LaunchContext& context) {
  if (is_set("PMIX_NAMESPACE") && (context.deadline != nullptr || !is_set("PMI_SIZE")))
    return read_pmix(context);
  if (!is_set("PMI_SIZE") && !context.settings.size) {
    fail(Status::setting,
         "PALS_RANKID says that this process is part of a job, but neither PMIX_NAMESPACE nor PMI_SIZE gives "
         "its size: use `mpiexec --pmi=pmix`, or set TUTTI_SIZE");
  }
  Launch launch =
      is_set("PMI_SIZE")
          ? placed_by("PALS_RANKID", "PMI_SIZE")
          : Launch{{number_variable("PALS_RANKID", max_ranks - 1).value_or(0), *context.settings.size},
                   "TUTTI_SIZE"};
  launch.sought = "PMIX_NAMESPACE, PMI_FD, PALS_APID with a PALS_LOCAL_SIZE of all ranks";
  launch.job = job_named_by({"PALS_APID"});
  launch.one_host = equals_size("PALS_LOCAL_SIZE", launch);
  if (is_set("PMI_FD")) offer_store(launch, pmi_store, false);
  return launch;
}

/// A batch script often exports WORLD_SIZE for the steps that it will start.
bool is_placed_by_script() {
  return (is_set("WORLD_SIZE") && (is_set("RANK") || is_after_first("LOCAL_RANK"))) || is_after_first("RANK");
}

bool is_slurm_daemon(const Ancestor& ancestor) { return ancestor.name.starts_with("slurmstepd"); }

bool starts_batch_script(const Ancestor& ancestor) {
  return is_slurm_daemon(ancestor) && ancestor.file("cmdline").find(".batch]") != std::string::npos;
}

/// A batch script has SLURM_PROCID and SLURM_NTASKS too, and the rest if it was submitted from a step.
bool in_slurm_step() {
  if (!is_set("SLURM_PROCID")) return false;
  // Slurm numbers the steps of its own, such as the shell of salloc, from here.
  constexpr std::uint64_t first_special_step = 0xfffffff0;
  if (parse_number(variable("SLURM_STEP_ID")).value_or(0) >= first_special_step) return false;
  const auto line = ancestors();
  const auto daemon = std::ranges::find_if(line, is_slurm_daemon);
  if (daemon != line.end() && starts_batch_script(*daemon)) return false;
  return is_set("SLURM_STEP_NUM_TASKS") || is_set("SLURM_STEP_ID") || is_after_first("SLURM_PROCID");
}

struct Launcher {
  [[nodiscard]] Launch read(const LaunchContext& context) const {
    Launch launch = reader(context);
    launch.launcher = name;
    return launch;
  }

  const char* name;
  bool (*is_present)();
  /// The process that started this one's job is the nearest ancestor that differs in any of these.
  std::array<const char*, 3> job_variables;
  Launch (*reader)(const LaunchContext&);
  /// Its own process starts the ranks. So if Slurm's daemon did, srun has only passed its variables on.
  bool starts_ranks = false;
  /// Where the ranks of an MPI that it starts find their number.
  std::array<const char*, 2> mpi_rank_variables{};
};

/// Where ancestry does not tell which is innermost, the first one is.
// clang-format off
constexpr auto known_launchers = std::to_array<Launcher>({
    {"tutti", [] { return is_set("TUTTI_RANK") || (is_set("TUTTI_SIZE") && !is_set("PALS_RANKID")); },
     {"TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ADDRESS"}, read_settings},
    {"torchrun", [] { return is_set("TORCHELASTIC_RUN_ID") && is_set("RANK"); },
     {"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"}, read_torch, true},
    {"openmpi", [] { return is_set("OMPI_COMM_WORLD_RANK") || is_set("OMPI_COMM_WORLD_SIZE"); },
     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"}, read_open_mpi, true,
     {"OMPI_COMM_WORLD_RANK"}},
    {"hydra", [] { return is_set("MPI_LOCALNRANKS") && (is_set("PMI_RANK") || is_set("PMI_PORT")); },
     {"MPI_LOCALNRANKS", "PMI_RANK", "PMI_ID"}, read_hydra, true, {"PMI_RANK", "PMI_ID"}},
    {"slurm", in_slurm_step, {"SLURM_PROCID", "SLURM_JOB_ID", "SLURM_STEP_ID"}, read_slurm},
    {"pals", [] { return is_set("PALS_RANKID"); },
     {"PALS_RANKID", "PALS_APID", "PALS_LOCAL_RANKID"}, read_pals, false, {"PALS_RANKID"}},
    {"pmi", [] { return is_set("PMI_RANK") || is_set("PMI_SIZE") || is_set("PMI_PORT"); },
     {"PMI_RANK", "PMI_SIZE", "PMI_ID"}, read_pmi},
    {"pmix", [] { return is_set("PMIX_RANK"); },
     {"PMIX_RANK", "PMIX_NAMESPACE", "PMIX_ID"}, read_pmix, false, {"PMIX_RANK"}},
    {"mvapich", [] { return is_set("MV2_COMM_WORLD_RANK"); },
     {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "PMI_ID"},
     [](const LaunchContext&) { return placed_by("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"); }},
    {"script", is_placed_by_script, {"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"}, read_torch},
});
// clang-format on
constexpr const Launcher* own_launcher = &known_launchers.front();
constexpr const Launcher* plain_variables = &known_launchers.back();

/// How many ancestors lie between this process and the one that started the launcher's job.
std::size_t depth_of(const Launcher* launcher, const std::vector<Ancestor>& line) {
  const auto is_in_job = [&](const Ancestor& ancestor) { return ancestor.shares(launcher->job_variables); };
  return static_cast<std::size_t>(std::ranges::find_if_not(line, is_in_job) - line.begin());
}

/// Innermost first.
std::vector<const Launcher*> present_launchers() {
  std::vector<const Launcher*> present;
  for (const Launcher& launcher : known_launchers) {
    if (launcher.is_present()) present.push_back(&launcher);
  }
  // Wrappers copy a rank alone, or fill in a size of one for when there is no launcher.
  if (present.size() > 1 && !(parse_number(variable("WORLD_SIZE")) > 1 && is_set("RANK")))
    std::erase(present, plain_variables);
  if (present.size() < 2 && !is_set("SLURM_JOB_ID")) return present;
  const auto line = ancestors();
  const auto is_started_by = [&](const Launcher* launcher, auto* is_it) {
    const std::size_t depth = depth_of(launcher, line);
    return depth < line.size() && is_it(line[depth]);
  };
  // A batch script inherits the variables of whatever job submitted it.
  std::erase_if(present,
                [&](const Launcher* launcher) { return is_started_by(launcher, starts_batch_script); });
  std::ranges::stable_sort(present, {}, [&](const Launcher* launcher) {
    return std::pair(depth_of(launcher, line),
                     launcher->starts_ranks && is_started_by(launcher, is_slurm_daemon));
  });
  return present;
}

Launch read_innermost(const std::vector<const Launcher*>& present, const LaunchContext& context) {
  // A script that copies its launcher's rank and size into RANK and WORLD_SIZE starts no job of its own.
  if (present.size() > 1 && present.front() == plain_variables) {
    Launch outer = present[1]->read(context);
    if (equals_size("WORLD_SIZE", outer)) {
      outer.place = placed_by("RANK", "WORLD_SIZE").place;
      // If it does start jobs of that size, they must not mix.
      if (!outer.job.empty()) outer.job += job_named_by({"MASTER_PORT"});
      return outer;
    }
  }
  Launch launch = present.front()->read(context);
  if (launch.place.size > 1 || present.front() == own_launcher ||
      std::ranges::count(present, plain_variables) == 0)
    return launch;
  // Where ancestry cannot tell, a process is rather one of many than alone.
  const auto line = ancestors();
  return depth_of(plain_variables, line) == depth_of(present.front(), line) ? plain_variables->read(context)
                                                                            : launch;
}

}  // namespace

bool is_launched() { return !present_launchers().empty(); }

std::optional<std::uint64_t> rank_in_mpi_job() {
  for (const Launcher& launcher : known_launchers) {
    for (const char* name : launcher.mpi_rank_variables) {
      if (const auto rank = name != nullptr ? parse_number(variable(name)) : std::nullopt) return rank;
    }
  }
  // It comes last, since mpirun's ranks inherit it from the daemon that srun started.
  return parse_number(variable("SLURM_PROCID"));
}

Launch describe_launch() {
  // The other settings are not loaded, so that a bad one is reported by joining.
  Settings settings;
  settings.rank = number_variable("TUTTI_RANK", max_ranks - 1);
  settings.size = number_variable("TUTTI_SIZE", max_ranks);
  const auto present = present_launchers();
  return present.empty() ? Launch{unknown_place} : read_innermost(present, {settings, nullptr});
}

PortRange hub_ports(const Launch& launch, PortRange allowed) {
  constexpr int count = 8;
  // Below those that Linux gives to connections, and below PyTorch's 29400 and 29500.
  constexpr int lowest = 20000;
  constexpr int runs = 1100;
  // The ranks' own listeners fill a range from its start.
  if (allowed.last != 0)
    return {static_cast<std::uint16_t>(std::max<int>(allowed.first, allowed.last - count + 1)), allowed.last};
  const auto first = static_cast<std::uint16_t>(lowest + hash_text(launch.job) % runs * count);
  return {first, static_cast<std::uint16_t>(first + count - 1)};
}

Launch find_launch(const Settings& settings, const Deadline& deadline) {
  const LaunchContext context{settings, &deadline};
  auto present = present_launchers();
  const bool placed_by_program =
      (settings.rank || settings.size) && !is_set("TUTTI_RANK") && !is_set("TUTTI_SIZE");
  if (placed_by_program) present = {own_launcher};
  if (present.empty()) {
    if (!settings.address.empty())
      fail(Status::setting, "TUTTI_ADDRESS is set, but not TUTTI_RANK and TUTTI_SIZE");
    return {};
  }
  Launch launch = read_innermost(present, context);
  if (launch.place.rank >= launch.place.size)
    fail(Status::setting, "the rank is {}, but {} is {}", launch.place.rank, launch.origin,
         launch.place.size);
  const bool inside_own_job = is_set("TUTTI_RANK") && launch.origin != "TUTTI_SIZE";
  if (!inside_own_job) launch.address = settings.address;
  if (launch.place.size == 1) return launch;
  if (!inside_own_job || !settings.job_key.starts_with(launchers_key_prefix)) {
    launch.key = required_key(settings);
  } else if (settings.require_key) {
    launch.key = read_key_file();
  }
  return launch;
}

}  // namespace tutti::core
