#include "invocation.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "diagnostics.hpp"
#include "topology.hpp"

namespace tutti::mpi {

namespace {

using Arrays = std::array<std::vector<int>, std::tuple_size_v<decltype(Invocation::words)>>;

/// MPI may read a request's arrays until it has ended, which it has once its handle is given out again.
void keep_for(Handle request, Arrays arrays) {
  static constinit std::mutex mutex;
  static auto* const kept = new std::unordered_map<Handle, Arrays>;
  const std::scoped_lock lock(mutex);
  (*kept)[request] = std::move(arrays);
}

}  // namespace

void* Entry::find_next() const {
  void* found = next.load(std::memory_order_acquire);
  if (found != nullptr) return found;
  const bool has_mpi = pmpi.find();
  // A profiler that was loaded after this library still sees what is passed on.
  found = name[0] == 'M' || !has_mpi ? dlsym(RTLD_NEXT, name) : nullptr;
  if (found == nullptr && has_mpi) found = pmpi.symbol(name);
  next.store(found, std::memory_order_release);
  return found;
}

int Invocation::pass_first() const {
  if (void* next = entry.find_next()) return apply(next);
  if (entry.large && pmpi.abi != Abi::unknown) return pass_narrowed();
  return pass_to(entry.name + (entry.name[0] == 'P' ? 1 : 0));
}

int Invocation::pass_to(const char* name) const {
  for (const char* prefix : {"PMPI", "PMPIX"}) {
    void* function = pmpi.find() ? pmpi.symbol((prefix + std::string(name + 3)).c_str()) : nullptr;
    if (function != nullptr) return apply(function);
  }
  print_log("error", std::string("the program calls ") + name + ", but has loaded no MPI that defines it");
  return pmpi.error_other;
}

/// mpi4py uses the functions for large counts wherever it finds them, and finds ours over an MPI that has
/// none.
int Invocation::pass_narrowed() const {
  const Handle comm = this->comm();
  int inter = 0;
  int rank = 0;
  int length = 0;
  if (const int code = pmpi.Comm_test_inter(comm, &inter); code != 0) return code;
  pmpi.Comm_rank(comm, &rank);
  (inter != 0 && entry.call != Call::Reduce_scatter ? pmpi.Comm_remote_size : pmpi.Comm_size)(comm, &length);
  const Topology topology = is_among_neighbours(entry.call) ? read_topology(comm) : Topology();
  const bool has_root = entry.call == Call::Gatherv || entry.call == Call::Scatterv;
  const bool reads_arrays = !has_root || static_cast<int>(words[7]) == (inter != 0 ? pmpi.root : rank);
  const bool reads_send_arrays = words[0] != pmpi.in_place || entry.call == Call::Reduce_scatter;

  Invocation narrow = *this;
  Arrays arrays;
  bool fits = true;
  for (std::size_t i = 0; i < entry.counts.size(); ++i) {
    if (entry.counts[i] == 'c') fits &= count(words[i]) <= INT32_MAX;
    if (entry.counts[i] != 'A' || !reads_arrays || (i < 3 && !reads_send_arrays) || words[i] == 0) continue;
    if (is_among_neighbours(entry.call))
      length = static_cast<int>((i < 3 ? topology.destinations : topology.sources).size());
    // Never null, which MPI may refuse even for no neighbours.
    arrays[i].reserve(length + 1);
    for (int index = 0; index < length; ++index)
      fits &=
          arrays[i].emplace_back(static_cast<int>(count_in(words[i], index))) == count_in(words[i], index);
    narrow.words[i] = reinterpret_cast<Word>(arrays[i].data());
  }
  if (!fits) return raise(comm, error_count);
  const int code = narrow.pass_to(entry.title());
  if (code == 0 && entry.style != Style::blocking) keep_for(pmpi.handle_in(request(), 0), std::move(arrays));
  return code;
}

}  // namespace tutti::mpi
