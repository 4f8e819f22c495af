#include "pass_through.hpp"

#include "core.hpp"

namespace tutti::mpi {
namespace {

constexpr std::array reason_texts{
    "",
    "it does not block",
    "it is among neighbours",
    "it is on an inter-communicator",
    "the communicator has processes of another MPI_COMM_WORLD",
    "the communicator has one rank",
    "the communicator is being freed",
    "the communicator has been revoked",
    "the communicator has had no call yet that waits for all ranks, in which tutti could set it up",
    "tutti could not set the communicator up",
    "MPI made such float reductions before tutti set the communicator up, and their bits must repeat",
    "between hosts, tutti's algorithms could make a rank wait that MPI lets go",
    "the algorithm that another library's setting names could make a rank wait that MPI lets go",
    "the algorithm that a setting names cannot serve it",
    "this MPI takes GPU buffers (see mpi_host_buffers)",
    "a setting forces direct",
    "it has no data",
    "some blocks are empty, and MPI does not wait for them",
    "the operator is the program's own",
    "the operator is MPI_MINLOC or MPI_MAXLOC",
    "tutti has no such arithmetic for the datatype",
    "an argument is invalid, which MPI reports",
};
static_assert(reason_texts.size() == static_cast<std::size_t>(Reason::invalid) + 1);

constinit std::array<std::array<std::atomic<std::uint64_t>, reason_texts.size()>, call_names.size()>
    passed_counts{};

}  // namespace

[[gnu::noinline]] int pass(const Invocation& call, Reason reason) {
  passed_counts[static_cast<std::size_t>(call.entry.call)][static_cast<std::size_t>(reason)].fetch_add(
      1, std::memory_order_relaxed);
  return call.pass();
}

void report_passed(tutti_comm* world) {
  for (std::size_t call = 0; call < passed_counts.size(); ++call) {
    for (std::size_t reason = 0; reason < reason_texts.size(); ++reason) {
      if (const std::uint64_t calls = passed_counts[call][reason]; calls > 0)
        core.report_passed(world, call_names[call], reason_texts[reason], calls);
    }
  }
}

}  // namespace tutti::mpi
