// The functions of MPI that the preload defines. Each takes plain words, so one definition suits all known
// binary interfaces, and any other passes through unharmed.
#include <dlfcn.h>
#include <tutti/tutti.h>

#include "completion.hpp"
#include "deferred_frees.hpp"
#include "intercept.hpp"
#include "preload.hpp"

namespace tutti::mpi {
namespace {

bool lies_in_a_binding(void* address) {
  Dl_info found{};
  std::string_view name = dladdr(address, &found) != 0 ? found.dli_fname : "";
  name.remove_prefix(name.rfind('/') + 1);
  const auto holds = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return name.starts_with("libmpi") && (holds("mpifh") || holds("usempi") || holds("fort"));
}

/// Open MPI's Fortran bindings call the PMPI_ functions of C, with their arguments already translated. Any
/// other caller of those, such as a profiler or MPI itself, means the underlying MPI.
bool is_fortran_binding(void* caller) {
  // dladdr takes tens of microseconds, so no caller's answer may push out another's.
  static constinit std::array<std::atomic<Word>, 1024> answers{};
  const auto address = reinterpret_cast<Word>(caller);
  for (std::size_t step = 0; step < answers.size(); ++step) {
    std::atomic<Word>& slot = answers[(index_for(address, 10) + step) % answers.size()];
    Word answer = slot.load(std::memory_order_relaxed);
    if (answer == 0) slot = answer = address << 1 | (lies_in_a_binding(caller) ? 1 : 0);
    if (answer >> 1 == address) return (answer & 1) != 0;
  }
  return lies_in_a_binding(caller);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TUTTI_WORDS_1(type) type w1
#define TUTTI_WORDS_2(type) TUTTI_WORDS_1(type), type w2
#define TUTTI_WORDS_3(type) TUTTI_WORDS_2(type), type w3
#define TUTTI_WORDS_4(type) TUTTI_WORDS_3(type), type w4
#define TUTTI_WORDS_5(type) TUTTI_WORDS_4(type), type w5
#define TUTTI_WORDS_6(type) TUTTI_WORDS_5(type), type w6
#define TUTTI_WORDS_7(type) TUTTI_WORDS_6(type), type w7
#define TUTTI_WORDS_8(type) TUTTI_WORDS_7(type), type w8
#define TUTTI_WORDS_9(type) TUTTI_WORDS_8(type), type w9
#define TUTTI_WORDS_10(type) TUTTI_WORDS_9(type), type w10
#define TUTTI_WORDS_11(type) TUTTI_WORDS_10(type), type w11

/// What follows `result` is the rest of its Entry.
#define TUTTI_ENTRY(function, name, arity, result, ...)                     \
  extern "C" TUTTI_API int function(TUTTI_WORDS_##arity(Word)) {            \
    static constinit const Entry entry{Call::name, #function, __VA_ARGS__}; \
    const Invocation call{entry, {TUTTI_WORDS_##arity()}};                  \
    return result;                                                          \
  }
/// For the program and its language bindings.
#define TUTTI_FOR_PROGRAM(function, name, arity, result, ...)   \
  TUTTI_ENTRY(MPI_##function, name, arity, result, __VA_ARGS__) \
  TUTTI_ENTRY(PMPI_##function, name, arity,                     \
              is_fortran_binding(__builtin_return_address(0)) ? result : call.pass(), __VA_ARGS__)
/// Also for a profiler, which may pass on a request of tutti's without having seen it begin.
#define TUTTI_FOR_ALL(name, arity, result)                      \
  TUTTI_ENTRY(MPI_##name, name, arity, result, Style::blocking) \
  TUTTI_ENTRY(PMPI_##name, name, arity, result, Style::blocking)

#define TUTTI_STYLES(name, lower, suffix, arity, arity_i, arity_init, ...)                                   \
  TUTTI_FOR_PROGRAM(name##suffix, name, arity, intercept(call, w##arity), Style::blocking, __VA_ARGS__)      \
  TUTTI_FOR_PROGRAM(I##lower##suffix, name, arity_i, intercept_start(call), Style::nonblocking, __VA_ARGS__) \
  TUTTI_FOR_PROGRAM(name##_init##suffix, name, arity_init, intercept_init(call), Style::persistent,          \
                    __VA_ARGS__)
#define TUTTI_COLLECTIVE(name, lower, arity, arity_i, arity_init, counts) \
  TUTTI_STYLES(name, lower, , arity, arity_i, arity_init, false, counts)  \
  TUTTI_STYLES(name, lower, _c, arity, arity_i, arity_init, true, counts)
#define TUTTI_COMPLETION(name, arity) TUTTI_FOR_ALL(name, arity, complete(call))
#define TUTTI_CONSTRUCTOR(name, arity) \
  TUTTI_FOR_PROGRAM(name, name, arity, construct(call, w##arity), Style::blocking)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
TUTTI_FOR_ALL(Init, 2, initialise(call))
TUTTI_FOR_ALL(Init_thread, 4, initialise(call))
TUTTI_FOR_PROGRAM(Session_init, Session_init, 3, begin_session(call), Style::blocking)
TUTTI_FOR_PROGRAM(Session_finalize, Session_finalize, 1, end_session(call), Style::blocking)

TUTTI_CONSTRUCTORS(TUTTI_CONSTRUCTOR)
TUTTI_FOR_PROGRAM(Comm_create_from_group, Comm_create_from_group, 5, construct(call, w5), Style::blocking)
TUTTI_FOR_PROGRAM(Comm_free, Comm_free, 1, watch_free(call), Style::blocking)
TUTTI_FOR_PROGRAM(Comm_disconnect, Comm_disconnect, 1, watch_free(call), Style::blocking)

TUTTI_STYLES(Barrier, barrier, , 1, 2, 3, false, ".")
TUTTI_COLLECTIVES(TUTTI_COLLECTIVE)

TUTTI_COMPLETIONS(TUTTI_COMPLETION)
TUTTI_FOR_ALL(Start, 1, start_requests(call, 1, w1))
TUTTI_FOR_ALL(Startall, 2, start_requests(call, static_cast<int>(w1), w2))
TUTTI_FOR_ALL(Request_free, 1, free_request(call))
TUTTI_FOR_ALL(Cancel, 1, cancel_request(call))
TUTTI_FOR_ALL(Type_free, 1, free_unless_held(call))
TUTTI_FOR_ALL(Op_free, 1, free_unless_held(call))
// clang-format on

}  // namespace tutti::mpi
