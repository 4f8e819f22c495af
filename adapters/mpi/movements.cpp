// The calls that only move data. tutti gets them as bytes.
#include <algorithm>
#include <utility>

#include "checks.hpp"
#include "collectives.hpp"
#include "policy.hpp"
#include "regions.hpp"

namespace tutti::mpi {
namespace {

/// tutti's trees differ from MPI's, and so in who waits for whom. On one host it uses none unless one is
/// named.
Reason why_mpi_moves(Call kind, const Mirror& mirror, std::uint64_t bytes) {
  const bool may_differ =
      kind == Call::Bcast ? is_small(bytes) : kind >= Call::Gather && kind <= Call::Scatterv;
  if (!may_differ || policy.is_named(kind)) return Reason::none;
  return mirror.spans_hosts          ? Reason::between_hosts
         : policy.is_inherited(kind) ? Reason::inherited_rule
                                     : Reason::none;
}

class Movement {
 public:
  Movement(const Invocation& call, const Mirror& mirror, Translation& translation)
      : call_(call), mirror_(mirror), kind_(call.entry.call), to_(translation), reader_(call, translation) {}

  Reason broadcast() {
    to_.call.rank = static_cast<int>(call_.words[3]);
    const bool is_root = mirror_.rank == to_.call.rank;
    const Region whole = reader_.whole(0, true);
    (is_root ? to_.send : to_.receive).set(whole);
    to_.own = is_root ? Own::in_send : Own::apart;
    to_.buffers.count = to_.agreed_bytes = whole.bytes;
    return why_not(whole.bytes == 0);
  }

  /// Gather, scatter and allgather, and their forms with a count for each rank.
  Reason collect() {
    const auto [own, all, has_counts] = sides_of(kind_);
    const bool gathers = own == 0;
    const bool has_root = kind_ != Call::Allgather && kind_ != Call::Allgatherv;
    to_.call.rank = has_root ? static_cast<int>(call_.words[has_counts ? 7 : 6]) : 0;
    const bool has_all = !has_root || mirror_.rank == to_.call.rank;
    bool in_place = has_all && call_.words[own] == pmpi.in_place;

    Buffer& own_side = gathers ? to_.send : to_.receive;
    Buffer& all_side = gathers ? to_.receive : to_.send;
    const Region own_region = in_place ? Region() : reader_.whole(own, gathers);
    if (!in_place) own_side.set(own_region);
    if (has_all && has_counts) reader_.blocks(all_side.set_blocks(), mirror_.size, all, !gathers);
    if (has_all && !has_counts) all_side.set(reader_.whole(all, !gathers, mirror_.size));
    const Region block = has_all ? all_side.block(mirror_.rank, mirror_.size) : own_region;
    to_.buffers.count = block.bytes;
    for (const Region& region : all_side.regions) to_.agreed_bytes += has_root ? 0 : region.bytes;
    // With upper bounds the two sides may differ in this, and each MPI goes by one.
    const bool by_block = in_place || (kind_ == Call::Gather && pmpi.vendor == Vendor::mpich);
    const auto is_empty = [](const Region& region) { return region.bytes == 0; };
    const bool empty = has_counts ? !has_root && std::ranges::all_of(all_side.regions, is_empty)
                                  : is_empty(by_block ? block : own_region) || (!has_root && is_empty(block));
    if (const Reason reason = why_not(empty); reason != Reason::none) return reason;
    if (kind_ == Call::Allgatherv && !policy.is_named(kind_) &&
        std::ranges::any_of(all_side.regions, is_empty))
      return Reason::empty_block;
    if (has_all && !in_place && checks.refuses_alias(call_, mirror_.rank)) return Reason::invalid;
    if (!in_place && own_region.bytes != block.bytes) [[unlikely]] {
      to_.uneven_block = gathers ? std::pair(own_region, block) : std::pair(block, own_region);
      own_side.clear();
      in_place = true;
    }
    to_.own = !in_place ? Own::apart : gathers ? Own::in_receive : Own::in_send;
    return Reason::none;
  }

  Reason alltoall() {
    const bool in_place = call_.words[0] == pmpi.in_place;
    if (!in_place) to_.send.set(reader_.whole(0, true, mirror_.size));
    to_.receive.set(reader_.whole(3, false, mirror_.size));
    const std::int64_t bytes = to_.receive.regions[0].bytes;
    to_.agreed_bytes = bytes;
    to_.buffers.count = bytes / mirror_.size;
    to_.own = in_place ? Own::all_in_receive : Own::apart;
    if (const Reason reason = why_not(bytes == 0); reason != Reason::none || in_place) return reason;
    return to_.send.regions[0].bytes != bytes || checks.refuses_alias(call_, mirror_.rank) ? Reason::invalid
                                                                                           : Reason::none;
  }

  Reason alltoallv() {
    const bool in_place = call_.words[0] == pmpi.in_place;
    if (!in_place) reader_.blocks(to_.send.set_blocks(), mirror_.size, 0, true);
    reader_.blocks(to_.receive.set_blocks(), mirror_.size, 4, false);
    to_.own = in_place ? Own::all_in_receive : Own::apart;
    if (const Reason reason = why_not(false); reason != Reason::none || in_place) return reason;
    Region& sent = to_.send.regions[mirror_.rank];
    Region& received = to_.receive.regions[mirror_.rank];
    if (checks.refuses_alias(call_, mirror_.rank) ||
        (sent.bytes != received.bytes && checks.arguments && pmpi.vendor == Vendor::openmpi)) [[unlikely]]
      return Reason::invalid;
    if (sent.bytes != received.bytes) [[unlikely]]
      to_.uneven_block = {std::exchange(sent, {}), std::exchange(received, {})};
    return Reason::none;
  }

 private:
  using Own = Translation::Own;

  [[nodiscard]] Reason why_not(bool empty) const {
    if (!to_.send.is_valid() || !to_.receive.is_valid() || to_.call.rank < 0 || to_.call.rank >= mirror_.size)
        [[unlikely]]
      return Reason::invalid;
    return empty ? Reason::empty : why_mpi_moves(kind_, mirror_, to_.buffers.count);
  }

  const Invocation& call_;
  const Mirror& mirror_;
  const Call kind_;
  Translation& to_;
  RegionReader reader_;
};

/// After a call on plain bytes, some of whose blocks were redirected.
[[gnu::noinline]] int finish_plainly(const Invocation& call, Mirror& mirror) {
  Translation& translation = mirror.blocking;
  translation.reset(call.entry, mirror.rank, mirror.size);
  const int blocks = call.entry.call == Call::Gather ? mirror.size : 1;
  translation.receive.set(RegionReader(call, translation).whole(3, false, blocks));
  // The bytes are one run, so this cannot fail.
  static_cast<void>(translation.place(false));
  translation.load();
  const int error = translation.store();
  return error == 0 ? 0 : raise(mirror.handle, error);
}

/// Zero unless the three arguments at `first` are a buffer of a contiguous, predefined type, with an int's
/// worth of elements.
std::int64_t plain_bytes(const Invocation& call, int first) {
  const std::int64_t count = call.count(call.words[first + 1]);
  const bool is_buffer = call.words[first] != 0 && call.words[first] != pmpi.in_place;
  const Datatype& type = predefined_type(call.words[first + 2]);
  return is_buffer && count > 0 && count <= INT32_MAX && type.is_contiguous() ? count * type.size : 0;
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

Reason translate_movement(const Invocation& call, const Mirror& mirror, Translation& translation) {
  Movement movement(call, mirror, translation);
  switch (call.entry.call) {
    case Call::Barrier:
      return Reason::none;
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

bool copy_on_one_rank(const Invocation& call, Mirror& mirror) {
  Translation& translation = mirror.blocking;
  if (translate(call, mirror, translation) != Reason::none || translation.own != Translation::Own::apart)
    return false;
  const Region& from = translation.send.regions[0];
  const Region& to = translation.receive.regions[0];
  return !(from.is_run() && to.is_run()) && !from.needs_mpi() && !to.needs_mpi() &&
         !translation.send.interleaves(translation.receive) &&
         core.layout_copy(to.start(), to.layout(), from.start(), from.layout(), to.bytes) == TUTTI_SUCCESS;
}

int move_data(const Invocation& call, Mirror& mirror) {
  int root = 0;
  const tutti_buffers buffers = read_plainly(call, mirror, root);
  if (buffers.count == 0 && call.entry.call != Call::Barrier) return run_in_general(call, mirror);
  if (const Reason reason = why_mpi_moves(call.entry.call, mirror, buffers.count); reason != Reason::none)
    return pass(call, mirror, reason);
  const tutti_status status =
      run(call, mirror,
          {sizeof(tutti_call), operation_of(call.entry.call), TUTTI_UINT8, {}, root, 0, &buffers, 1});
  if (status == TUTTI_SUCCESS) [[likely]]
    return mirror.blocking.redirected.empty() ? 0 : finish_plainly(call, mirror);
  return status == TUTTI_ERROR_ARGUMENT && !mirror.blocking.ran_direct ? run_in_general(call, mirror)
                                                                       : fail(call, mirror, status);
}

}  // namespace tutti::mpi
