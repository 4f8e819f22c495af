// A call as the engine sees it: checked, with its buffers laid out by share.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/core/buffer_layout.hpp"
#include "engine/core/flight_recorder.hpp"
#include "engine/core/plan.hpp"
#include "engine/core/signature.hpp"
#include "kernels/workers.hpp"
#include "settings/settings.hpp"
#include "transport/link.hpp"

namespace tutti::core {

/// One buffer's part of one share. A pointer is null where the rank has no such side.
struct Piece {
  const std::byte* in;
  std::byte* out;
  std::uint64_t start;  ///< Elements of this share in the buffers before.
  std::uint64_t count;
};

/// All that the choice of a collective's algorithm and plan may depend on.
struct Shape {
  Operation operation = Operation::barrier;
  Type type = Type::uint8;
  Operator op =
      Operator::sum;  ///< Where nothing is reduced, a `content_field`, which may differ between ranks.
  bool commutative = true;
  bool in_place = false;  ///< May differ between ranks, so it picks the plan but never the algorithm.
  bool blocking = true;   ///< Likewise.
  bool fused = false;     ///< Likewise.
  bool strided = false;   ///< Likewise. Some piece has a layout.
  std::uint16_t root = 0;
  std::uint16_t group_size = 0;
  std::uint32_t group_stride = 0;
  std::uint64_t element_size = 1;
  /// As the caller gave it, summed over buffers and, for a list of counts, ranks. Zero for private counts.
  std::uint64_t count = 0;
  std::uint64_t counts_hash = 0;

  [[nodiscard]] Type content() const { return content_of(operation, type, op); }
};
static_assert(std::has_unique_object_representations_v<Shape>);

/// Whether no rank can finish such a call before all have begun it.
constexpr bool needs_everyone(const Shape& shape) {
  using enum Operation;
  return shape.group_size == 0 &&
         (shape.operation == barrier ||
          (shape.count > 0 && is_one_of(shape.operation, allreduce, allgather, reduce_scatter, alltoall)));
}

/// Whether `rank` cannot finish such a call before `other` has begun it, whatever the algorithm.
constexpr bool needs(const Shape& shape, Rank rank, Rank other) {
  using enum Operation;
  if (needs_everyone(shape)) return true;
  if (shape.group_size != 0 || shape.count == 0) return false;
  return is_one_of(shape.operation, broadcast, scatter) ? other == shape.root
         : is_one_of(shape.operation, reduce, gather)
             ? rank == shape.root
             : is_one_of(shape.operation, scan, exscan) && other < rank;
}

struct Call;
class DeviceContext;

/// How a collective will run.
struct Binding {
  [[nodiscard]] bool runs_flat(const Call& call) const;

  std::shared_ptr<const Plan> plan;  ///< Null: the program's own candidate runs instead.
  Signature signature;
  std::uint64_t slice_elements = 1;
  int slices_in_flight = 1;
  /// Of all shares of a slice. Zero if no more slices may be in flight, however long the links are.
  std::uint64_t slice_bytes = 0;
  int round_trips = most_round_trips;  ///< Of a long link, which the slices in flight must cover.
  int slices_on_device = 1;            ///< In flight, where this rank's buffers are on a device.
  /// Inputs are prepared and results finished, as kernels.hpp describes.
  bool staged = false;
  bool copied = false;           ///< All data passes through scratch, as it does if it is staged.
  bool reads_runs = false;       ///< Fused buffers on the host need no scratch.
  std::size_t element_size = 1;  ///< In between.
  FoldKernel kernel = nullptr;   ///< Null for the user's function.
  Type fold_type{};              ///< The kernel's, as is the operator.
  Operator fold_op{};
  bool stream = false;  ///< The output is too large to stay in the caches.
  Lending lending = Lending::shared;
  Switch compress = Switch::off;
  bool quantizes = false;    ///< Its fp32 numbers leave the host as int8.
  double surveyed_rate = 0;  ///< Of a host's link, in bytes a second. Zero if it is unknown.
  std::size_t least_posting_bytes = SIZE_MAX;  ///< From this size, a message for several goes over the board.
  Workers workers;
  const FlatPlan* flat = nullptr;        ///< The plan's, if the data is fit for it.
  std::uint64_t longest_flat_share = 0;  ///< A shape with counts does not tell its shares' lengths.
  bool timed = false;                    ///< The binder is told when it is over.
  bool shadow = false;  ///< The candidate only shadows the call, and then the call is bound again.
  /// tutti's own collective. It runs in the call's place, and then the call is bound again.
  const Call* internal_call = nullptr;
  Clock::time_point* arrivals = nullptr;  ///< By step: where to note when each receive ends.
};

/// Chooses for a call when it reaches the head of its communicator's queue, under the engine's lock.
class Binder {
 public:
  explicit Binder(Settings settings) : settings_(std::move(settings)) {}
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;
  virtual ~Binder() = default;

  [[nodiscard]] const Settings& settings() const { return settings_; }
  /// The result must be run, and lasts until the next call. An Error refuses the call and leaves the
  /// communicator working.
  virtual const Binding& bind(const Call& call) = 0;
  /// The same, while the call before is still running. Null, with nothing changed, if the call needs more
  /// than a known plan: the tuner's attention, say.
  virtual const Binding* bind_early(const Call& /*call*/) { return nullptr; }
  /// Throws what `bind` would, if the settings name an algorithm that cannot serve. It needs no lock.
  virtual void check_rule(const Shape& /*shape*/) {}
  /// A timed call has had to wait for the program's own work.
  virtual void restart_clock() {}
  virtual void finish() = 0;

 private:
  Settings settings_;
};

using UserFunction = void (*)(const void* left, void* right, std::uint64_t count, void* context);

/// Where a communicator behaves like the library that it stands in for. See tutti_candidate.
struct MpiSemantics {
  [[nodiscard]] bool redirects(Operation operation) const {
    using enum Operation;
    return redirect != nullptr && is_one_of(operation, gather, gatherv, scatter, scatterv, alltoallv);
  }

  bool adds_no_waits = false;
  void* (*redirect)(void* context, int source, std::uint64_t count) = nullptr;
  void* context = nullptr;
};

struct Call {
  Shape shape;
  Binder* binder = nullptr;
  Rank peer = 0;  ///< Point-to-point; negative for any.
  int tag = 0;
  bool stands_by = false;  ///< Until it is matched, a message times out only while a thread blocks on it.
  double scale = 1;
  UserFunction function = nullptr;
  void* function_context = nullptr;
  bool needs_unlocking = false;     ///< The function may take long, or wait.
  DeviceContext* device = nullptr;  ///< Null for host memory.
  MpiSemantics mpi_semantics;

  /// `number` is a collective's in its communicator.
  [[nodiscard]] FlightRecorder::Entry recorder_entry(std::uint32_t context_id, std::uint32_t number) const {
    const bool collective = is_collective(shape.operation);
    return {shape.operation,
            shape.type,
            shape.op,
            FlightRecorder::Outcome::running,
            collective ? shape.root : peer,
            tag,
            context_id,
            collective ? shape.count : longest_share,
            number};
  }

  std::size_t buffers = 1;
  std::vector<Piece> pieces;  ///< By share, then by buffer. A point-to-point call has one share.
  std::uint64_t longest_share = 0;
  /// One side of a piece that is not one run. Its pointer is then the base of the layout.
  struct PieceLayout {
    const BufferLayout* layout = nullptr;
    std::uint64_t first = 0;
  };
  struct PieceLayouts {
    PieceLayout in;
    PieceLayout out;
  };
  std::vector<PieceLayouts> layouts;  ///< By share, if the shape is strided.
  /// Output that is zeroed at the end.
  std::vector<std::span<std::byte>> padding;

  [[nodiscard]] std::span<const Piece> pieces_of(int share) const {
    return std::span(pieces).subspan(static_cast<std::size_t>(share) * buffers, buffers);
  }
  /// Where ranks know only their own counts, their numbers of slices differ, and empty messages are left out.
  /// Those of the first slice show a mismatch, but make their receivers wait.
  [[nodiscard]] bool skips_empty_messages(std::uint64_t slice) const {
    return slice > 0 || mpi_semantics.adds_no_waits;
  }
  /// Both are for a strided shape.
  [[nodiscard]] Strided input_of(int share) const {
    return {const_cast<std::byte*>(pieces[share].in), layouts[share].in.layout, layouts[share].in.first};
  }
  [[nodiscard]] Strided output_of(int share) const {
    return {pieces[share].out, layouts[share].out.layout, layouts[share].out.first};
  }
  [[nodiscard]] std::uint64_t count_of(int share) const {
    return pieces_of(share).back().start + pieces_of(share).back().count;
  }
};

inline bool Binding::runs_flat(const Call& call) const {
  return flat != nullptr && call.longest_share <= longest_flat_share && call.device == nullptr &&
         !call.needs_unlocking;
}

}  // namespace tutti::core
