// Times each collective call of an MPI program. It is preloaded in front of tutti or of the MPI alone, and
// forwards to the next library by the same name. A non-blocking call is timed together with the waits and
// tests on its request. Only one thread may call MPI at a time.
//
// At exit, rank N writes two files into the working folder, which collective_times.py reads: `calls.N` is an
// array of Call, and `labels.N` has a line for each label. With COLLECTIVE_TIMER_DETAILS set, a label also
// describes the call's data.
#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace {

/// An argument of any type. Fortran passes the address of each.
using Word = std::uintptr_t;

struct Call {
  std::uint64_t members;  ///< Equal for communicators of the same ranks.
  std::uint64_t label;
  std::uint64_t nanoseconds;
};

enum class Binding { c, large_counts, fortran };

struct Arguments {
  std::span<const Word> words;
  Binding binding;

  /// Positions count from 1.
  template <class Value>
  const Value* array(int position) const {
    return reinterpret_cast<const Value*>(words[position - 1]);
  }

  template <class Value, class Convert>
  Value value(int position, Convert convert) const {
    // Only this cast suits both Open MPI's handles, which are pointers, and MPICH's, which are integers.
    return binding == Binding::fortran ? convert(*array<MPI_Fint>(position)) : (Value)words[position - 1];
  }

  MPI_Count count(int position) const {
    return binding == Binding::large_counts ? static_cast<MPI_Count>(words[position - 1])
                                            : value<int>(position, std::identity{});
  }

  MPI_Count count_in(int position, int block) const {
    return binding == Binding::large_counts ? array<MPI_Count>(position)[block] : array<int>(position)[block];
  }

  MPI_Comm comm() const {
    return value<MPI_Comm>(static_cast<int>(words.size()), [](MPI_Fint comm) { return MPI_Comm_f2c(comm); });
  }
};

MPI_Datatype type_from_fortran(MPI_Fint type) { return MPI_Type_f2c(type); }
MPI_Op op_from_fortran(MPI_Fint op) { return MPI_Op_f2c(op); }
MPI_Request request_from_fortran(MPI_Fint request) { return MPI_Request_f2c(request); }

/// The positions of the arguments that describe a call's data, or 0.
struct Signature {
  int count = 0;
  int counts = 0;
  int type = 0;
  int types = 0;
  int op = 0;
};

std::string name_of(MPI_Datatype type) {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int integers = 0, addresses = 0, types = 0, combiner = 0, length = 0;
  PMPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
  if (combiner != MPI_COMBINER_NAMED) return combiner == MPI_COMBINER_SUBARRAY ? "subarray" : "derived";
  PMPI_Type_get_name(type, name.data(), &length);
  return name.data();
}

std::string name_of_operator(MPI_Op op) {
  const std::pair<MPI_Op, const char*> known[] = {
      {MPI_SUM, "sum"},   {MPI_PROD, "prod"}, {MPI_MIN, "min"},       {MPI_MAX, "max"},
      {MPI_LAND, "land"}, {MPI_LOR, "lor"},   {MPI_LXOR, "lxor"},     {MPI_BAND, "band"},
      {MPI_BOR, "bor"},   {MPI_BXOR, "bxor"}, {MPI_MINLOC, "minloc"}, {MPI_MAXLOC, "maxloc"}};
  for (const auto& [handle, name] : known) {
    if (handle == op) return name;
  }
  return "the program's operator";
}

/// The communicator's size, the datatype, the operator, and the bytes rounded up to a power of two.
std::string describe(const Signature& signature, const Arguments& arguments) {
  int ranks = 0;
  PMPI_Comm_size(arguments.comm(), &ranks);
  std::string text = std::to_string(ranks) + (ranks == 1 ? " rank" : " ranks");
  if (signature.count == 0 && signature.counts == 0) return text;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  std::uint64_t bytes = 0;
  for (int block = 0; block < (signature.counts != 0 ? ranks : 1); ++block) {
    if (signature.types == 0) {
      type = arguments.value<MPI_Datatype>(signature.type, type_from_fortran);
    } else {
      type = arguments.binding == Binding::fortran
                 ? type_from_fortran(arguments.array<MPI_Fint>(signature.types)[block])
                 : arguments.array<MPI_Datatype>(signature.types)[block];
    }
    // As at a root that passes MPI_IN_PLACE.
    if (type == MPI_DATATYPE_NULL) return text;
    MPI_Count element = 0;
    PMPI_Type_size_x(type, &element);
    bytes += element * (signature.counts != 0 ? arguments.count_in(signature.counts, block)
                                              : arguments.count(signature.count));
  }
  text += ", " + name_of(type);
  if (signature.op != 0)
    text += ", " + name_of_operator(arguments.value<MPI_Op>(signature.op, op_from_fortran));
  return text + ", up to " + std::to_string(bytes == 0 ? 0 : std::bit_ceil(bytes)) + " B";
}

class Recorder {
 public:
  ~Recorder() {
    if (calls_.empty()) return;
    std::ofstream calls("calls." + std::to_string(rank_), std::ios::binary);
    for (const Call& call : calls_) calls.write(reinterpret_cast<const char*>(&call), sizeof call);
    std::ofstream labels("labels." + std::to_string(rank_));
    for (const auto& [label, number] : labels_)
      labels << number << '\t' << label.first << '\t' << label.second << '\n';
  }

  /// `request` is asked for only after the call. It is null for a blocking one.
  template <class Forward, class Request>
  void collective(const char* name, Signature signature, Arguments arguments, Forward forward,
                  Request request) {
    // MPICH's Fortran bindings call the functions of C.
    if (is_timing_) return forward();
    const std::uint64_t nanoseconds = time(forward);
    std::pair label{name, details_ ? describe(signature, arguments) : std::string()};
    const std::uint64_t number = labels_.try_emplace(std::move(label), labels_.size()).first->second;
    calls_.push_back({members_of(arguments.comm()), number, nanoseconds});
    if (request() != MPI_REQUEST_NULL) pending_[request()] = &calls_.back();
  }

  /// A wait or test on `request(0)` to `request(count - 1)`. The collectives among them share its time.
  template <class Forward, class Request>
  void completion(int count, Forward forward, Request request) {
    if (is_timing_ || pending_.empty()) return forward();
    awaited_.clear();
    for (int index = 0; index < count; ++index) {
      if (pending_.contains(request(index))) awaited_.emplace_back(index, request(index));
    }
    if (awaited_.empty()) return forward();
    const std::uint64_t share = time(forward) / awaited_.size();
    for (const auto& [index, handle] : awaited_) {
      // An MPI may give one handle to all requests that are complete from the start.
      const auto found = pending_.find(handle);
      if (found == pending_.end()) continue;
      found->second->nanoseconds += share;
      if (request(index) == MPI_REQUEST_NULL) pending_.erase(found);
    }
  }

 private:
  template <class Forward>
  std::uint64_t time(Forward forward) {
    is_timing_ = true;
    const auto start = std::chrono::steady_clock::now();
    forward();
    const std::chrono::nanoseconds taken = std::chrono::steady_clock::now() - start;
    is_timing_ = false;
    return taken.count();
  }

  /// A hash of the ranks in the world. It is kept in an attribute, since handles are reused.
  std::uint64_t members_of(MPI_Comm comm) {
    if (key_ == MPI_KEYVAL_INVALID) {
      PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key_, nullptr);
      PMPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    }
    void* kept = nullptr;
    int found = 0;
    PMPI_Comm_get_attr(comm, key_, static_cast<void*>(&kept), &found);
    if (found != 0) return reinterpret_cast<Word>(kept);

    int size = 0;
    PMPI_Comm_size(comm, &size);
    std::vector<int> ranks(size), in_world(size);
    std::iota(ranks.begin(), ranks.end(), 0);
    MPI_Group group = MPI_GROUP_NULL, world = MPI_GROUP_NULL;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, size, ranks.data(), world, in_world.data());
    PMPI_Group_free(&group);
    PMPI_Group_free(&world);
    Word hash = 0;
    for (const int rank : in_world) hash = hash * 1'000'003 + rank + 1;
    PMPI_Comm_set_attr(comm, key_, reinterpret_cast<void*>(hash));
    return hash;
  }

  const bool details_ = std::getenv("COLLECTIVE_TIMER_DETAILS") != nullptr;
  bool is_timing_ = false;
  int rank_ = 0;
  int key_ = MPI_KEYVAL_INVALID;
  std::deque<Call> calls_;
  std::map<std::pair<const char*, std::string>, std::uint64_t> labels_;
  std::map<MPI_Request, Call*> pending_;
  std::vector<std::pair<int, MPI_Request>> awaited_;
};

Recorder recorder;

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WORDS_1(type) type w1
#define WORDS_2(type) WORDS_1(type), type w2
#define WORDS_3(type) WORDS_2(type), type w3
#define WORDS_4(type) WORDS_3(type), type w4
#define WORDS_5(type) WORDS_4(type), type w5
#define WORDS_6(type) WORDS_5(type), type w6
#define WORDS_7(type) WORDS_6(type), type w7
#define WORDS_8(type) WORDS_7(type), type w8
#define WORDS_9(type) WORDS_8(type), type w9

// Defines `symbol` under another name in C++, since mpi.h declares it with other types. `record` gets the
// call to the next library as `forward`. Fortran's callers ignore the result.
#define WRAP(symbol, parameters, arguments, record)                                           \
  extern "C" int timed_##symbol parameters asm(#symbol);                                      \
  int timed_##symbol parameters {                                                             \
    static auto* const next = reinterpret_cast<int(*) parameters>(dlsym(RTLD_NEXT, #symbol)); \
    int code = 0;                                                                             \
    const auto forward = [&] { code = next arguments; };                                      \
    recorder.record;                                                                          \
    return code;                                                                              \
  }

#define RECORD(name, arity, binding, request, ...)                                          \
  collective(name, {__VA_ARGS__}, {std::array{WORDS_##arity()}, Binding::binding}, forward, \
             [&] { return request; })

// mpi4py calls such a function wherever it finds one, so it is defined only if the next library has it. tutti
// does, even over an MPI that does not.
#ifdef WITH_LARGE_COUNTS
#define LARGE_COUNT_FORMS(Name, name, arity, ...)                                                 \
  WRAP(MPI_##Name##_c, (WORDS_##arity(Word)), (WORDS_##arity()),                                  \
       RECORD("MPI_" #Name, arity, large_counts, MPI_REQUEST_NULL, __VA_ARGS__))                  \
  WRAP(MPI_I##name##_c, (WORDS_##arity(Word), MPI_Request * request), (WORDS_##arity(), request), \
       RECORD("MPI_I" #name, arity, large_counts, *request, __VA_ARGS__))
#else
#define LARGE_COUNT_FORMS(Name, name, arity, ...)
#endif

// The blocking and the non-blocking form, for C and for Fortran's mpif.h and `use mpi`. The rest of the
// arguments are the Signature.
#define COLLECTIVE(Name, name, arity, ...)                                                    \
  LARGE_COUNT_FORMS(Name, name, arity, __VA_ARGS__)                                           \
  WRAP(MPI_##Name, (WORDS_##arity(Word)), (WORDS_##arity()),                                  \
       RECORD("MPI_" #Name, arity, c, MPI_REQUEST_NULL, __VA_ARGS__))                         \
  WRAP(MPI_I##name, (WORDS_##arity(Word), MPI_Request * request), (WORDS_##arity(), request), \
       RECORD("MPI_I" #name, arity, c, *request, __VA_ARGS__))                                \
  WRAP(mpi_##name##_, (WORDS_##arity(Word), Word error), (WORDS_##arity(), error),            \
       RECORD("MPI_" #Name, arity, fortran, MPI_REQUEST_NULL, __VA_ARGS__))                   \
  WRAP(mpi_i##name##_, (WORDS_##arity(Word), MPI_Fint * request, Word error),                 \
       (WORDS_##arity(), request, error),                                                     \
       RECORD("MPI_I" #name, arity, fortran, request_from_fortran(*request), __VA_ARGS__))

#define COMPLETION(Name, name, arity, count, fortran_count, requests)                                    \
  WRAP(MPI_##Name, (WORDS_##arity(Word)), (WORDS_##arity()), completion(count, forward, [&](int index) { \
         return reinterpret_cast<MPI_Request*>(requests)[index];                                         \
       }))                                                                                               \
  WRAP(mpi_##name##_, (WORDS_##arity(Word), Word error), (WORDS_##arity(), error),                       \
       completion(fortran_count, forward, [&](int index) {                                               \
         return request_from_fortran(reinterpret_cast<MPI_Fint*>(requests)[index]);                      \
       }))
#define COMPLETE_ONE(Name, name, arity) COMPLETION(Name, name, arity, 1, 1, w1)
#define COMPLETE_MANY(Name, name, arity) \
  COMPLETION(Name, name, arity, static_cast<int>(w1), *reinterpret_cast<MPI_Fint*>(w1), w2)
// NOLINTEND(bugprone-macro-parentheses)

COLLECTIVE(Barrier, barrier, 1, .count = 0)
COLLECTIVE(Bcast, bcast, 5, .count = 2, .type = 3)
COLLECTIVE(Gather, gather, 8, .count = 2, .type = 3)
COLLECTIVE(Gatherv, gatherv, 9, .count = 2, .type = 3)
COLLECTIVE(Scatter, scatter, 8, .count = 5, .type = 6)
COLLECTIVE(Scatterv, scatterv, 9, .count = 6, .type = 7)
COLLECTIVE(Allgather, allgather, 7, .count = 5, .type = 6)
COLLECTIVE(Allgatherv, allgatherv, 8, .counts = 5, .type = 7)
COLLECTIVE(Alltoall, alltoall, 7, .count = 5, .type = 6)
COLLECTIVE(Alltoallv, alltoallv, 9, .counts = 6, .type = 8)
COLLECTIVE(Alltoallw, alltoallw, 9, .counts = 6, .types = 8)
COLLECTIVE(Reduce, reduce, 7, .count = 3, .type = 4, .op = 5)
COLLECTIVE(Allreduce, allreduce, 6, .count = 3, .type = 4, .op = 5)
COLLECTIVE(Reduce_scatter, reduce_scatter, 6, .counts = 3, .type = 4, .op = 5)
COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, 6, .count = 3, .type = 4, .op = 5)
COLLECTIVE(Scan, scan, 6, .count = 3, .type = 4, .op = 5)
COLLECTIVE(Exscan, exscan, 6, .count = 3, .type = 4, .op = 5)

COMPLETE_ONE(Wait, wait, 2)
COMPLETE_ONE(Test, test, 3)
COMPLETE_MANY(Waitall, waitall, 3)
COMPLETE_MANY(Testall, testall, 4)
COMPLETE_MANY(Waitany, waitany, 4)
COMPLETE_MANY(Testany, testany, 5)
COMPLETE_MANY(Waitsome, waitsome, 5)
COMPLETE_MANY(Testsome, testsome, 5)
