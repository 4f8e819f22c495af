// The calls that only move data. tutti gets them as bytes.
#include <algorithm>
#include <utility>

#include "checks.hpp"
#include "collectives.hpp"
#include "policy.hpp"

namespace tutti::mpi {
namespace {

/// tutti's trees differ from MPI's, and so in who waits for whom. On one host it uses none unless one is
/// named.
Reason why_mpi_moves(Call kind, const Mirror& mirror, std::uint64_t bytes) {
  const bool may_differ =
      kind == Call::Bcast ? bytes < eager_limit : kind >= Call::Gather && kind <= Call::Scatterv;
  if (!may_differ || policy.is_named(kind)) return Reason::none;
  return mirror.spans_hosts          ? Reason::between_hosts
         : policy.is_inherited(kind) ? Reason::inherited_rule
                                     : Reason::none;
}

class Movement {
 public:
  Movement(const Invocation& call, Mirror& mirror) : call_(call), mirror_(mirror), kind_(call.entry.call) {}

  int broadcast() {
    const Region whole = read_region(0, true);
    Buffer buffer(whole);
    Buffer nothing;
    root_ = static_cast<int>(call_.words[3]);
    bytes_ = whole.bytes;
    if (const Reason reason = why_not(buffer, nothing, bytes_ == 0); reason != Reason::none)
      return pass(call_, mirror_, reason);
    const bool in_place = mirror_.rank == root_;
    return in_place ? carry_out(buffer, nothing, Own::in_send) : carry_out(nothing, buffer, Own::apart);
  }

  /// Gather, scatter and allgather, and their forms with a count for each rank.
  int collect() {
    const auto [own, all, has_counts] = sides_of(kind_);
    const bool gathers = own == 0;
    const bool has_root = kind_ != Call::Allgather && kind_ != Call::Allgatherv;
    root_ = has_root ? static_cast<int>(call_.words[has_counts ? 7 : 6]) : 0;
    const bool has_all = !has_root || mirror_.rank == root_;
    bool in_place = has_all && call_.words[own] == pmpi.in_place;

    const Region own_region = in_place ? Region() : read_region(own, gathers);
    const Region whole = has_all && !has_counts ? read_region(all, !gathers, mirror_.size) : Region();
    Buffer own_side = in_place ? Buffer() : Buffer(own_region);
    Buffer all_side = !has_all     ? Buffer()
                      : has_counts ? Buffer(read_blocks(mirror_.received, all, !gathers))
                                   : Buffer(whole);
    const Region block = has_all ? all_side.block(mirror_.rank, mirror_.size) : own_region;
    bytes_ = block.bytes;
    // With upper bounds the two sides may differ in this, and each MPI goes by one.
    const bool by_block = in_place || (kind_ == Call::Gather && pmpi.abi == Abi::mpich);
    const auto is_empty = [](const Region& region) { return region.bytes == 0; };
    const bool empty = has_counts ? !has_root && std::ranges::all_of(mirror_.received.regions, is_empty)
                                  : is_empty(by_block ? block : own_region) || (!has_root && is_empty(block));
    if (const Reason reason = why_not(own_side, all_side, empty); reason != Reason::none)
      return pass(call_, mirror_, reason);
    if (kind_ == Call::Allgatherv && !policy.is_named(kind_) &&
        std::ranges::any_of(mirror_.received.regions, is_empty))
      return pass(call_, mirror_, Reason::empty_block);
    if (has_all && !in_place && checks.refuses_alias(call_, mirror_.rank))
      return pass(call_, mirror_, Reason::invalid);
    if (!in_place && own_region.bytes != bytes_) [[unlikely]] {
      gathers ? deliver(own_region, block) : deliver(block, own_region);
      own_side = Buffer();
      in_place = true;
    }
    return gathers ? carry_out(own_side, all_side, in_place ? Own::in_receive : Own::apart)
                   : carry_out(all_side, own_side, in_place ? Own::in_send : Own::apart);
  }

  int alltoall() {
    const bool in_place = call_.words[0] == pmpi.in_place;
    const Region input = in_place ? Region() : read_region(0, true, mirror_.size);
    const Region output = read_region(3, false, mirror_.size);
    Buffer send_side = in_place ? Buffer() : Buffer(input);
    Buffer receive_side(output);
    bytes_ = output.bytes / mirror_.size;
    if (const Reason reason = why_not(send_side, receive_side, bytes_ == 0); reason != Reason::none)
      return pass(call_, mirror_, reason);
    if (!in_place && (input.bytes != output.bytes || checks.refuses_alias(call_, mirror_.rank))) [[unlikely]]
      return pass(call_, mirror_, Reason::invalid);
    return carry_out(send_side, receive_side, in_place ? Own::all_in_receive : Own::apart);
  }

  int alltoallv() {
    const bool in_place = call_.words[0] == pmpi.in_place;
    Buffer send_side = in_place ? Buffer() : Buffer(read_blocks(mirror_.sent, 0, true));
    Buffer receive_side(read_blocks(mirror_.received, 4, false));
    if (const Reason reason = why_not(send_side, receive_side, false); reason != Reason::none)
      return pass(call_, mirror_, reason);
    if (in_place) return carry_out(send_side, receive_side, Own::all_in_receive);
    Region& sent = mirror_.sent.regions[mirror_.rank];
    Region& received = mirror_.received.regions[mirror_.rank];
    if (checks.refuses_alias(call_, mirror_.rank) ||
        (sent.bytes != received.bytes && checks.arguments && pmpi.abi == Abi::openmpi)) [[unlikely]]
      return pass(call_, mirror_, Reason::invalid);
    if (sent.bytes != received.bytes) [[unlikely]]
      deliver(std::exchange(sent, {}), std::exchange(received, {}));
    return carry_out(send_side, receive_side, Own::apart);
  }

  /// After a call on plain bytes, some of whose blocks were redirected.
  int finish_plainly() {
    const Region whole = read_region(3, false, kind_ == Call::Gather ? mirror_.size : 1);
    return finish(Buffer(whole));
  }

 private:
  /// Where the side that a call in place lacks is to be found.
  enum class Own : std::uint8_t { apart, in_send, in_receive, all_in_receive };

  /// Its size is negative if MPI would refuse it.
  [[nodiscard]] Datatype type_of(Word word, bool sends) const {
    const Datatype type = datatype_of(word);
    return type.committed || !Checks::needs_commit(call_, sends) ? type : Datatype();
  }

  /// From the three arguments at `first`: the buffer, the count of each block, and the type.
  [[nodiscard]] Region read_region(int first, bool sends, int blocks = 1) const {
    const Word address = call_.words[first];
    std::int64_t count = 0;
    if (__builtin_mul_overflow(call_.count(call_.words[first + 1]), blocks, &count) ||
        (address == pmpi.in_place && (count != 0 || pmpi.abi == Abi::openmpi))) {
      return {.bytes = -1};
    }
    if (count == 0 && !checks.needs_type_for_nothing(kind_)) return {};
    const Datatype type = type_of(call_.words[first + 2], sends);
    return type.size < 0 ? Region{.bytes = -1} : region_of(address, count, type);
  }

  /// From the four arguments at `first`: the buffer, counts, displacements, and type or types.
  Blocks& read_blocks(Blocks& blocks, int first, bool sends) const {
    const Word address = call_.words[first];
    const Word counts = call_.words[first + 1];
    const Word displacements = call_.words[first + 2];
    const Word types = call_.words[first + 3];
    const bool mixes = kind_ == Call::Alltoallw;
    blocks.regions.assign(mirror_.size, {.bytes = -1});
    if (counts == 0 || displacements == 0 || address == pmpi.in_place || (mixes && types == 0)) return blocks;
    Datatype type;
    for (int rank = 0; rank < mirror_.size; ++rank) {
      const std::int64_t count = call_.count_in(counts, rank);
      if (count != 0 || checks.needs_type_for_nothing(kind_)) {
        const Handle handle = mixes ? pmpi.handle_in(types, rank) : pmpi.handle(types);
        if (handle != type.handle) type = type_of(handle, sends);
        if (type.size < 0) break;
      }
      const auto displacement = static_cast<Word>(call_.count_in(displacements, rank));
      blocks.regions[rank] =
          region_of(address + displacement * static_cast<Word>(mixes ? 1 : type.extent), count, type);
    }
    return blocks;
  }

  [[nodiscard]] Reason why_not(const Buffer& one_side, const Buffer& other_side, bool empty) const {
    if (!one_side.is_valid() || !other_side.is_valid() || root_ < 0 || root_ >= mirror_.size) [[unlikely]]
      return Reason::invalid;
    return empty ? Reason::empty : why_mpi_moves(kind_, mirror_, bytes_);
  }

  /// A block whose two ends differ in size. As for a message, the receiver's count is an upper bound.
  [[gnu::cold]] void deliver(const Region& from, const Region& to) {
    if (!copy_region(from, to)) error_ = error_type;
    if (from.bytes > to.bytes) {
      error_ = pmpi.error_truncate;
      return;
    }
    warn_at_the_end(name_of(kind_) + (" on rank " + std::to_string(mirror_.rank)) + " had room for " +
                    std::to_string(to.bytes) + " bytes of a block, and got " + std::to_string(from.bytes) +
                    ". MPI requires the two to be equal; the rest of the room was left alone");
  }

  /// Empties the packed copy, and the blocks that were redirected.
  int finish(const Buffer& receive) {
    const std::vector<Redirected> redirected = std::exchange(mirror_.redirected, {});
    if (redirected.empty() && !receive.write()) error_ = error_type;
    const int blocks = redirected.empty() ? 0 : sides_of(kind_).own == 0 ? mirror_.size : 1;
    for (int index = 0; index < blocks; ++index) {
      const auto found =
          blocks == 1 ? redirected.begin() : std::ranges::find(redirected, index, &Redirected::source);
      if (found != redirected.end()) {
        deliver(
            region_of(reinterpret_cast<Word>(found->data.get()), found->bytes, predefined_type(pmpi.byte)),
            receive.block(index, blocks));
      } else if (!receive.write_block(index, blocks)) {
        error_ = error_type;
      }
    }
    return error_ == 0 ? 0 : raise(mirror_.handle, error_);
  }

  [[nodiscard]] std::byte* own_block(const Buffer& all) const {
    if (call_.entry.call == Call::Bcast || all.data() == nullptr) return all.data();
    return all.data() + (all.offsets() != nullptr ? all.offsets()[mirror_.rank] : bytes_ * mirror_.rank);
  }

  /// Fills the packed copies that there are. False if MPI refuses.
  [[nodiscard]] bool read(const Buffer& send, const Buffer& receive, Own own) const {
    return own == Own::in_receive ? receive.read_block(mirror_.rank, mirror_.size)
                                  : (own == Own::all_in_receive ? receive : send).read();
  }

  tutti_status attempt(const Buffer& send, const Buffer& receive, Own own) {
    const Buffer& input = own == Own::all_in_receive ? receive : send;
    const tutti_buffers buffers{own == Own::in_receive ? own_block(receive) : input.data(),
                                own == Own::in_send ? own_block(send) : receive.data(),
                                static_cast<std::uint64_t>(bytes_),
                                input.counts(),
                                input.offsets(),
                                receive.counts(),
                                receive.offsets()};
    return run(call_, mirror_,
               {sizeof(tutti_call), operation_of(call_.entry.call), TUTTI_UINT8, {}, root_, 0, &buffers, 1});
  }

  int carry_out(Buffer& send, Buffer& receive, Own own) {
    mirror_.ran_direct = false;
    tutti_status status = TUTTI_ERROR_ARGUMENT;
    // MPI forbids buffers that overlap, but few check, so programs that get away with it must here too.
    for (const bool copies : {false, true}) {
      if (!send.place(copies) || !receive.place(copies))
        return fail(call_, mirror_, TUTTI_ERROR_SYSTEM, "there is no memory for a packed copy of the data");
      if (!read(send, receive, own)) return pass(call_, mirror_, Reason::invalid);
      status = attempt(send, receive, own);
      if (status != TUTTI_ERROR_ARGUMENT || mirror_.ran_direct) break;
    }
    if (status != TUTTI_SUCCESS) return fail(call_, mirror_, status);
    return mirror_.ran_direct ? 0 : finish(receive);
  }

  const Invocation& call_;
  Mirror& mirror_;
  const Call kind_;
  int root_ = 0;
  std::int64_t bytes_ = 0;  ///< Of this rank's block.
  int error_ = 0;           ///< A class to raise once the other ranks have what they need.
};

[[gnu::noinline]] int finish_plainly(const Invocation& call, Mirror& mirror) {
  return Movement(call, mirror).finish_plainly();
}

[[gnu::noinline]] int move_in_general(const Invocation& call, Mirror& mirror) {
  Movement movement(call, mirror);
  switch (call.entry.call) {
    case Call::Bcast:
      return movement.broadcast();
    case Call::Alltoall:
      return movement.alltoall();
    case Call::Alltoallv:
    case Call::Alltoallw:
      return movement.alltoallv();
    default:
      return movement.collect();
  }
}

/// Zero unless the three arguments at `first` are a buffer of a predefined type, with an int's worth of
/// elements.
std::int64_t plain_bytes(const Invocation& call, int first) {
  const std::int64_t count = call.count(call.words[first + 1]);
  const bool is_buffer = call.words[first] != 0 && call.words[first] != pmpi.in_place;
  return is_buffer && count > 0 && count <= INT32_MAX
             ? count * std::max<std::int64_t>(predefined_type(call.words[first + 2]).size, 0)
             : 0;
}

/// The usual small calls, in a third of the instructions. It gives a count of zero for any other.
tutti_buffers read_plainly(const Invocation& call, const Mirror& mirror, int& root) {
  const Call kind = call.entry.call;
  auto* const first = reinterpret_cast<std::byte*>(call.words[0]);
  if (kind == Call::Bcast) {
    root = static_cast<int>(call.words[3]);
    return {first, first, static_cast<std::uint64_t>(plain_bytes(call, 0))};
  }
  const bool has_root = kind == Call::Gather || kind == Call::Scatter;
  if (!has_root && kind != Call::Allgather && kind != Call::Alltoall) return {};
  auto* const second = reinterpret_cast<std::byte*>(call.words[3]);
  root = has_root ? static_cast<int>(call.words[6]) : 0;
  const int own = kind == Call::Scatter ? 3 : 0;
  if (has_root && mirror.rank != root)
    return {first, second, static_cast<std::uint64_t>(plain_bytes(call, own))};
  const std::int64_t bytes = plain_bytes(call, 3 - own);
  if (call.words[0] == pmpi.in_place && own == 0 && bytes > 0)
    return {second + (kind == Call::Alltoall ? 0 : bytes * mirror.rank), second,
            static_cast<std::uint64_t>(bytes)};
  // tutti would take this for a call in place.
  const bool is_aliased =
      call.words[own] == call.words[3 - own] + (kind == Call::Alltoall ? 0 : bytes * mirror.rank);
  return {first, second,
          static_cast<std::uint64_t>(!is_aliased && bytes == plain_bytes(call, own) ? bytes : 0)};
}

}  // namespace

int move_data(const Invocation& call, Mirror& mirror) {
  int root = 0;
  const tutti_buffers buffers = read_plainly(call, mirror, root);
  if (buffers.count == 0 && call.entry.call != Call::Barrier) return move_in_general(call, mirror);
  if (const Reason reason = why_mpi_moves(call.entry.call, mirror, buffers.count); reason != Reason::none)
    return pass(call, mirror, reason);
  const tutti_status status =
      run(call, mirror,
          {sizeof(tutti_call), operation_of(call.entry.call), TUTTI_UINT8, {}, root, 0, &buffers, 1});
  if (status == TUTTI_SUCCESS) [[likely]]
    return mirror.redirected.empty() ? 0 : finish_plainly(call, mirror);
  return status == TUTTI_ERROR_ARGUMENT && !mirror.ran_direct ? move_in_general(call, mirror)
                                                              : fail(call, mirror, status);
}

}  // namespace tutti::mpi
