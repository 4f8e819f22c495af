#include "doctor/host_checks.hpp"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <fstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/blocking_io.hpp"
#include "bootstrap/user_key.hpp"
#include "memory/host/mapping.hpp"
#include "net/crypto.hpp"
#include "net/socket.hpp"
#include "topology/cores.hpp"
#include "topology/layout.hpp"

namespace tutti::cli {
namespace {

using core::Address;

/// What the driver claims. A virtual one may not know.
std::string speed_of(const std::string& interface) {
  const core::Fd probe = core::Fd::try_open([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  ethtool_cmd link{.cmd = ETHTOOL_GSET};
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  const std::string mtu =
      ioctl(probe.get(), SIOCGIFMTU, &request) == 0 ? fmt::format(", MTU {}", request.ifr_mtu) : "";
  request.ifr_data = reinterpret_cast<char*>(&link);
  const auto megabits =
      ioctl(probe.get(), SIOCETHTOOL, &request) == 0 ? static_cast<int>(ethtool_cmd_speed(&link)) : 0;
  return (megabits > 0 ? fmt::format("{:g} Gbit/s", megabits / 1000.0) : "speed unknown") + mtu;
}

Findings check_addresses(const core::Settings& settings) {
  Findings findings;
  std::string offered;
  if (!settings.interface.empty()) offered = Address::of_interfaces(settings.interface).front().host();
  bool leads_out = false;
  for (const auto& [name, address, inward] : core::interfaces()) {
    if (offered.empty() ? address.is_loopback() : address.host() != offered) continue;
    leads_out |= !inward && !address.is_loopback();
    findings.push_back(
        {Grade::ok, "addresses",
         fmt::format(
             "{} {}, {}{}", name, address.host(), speed_of(name),
             inward && offered.empty() ? "; seems to lead to no other host, so it is tried last" : "")});
  }
  if (!leads_out) {
    findings.push_back({Grade::note, "addresses", "none seems to lead to another host",
                        offered.empty()
                            ? "for jobs on several hosts, bring up a network interface"
                            : "for jobs on several hosts, unset TUTTI_INTERFACE or name another"});
  }
  return findings;
}

Finding check_host_name() {
  const std::string name = core::host_name();
  try {
    const Address address = Address::resolve(name + ":1").front();
    return {Grade::ok, "host name",
            fmt::format("{} is {}{}", name, address.host(),
                        address.is_loopback() ? " here; peers are told the interfaces' addresses" : "")};
  } catch (const core::Error&) {
    return {Grade::note, "host name", "it does not resolve",
            "give TUTTI_ADDRESS or MASTER_ADDR as a number, or add the name to /etc/hosts"};
  }
}

Findings check_encryption(const core::Settings& settings) {
  const std::vector<Address> addresses = Address::of_interfaces("");
  const auto open = std::ranges::find_if_not(addresses, &Address::is_private);
  const std::string library = core::crypto().version();
  if (settings.encrypt == core::Switch::off && open != addresses.end()) {
    return {{Grade::note, "encryption", fmt::format("off, though {} is not a private address", open->host()),
             "unless you trust that network, unset TUTTI_ENCRYPT"}};
  }
  const char* links = settings.encrypt == core::Switch::on ? "all TCP links"
                      : settings.encrypt == core::Switch::off
                          ? "the start-up alone"
                          : "the start-up, and TCP links with an end that is not private";
  return {{Grade::ok, "encryption", fmt::format("{}, by {}", links, library)}};
}

Findings check_key(const core::Settings& settings) {
  if (!settings.job_key.empty()) return {{Grade::ok, "key", "given as job_key"}};
  const std::string path = core::key_file_path();
  // The doctor makes none: a file of each host's own would not help.
  if (access(path.c_str(), F_OK) != 0)
    return {{Grade::ok, "key", path + " will be made when a job needs it"}};
  core::read_key_file();
  return {{Grade::ok, "key", path}};
}

/// Throws if the listener cannot be opened, or called.
void call_self(const Address& address, core::PortRange ports) {
  const core::Fd listener = core::listen_on(address, ports);
  core::connect_to_server(Address::bound_to(listener).text(), "a listener of this process",
                          core::Deadline(std::chrono::seconds(3)));
}

/// The findings of `check`, or else its error with the advice.
Findings attempt(Grade grade, const char* topic, const char* advice, auto&& check) {
  try {
    return check();
  } catch (const core::Error& error) {
    return {{grade, topic, error.what(), advice}};
  }
}

Findings check_sharing() {
  constexpr std::size_t bytes = 4 * core::MiB;
  const core::Fd file = core::make_shared_file("tutti-doctor");
  core::reserve_pages(file, 0, bytes);
  const core::Mapping mapping(file, bytes, true);
  return {{Grade::ok, "shared memory", "works, and needs no /dev/shm"}};
}

/// Empty if it is permitted. A child reads its parent, since Yama always lets a parent read its child, which
/// ranks are not; and a filter may kill the caller.
std::string single_copy_obstacle() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) core::fail_system("start a process");
  if (child == 0) {
    char byte = 0;
    const iovec place{&byte, 1};
    _exit(process_vm_readv(parent, &place, 1, &place, 1, 0) == 1 ? 0 : errno);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (WIFSIGNALED(status)) core::fail(core::Status::system, "a filter kills whoever calls process_vm_readv");
  return WEXITSTATUS(status) == 0 ? "" : core::system_message(WEXITSTATUS(status));
}

Finding check_single_copy(const core::Settings& settings) {
  if (settings.single_copy == core::Switch::off) return {Grade::ok, "single copy", "turned off"};
  const std::string obstacle = single_copy_obstacle();
  if (obstacle.empty()) return {Grade::ok, "single copy", "permitted"};
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  return {
      Grade::note, "single copy", fmt::format("refused ({}), so large messages are copied twice", obstacle),
      scope > 0 ? "run `sysctl kernel.yama.ptrace_scope=0`, or set TUTTI_SINGLE_COPY=off"
                : "permit process_vm_readv (docker run --cap-add SYS_PTRACE), or set TUTTI_SINGLE_COPY=off"};
}

}  // namespace

Findings check_network(const core::Settings& settings) {
  Findings findings = attempt(Grade::fault, "addresses", "correct or unset TUTTI_INTERFACE",
                              [&] { return check_addresses(settings); });
  findings.push_back(check_host_name());
  const core::PortRange ports = settings.port_range;
  append(findings, attempt(Grade::fault, "sockets", "permit Unix sockets, or set TUTTI_TRANSPORT=tcp", [&] {
           if (settings.shared_memory) call_self(Address::random_local(), {});
           return Findings();
         }));
  // Ranks of one host need no TCP.
  append(findings, attempt(Grade::note, "sockets",
                           ports.first == 0 ? "for TCP, bring loopback up, and open it in the firewall"
                                            : "for TCP, widen TUTTI_PORT_RANGE, and open it in the firewall",
                           [&]() -> Findings {
                             call_self(Address::loopback(), ports);
                             return {{Grade::ok, "sockets", "TCP works on loopback"}};
                           }));
  append(findings, attempt(Grade::note, "encryption", "for jobs on several hosts, install all of tutti again",
                           [&] { return check_encryption(settings); }));
  append(findings,
         attempt(Grade::note, "key", "jobs with no launcher's channel need that file, or TUTTI_JOB_KEY",
                 [&] { return check_key(settings); }));
  return findings;
}

Findings check_memory(const core::Settings& settings) {
  Findings findings = attempt(Grade::note, "shared memory",
                              "permit memfd_create, and raise the limits on memory and file size; until then "
                              "a host's ranks use sockets",
                              check_sharing);
  append(findings, attempt(Grade::fault, "single copy", "set TUTTI_SINGLE_COPY=off",
                           [&] { return Findings{check_single_copy(settings)}; }));
  return findings;
}

Findings check_cores() {
  const std::size_t allowed = core::allowed_cpus().size();
  Findings findings{{Grade::ok, "binding",
                     fmt::format("may use {} of {} processors", allowed, sysconf(_SC_NPROCESSORS_ONLN))}};
  const auto quota = core::cpu_quota();
  Finding& finding = findings.emplace_back(Finding{Grade::ok, "CPU quota", "none"});
  if (quota) finding.text = fmt::format("the time of {:.3g} processor{}", *quota, *quota == 1 ? "" : "s");
  if (quota && *quota < static_cast<double>(allowed)) {
    finding.grade = Grade::note;
    finding.advice = fmt::format("keep the control group's ranks and busy threads to {}, or raise its quota",
                                 std::max(std::floor(*quota), 1.0));
  }
  return findings;
}

Finding check_descriptors(int ranks, int ranks_on_host) {
  // One for each peer, and another within the host; rank 0 also has each at its hub. The program needs some.
  const int needed = 2 * ranks + ranks_on_host + 64;
  const std::size_t limit = core::descriptor_limit();
  if (std::cmp_less_equal(needed, limit)) return {Grade::ok, "descriptors", fmt::format("up to {}", limit)};
  return {Grade::note, "descriptors",
          fmt::format("up to {}, but {} ranks that all talk may need {}", limit, ranks, needed),
          fmt::format("run `ulimit -n {}` before the job", needed)};
}

}  // namespace tutti::cli
