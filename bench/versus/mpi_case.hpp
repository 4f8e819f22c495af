// The calls that only MPI's interface has, for timing the preload: requests, operators, datatypes and
// neighbours.
#pragma once

#include <dlfcn.h>
#include <mpi.h>

#include <cmath>
#include <numeric>
#include <vector>

#include "case.hpp"

namespace versus {

enum class MpiOperation : std::uint8_t {
  iallreduce,
  ialltoall,
  minloc,
  user_operator,
  halo,       ///< On a ring, half of the bytes go each way.
  transpose,  ///< Of a cube of complex doubles, from slabs to pencils, as in a parallel FFT.
  strided,    ///< An alltoall of every second double.
  records,    ///< An allgather of structs with a gap.
  passed,     ///< A sum on one rank, which the preload passes on.
};
inline constexpr auto mpi_operation_names =
    std::to_array<std::string_view>({"iallreduce", "ialltoall", "minloc", "user_operator", "halo",
                                     "transpose", "strided", "records", "passed"});

/// The result is checked against that of the MPI alone.
class MpiCase {
 public:
  MpiCase(MpiOperation operation, std::size_t bytes, int rank, int ranks)
      : operation_(operation),
        rank_(rank),
        ranks_(ranks),
        floats_(lay_out(bytes)),
        in_(floats_, Memory::page),
        out_(floats_, Memory::page),
        expected_(floats_, Memory::page) {}
  MpiCase(const MpiCase&) = delete;
  MpiCase& operator=(const MpiCase&) = delete;
  ~MpiCase() {
    for (MPI_Datatype& type : types_) MPI_Type_free(&type);
    if (operation_ == MpiOperation::user_operator) MPI_Op_free(&op_);
    if (operation_ == MpiOperation::halo) MPI_Comm_free(&comm_);
  }

  void rewrite() {
    ++round_;
    float* in = in_.data();
    for (std::uint32_t i = 0; i < floats_; ++i)
      in[i] = static_cast<float>(
          static_cast<int>((i * 0x9e3779b1 + rank_ * 0x85ebca6b + round_ * 0xc2b2ae35) >> 20));
  }

  template <class Library>
  void call(const Library& /*library*/) const {
    run<Library::is_preloaded>(out_.data());
  }

  template <class Library>
  void check(std::string_view side) const {
    run<false>(expected_.data());
    if (std::memcmp(out_.data(), expected_.data(), floats_ * sizeof(float)) == 0) return;
    throw std::runtime_error(std::string(side) + " gave another result than the MPI for " +
                             std::string(mpi_operation_names[static_cast<int>(operation_)]));
  }

  [[nodiscard]] static int cycle() { return 1; }
  [[nodiscard]] int trips() const { return operation_ == MpiOperation::passed ? 100 : 1; }

 private:
  static void add(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
    const auto* __restrict from = static_cast<const float*>(left);
    auto* __restrict to = static_cast<float*>(right);
    for (int i = 0, end = *count; i < end; ++i) to[i] += from[i];
  }

  /// Not even the preload's PMPI_ function lies on the way to it.
  static auto* bare_allreduce() {
    Dl_info library{};
    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library);
    return reinterpret_cast<decltype(&MPI_Allreduce)>(
        dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), "MPI_Allreduce"));
  }

  /// Returns the floats in a buffer.
  std::size_t lay_out(std::size_t bytes) {
    const auto elements_of = [&](std::size_t size) {
      return count_ = std::max(1, static_cast<int>(bytes / size));
    };
    MPI_Datatype type{};
    switch (operation_) {
      case MpiOperation::user_operator:
        MPI_Op_create(add, 1, &op_);
        return elements_of(4);
      case MpiOperation::ialltoall:
        return std::size_t{1} * elements_of(std::size_t{4} * ranks_) * ranks_;
      case MpiOperation::minloc:
        return std::size_t{4} * elements_of(16);
      case MpiOperation::halo:
        MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks_, std::array{1}.data(), 0, &comm_);
        counts_.assign(2, elements_of(8));
        places_ = {0, count_};
        return std::size_t{2} * count_;
      case MpiOperation::transpose:
        return lay_out_cube(bytes);
      case MpiOperation::strided:
        MPI_Type_create_resized(MPI_DOUBLE, 0, 16, &type);
        keep(type);
        return std::size_t{4} * elements_of(std::size_t{8} * ranks_) * ranks_;
      case MpiOperation::records:
        MPI_Type_create_struct(2, std::array{1, 3}.data(), std::array<MPI_Aint, 2>{0, 8}.data(),
                               std::array<MPI_Datatype, 2>{MPI_INT, MPI_DOUBLE}.data(), &type);
        keep(type);
        return std::size_t{8} * elements_of(std::size_t{28} * ranks_) * ranks_;
      default:
        return elements_of(4);
    }
  }

  std::size_t lay_out_cube(std::size_t bytes) {
    const int part =
        std::max(1, static_cast<int>(std::lround(std::cbrt(static_cast<double>(bytes) / 16))) / ranks_);
    const int side = part * ranks_;
    for (const int dimension : {1, 0}) {
      for (int rank = 0; rank < ranks_; ++rank) {
        std::array sizes{part, part, side};
        std::array starts{0, 0, 0};
        sizes[dimension] = side;
        starts[dimension] = rank * part;
        MPI_Datatype type{};
        MPI_Type_create_subarray(3, sizes.data(), std::array{part, part, side}.data(), starts.data(),
                                 MPI_ORDER_C, MPI_C_DOUBLE_COMPLEX, &type);
        keep(type);
      }
    }
    counts_.assign(ranks_, 1);
    places_.assign(ranks_, 0);
    return std::size_t{4} * part * side * side;
  }

  void keep(MPI_Datatype type) { MPI_Type_commit(&types_.emplace_back(type)); }

  template <bool preloaded>
  void run(float* out) const {
    const float* in = in_.data();
    MPI_Request request{};
    switch (operation_) {
      case MpiOperation::iallreduce:
        (preloaded ? MPI_Iallreduce : PMPI_Iallreduce)(in, out, count_, MPI_FLOAT, MPI_SUM, comm_, &request);
        (preloaded ? MPI_Wait : PMPI_Wait)(&request, MPI_STATUS_IGNORE);
        break;
      case MpiOperation::ialltoall:
        (preloaded ? MPI_Ialltoall : PMPI_Ialltoall)(in, count_, MPI_FLOAT, out, count_, MPI_FLOAT, comm_,
                                                     &request);
        (preloaded ? MPI_Wait : PMPI_Wait)(&request, MPI_STATUS_IGNORE);
        break;
      case MpiOperation::minloc:
        (preloaded ? MPI_Allreduce : PMPI_Allreduce)(in, out, count_, MPI_DOUBLE_INT, MPI_MINLOC, comm_);
        break;
      case MpiOperation::user_operator:
        (preloaded ? MPI_Allreduce : PMPI_Allreduce)(in, out, count_, MPI_FLOAT, op_, comm_);
        break;
      case MpiOperation::halo:
        (preloaded ? MPI_Neighbor_alltoallv : PMPI_Neighbor_alltoallv)(in, counts_.data(), places_.data(),
                                                                       MPI_FLOAT, out, counts_.data(),
                                                                       places_.data(), MPI_FLOAT, comm_);
        break;
      case MpiOperation::transpose:
        (preloaded ? MPI_Alltoallw : PMPI_Alltoallw)(in, counts_.data(), places_.data(), types_.data(), out,
                                                     counts_.data(), places_.data(), &types_[ranks_], comm_);
        break;
      case MpiOperation::strided:
        (preloaded ? MPI_Alltoall : PMPI_Alltoall)(in, count_, types_[0], out, count_, types_[0], comm_);
        break;
      case MpiOperation::records:
        (preloaded ? MPI_Allgather : PMPI_Allgather)(in, count_, types_[0], out, count_, types_[0], comm_);
        break;
      case MpiOperation::passed:
        static auto* const bare = bare_allreduce();
        for (int i = 0; i < trips(); ++i)
          (preloaded ? MPI_Allreduce : bare)(in, out, count_, MPI_FLOAT, MPI_SUM, MPI_COMM_SELF);
    }
  }

  MpiOperation operation_;
  int rank_;
  int ranks_;
  int count_ = 0;
  std::vector<int> counts_;
  std::vector<int> places_;
  std::vector<MPI_Datatype> types_;
  MPI_Op op_{};
  MPI_Comm comm_ = MPI_COMM_WORLD;
  std::size_t floats_;
  Vector in_;
  Vector out_;
  Vector expected_;
  std::uint32_t round_ = 0;
};

}  // namespace versus
