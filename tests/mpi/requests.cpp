// requests single|multiple NAME...: requests, operators and datatypes in corners. It prints what it finds
// wrong.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "check.hpp"

namespace {

constexpr int large = 1 << 20;

struct Sum {
  explicit Sum(MPI_Comm comm = MPI_COMM_WORLD, int count = large) : data(count, rank + 1) {
    MPI_Iallreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, comm, &request);
  }
  void finish() {
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(request == MPI_REQUEST_NULL && std::ranges::count(data, size * (size + 1) / 2) == std::ssize(data));
  }

  std::vector<int> data;
  MPI_Request request = MPI_REQUEST_NULL;
};

void receive_word(int source) { MPI_Recv(nullptr, 0, MPI_INT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }
void send_word(int destination) { MPI_Ssend(nullptr, 0, MPI_INT, destination, 0, MPI_COMM_WORLD); }

/// Rank 1 starts only after rank 0 has started many, more than the tuner lets pass without a round.
void starting_waits_for_nobody() {
  if (rank == 1) receive_word(0);
  std::vector<Sum> sums;
  sums.reserve(300);
  for (int i = 0; i < 300; ++i) sums.emplace_back(MPI_COMM_WORLD, i == 0 ? large : 3);
  if (rank == 0) send_word(1);
  for (Sum& sum : sums) sum.finish();
}

/// The standard forbids it, but MPIs allow it, and mpi4py's `Iagree` is tested so.
void in_another_order_than_a_blocking_call() {
  if (rank > 0) MPI_Barrier(MPI_COMM_WORLD);
  Sum sum;
  if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
  sum.finish();
}

void advances_in_a_receive() {
  Sum sum;
  if (rank == 0) receive_word(1);
  sum.finish();
  if (rank == 1) send_word(0);
}

/// Rank 0 makes no call until its neighbour on the host has finished.
void advances_while_computing() {
  MPI_Comm host{};
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  int place = 0;
  int ranks = 0;
  MPI_Comm_rank(host, &place);
  MPI_Comm_size(host, &ranks);
  std::atomic<int>* finished = nullptr;
  MPI_Win window{};
  MPI_Aint bytes = 0;
  int unit = 0;
  MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, host, static_cast<void*>(&finished), &window);
  *finished = 0;
  MPI_Win_shared_query(window, 0, &bytes, &unit, static_cast<void*>(&finished));
  MPI_Barrier(host);
  std::vector<int> data(large, 1);
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, data.data(), large, MPI_INT, MPI_SUM, host, &request);
  while (place == 0 && *finished < ranks - 1) std::this_thread::yield();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  ++*finished;
  CHECK(ranks > 1 && data.back() == ranks);
  MPI_Win_free(&window);
  MPI_Comm_free(&host);
}

/// Rank 1 comes to the sum only once its message has been taken, which needs rank 0's MPI to move.
void testing_moves_mpi_on() {
  std::vector<int> message(large);
  MPI_Request receive = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(message.data(), large, MPI_INT, 1, 0, MPI_COMM_WORLD, &receive);
  if (rank == 1) MPI_Ssend(message.data(), large, MPI_INT, 0, 0, MPI_COMM_WORLD);
  Sum sum;
  for (int done = 0; done == 0;) MPI_Test(&sum.request, &done, MPI_STATUS_IGNORE);
  sum.finish();
  MPI_Wait(&receive, MPI_STATUS_IGNORE);
}

void outlives_its_communicator() {
  for (int round = 0; round < 3; ++round) {
    MPI_Comm comm{};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    Sum sum(comm);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    CHECK(sums_right(comm));
    MPI_Comm_free(&comm);
    sum.finish();
  }
}

void ignore_error(MPI_Comm* /*comm*/, int* /*code*/, ...) {}

void mismatch_in_waitall() {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Errhandler handler{};
  MPI_Comm_create_errhandler(ignore_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  Sum good;
  Sum bad(comm, 4 + rank);
  std::array requests{good.request, bad.request};
  std::array<MPI_Status, 2> statuses{};
  statuses[0].MPI_ERROR = -1;
  CHECK(class_of(MPI_Waitall(2, requests.data(), statuses.data())) == MPI_ERR_IN_STATUS);
  CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && class_of(statuses[1].MPI_ERROR) == MPI_ERR_OTHER);
  CHECK(requests[1] == MPI_REQUEST_NULL && sums_right());
  MPI_Comm_free(&comm);
}

/// The same arguments, with other counts, another type or another operator behind them.
void changes_behind_the_same_arguments() {
  const std::vector<int> input(static_cast<std::size_t>(size) * 4, rank + 1);
  std::vector<int> output(input.size());
  std::vector<int> counts(size);
  std::vector<int> places(size);
  for (int i = 0; i < size; ++i) places[i] = 4 * i;
  for (const int count : {1, 3, 2}) {
    std::ranges::fill(counts, count);
    for (const bool blocks : {true, false}) {
      std::ranges::fill(output, 0);
      MPI_Request request = MPI_REQUEST_NULL;
      blocks ? MPI_Alltoallv(input.data(), counts.data(), places.data(), MPI_INT, output.data(),
                             counts.data(), places.data(), MPI_INT, MPI_COMM_WORLD)
             : MPI_Ialltoallv(input.data(), counts.data(), places.data(), MPI_INT, output.data(),
                              counts.data(), places.data(), MPI_INT, MPI_COMM_WORLD, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      CHECK(std::ranges::count(output, size) == count);
    }
  }
  for (const int stride : {2, 3, 2}) {
    MPI_Datatype type{};
    MPI_Type_vector(2, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    std::ranges::fill(output, rank);
    MPI_Bcast(output.data(), 1, type, 1, MPI_COMM_WORLD);
    CHECK(output[stride] == 1 && output[5 - stride] == rank);
    MPI_Type_free(&type);
  }
}

std::thread::id main_thread;

/// As PETSc's once did: the second half of the vector says what to do with the first.
void by_halves(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  CHECK(std::this_thread::get_id() == main_thread);
  const auto* from = static_cast<int*>(left);
  auto* to = static_cast<int*>(right);
  for (int i = 0, half = *count / 2; i < half; ++i)
    to[i] = to[half + i] == 0 ? from[i] + to[i] : std::max(from[i], to[i]);
}

void operator_on_a_whole_vector() {
  MPI_Op op{};
  MPI_Op_create(by_halves, 1, &op);
  for (const bool blocks : {true, false}) {
    const Sum earlier;
    std::vector<int> data(blocks ? 4000 : 4, 1);
    std::fill(data.begin() + std::ssize(data) / 2, data.end() - 1, 0);
    MPI_Request request = earlier.request;
    if (blocks)
      MPI_Allreduce(MPI_IN_PLACE, data.data(), static_cast<int>(data.size()), MPI_INT, op, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    // tutti's own thread must not run it.
    if (!blocks) MPI_Iallreduce(MPI_IN_PLACE, data.data(), 4, MPI_INT, op, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(!blocks || (data.front() == size && data[data.size() / 2 - 1] == 1));
  }
  MPI_Op_free(&op);
}

/// What lies in the gap of MPI_DOUBLE_INT is the program's.
void minloc_keeps_the_gaps() {
  struct Pair {
    double value;
    int index;
    int other;
  };
  for (const int count : {1, 3, 50'000}) {
    std::vector<Pair> pairs(count);
    for (int i = 0; i < count; ++i) pairs[i] = {i % size == rank || i % 3 == 0 ? -1.0 : 5.0, rank, rank + 7};
    MPI_Allreduce(MPI_IN_PLACE, pairs.data(), count, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i)
      CHECK(pairs[i].value == -1 && pairs[i].index == (i % 3 == 0 ? 0 : i % size) &&
            pairs[i].other == rank + 7);
  }
}

/// Ghost cells lie in the same array as what is sent, and columns interleave.
void halo_in_one_array() {
  constexpr int side = 600;
  MPI_Comm line{};
  MPI_Cart_create(MPI_COMM_WORLD, 1, &size, std::array{0}.data(), 0, &line);
  MPI_Datatype column{};
  MPI_Type_vector(side, 1, side, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  std::vector<double> grid(std::size_t{side} * side, rank);
  const std::array ones{1, 1};
  const std::array types{column, column};
  constexpr MPI_Aint cell = sizeof(double);
  MPI_Neighbor_alltoallw(grid.data(), ones.data(), std::array{cell, (side - 2) * cell}.data(), types.data(),
                         grid.data(), ones.data(), std::array{0 * cell, (side - 1) * cell}.data(),
                         types.data(), line);
  CHECK(grid[side] == std::max(rank - 1, 0) && grid.back() == std::min(rank + 1, size - 1) &&
        grid[side + 1] == rank);

  // On one rank, the first column goes to the start of another array.
  std::vector<double> row(side + 1, -1);
  const std::array zero{0};
  MPI_Alltoallw(grid.data(), ones.data(), zero.data(), types.data(), row.data(), std::array{side}.data(),
                zero.data(), std::array<MPI_Datatype, 1>{MPI_DOUBLE}.data(), MPI_COMM_SELF);
  CHECK(std::ranges::count(row, grid[0]) == side && row.back() == -1);
  MPI_Type_free(&column);
  MPI_Comm_free(&line);
}

/// Too deep for a layout.
void deeply_nested_type() {
  constexpr int depth = 1100;
  MPI_Datatype type = MPI_INT;
  for (MPI_Aint i = 1; i < depth; ++i) {
    MPI_Datatype inner = type;
    MPI_Type_create_struct(2, std::array{1, 1}.data(), std::array<MPI_Aint, 2>{0, 8 * i}.data(),
                           std::array<MPI_Datatype, 2>{inner, MPI_INT}.data(), &type);
    if (i > 1) MPI_Type_free(&inner);
  }
  MPI_Type_commit(&type);
  std::vector<int> data(std::size_t{2} * depth, rank);
  MPI_Bcast(data.data(), 1, type, 1, MPI_COMM_WORLD);
  CHECK(data[2 * depth - 2] == 1 && data[1] == rank);
  MPI_Type_free(&type);
}

/// MPICH advances a file's request only while that is tested or waited for.
void beside_a_file() {
  MPI_File file{};
  MPI_File_open(MPI_COMM_WORLD, "written", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  for (const bool waits : {true, false}) {
    MPI_Datatype spread{};
    MPI_Type_create_resized(MPI_INT, 0, size * static_cast<MPI_Aint>(sizeof(int)), &spread);
    MPI_Type_commit(&spread);
    MPI_File_set_view(file, rank * static_cast<MPI_Offset>(sizeof(int)), MPI_INT, spread, "native",
                      MPI_INFO_NULL);
    MPI_Type_free(&spread);
    const std::vector<int> data(100, rank);
    std::array<MPI_Request, 2> requests{};
    MPI_File_iwrite_all(file, data.data(), 100, MPI_INT, requests.data());
    if (rank > 0) MPI_Wait(requests.data(), MPI_STATUS_IGNORE);
    MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
    for (int done = waits ? 1 : 0; done == 0;) MPI_Testall(2, requests.data(), &done, MPI_STATUSES_IGNORE);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
  }
  MPI_File_close(&file);
}

/// The preload has these whether or not the MPI does.
void later_functions() {
  const auto find = [](const char* name) { return dlsym(RTLD_DEFAULT, name); };
  auto* const iallgatherv =
      reinterpret_cast<int (*)(const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*,
                               MPI_Datatype, MPI_Comm, MPI_Request*)>(find("MPI_Iallgatherv_c"));
  auto* const get_all =
      reinterpret_cast<int (*)(int, MPI_Request*, int*, MPI_Status*)>(find("MPI_Request_get_status_all"));
  auto* const get_some = reinterpret_cast<int (*)(int, MPI_Request*, int*, int*, MPI_Status*)>(
      find("MPI_Request_get_status_some"));
  const std::vector<MPI_Count> counts(size, 1);
  std::vector<MPI_Aint> places(size);
  std::iota(places.begin(), places.end(), 0);
  std::array all{std::vector(size, -1), std::vector(size, -1)};
  std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  iallgatherv(&rank, 1, MPI_INT, all[0].data(), counts.data(), places.data(), MPI_INT, MPI_COMM_WORLD,
              requests.data());
  iallgatherv(&rank, 1, MPI_INT, all[1].data(), counts.data(), places.data(), MPI_INT, MPI_COMM_SELF,
              &requests[2]);
  for (int done = 0; done == 0;) get_all(3, requests.data(), &done, MPI_STATUSES_IGNORE);
  CHECK(all[0].back() == size - 1 && all[1].front() == rank);
  int ended = 0;
  std::array<int, 3> indices{};
  get_some(3, requests.data(), &ended, indices.data(), MPI_STATUSES_IGNORE);
  CHECK(ended == 2 && indices[0] + indices[1] == 2 && requests[0] != MPI_REQUEST_NULL);
  MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"sum", [] { Sum().finish(); }},
      {"starting_waits_for_nobody", starting_waits_for_nobody},
      {"in_another_order_than_a_blocking_call", in_another_order_than_a_blocking_call},
      {"advances_in_a_receive", advances_in_a_receive},
      {"advances_while_computing", advances_while_computing},
      {"testing_moves_mpi_on", testing_moves_mpi_on},
      {"outlives_its_communicator", outlives_its_communicator},
      {"mismatch_in_waitall", mismatch_in_waitall},
      {"changes_behind_the_same_arguments", changes_behind_the_same_arguments},
      {"operator_on_a_whole_vector", operator_on_a_whole_vector},
      {"minloc_keeps_the_gaps", minloc_keeps_the_gaps},
      {"halo_in_one_array", halo_in_one_array},
      {"deeply_nested_type", deeply_nested_type},
      {"beside_a_file", beside_a_file},
      {"later_functions", later_functions}};
  int level = 0;
  main_thread = std::this_thread::get_id();
  MPI_Init_thread(&argc, &argv, std::string(argv[1]) == "multiple" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int i = 2; i < argc; ++i) scenarios.at(argv[i])();
  MPI_Finalize();
}
