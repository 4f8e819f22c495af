// The functions of MPI that the preload defines. Each takes plain words, so one definition suits both binary
// interfaces, and any other passes through unharmed.
#include <dlfcn.h>
#include <tutti/tutti.h>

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

#define TUTTI_ENTRY(function, name, arity, large, counts, result)             \
  extern "C" TUTTI_API int function(TUTTI_WORDS_##arity(Word)) {              \
    static constinit const Entry entry{Call::name, #function, large, counts}; \
    const Invocation call{entry, {TUTTI_WORDS_##arity()}};                    \
    return result;                                                            \
  }
#define TUTTI_BOTH_ENTRIES(suffixed, name, arity, large, counts, result) \
  TUTTI_ENTRY(MPI_##suffixed, name, arity, large, counts, result)        \
  TUTTI_ENTRY(PMPI_##suffixed, name, arity, large, counts,               \
              is_fortran_binding(__builtin_return_address(0)) ? result : call.pass())
#define TUTTI_BLOCKING(name, arity, counts)                                       \
  TUTTI_BOTH_ENTRIES(name, name, arity, false, counts, intercept(call, w##arity)) \
  TUTTI_BOTH_ENTRIES(name##_c, name, arity, true, counts, intercept(call, w##arity))
#define TUTTI_OTHER(name, arity) TUTTI_BOTH_ENTRIES(name, name, arity, false, "", count_and_pass(call))
#define TUTTI_CONSTRUCTOR(name, arity) \
  TUTTI_BOTH_ENTRIES(name, name, arity, false, "", construct(call, w##arity))
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
TUTTI_ENTRY(MPI_Init, Init, 2, false, "", initialise(call))
TUTTI_ENTRY(PMPI_Init, Init, 2, false, "", initialise(call))
TUTTI_ENTRY(MPI_Init_thread, Init_thread, 4, false, "", initialise(call))
TUTTI_ENTRY(PMPI_Init_thread, Init_thread, 4, false, "", initialise(call))
TUTTI_BOTH_ENTRIES(Comm_free, Comm_free, 1, false, "", watch_free(call))
TUTTI_BOTH_ENTRIES(Comm_disconnect, Comm_disconnect, 1, false, "", watch_free(call))
TUTTI_BOTH_ENTRIES(Barrier, Barrier, 1, false, "", intercept(call, w1))
TUTTI_BLOCKING_CALLS(TUTTI_BLOCKING)
TUTTI_OTHER_CALLS(TUTTI_OTHER)
TUTTI_CONSTRUCTORS(TUTTI_CONSTRUCTOR)
// clang-format on

}  // namespace tutti::mpi
