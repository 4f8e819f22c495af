#include "pass_through.hpp"

#include "core.hpp"

namespace tutti::mpi {
namespace {

constexpr std::array reason_texts{
    "",
    "it is on an inter-communicator",
    "the communicator has processes from outside tutti's job",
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
    "its session may outlast MPI_Finalize, which ends tutti",
    "it must advance over MPI's messages, which tutti's own thread may not send here",
    "tutti's own thread may not run the program's operator without MPI_THREAD_MULTIPLE",
    "between these hosts, tutti is no faster at such a call",
    "the communicator has so many ranks that MPI is faster among neighbours",
    "this MPI pairs repeated edges in an order that tutti does not know",
    "tutti could not set the request up, or some rank has too many requests and communicators",
    "an element is larger than 1 MiB",
    "tutti has no such arithmetic for the datatype",
    "an argument is invalid, which MPI reports",
};
static_assert(reason_texts.size() == static_cast<std::size_t>(Reason::invalid) + 1);

using CountsByReason = std::array<std::atomic<std::uint64_t>, reason_texts.size()>;
/// As in collective_names.
constinit std::array<std::array<CountsByReason, 3>, collective_count> passed_counts{};

}  // namespace

[[gnu::noinline]] void count_passed(const Entry& entry, Reason reason) {
  passed_counts[static_cast<std::size_t>(entry.call)][static_cast<std::size_t>(entry.style)]
               [static_cast<std::size_t>(reason)]
                   .fetch_add(1, std::memory_order_relaxed);
}

[[gnu::noinline]] int pass(const Invocation& call, Reason reason) {
  count_passed(call.entry, reason);
  return call.pass();
}

void report_passed(tutti_comm* world) {
  for (std::size_t call = 0; call < collective_count; ++call) {
    for (std::size_t style = 0; style < passed_counts[call].size(); ++style) {
      for (std::size_t reason = 0; reason < reason_texts.size(); ++reason) {
        if (const std::uint64_t calls = passed_counts[call][style][reason]; calls > 0)
          core.report_passed(world, collective_names[call][style], reason_texts[reason], calls);
      }
    }
  }
}

}  // namespace tutti::mpi
