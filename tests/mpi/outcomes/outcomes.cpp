// outcomes FOLDER NAME...: an ordinary MPI program that writes the outcome of each call to FOLDER/RANK, so
// that a run with the preload can be compared with one without.
#include <map>

#include "failures.hpp"
#include "invalid_calls.hpp"
#include "results.hpp"
#include "running_ahead.hpp"

int main(int argc, char** argv) {
  using namespace outcomes;
  const std::map<std::string, void (*)()> scenarios{{"bad_on_all_ranks", bad_on_all_ranks},
                                                    {"bad_calls_in_a_row", bad_calls_in_a_row},
                                                    {"bad_on_some_ranks", bad_on_some_ranks},
                                                    {"refused_every_time", refused_every_time},
                                                    {"upper_bounds", upper_bounds},
                                                    {"roomy_alltoallv", roomy_alltoallv},
                                                    {"too_little_room", too_little_room},
                                                    {"first_calls", first_calls},
                                                    {"steady_calls", steady_calls},
                                                    {"steady_broadcasts", steady_broadcasts},
                                                    {"long_runs", long_runs},
                                                    {"long_run_on_a_host", long_run_on_a_host},
                                                    {"empty_blocks", empty_blocks},
                                                    {"read_only_inputs", read_only_inputs},
                                                    {"tails_in_place", tails_in_place},
                                                    {"lone_truth_values", lone_truth_values},
                                                    {"predefined_types", predefined_types},
                                                    {"sums_repeat", sums_repeat},
                                                    {"revoked", revoked},
                                                    {"revoked_meanwhile", [] { interrupted(false); }},
                                                    {"death", [] { interrupted(true); }}};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(count_error, &handler);
  for (const MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) MPI_Comm_set_errhandler(comm, handler);
  transcript = std::fopen((argv[1] + ("/" + std::to_string(rank))).c_str(), "w");
  for (int i = 2; i < argc; ++i) scenarios.at(argv[i])();
  MPI_Finalize();
}
