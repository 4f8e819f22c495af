#include "invocation.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <string>
#include <vector>

#include "diagnostics.hpp"

namespace tutti::mpi {

int Invocation::pass_first() const {
  const bool found = pmpi.find();
  // A profiler that was loaded after this library still sees what is passed on.
  void* next = entry.name[0] == 'M' || !found ? dlsym(RTLD_NEXT, entry.name) : nullptr;
  if (next == nullptr && found) next = pmpi.symbol(entry.name);
  if (next != nullptr) {
    entry.next.store(next, std::memory_order_release);
    return apply(next);
  }
  if (entry.large && pmpi.abi != Abi::unknown) return pass_narrowed();
  print_log("error",
            std::string("the program calls ") + entry.name + ", but has loaded no MPI that defines it");
  return pmpi.error_other;
}

/// mpi4py uses the functions for large counts wherever it finds them, and finds ours over an MPI that has
/// none.
int Invocation::pass_narrowed() const {
  const Handle comm = words[entry.counts.size() - 1];
  int inter = 0;
  int rank = 0;
  int length = 0;
  if (const int code = pmpi.Comm_test_inter(comm, &inter); code != 0) return code;
  pmpi.Comm_rank(comm, &rank);
  (inter != 0 && entry.call != Call::Reduce_scatter ? pmpi.Comm_remote_size : pmpi.Comm_size)(comm, &length);
  const bool has_root = entry.call == Call::Gatherv || entry.call == Call::Scatterv;
  const bool reads_arrays = !has_root || static_cast<int>(words[7]) == (inter != 0 ? pmpi.root : rank);
  const bool reads_send_arrays = words[0] != pmpi.in_place || entry.call == Call::Reduce_scatter;

  Invocation narrow = *this;
  std::array<std::vector<int>, std::tuple_size_v<decltype(words)>> arrays;
  bool fits = true;
  for (std::size_t i = 0; i < entry.counts.size(); ++i) {
    if (entry.counts[i] == 'c') fits &= count(words[i]) <= INT32_MAX;
    if (entry.counts[i] != 'A' || !reads_arrays || (i < 3 && !reads_send_arrays) || words[i] == 0) continue;
    for (int index = 0; index < length; ++index)
      fits &=
          arrays[i].emplace_back(static_cast<int>(count_in(words[i], index))) == count_in(words[i], index);
    narrow.words[i] = reinterpret_cast<Word>(arrays[i].data());
  }
  if (fits) return narrow.apply(pmpi.symbol((std::string("P") + name_of(entry.call)).c_str()));
  pmpi.Comm_call_errhandler(comm, error_count);
  return error_count;
}

}  // namespace tutti::mpi
