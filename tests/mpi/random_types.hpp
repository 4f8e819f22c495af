// Random derived datatypes, from every constructor. No two of their bytes, and no two elements, overlap.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <string>
#include <vector>

inline int pick(std::minstd_rand& source, int choices) { return static_cast<int>(source() / 7 % choices); }

struct RandomType {
  MPI_Datatype handle{};
  int size = 0;
  MPI_Aint start = 0;  ///< Of its lowest byte, and of its extent.
  MPI_Aint extent = 0;
};

/// It owns all that it has made.
class RandomTypes {
 public:
  explicit RandomTypes(unsigned seed) : source_(seed) {}
  RandomTypes(const RandomTypes&) = delete;
  RandomTypes& operator=(const RandomTypes&) = delete;
  ~RandomTypes() {
    for (MPI_Datatype& type : made_) MPI_Type_free(&type);
  }

  /// Committed, and of 1 to `most_bytes`.
  RandomType make(int most_bytes) {
    for (;;) {
      RandomType type = nested(1 + any(3));
      if (type.size > 0 && type.size <= most_bytes) return type;
    }
  }

 private:
  /// Intel MPI 2021.17 packs the wrong bytes of an array that is cyclic in blocks.
  static bool is_intels() {
    std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    return version.starts_with("Intel");
  }

  int any(int choices) { return pick(source_, choices); }

  RandomType nested(int depth) {
    const std::array<MPI_Datatype, 6> named{MPI_INT,   MPI_DOUBLE,    MPI_CHAR,
                                            MPI_SHORT, MPI_SHORT_INT, MPI_DOUBLE_INT};
    RandomType type{named[any(named.size())]};
    if (depth > 0) made_.push_back(type.handle = construct(depth));
    MPI_Aint span = 0;
    MPI_Type_size(type.handle, &type.size);
    MPI_Type_get_true_extent(type.handle, &type.start, &span);
    if (type.size == 0) return nested(depth);
    if (depth == 0) {
      MPI_Type_get_extent(type.handle, &type.start, &type.extent);
      return type;
    }
    type.extent = span + (any(2) == 0 ? 0 : any(9));
    MPI_Type_create_resized(made_.back(), type.start, type.extent, &type.handle);
    MPI_Type_commit(&type.handle);
    made_.push_back(type.handle);
    return type;
  }

  MPI_Datatype construct(int depth) {
    const RandomType inner = nested(depth - 1);
    const int count = 1 + any(5);
    const int length = 1 + any(any(4) == 0 ? 40 : 3);
    // Open MPI takes a stride of -1 byte for +1.
    const int stride = (length + any(3)) * (any(4) == 0 && length * inner.extent > 1 ? -1 : 1);
    // Blocks in any order, some of them empty and some below the origin.
    std::vector<int> lengths(count);
    std::vector<int> places(count);
    std::vector<MPI_Aint> offsets(count);
    std::iota(places.begin(), places.end(), -any(2));
    if (any(2) == 0) std::shuffle(places.begin(), places.end(), source_);
    for (int i = 0; i < count; ++i) {
      lengths[i] = i == 0 ? length : any(length + 1);
      offsets[i] = (places[i] *= std::abs(stride)) * inner.extent;
    }
    MPI_Datatype type{};
    switch (any(13)) {
      case 0:
        MPI_Type_dup(inner.handle, &type);
        break;
      case 1:
        MPI_Type_contiguous(length, inner.handle, &type);
        break;
      case 2:
        MPI_Type_vector(count, length, stride, inner.handle, &type);
        break;
      case 3:
        MPI_Type_create_hvector(count, length, stride * inner.extent, inner.handle, &type);
        break;
      case 4:
        MPI_Type_indexed(count, lengths.data(), places.data(), inner.handle, &type);
        break;
      case 5:
        MPI_Type_create_hindexed(count, lengths.data(), offsets.data(), inner.handle, &type);
        break;
      case 6:
        MPI_Type_create_indexed_block(count, length, places.data(), inner.handle, &type);
        break;
      case 7:
        MPI_Type_create_hindexed_block(count, length, offsets.data(), inner.handle, &type);
        break;
      case 8:
      case 9:
        return structure(depth);
      default:
        return part_of_array(inner);
    }
    return type;
  }

  MPI_Datatype structure(int depth) {
    std::vector<int> lengths(1 + any(4));
    std::vector<MPI_Aint> offsets;
    std::vector<MPI_Datatype> types;
    MPI_Aint end = any(9) - 4;
    for (int& length : lengths) {
      const RandomType field = nested(any(depth));
      length = 1 + any(3);
      types.push_back(field.handle);
      offsets.push_back(end - field.start);
      end += length * field.extent + (any(2) == 0 ? 0 : any(6));
    }
    MPI_Datatype type{};
#if MPI_VERSION >= 4
    if (const std::vector<MPI_Count> large(lengths.begin(), lengths.end()); any(2) == 0) {
      MPI_Type_create_struct_c(std::ssize(large), large.data(),
                               std::vector<MPI_Count>(offsets.begin(), offsets.end()).data(), types.data(),
                               &type);
      return type;
    }
#endif
    MPI_Type_create_struct(static_cast<int>(lengths.size()), lengths.data(), offsets.data(), types.data(),
                           &type);
    return type;
  }

  MPI_Datatype part_of_array(const RandomType& inner) {
    const int dimensions = 1 + any(3);
    const int order = any(2) == 0 ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    std::array<int, 3> sizes{}, lengths{}, starts{}, kinds{}, blocks{}, grid{};
    int ranks = 1;
    for (int i = 0; i < dimensions; ++i) {
      sizes[i] = 1 + any(7);
      lengths[i] = 1 + any(sizes[i]);
      starts[i] = any(sizes[i] - lengths[i] + 1);
      kinds[i] = std::array<int, 3>{MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}[any(3)];
      blocks[i] = kinds[i] == MPI_DISTRIBUTE_CYCLIC && !is_intels() && any(2) == 0 ? 1 + any(3)
                                                                                   : MPI_DISTRIBUTE_DFLT_DARG;
      ranks *= grid[i] = kinds[i] == MPI_DISTRIBUTE_NONE ? 1 : 1 + any(3);
    }
    MPI_Datatype type{};
    // MPIs disagree with each other on arrays of elements whose lower bound is not zero.
    MPI_Datatype element = inner.start == 0 ? inner.handle : MPI_INT;
    if (any(2) == 0) {
      MPI_Type_create_darray(ranks, any(ranks), dimensions, sizes.data(), kinds.data(), blocks.data(),
                             grid.data(), order, element, &type);
      return type;
    }
#if MPI_VERSION >= 4
    if (any(2) == 0) {
      const auto large = [](const auto& ints) { return std::array<MPI_Count, 3>{ints[0], ints[1], ints[2]}; };
      MPI_Type_create_subarray_c(dimensions, large(sizes).data(), large(lengths).data(), large(starts).data(),
                                 order, element, &type);
      return type;
    }
#endif
    MPI_Type_create_subarray(dimensions, sizes.data(), lengths.data(), starts.data(), order, element, &type);
    return type;
  }

  std::minstd_rand source_;
  std::vector<MPI_Datatype> made_;
};
