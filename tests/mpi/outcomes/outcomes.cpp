// outcomes FOLDER NAME...: an ordinary MPI program that writes the outcome of each call to FOLDER/RANK, so
// that a run with the preload can be compared with one without.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

namespace {

using Ints = std::vector<int>;
using Collective = std::function<int(MPI_Comm)>;

#ifdef OPEN_MPI
constexpr bool is_open_mpi = true;
#else
constexpr bool is_open_mpi = false;
#endif

int rank = 0;
int size = 0;
int handled = 0;
int handled_code = 0;
FILE* transcript = nullptr;

void count_error(MPI_Comm* /*comm*/, int* code, ...) {
  ++handled;
  handled_code = *code;
}

/// The error's class, how often a handler has run since the last line, and the data in runs.
void note(const std::string& what, int code, const Ints& data = {}) {
  int error_class = 0;
  // MPICH returns success once a handler of the program's has run.
  MPI_Error_class(handled > 0 ? handled_code : code, &error_class);
  std::fprintf(transcript, "%s: class %d, handled %d:", what.c_str(), error_class, handled);
  for (auto run = data.begin(); run != data.end();) {
    const auto end = std::find_if(run, data.end(), [&](int value) { return value != *run; });
    std::fprintf(transcript, " %tdx%d", end - run, *run);
    run = end;
  }
  std::fprintf(transcript, "\n");
  std::fflush(transcript);
  handled = 0;
}

MPI_Comm copy_of_world() {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  return comm;
}

MPI_Comm copy_made_without_waiting() {
  MPI_Comm comm{};
  MPI_Request request{};
  MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return comm;
}

void note_sum(const std::string& what, MPI_Comm comm) {
  Ints sum{-1};
  const int code = MPI_Allreduce(&rank, sum.data(), 1, MPI_INT, MPI_SUM, comm);
  note(what + ", then a sum", code, sum);
}

/// So many for each rank, and where they start.
struct Counts {
  explicit Counts(int each) : of(size, each), at(size) {
    std::exclusive_scan(of.begin(), of.end(), at.begin(), 0);
  }
  Ints of;
  Ints at;
};

/// What each kind of collective may be given. Each side has a buffer, a count for each block, and a type.
struct Arguments {
  void* send;
  int send_count;
  MPI_Datatype send_type;
  void* receive;
  int receive_count;
  MPI_Datatype receive_type;
  int root = 0;
  MPI_Op op = MPI_SUM;
};

int make(const std::string& kind, const Arguments& a, MPI_Comm comm) {
  const Counts sent(a.send_count);
  const Counts own_received(a.receive_count);
  // MPICH finds one buffer given twice only if the counts are one array too.
  const Counts& received = a.send_count == a.receive_count ? sent : own_received;
  const int *sc = sent.of.data(), *sd = sent.at.data(), *rc = received.of.data(), *rd = received.at.data();
  const auto [s, sn, st, r, rn, rt, root, op] = a;
  if (kind == "bcast") return MPI_Bcast(s, sn, st, root, comm);
  if (kind == "gather") return MPI_Gather(s, sn, st, r, rn, rt, root, comm);
  if (kind == "gatherv") return MPI_Gatherv(s, sn, st, r, rc, rd, rt, root, comm);
  if (kind == "scatter") return MPI_Scatter(s, sn, st, r, rn, rt, root, comm);
  if (kind == "scatterv") return MPI_Scatterv(s, sc, sd, st, r, rn, rt, root, comm);
  if (kind == "allgather") return MPI_Allgather(s, sn, st, r, rn, rt, comm);
  if (kind == "allgatherv") return MPI_Allgatherv(s, sn, st, r, rc, rd, rt, comm);
  if (kind == "alltoall") return MPI_Alltoall(s, sn, st, r, rn, rt, comm);
  if (kind == "alltoallv") return MPI_Alltoallv(s, sc, sd, st, r, rc, rd, rt, comm);
  if (kind == "alltoallw") {
    const Counts send_bytes(4 * sn);
    const Counts receive_bytes(4 * rn);
    return MPI_Alltoallw(s, sc, send_bytes.at.data(), std::vector(size, st).data(), r, rc,
                         receive_bytes.at.data(), std::vector(size, rt).data(), comm);
  }
  if (kind == "reduce") return MPI_Reduce(s, r, sn, st, op, root, comm);
  if (kind == "allreduce") return MPI_Allreduce(s, r, sn, st, op, comm);
  if (kind == "reduce_scatter") return MPI_Reduce_scatter(s, r, sc, st, op, comm);
  if (kind == "reduce_scatter_block") return MPI_Reduce_scatter_block(s, r, sn, st, op, comm);
  if (kind == "scan") return MPI_Scan(s, r, sn, st, op, comm);
  if (kind == "exscan") return MPI_Exscan(s, r, sn, st, op, comm);
  std::abort();
}

using Kinds = std::vector<std::string>;
const Kinds movers{"bcast",     "gather",     "gatherv",  "scatter",   "scatterv",
                   "allgather", "allgatherv", "alltoall", "alltoallv", "alltoallw"};
const Kinds reductions{"reduce", "allreduce", "reduce_scatter", "reduce_scatter_block", "scan", "exscan"};

/// Makes the invalid call a few times. The communicator must go on working.
void try_invalid(const std::string& fault, const Kinds& kinds,
                 const std::function<void(Arguments&, const std::string&)>& corrupt) {
  for (const std::string& kind : kinds) {
    MPI_Comm comm = copy_of_world();
    Ints send(16 * size, rank + 1);
    Ints receive(16 * size, -1);
    Arguments arguments{send.data(), 2, MPI_INT, receive.data(), 2, MPI_INT};
    corrupt(arguments, kind);
    for (int turn = 0; turn < 3; ++turn) note(kind + " with " + fault, make(kind, arguments, comm));
    note_sum(kind + " with " + fault, comm);
    // MPI may hold messages of the refused calls, and would give them to the next communicator.
  }
}

void bad_on_all_ranks() {
  MPI_Datatype gapped{};
  MPI_Datatype dense{};
  MPI_Type_vector(2, 1, 2, MPI_INT, &gapped);
  MPI_Type_contiguous(2, MPI_INT, &dense);
  for (const Kinds& kinds : {movers, reductions}) {
    // MPICH 5 crashes in such reductions.
    if (!is_open_mpi && kinds == reductions) continue;
    try_invalid("a negative count", kinds, [](auto& a, auto&) { a.send_count = a.receive_count = -1; });
    for (const int count : {0, 2}) {
      try_invalid(std::to_string(count) + " of no type", kinds, [&](auto& a, auto&) {
        a = {a.send, count, MPI_DATATYPE_NULL, a.receive, count, MPI_DATATYPE_NULL};
      });
    }
  }
  Kinds checked = movers;
  // There Open MPI does not look whether the receiver's type is committed.
  if (is_open_mpi) std::erase_if(checked, [](auto& kind) { return kind.starts_with("scatter"); });
  for (const MPI_Datatype type : {gapped, dense})
    try_invalid("a type not committed", checked,
                [&](auto& a, auto&) { a.send_type = a.receive_type = type; });
  try_invalid("a root too high", {"bcast", "gather", "gatherv", "scatter", "scatterv", "reduce"},
              [](auto& a, auto&) { a.root = size; });
  try_invalid("no operator", reductions, [](auto& a, auto&) { a.op = MPI_OP_NULL; });
  try_invalid("an unfit operator", reductions,
              [](auto& a, auto&) { a.op = MPI_BAND, a.send_type = MPI_FLOAT; });
  try_invalid("the result in place",
              {"allgather", "allgatherv", "alltoall", "alltoallv", "allreduce", "reduce_scatter", "scan"},
              [](auto& a, auto&) { a.receive = MPI_IN_PLACE; });
  for (const int count : {1, 2}) {
    try_invalid("one buffer of " + std::to_string(count) + " twice",
                {"allreduce", "reduce_scatter", "reduce_scatter_block", "scan", "exscan", "allgather",
                 "allgatherv", "alltoall", "alltoallv"},
                [&](auto& a, auto& kind) {
                  a.send_count = a.receive_count = count;
                  a.send = static_cast<int*>(a.receive) + (kind.starts_with("allgather") ? count * rank : 0);
                });
  }
  if (is_open_mpi)
    try_invalid("blocks of two sizes", {"alltoall", "alltoallv"},
                [](auto& a, auto&) { a.receive_count = 3; });
}

/// Each rank is the receiver in some of them, so each must find out that it has missed nothing.
void bad_calls_in_a_row() {
  MPI_Comm comm = copy_of_world();
  Ints send(size);
  Ints receive(size);
  for (int root = 0; root <= size; ++root) {
    for (const std::string kind : {"bcast", "gather", "scatter"})
      note(kind, make(kind, {send.data(), -1, MPI_INT, receive.data(), -1, MPI_INT, root}, comm));
  }
  note_sum("bad calls in a row", comm);
}

/// The ranks that only send succeed, and what they have sent is never received.
void bad_on_some_ranks() {
  try_invalid("one buffer twice", {"reduce", "gather", "gatherv"},
              [](auto& a, auto&) { a.send = a.receive; });
  try_invalid("the result in place", {"reduce", "gather", "gatherv"},
              [](auto& a, auto&) { a.receive = MPI_IN_PLACE; });
  try_invalid("a negative receive count", {"gather"}, [](auto& a, auto&) { a.receive_count = -1; });
  try_invalid("no type to receive", {"gather", "gatherv"},
              [](auto& a, auto&) { a.receive_type = MPI_DATATYPE_NULL; });
  try_invalid("no type on the receivers", {"bcast", "scatter", "scatterv"}, [](auto& a, auto&) {
    if (rank != 0) a.send_type = a.receive_type = MPI_DATATYPE_NULL;
  });
  try_invalid("a bad root on the last rank", {"bcast"},
              [](auto& a, auto&) { a.root = rank == size - 1 ? -7 : 0; });
  try_invalid("a bad root on the root", {"reduce", "gather"},
              [](auto& a, auto&) { a.root = rank == 0 ? size : 0; });
  // MPICH's scans exchange in both directions.
  if (is_open_mpi) {
    try_invalid("no operator on the last rank", {"scan", "exscan"},
                [](auto& a, auto&) { a.op = rank == size - 1 ? MPI_OP_NULL : MPI_SUM; });
  }

  // Here only the root makes the bad call, and then the right one or none.
  for (const bool repeats : {true, false}) {
    MPI_Comm comm = copy_of_world();
    Ints sum{-1};
    if (rank == 0) note("a lone reduce", MPI_Reduce(sum.data(), sum.data(), 1, MPI_INT, MPI_SUM, 0, comm));
    if (repeats) note("the right reduce", MPI_Reduce(&rank, sum.data(), 1, MPI_INT, MPI_SUM, 0, comm), sum);
    note_sum("a lone reduce", comm);
    MPI_Comm_free(&comm);
  }
}

/// Enough calls for the tuner to try every candidate.
void refused_every_time() {
  Ints data(4);
  int refused = 0;
  for (int call = 0; call < 20'000; ++call)
    refused += MPI_Allreduce(data.data(), data.data(), 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD) != 0 ? 1 : 0;
  note("allreduce from a buffer into itself", 0, {refused});
}

void upper_bounds() {
  MPI_Datatype spaced{};
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  // The larger ones take several slices.
  for (const auto& [count, room] : {std::pair{2, 100}, {2, 100'000}, {70'000, 100'000}}) {
    for (const std::string kind : {"gather", "gatherv", "scatter", "scatterv"}) {
      // In their trees the MPIs forward whole blocks, or pick algorithms that do not fit together.
      if (!kind.ends_with('v') && (size > 2 || (kind == "gather" && room / count > 100))) continue;
      for (const MPI_Datatype type : {MPI_INT, spaced}) {
        for (const bool root_is_exact : {false, true}) {
          const bool gathers = kind.starts_with("gather");
          const bool is_exact = root_is_exact && rank == 0;
          Ints send(room * size, rank + 1);
          Ints receive(2 * room * size, -1);
          const int code = make(kind,
                                {send.data(), is_exact && gathers ? room : count, MPI_INT, receive.data(),
                                 is_exact && !gathers ? count : room, type},
                                MPI_COMM_WORLD);
          std::ranges::sort(type == spaced ? receive : send);
          note(kind + " of " + std::to_string(count) + " into " + std::to_string(room), code, receive);
        }
      }
    }
  }
  note_sum("upper bounds", MPI_COMM_WORLD);
}

/// The room takes several slices, and the data only one.
void roomy_alltoallv() {
  Counts sent(10);
  Counts room(100'000);
  sent.of[rank] = room.of[rank] = 0;
  Ints send(10 * size, rank + 1);
  Ints receive(100'000 * size, -1);
  const int code = MPI_Alltoallv(send.data(), sent.of.data(), sent.at.data(), MPI_INT, receive.data(),
                                 room.of.data(), room.at.data(), MPI_INT, MPI_COMM_WORLD);
  note("alltoallv into more room", code, receive);
  note_sum("alltoallv into more room", MPI_COMM_WORLD);
}

void too_little_room() {
  for (const std::string kind : {"gatherv", "scatterv", "scatter"}) {
    // MPICH's gatherv says MPI_ERR_IN_STATUS, and Intel's scatter nothing.
    if (!is_open_mpi && kind != "scatterv") continue;
    MPI_Comm comm = copy_of_world();
    Ints send(4 * size, rank + 1);
    Ints receive(4 * size, -1);
    const bool gathers = kind == "gatherv";
    // The root's own block fits, or the MPIs would stop before they had served the others.
    const int send_count = gathers && rank != 1 ? 2 : 3;
    const int receive_count = !gathers && rank != 1 ? 3 : 2;
    note(kind + " with too little room",
         make(kind, {send.data(), send_count, MPI_INT, receive.data(), receive_count, MPI_INT}, comm));
    note_sum(kind, comm);
  }
}

/// Rank `late` makes its calls only once each of the `early` ranks has finished all of its own.
void race_ahead(const std::string& what, MPI_Comm comm, int calls, const Ints& early, int late,
                const Collective& call) {
  int token = 0;
  int code = 0;
  for (const int other : rank == late ? early : Ints())
    MPI_Recv(&token, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int turn = 0; turn < calls; ++turn) code |= call(comm);
  if (std::ranges::count(early, rank) > 0) MPI_Send(&token, 1, MPI_INT, late, 0, MPI_COMM_WORLD);
  note(what, code);
}

/// The last rank is late. With the root at the right end, rank 0 does not need it.
void race_ahead_in_each(MPI_Comm comm, int calls, int count) {
  Ints send(count * size, 1);
  Ints receive(count * size);
  for (const std::string kind :
       {"bcast", "scatter", "scatterv", "gather", "gatherv", "reduce", "scan", "exscan"}) {
    // MPICH's scans exchange in both directions.
    if (!is_open_mpi && kind.ends_with("scan")) continue;
    const bool inwards = kind.starts_with("gather") || kind == "reduce";
    const Arguments arguments{send.data(),           count, MPI_INT, receive.data(), count, MPI_INT,
                              inwards ? size - 1 : 0};
    race_ahead(kind, comm, calls, {inwards ? size - 2 : 0}, size - 1,
               [&](MPI_Comm on) { return make(kind, arguments, on); });
  }
}

void first_calls() {
  for (const auto& make_copy : {copy_of_world, copy_made_without_waiting}) {
    MPI_Comm comm = make_copy();
    race_ahead_in_each(comm, 1, 4);
    race_ahead("freeing", comm, 1, {0}, size - 1, [&](MPI_Comm) { return MPI_Comm_free(&comm); });
  }
}

/// Between the rounds the tuner may meet, and try other algorithms.
void steady_calls() {
  for (int round = 0; round < 150; ++round) {
    for (const int count : {4, 500}) race_ahead_in_each(MPI_COMM_WORLD, 2, count);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

/// Alone, an MPI is done with its own preparations after the first broadcast here.
void steady_broadcasts() {
  Ints data(500);
  const Collective broadcast = [&](MPI_Comm comm) { return MPI_Bcast(data.data(), 500, MPI_INT, 0, comm); };
  for (int call = 0; call < 5; ++call) MPI_Barrier(MPI_COMM_WORLD);
  Ints large(100'000);
  MPI_Bcast(large.data(), 100'000, MPI_INT, 0, MPI_COMM_WORLD);
  for (int round = 0; round < 3000; ++round) {
    race_ahead("bcast", MPI_COMM_WORLD, 1, {0}, size - 1, broadcast);
    // The tuner may meet in it, and the MPIs prepare nothing.
    MPI_Alltoall(data.data(), 1, MPI_INT, large.data(), 1, MPI_INT, MPI_COMM_WORLD);
  }
}

/// More than tutti's rings and its credit hold.
void long_runs() {
  race_ahead_in_each(MPI_COMM_WORLD, 20'000, 4);
  race_ahead_in_each(MPI_COMM_WORLD, 200, 500);
}

/// Among the ranks of each host, of which the last has two.
void long_run_on_a_host() {
  MPI_Comm comm{};
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  Ints data(100);
  race_ahead("bcast", comm, 2000, {size - 2}, size - 1,
             [&](MPI_Comm on) { return MPI_Bcast(data.data(), 100, MPI_INT, 0, on); });
  MPI_Comm_free(&comm);
}

void empty_blocks() {
  const int last = size - 1;
  Ints send(size, 1);
  Ints receive(size);
  Counts counts(1);
  counts.of[last] = 0;
  const int own = counts.of[rank];
  const int *of = counts.of.data(), *at = counts.at.data();
  const Ints none(size);
  race_ahead("gatherv", MPI_COMM_WORLD, 3, {0}, last, [&](MPI_Comm comm) {
    return MPI_Gatherv(send.data(), own, MPI_INT, receive.data(), of, at, MPI_INT, 0, comm);
  });
  race_ahead("scatterv", MPI_COMM_WORLD, 3, {last}, 0, [&](MPI_Comm comm) {
    return MPI_Scatterv(send.data(), of, at, MPI_INT, receive.data(), own, MPI_INT, 0, comm);
  });
  race_ahead("alltoallv", MPI_COMM_WORLD, 3, {0}, last, [&](MPI_Comm comm) {
    const int* both = rank == last ? none.data() : of;
    return MPI_Alltoallv(send.data(), both, at, MPI_INT, receive.data(), both, at, MPI_INT, comm);
  });
  // On more ranks, Open MPI itself waits.
  Ints only_first(size);
  only_first[0] = 1;
  race_ahead("allgatherv", MPI_COMM_WORLD, size == 3 ? 1 : 0, {0}, last, [&](MPI_Comm comm) {
    return MPI_Allgatherv(send.data(), only_first[rank], MPI_INT, receive.data(), only_first.data(), at,
                          MPI_INT, comm);
  });
  for (const std::string kind :
       {"bcast", "allgather", "allgatherv", "alltoallv", "allreduce", "reduce_scatter"}) {
    race_ahead(kind + " of nothing", MPI_COMM_WORLD, 3, {last}, 0, [&](MPI_Comm comm) {
      return make(kind, {send.data(), 0, MPI_INT, receive.data(), 0, MPI_INT}, comm);
    });
  }
}

/// No call may write to a buffer that it only reads, even the same bytes.
void read_only_inputs() {
  for (const int count : {2, 40'000}) {
    const std::size_t bytes = sizeof(int) * count * size;
    auto* send = static_cast<int*>(mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::fill_n(send, count * size, rank + 1);
    mprotect(send, bytes, PROT_READ);
    for (const Kinds& kinds : {movers, reductions}) {
      for (const std::string& kind : kinds) {
        Ints receive(count * size, -1);
        Arguments arguments{send, count, MPI_INT, receive.data(), count, MPI_INT};
        if (kind == "bcast" && rank != 0) arguments.send = receive.data();
        const int code = make(kind, arguments, MPI_COMM_WORLD);
        note(kind, code, receive);
        if (!kind.starts_with("scatter")) continue;
        if (rank == 0) arguments.receive = MPI_IN_PLACE;
        note(kind + " in place", make(kind, arguments, MPI_COMM_WORLD));
      }
    }
    munmap(send, bytes);
  }
}

/// On rank 0, Open MPI uses the rest of the vector for the whole sum.
void tails_in_place() {
  for (const std::string kind : {"reduce_scatter", "reduce_scatter_block"}) {
    for (const int count : {1, 50'000}) {
      Ints data(count * size);
      for (int i = 0; i < count * size; ++i) data[i] = 1 + i / count;
      const int code =
          make(kind, {MPI_IN_PLACE, count, MPI_INT, data.data(), count, MPI_INT}, MPI_COMM_WORLD);
      if (rank == 0) data.resize(count);
      note(kind + " in place", code, data);
    }
  }
}

void lone_truth_values() {
  const Ints five{5};
  for (const std::string kind : {"scan", "exscan"}) {
    Ints result{-1};
    const int code =
        make(kind, {const_cast<int*>(five.data()), 1, MPI_INT, result.data(), 1, MPI_INT, 0, MPI_LOR},
             MPI_COMM_WORLD);
    note(kind, code, result);
  }
}

void predefined_types() {
  std::array<MPI_Datatype, 3> types{};
  MPI_Type_create_f90_real(15, MPI_UNDEFINED, types.data());
  MPI_Type_create_f90_complex(6, MPI_UNDEFINED, &types[1]);
  MPI_Type_create_f90_integer(9, &types[2]);
  for (const MPI_Datatype type : types) {
    for (int turn = 0; turn < 3; ++turn) {
      MPI_Datatype pair{};
      MPI_Type_contiguous(2, type, &pair);
      MPI_Type_commit(&pair);
      Ints data(4, rank);
      const int code = MPI_Bcast(data.data(), 1, pair, 0, MPI_COMM_WORLD);
      note("a pair of Fortran's numbers", code | MPI_Type_free(&pair), data);
    }
  }
}

/// Each result is noted as whether it has the bits of the first of its kind.
void sums_repeat() {
  for (const auto& make_copy : {copy_of_world, copy_made_without_waiting}) {
    MPI_Comm comm = make_copy();
    std::vector<float> send(64 * size);
    for (int i = 0; i < 64 * size; ++i)
      send[i] = (i + rank) % 3 == 0 ? 1e8F / float(i + rank + 1) : 1.1F * float(i);
    std::map<std::string, std::vector<float>> firsts;
    for (int round = 0; round < 3; ++round) {
      for (const std::string kind : {"reduce", "scan", "exscan", "reduce_scatter", "allreduce"}) {
        std::vector<float> sum(64 * size);
        const int code = make(kind, {send.data(), 64, MPI_FLOAT, sum.data(), 64, MPI_FLOAT, size - 1}, comm);
        note(kind + " repeats", code, {firsts.try_emplace(kind, sum).first->second == sum ? 1 : 0});
      }
    }
    MPI_Comm_free(&comm);
  }
}

/// Open MPI 5 has these.
template <class... Parameters>
int extension(const char* name, Parameters... arguments) {
  return reinterpret_cast<int (*)(Parameters...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

void revoked() {
  MPI_Comm comm = copy_of_world();
  note_sum("a new communicator", comm);
  MPI_Barrier(MPI_COMM_WORLD);
  extension("MPIX_Comm_revoke", comm);
  Ints send(2 * size);
  Ints receive(2 * size);
  note("barrier", MPI_Barrier(comm));
  for (const Kinds& kinds : {movers, reductions}) {
    for (const std::string& kind : kinds)
      note(kind, make(kind, {send.data(), 2, MPI_INT, receive.data(), 2, MPI_INT}, comm));
  }
  MPI_Comm_free(&comm);
  comm = copy_of_world();
  note_sum("the next communicator", comm);
}

/// Rank 0 revokes, or the last rank dies, while the others wait for it.
void interrupted(bool by_death) {
  MPI_Comm comm = copy_of_world();
  // Unlike a barrier, an agreement is over on all ranks once it is on one.
  int flag = 1;
  extension("MPIX_Comm_agree", comm, &flag);
  if (rank == (by_death ? size - 1 : 0)) {
    usleep(100'000);
    by_death ? std::raise(SIGKILL) : extension("MPIX_Comm_revoke", comm);
  }
  // Which of the two errors a rank gets depends on who is first.
  const int code = MPI_Barrier(comm);
  extension("MPIX_Comm_revoke", comm);
  if (by_death) handled = 0;
  note("the barrier fails", by_death ? 0 : code, {code != 0 ? 1 : 0});
  MPI_Comm rest{};
  note("shrinking", extension("MPIX_Comm_shrink", comm, &rest));
  note_sum("shrinking", rest);
  if (!by_death) return;
  // After a death, Open MPI 5 hangs in about one MPI_Finalize of ten.
  extension("MPIX_Comm_agree", rest, &flag);
  std::_Exit(0);
}

}  // namespace

int main(int argc, char** argv) {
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
