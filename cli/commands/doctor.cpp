#include <memory>

#include "commands/commands.hpp"
#include "commands/ranks.hpp"
#include "commands/values.hpp"
#include "doctor/run_checks.hpp"
#include "doctor/running_jobs.hpp"

namespace tutti::cli {
namespace {

struct TypedDoctor {
  int pid = 0;
  std::string settings;
  std::string timeout = "2min";
};

}  // namespace

Action declare_doctor(CLI::App& command) {
  const auto typed = std::make_shared<TypedDoctor>();
  command.add_option("pid", typed->pid, "The process of any rank of a running job, to see who holds it up")
      ->type_name("PID")
      ->check(CLI::PositiveNumber.description(""));
  command
      .add_option("--settings", typed->settings, "Those that the program gives: \"name=value name=value\"")
      ->type_name("TEXT");
  command.add_option("--timeout", typed->timeout, "How long the check of a job may take")
      ->type_name("TIME")
      ->capture_default_str();
  command.footer(
      "Examples:\n"
      "  tutti doctor                  (this host, and your jobs on it)\n"
      "  tutti doctor 4242             (a running job)\n"
      "  srun -N 4 -n 16 tutti doctor  (a job, started as the program would be)");

  return [typed](const Words& /*words*/) {
    const core::Duration timeout = duration_value("--timeout", typed->timeout);
    if (typed->pid != 0) {
      examine_jobs_of(typed->pid);
      return 0;
    }
    if (in_job()) return check_this_job(typed->settings, timeout);
    const int status = check_this_host(typed->settings);
    list_running_jobs();
    return status;
  };
}

}  // namespace tutti::cli
