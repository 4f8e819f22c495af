// Checks the collectives of a program that does not check them itself. Preloaded before tutti, it makes each
// call twice, through the next library and through the MPI itself, and ends the job if the results differ.
// It knows only MPICH's interface and contiguous datatypes, and not MPI_IN_PLACE.
#include <dlfcn.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <string>
#include <vector>

namespace {

int rank_in(MPI_Comm comm) {
  int rank = 0;
  PMPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  PMPI_Comm_size(comm, &size);
  return size;
}

int span_of(const int* counts, const int* starts, MPI_Comm comm) {
  int end = 0;
  for (int rank = 0; rank < size_of(comm); ++rank) end = std::max(end, starts[rank] + counts[rank]);
  return end;
}

struct Output {
  void* data;
  int count;
  MPI_Datatype type;
  bool is_input = false;
};

/// `call` makes the call through the function and into the buffer that it is given.
template <class Function, class Call>
int compare(const char* name, Output output, Call call) {
  int element = 0;
  PMPI_Type_size(output.type, &element);
  auto* bytes = static_cast<char*>(output.data);
  const std::size_t size = static_cast<std::size_t>(output.count) * static_cast<std::size_t>(element);
  // Or the result of the last call would pass for this one's.
  if (!output.is_input) std::fill_n(bytes, size, 'x');
  std::vector<char> expected(bytes, bytes + size);
  // Not by its PMPI_ name, which tutti defines too.
  static void* const mpi = dlopen("libmpi.so.12", RTLD_LAZY | RTLD_NOLOAD);
  call(reinterpret_cast<Function*>(dlsym(mpi, name)), expected.data());
  const int status = call(reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name)), bytes);
  if (!std::equal(expected.begin(), expected.end(), bytes)) {
    std::fprintf(stderr, "result checker: %s of %zu bytes is wrong\n", name, size);
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }
  // Agreeing on nothing but zeros would prove little.
  static std::set<std::string> proven;
  const bool varied = std::ranges::any_of(expected, [](char byte) { return byte != 0 && byte != 'x'; });
  if (varied && proven.insert(name).second) std::fprintf(stderr, "result checker: compared %s\n", name);
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#define COMPARE(name, output, ...)                    \
  compare<decltype(MPI_##name)>("MPI_" #name, output, \
                                [&](auto function, void* out) { return function(__VA_ARGS__); })

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  const Output output{data, count, type, rank_in(comm) == root};
  return COMPARE(Bcast, output, out, count, type, root, comm);
}

int MPI_Allreduce(const void* in, void* data, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  const Output output{data, count, type};
  return COMPARE(Allreduce, output, in, out, count, type, op, comm);
}

int MPI_Reduce(const void* in, void* data, int count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm) {
  const Output output{data, rank_in(comm) == root ? count : 0, type};
  return COMPARE(Reduce, output, in, out, count, type, op, root, comm);
}

int MPI_Reduce_scatter(const void* in, void* data, const int* counts, MPI_Datatype type, MPI_Op op,
                       MPI_Comm comm) {
  const Output output{data, counts[rank_in(comm)], type};
  return COMPARE(Reduce_scatter, output, in, out, counts, type, op, comm);
}

int MPI_Reduce_scatter_block(const void* in, void* data, int count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm) {
  const Output output{data, count, type};
  return COMPARE(Reduce_scatter_block, output, in, out, count, type, op, comm);
}

int MPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* data, int count,
                  MPI_Datatype type, MPI_Comm comm) {
  const Output output{data, count * size_of(comm), type};
  return COMPARE(Allgather, output, in, in_count, in_type, out, count, type, comm);
}

int MPI_Allgatherv(const void* in, int in_count, MPI_Datatype in_type, void* data, const int* counts,
                   const int* starts, MPI_Datatype type, MPI_Comm comm) {
  const Output output{data, span_of(counts, starts, comm), type};
  return COMPARE(Allgatherv, output, in, in_count, in_type, out, counts, starts, type, comm);
}

int MPI_Alltoall(const void* in, int in_count, MPI_Datatype in_type, void* data, int count, MPI_Datatype type,
                 MPI_Comm comm) {
  const Output output{data, count * size_of(comm), type};
  return COMPARE(Alltoall, output, in, in_count, in_type, out, count, type, comm);
}

int MPI_Alltoallv(const void* in, const int* in_counts, const int* in_starts, MPI_Datatype in_type,
                  void* data, const int* counts, const int* starts, MPI_Datatype type, MPI_Comm comm) {
  const Output output{data, span_of(counts, starts, comm), type};
  return COMPARE(Alltoallv, output, in, in_counts, in_starts, in_type, out, counts, starts, type, comm);
}

int MPI_Gather(const void* in, int in_count, MPI_Datatype in_type, void* data, int count, MPI_Datatype type,
               int root, MPI_Comm comm) {
  const Output output{data, rank_in(comm) == root ? count * size_of(comm) : 0, type};
  return COMPARE(Gather, output, in, in_count, in_type, out, count, type, root, comm);
}

int MPI_Gatherv(const void* in, int in_count, MPI_Datatype in_type, void* data, const int* counts,
                const int* starts, MPI_Datatype type, int root, MPI_Comm comm) {
  const Output output{data, rank_in(comm) == root ? span_of(counts, starts, comm) : 0, type};
  return COMPARE(Gatherv, output, in, in_count, in_type, out, counts, starts, type, root, comm);
}

int MPI_Scatter(const void* in, int in_count, MPI_Datatype in_type, void* data, int count, MPI_Datatype type,
                int root, MPI_Comm comm) {
  const Output output{data, count, type};
  return COMPARE(Scatter, output, in, in_count, in_type, out, count, type, root, comm);
}

int MPI_Scatterv(const void* in, const int* in_counts, const int* in_starts, MPI_Datatype in_type, void* data,
                 int count, MPI_Datatype type, int root, MPI_Comm comm) {
  const Output output{data, count, type};
  return COMPARE(Scatterv, output, in, in_counts, in_starts, in_type, out, count, type, root, comm);
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
