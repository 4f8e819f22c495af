// A preload that flips one bit of what arrives, to show that the benchmarks' checks can fail.
// CORRUPT=RANK,COUNT,N: of that rank's calls that receive COUNT elements, the Nth and no other.
#include <dlfcn.h>
#include <tutti/tutti.h>

#include <cstdio>
#include <cstdlib>
#include <map>

namespace {

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

int calls_left = 0;
/// How often the program has used tutti_run, tutti_start and tutti_prepare on such calls.
struct Uses {
  int blocking = 0;
  int started = 0;
  int prepared = 0;
  ~Uses() { std::fprintf(stderr, "blocking %d, started %d, prepared %d\n", blocking, started, prepared); }
} uses;
std::map<tutti_request*, char*> targets;

char* target_of(tutti_comm* comm, const tutti_call* call) {
  int rank = 0;
  unsigned long count = 0;
  int nth = 0;
  std::sscanf(std::getenv("CORRUPT"), "%d,%lu,%d", &rank, &count, &nth);  // NOLINT(concurrency-mt-unsafe)
  if (calls_left == 0) calls_left = nth;
  if (tutti_rank(comm) != rank || call->buffer_count == 0 || call->buffers->count != count) return nullptr;
  auto* const output = static_cast<char*>(call->buffers->receive);
  // In the last of its four-byte elements.
  return output == nullptr ? nullptr : output + 4 * count - 2;
}

tutti_status corrupt(tutti_status status, char* target) {
  if (target == nullptr || calls_left < 0 || --calls_left > 0) return status;
  *target ^= 1;
  calls_left = -1;
  return status;
}

tutti_status note(tutti_status status, char* target, tutti_request** request, int& use) {
  if (status == TUTTI_SUCCESS) targets[*request] = target;
  if (target != nullptr) ++use;
  return status;
}

}  // namespace

tutti_status tutti_run(tutti_comm* comm, const tutti_call* call) {
  char* const target = target_of(comm, call);
  if (target != nullptr) ++uses.blocking;
  return corrupt(REAL(tutti_run)(comm, call), target);
}

tutti_status tutti_start(tutti_comm* comm, const tutti_call* call, tutti_request** request) {
  // It prepares the call itself, which is not the program's doing.
  const int prepared = uses.prepared;
  const tutti_status status = REAL(tutti_start)(comm, call, request);
  uses.prepared = prepared;
  return note(status, target_of(comm, call), request, uses.started);
}

tutti_status tutti_prepare(tutti_comm* comm, const tutti_call* call, tutti_request** request) {
  return note(REAL(tutti_prepare)(comm, call, request), target_of(comm, call), request, uses.prepared);
}

tutti_status tutti_request_wait(tutti_request* request) {
  return corrupt(REAL(tutti_request_wait)(request), targets[request]);
}
