// scenarios NAME...: an ordinary MPI program that puts the preload into corners. It prints what it finds
// wrong.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cstdio>
#include <filesystem>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "check.hpp"

namespace {

int handled = 0;
void count_error(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++handled; }

MPI_Comm copy_that_counts_errors() {
  MPI_Comm comm{};
  MPI_Errhandler handler{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_errhandler(count_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  handled = 0;
  return comm;
}

void invalid_arguments() {
  MPI_Comm comm = copy_that_counts_errors();
  std::array<float, 64> data{};
  CHECK(class_of(MPI_Bcast(data.data(), 1, MPI_FLOAT, size, comm)) == MPI_ERR_ROOT);
  CHECK(class_of(MPI_Bcast(data.data(), -1, MPI_FLOAT, 0, comm)) == MPI_ERR_COUNT);
  CHECK(class_of(MPI_Bcast(data.data(), 1, MPI_DATATYPE_NULL, 0, comm)) == MPI_ERR_TYPE);
  CHECK(class_of(MPI_Allreduce(data.data(), &data[1], 1, MPI_FLOAT, MPI_BAND, comm)) == MPI_ERR_OP);
  CHECK(class_of(MPI_Allreduce(data.data(), &data[1], 1, MPI_FLOAT, MPI_OP_NULL, comm)) == MPI_ERR_OP);
  CHECK(handled == 5 && sums_right(comm));
  MPI_Comm_free(&comm);
}

void mismatch() {
  MPI_Comm comm = copy_that_counts_errors();
  std::array<float, 8> data{};
  const int code = MPI_Allreduce(MPI_IN_PLACE, data.data(), rank == 0 ? 4 : 8, MPI_FLOAT, MPI_SUM, comm);
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  CHECK(handled == 1 && class_of(code) == MPI_ERR_OTHER && text.find("4 x float32") != std::string::npos);
  MPI_Comm_free(&comm);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  CHECK(sums_right(comm) && sums_right());
  MPI_Comm_free(&comm);
}

/// MPI forbids it, and most let it pass.
void short_blocks() {
  std::vector<int> all(2 * size, -1);
  MPI_Gather(&rank, 1, MPI_INT, all.data(), 2, MPI_INT, 0, MPI_COMM_WORLD);
  CHECK(rank != 0 || (all[1] == -1 && all[2] == 1));
}

void overlapping_buffers() {
  std::vector<int> data(size + 2, rank);
  MPI_Allreduce(data.data(), &data[1], 2, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  CHECK(data[0] == rank && data[1] == size - 1 && data[2] == size - 1);
  // Not the rank's own block, which MPICH would refuse.
  std::ranges::fill(data, rank);
  MPI_Allgather(&data[(rank + 1) % size], 1, MPI_INT, data.data(), 1, MPI_INT, MPI_COMM_WORLD);
  CHECK(data[0] == 0 && data[size - 1] == size - 1);
}

void absolute_addresses() {
  std::array<int, 2> first{rank, rank};
  std::vector<int> second{rank};
  std::array<MPI_Aint, 2> places{};
  MPI_Get_address(first.data(), places.data());
  MPI_Get_address(second.data(), &places[1]);
  for (const int blocks : {1, 2}) {
    MPI_Datatype type{};
    MPI_Type_create_hindexed(blocks, std::array{2, 1}.data(), places.data(), MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, blocks - 1, MPI_COMM_WORLD);
    MPI_Type_free(&type);
    CHECK(first[1] == 0 && second[0] == (blocks == 1 ? rank : 1));
  }
}

/// MPI gives a new type the handle of one that has been freed.
void reused_handles() {
  for (int turn = 0; turn < 4; ++turn) {
    const bool swaps = rank > 0 && turn % 2 == 1;
    MPI_Datatype type{};
    MPI_Type_create_indexed_block(2, 1, (swaps ? std::array{1, 0} : std::array{0, 1}).data(), MPI_INT, &type);
    MPI_Type_commit(&type);
    std::array data{rank, rank + 1};
    MPI_Bcast(data.data(), 1, type, 0, MPI_COMM_WORLD);
    MPI_Type_free(&type);
    CHECK(data[0] == (swaps ? 1 : 0));
  }
}

/// As mpi4py finds them, whether or not the MPI has them.
void large_counts() {
  using Allgatherv = int(const void*, MPI_Count, MPI_Datatype, void*, const MPI_Count*, const MPI_Aint*,
                         MPI_Datatype, MPI_Comm);
  auto* allgatherv = reinterpret_cast<Allgatherv*>(dlsym(RTLD_DEFAULT, "MPI_Allgatherv_c"));
  std::vector<int> all(size, -1);
  const std::vector<MPI_Count> counts(size, 1);
  std::vector<MPI_Aint> places(size);
  std::iota(places.rbegin(), places.rend(), 0);
  for (const MPI_Comm comm : {MPI_COMM_SELF, MPI_COMM_WORLD}) {
    allgatherv(&rank, 1, MPI_INT, all.data(), counts.data(), places.data(), MPI_INT, comm);
    CHECK(all.back() == (comm == MPI_COMM_SELF ? rank : 0));
  }
  CHECK(all.front() == size - 1);
}

void other_calls() {
  MPI_Comm half{};
  MPI_Comm inter{};
  MPI_Comm merged{};
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? 0 : 1, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 0 ? 1 : 0, 0, &inter);
  CHECK(sum_of_ranks(inter) == (rank == 0 ? size * (size - 1) / 2 : 0));
  MPI_Intercomm_merge(inter, rank == 0 ? 1 : 0, &merged);

  // Rank 0 comes to the blocking call only once the others, who wait in it, have moved the first one on.
  MPI_Request request{};
  int most = -1;
  MPI_Iallreduce(&rank, &most, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
  if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(sums_right(merged));
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(most == size - 1);
  for (MPI_Comm* comm : {&half, &inter, &merged}) MPI_Comm_free(comm);
}

void many_communicators() {
  const auto descriptors = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
  };
  std::ptrdiff_t before = 0;
  for (int round = 0; round < 30; ++round) {
    if (round == 10) before = descriptors();
    std::vector<MPI_Comm> comms(round == 5 ? 100 : 30);
    for (MPI_Comm& comm : comms) {
      MPI_Comm_dup(MPI_COMM_WORLD, &comm);
      CHECK(sums_right(comm));
    }
    for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  }
  CHECK(descriptors() == before);
}

void forking() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  CHECK(waitpid(child, nullptr, 0) == child && sums_right());
}

/// PETSc and HDF5 clean up so.
void calls_in_finalize() {
  int key = 0;
  const auto last_words = [](MPI_Comm, int, void*, void*) {
    CHECK(sums_right());
    return MPI_SUCCESS;
  };
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_words, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

/// A communicator that then gets the same handle must not be taken for the old one.
void calls_while_freeing() {
  int key = 0;
  const auto last_words = [](MPI_Comm comm, int, void*, void*) { return MPI_Barrier(comm); };
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_words, &key, nullptr);
  for (const bool used : {false, true}) {
    MPI_Comm comm{};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, nullptr);
    CHECK(!used || sums_right(comm));
    MPI_Comm_free(&comm);
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2 ? 0 : rank, 0, &comm);
    CHECK(sum_of_ranks(comm) == std::max(rank, 1));
    MPI_Comm_free(&comm);
  }
}

/// Rank 0's one thread sends rank 1 more than it has receives for, while rank 1 waits for the other thread.
void crossing_threads() {
  MPI_Comm first{};
  MPI_Comm second{};
  MPI_Comm_split(MPI_COMM_WORLD, rank == 2, 0, &first);
  MPI_Comm_split(MPI_COMM_WORLD, rank == 1, 0, &second);
  for (const MPI_Comm comm : {first, second}) MPI_Barrier(comm);
  std::vector data(500'000, rank);
  int token = 0;
  std::jthread other([&] {
    usleep(100'000);
    if (rank != 1) MPI_Barrier(second);
    if (rank == 0) MPI_Send(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  });
  if (rank == 1) MPI_Recv(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Bcast(data.data(), data.size(), MPI_INT, 0, first);
  CHECK(data.back() == (rank == 2 ? 2 : 0));
}

/// Enough for the tuner to try the MPI's own.
/// Large enough that any machine takes the few milliseconds after which the tuner begins.
void steady_calls() {
  std::vector<float> data(32768, 1);
  for (int call = 0; call < 3000; ++call) {
    MPI_Bcast(data.data(), data.size(), MPI_FLOAT, call % size, MPI_COMM_WORLD);
    data[0] = 1;
    MPI_Allreduce(MPI_IN_PLACE, data.data(), data.size(), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(data[0] == size);
    std::ranges::fill(data, 1);
  }
}

/// One element of over 2 GiB, with a gap in it on all ranks but the root.
void huge_element() {
  constexpr int half = (1 << 28) + 3;
  const int stride = half + (rank == 0 ? 0 : 1);
  std::vector<int> data(std::size_t{2} * stride, -1);
  if (rank == 0) std::iota(data.begin(), data.end(), 0);
  MPI_Datatype type{};
  MPI_Type_vector(2, half, stride, MPI_INT, &type);
  MPI_Type_commit(&type);
  MPI_Bcast(data.data(), 1, type, 0, MPI_COMM_WORLD);
  MPI_Type_free(&type);
  CHECK(data[stride] == half && data[stride + half - 1] == 2 * half - 1 && (rank == 0 || data[half] == -1));
}

/// Rank 1 reaches the barrier only if MPI keeps moving while rank 0 waits in it.
void messages_beneath_a_barrier() {
  // A communicator's first collective may also use MPI's own.
  MPI_Barrier(MPI_COMM_WORLD);
  std::vector data(500'000, rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Irecv(data.data(), data.size(), MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) {
    usleep(20'000);
    MPI_Ssend(data.data(), data.size(), MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(rank != 0 || data.back() == 1);
}

/// Large enough to be cut into slices, which must go by bytes.
void broadcast_in_other_units() {
  std::vector<int> wanted(1'000'000);
  std::iota(wanted.begin(), wanted.end(), 0);
  std::vector<int> data = rank == 0 ? wanted : std::vector(wanted.size(), -1);
  MPI_Datatype ten{};
  MPI_Type_contiguous(10, MPI_INT, &ten);
  MPI_Type_commit(&ten);
  MPI_Bcast(data.data(), data.size() / (rank == 0 ? 1 : 10), rank == 0 ? MPI_INT : ten, 0, MPI_COMM_WORLD);
  MPI_Type_free(&ten);
  CHECK(data == wanted);
}

void roots_at_64_kib_and_above() {
  for (const int count : {16384, 16385}) {
    std::vector<int> data(count, rank + 1);
    std::vector<int> sums(count);
    MPI_Bcast(data.data(), count, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Reduce(data.data(), sums.data(), count, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    CHECK(rank != 0 || sums == std::vector(count, size));
  }
}

void be_late(unsigned seconds) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) std::this_thread::sleep_for(std::chrono::seconds(seconds));
  CHECK(sums_right());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{
      {"sum", [] { CHECK(sums_right()); }},
      {"invalid_arguments", invalid_arguments},
      {"mismatch", mismatch},
      {"short_blocks", short_blocks},
      {"overlapping_buffers", overlapping_buffers},
      {"absolute_addresses", absolute_addresses},
      {"reused_handles", reused_handles},
      {"large_counts", large_counts},
      {"other_calls", other_calls},
      {"many_communicators", many_communicators},
      {"forking", forking},
      {"calls_in_finalize", calls_in_finalize},
      {"steady_calls", steady_calls},
      {"huge_element", huge_element},
      {"change_folder", [] { std::filesystem::current_path("/"); }},
      {"exit", [] { rank == 1 ? _exit(44) : void(sum_of_ranks()); }},
      {"calls_while_freeing", calls_while_freeing},
      {"crossing_threads", crossing_threads},
      {"messages_beneath_a_barrier", messages_beneath_a_barrier},
      {"broadcast_in_other_units", broadcast_in_other_units},
      {"roots_at_64_kib_and_above", roots_at_64_kib_and_above},
      {"odd_floats",
       [] {
         rank == 0 ? std::fesetround(FE_UPWARD) : feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
       }},
      {"late", [] { be_late(20); }},
      {"very_late", [] { be_late(63); }}};
  int level = 0;
  if (std::string(argv[1]) == "crossing_threads") {
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  } else {
    MPI_Init(&argc, &argv);
  }
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int i = 1; i < argc; ++i) scenarios.at(argv[i])();
  MPI_Finalize();
}
