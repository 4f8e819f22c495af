#include "flatten.hpp"

#include <algorithm>
#include <vector>

namespace tutti::mpi {
namespace {

enum class Combiner : std::uint8_t {
  predefined,  ///< Also the types of MPI_Type_create_f90_real, its kin and MPI_Type_get_value_index.
  dup,
  contiguous,
  vector,
  hvector,
  indexed,
  hindexed,
  indexed_block,
  hindexed_block,
  structure,
  subarray,
  darray,
  resized,
  unknown,
};

Combiner combiner_named(int number) {
  using enum Combiner;
  // MPICH counts the same from 1. Three of them once had a second number, for Fortran.
  constexpr std::array open_mpi{predefined, dup,        contiguous, vector,         hvector,
                                hvector,    indexed,    hindexed,   hindexed,       indexed_block,
                                structure,  structure,  subarray,   darray,         predefined,
                                predefined, predefined, resized,    hindexed_block, predefined};
  constexpr std::array standard{predefined, dup,           contiguous,     vector,    hvector,   indexed,
                                hindexed,   indexed_block, hindexed_block, structure, subarray,  darray,
                                predefined, predefined,    predefined,     resized,   predefined};
  const std::span<const Combiner> all =
      pmpi.abi == Abi::standard ? std::span<const Combiner>(standard) : open_mpi;
  const int index = number - (pmpi.abi == Abi::standard ? 101 : pmpi.abi == Abi::mpich ? 1 : 0);
  return index >= 0 && index < std::ssize(all) ? all[index] : unknown;
}

struct Envelope {
  explicit Envelope(Handle type) {
    int number = -1;
    // The plain form fails on a type that was made with large counts.
    if (pmpi.Type_get_envelope_c != nullptr) {
      pmpi.Type_get_envelope_c(type, &ints, &addresses, &counts, &types, &number);
    } else {
      std::array<int, 3> few{};
      pmpi.Type_get_envelope(type, few.data(), &few[1], &few[2], &number);
      ints = few[0];
      addresses = few[1];
      types = few[2];
    }
    combiner = combiner_named(number);
  }

  Count ints = 0;
  Count addresses = 0;
  Count counts = 0;
  Count types = 0;
  Combiner combiner;
};

/// The arguments of the call that made a type. Each function takes the next so many, in that call's order.
class Contents {
 public:
  Contents(Handle type, const Envelope& envelope)
      : ints_(envelope.ints + 1),
        addresses_(envelope.addresses + 1),
        counts_(envelope.counts + 1),
        types_(envelope.types + 1),
        type_count_(static_cast<int>(envelope.types)),
        is_large_(envelope.counts > 0) {
    if (pmpi.Type_get_contents_c != nullptr) {
      pmpi.Type_get_contents_c(type, envelope.ints, envelope.addresses, envelope.counts, envelope.types,
                               ints_.data(), addresses_.data(), counts_.data(), types_.data());
    } else {
      pmpi.Type_get_contents(type, static_cast<int>(envelope.ints), static_cast<int>(envelope.addresses),
                             type_count_, ints_.data(), addresses_.data(), types_.data());
    }
  }
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() {
    for (int index = 0; index < type_count_; ++index) {
      if (Handle own = type(index); Envelope(own).combiner != Combiner::predefined) pmpi.Type_free(&own);
    }
  }

  std::vector<Count> ints(Count many) { return take(ints_, next_int_, many); }
  std::vector<Count> counts(Count many) { return is_large_ ? take(counts_, next_count_, many) : ints(many); }
  std::vector<Count> addresses(Count many) {
    return is_large_ ? counts(many) : take(addresses_, next_address_, many);
  }
  [[nodiscard]] Handle type(int index) const {
    return pmpi.handle_in(reinterpret_cast<Word>(types_.data()), index);
  }

 private:
  static std::vector<Count> take(const auto& all, Count& next, Count many) {
    next += many;
    return {all.begin() + next - many, all.begin() + next};
  }

  std::vector<int> ints_;
  std::vector<Count> addresses_;
  std::vector<Count> counts_;
  std::vector<Handle> types_;
  int type_count_;
  bool is_large_;
  Count next_int_ = 0;
  Count next_address_ = 0;
  Count next_count_ = 0;
};

/// One element of a type: a run from `offset` on, or a layout.
struct Element {
  Count size = 0;  ///< Negative if tutti cannot read the type.
  Count offset = 0;
  std::shared_ptr<tutti_layout> layout;
  Count extent = 0;
};

/// Puts an element together from repetitions of others.
class Assembly {
 public:
  Assembly& add(const Element& inner, Count offset, Count count, Count stride) {
    has_failed_ |= inner.size < 0;
    if (inner.size <= 0 || count <= 0) return *this;
    offset += inner.offset;
    is_run_ &= !inner.layout && (count == 1 || stride == inner.size) &&
               (parts_.empty() || offset == parts_.front().offset + size_);
    size_ += count * inner.size;
    parts_.push_back({offset, static_cast<std::uint64_t>(count), stride,
                      static_cast<std::uint64_t>(inner.layout ? 0 : inner.size), inner.layout.get()});
    if (inner.layout && (inner_.empty() || inner_.back() != inner.layout)) inner_.push_back(inner.layout);
    return *this;
  }

  [[nodiscard]] Element finish() const {
    if (has_failed_ || parts_.empty()) return {has_failed_ ? -1 : 0};
    if (is_run_) return {size_, parts_.front().offset};
    OwnedLayout layout = make_layout(parts_);
    return {layout ? size_ : -1, 0, std::move(layout)};
  }

 private:
  std::vector<tutti_layout_part> parts_;
  std::vector<std::shared_ptr<tutti_layout>> inner_;
  Count size_ = 0;
  bool is_run_ = true;
  bool has_failed_ = false;
};

Element repeated(const Element& inner, Count offset, Count count, Count stride) {
  return Assembly().add(inner, offset, count, stride).finish();
}

Element element_of(Handle type, int depth);

/// MPI_Type_indexed and its kin, and MPI_Type_create_struct.
Element listed(Combiner combiner, Contents& contents, int depth) {
  using enum Combiner;
  const Count count = contents.counts(1)[0];
  const bool has_one_length = combiner == indexed_block || combiner == hindexed_block;
  const bool in_elements = combiner == indexed || combiner == indexed_block;
  const std::vector<Count> lengths = contents.counts(has_one_length ? 1 : count);
  const std::vector<Count> places = in_elements ? contents.counts(count) : contents.addresses(count);
  Assembly assembly;
  Element inner;
  for (int i = 0; i < count; ++i) {
    if (i == 0 || (combiner == structure && contents.type(i) != contents.type(i - 1)))
      inner = element_of(contents.type(i), depth);
    assembly.add(inner, places[i] * (in_elements ? inner.extent : 1), lengths[has_one_length ? 0 : i],
                 inner.extent);
  }
  return assembly.finish();
}

/// Calls `select(element so far, dimension, stride)` from the fastest dimension of an array on.
Element by_dimension(Element element, const std::vector<Count>& sizes, Count order, const auto& select) {
  Count stride = element.extent;
  for (std::size_t step = 0; step < sizes.size(); ++step) {
    const std::size_t dimension = order == pmpi.order_c ? sizes.size() - 1 - step : step;
    element = select(element, dimension, stride);
    stride *= sizes[dimension];
  }
  return element;
}

Element subarray_of(const Element& inner, Contents& contents) {
  const Count dimensions = contents.ints(1)[0];
  const std::vector<Count> sizes = contents.counts(dimensions);
  const std::vector<Count> lengths = contents.counts(dimensions);
  const std::vector<Count> starts = contents.counts(dimensions);
  return by_dimension(inner, sizes, contents.ints(1)[0],
                      [&](const Element& row, std::size_t i, Count stride) {
                        return repeated(row, starts[i] * stride, lengths[i], stride);
                      });
}

Element darray_of(const Element& inner, Contents& contents) {
  const std::vector<Count> head = contents.ints(3);  // The ranks, the rank and the dimensions.
  const std::vector<Count> sizes = contents.counts(head[2]);
  const std::vector<Count> kinds = contents.ints(head[2]);
  const std::vector<Count> blocks = contents.ints(head[2]);
  const std::vector<Count> ranks = contents.ints(head[2]);
  // The grid of ranks has C's order, whatever the array's is.
  std::vector<Count> coordinates(ranks.size());
  for (Count i = head[2] - 1, rest = head[1]; i >= 0; rest /= ranks[i--]) coordinates[i] = rest % ranks[i];
  return by_dimension(
      inner, sizes, contents.ints(1)[0], [&](const Element& row, std::size_t i, Count stride) {
        const bool is_cyclic = kinds[i] == pmpi.distribute_cyclic;
        const bool is_given =
            (is_cyclic || kinds[i] == pmpi.distribute_block) && blocks[i] != pmpi.default_darg;
        const Count block = is_given ? blocks[i] : is_cyclic ? 1 : (sizes[i] + ranks[i] - 1) / ranks[i];
        const Count first = coordinates[i] * block;
        const Count period = ranks[i] * block;
        const Count whole = first + block <= sizes[i] ? (sizes[i] - first - block) / period + 1 : 0;
        const Count last = first + whole * period;
        return Assembly()
            .add(repeated(row, 0, block, stride), first * stride, whole, period * stride)
            .add(row, last * stride, sizes[i] - last, stride)
            .finish();
      });
}

/// Only a value with an index has a gap, where the index is aligned further.
Element predefined_element(Handle type, const Bounds& bounds, const Envelope& envelope) {
  if (bounds.span == bounds.size) return {bounds.size, bounds.start};
  const Count index =
      envelope.types == 2 ? bounds_of(Contents(type, envelope).type(1)).size : Count{sizeof(int)};
  return Assembly().add({bounds.size - index}, 0, 1, 0).add({index}, bounds.span - index, 1, 0).finish();
}

Element derived_element(Handle type, const Envelope& envelope, int depth) {
  using enum Combiner;
  // As deep as tutti's layouts go.
  constexpr int most_depth = 1000;
  const Combiner combiner = envelope.combiner;
  if (combiner == unknown || depth > most_depth) return {-1};
  Contents contents(type, envelope);
  if (combiner >= indexed && combiner <= structure) return listed(combiner, contents, depth);
  Element inner = element_of(contents.type(0), depth);
  if (combiner == subarray) return subarray_of(inner, contents);
  if (combiner == darray) return darray_of(inner, contents);
  if (combiner == contiguous) return repeated(inner, 0, contents.counts(1)[0], inner.extent);
  if (combiner != vector && combiner != hvector) return inner;
  const std::vector<Count> counts = contents.counts(2);
  const Count stride = combiner == vector ? contents.counts(1)[0] * inner.extent : contents.addresses(1)[0];
  return repeated(repeated(inner, 0, counts[1], inner.extent), 0, counts[0], stride);
}

Element element_of(Handle type, int depth) {
  const Bounds bounds = bounds_of(type);
  if (bounds.size <= 0) return {.size = bounds.size, .extent = bounds.extent};
  const Envelope envelope(type);
  Element element = envelope.combiner == Combiner::predefined ? predefined_element(type, bounds, envelope)
                                                              : derived_element(type, envelope, depth + 1);
  // Rather an error than data in the wrong place.
  if (element.size != bounds.size) return {-1};
  element.extent = bounds.extent;
  return element;
}

}  // namespace

Bounds bounds_of(Handle type) {
  Bounds bounds;
  std::int64_t lower_bound = 0;
  if (pmpi.Type_size_x(type, &bounds.size) != 0) return {};
  pmpi.Type_get_extent_x(type, &lower_bound, &bounds.extent);
  pmpi.Type_get_true_extent_x(type, &bounds.start, &bounds.span);
  return bounds;
}

Flattened flatten(Handle type, const Bounds& bounds) {
  const Element element = element_of(type, 0);
  if (element.size <= 0) return {};
  const tutti_layout_part whole{element.offset - bounds.start, 1, 0,
                                static_cast<std::uint64_t>(element.layout ? 0 : element.size),
                                element.layout.get()};
  return {make_layout({&whole, 1}, bounds.extent), !element.layout && whole.offset == 0};
}

}  // namespace tutti::mpi
