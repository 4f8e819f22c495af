// The calls that only move data. tutti gets them as bytes.
#include <algorithm>

#include "collectives.hpp"

namespace tutti::mpi {
namespace {

class Movement {
 public:
  Movement(const Invocation& call, Twin& twin) : call_(call), twin_(twin) {}

  int broadcast() {
    const auto [data, count, type, root] = call_.first<4>();
    const Region whole = region_of(data, call_.count(count), type);
    Buffer buffer(whole);
    Buffer nothing;
    root_ = static_cast<int>(root);
    bytes_ = whole.bytes;
    const bool in_place = twin_.rank == root_;
    return in_place ? carry_out(buffer, nothing, Own::in_send) : carry_out(nothing, buffer, Own::apart);
  }

  /// Gather, scatter and allgather, and their forms with a count for each rank.
  int collect() {
    const auto& words = call_.words;
    const Call kind = call_.entry.call;
    const bool gathers = kind != Call::Scatter && kind != Call::Scatterv;
    const bool has_counts = kind == Call::Gatherv || kind == Call::Scatterv || kind == Call::Allgatherv;
    const bool has_root = kind != Call::Allgather && kind != Call::Allgatherv;
    // Where the arguments start for the side with the rank's own block, and for the side with all.
    const int own = gathers ? 0 : has_counts ? 4 : 3;
    const int all = gathers ? 3 : 0;
    root_ = has_root ? static_cast<int>(words[has_counts ? 7 : 6]) : 0;
    const bool has_all = !has_root || twin_.rank == root_;
    const bool in_place = has_all && words[own] == beneath.in_place;
    may_skip_ = !has_counts;

    const Region own_region =
        in_place ? Region() : region_of(words[own], call_.count(words[own + 1]), words[own + 2]);
    const Region whole =
        has_all && !has_counts ? even_blocks(words[all], words[all + 1], words[all + 2]) : Region();
    Buffer own_side = in_place ? Buffer() : Buffer(own_region);
    Buffer all_side = !has_all     ? Buffer()
                      : has_counts ? Buffer(read_blocks(twin_.received, all))
                                   : Buffer(whole);
    bytes_ = !has_all     ? own_region.bytes
             : has_counts ? twin_.received.regions[twin_.rank].bytes
                          : whole.bytes / twin_.size;
    if (!in_place && own_region.bytes != bytes_ && own_side.is_valid() && all_side.is_valid()) [[unlikely]]
      return refuse_sizes(own_region.bytes);
    return gathers ? carry_out(own_side, all_side, in_place ? Own::in_receive : Own::apart)
                   : carry_out(all_side, own_side, in_place ? Own::in_send : Own::apart);
  }

  int alltoall() {
    const auto [send, send_count, send_type, receive, receive_count, receive_type] = call_.first<6>();
    const bool in_place = send == beneath.in_place;
    const Region input = in_place ? Region() : even_blocks(send, send_count, send_type);
    const Region output = even_blocks(receive, receive_count, receive_type);
    Buffer send_side = in_place ? Buffer() : Buffer(input);
    Buffer receive_side(output);
    bytes_ = output.bytes / twin_.size;
    if (!in_place && input.bytes != output.bytes && input.bytes >= 0 && output.bytes >= 0) [[unlikely]]
      return refuse_sizes(input.bytes / twin_.size);
    return carry_out(send_side, receive_side, in_place ? Own::all_in_receive : Own::apart);
  }

  int alltoallv() {
    const bool in_place = call_.words[0] == beneath.in_place;
    may_skip_ = false;
    Buffer send_side = in_place ? Buffer() : Buffer(read_blocks(twin_.sent, 0));
    Buffer receive_side(read_blocks(twin_.received, 4));
    return carry_out(send_side, receive_side, in_place ? Own::all_in_receive : Own::apart);
  }

 private:
  /// Where the side that a call in place lacks is to be found.
  enum class Own : std::uint8_t { apart, in_send, in_receive, all_in_receive };

  [[nodiscard]] Region even_blocks(Word address, Word count, Word type) const {
    std::int64_t total = 0;
    return region_of(address, __builtin_mul_overflow(call_.count(count), twin_.size, &total) ? -1 : total,
                     type);
  }

  /// From the four arguments at `first`: the buffer, counts, displacements, and type or types.
  Blocks& read_blocks(Blocks& blocks, int first) const {
    const Word address = call_.words[first];
    const Word counts = call_.words[first + 1];
    const Word displacements = call_.words[first + 2];
    const Word types = call_.words[first + 3];
    const bool mixes = call_.entry.call == Call::Alltoallw;
    blocks.regions.assign(twin_.size, {.bytes = -1});
    if (counts == 0 || displacements == 0 || address == beneath.in_place || (mixes && types == 0))
      return blocks;
    Datatype type;
    for (int rank = 0; rank < twin_.size; ++rank) {
      const std::int64_t count = call_.count_in(counts, rank);
      if (count != 0 && (mixes || type.handle == 0))
        type = datatype_of(mixes ? beneath.handle_in(types, rank) : types);
      const auto displacement = static_cast<Word>(call_.count_in(displacements, rank));
      blocks.regions[rank] =
          region_of(address + displacement * static_cast<Word>(mixes ? 1 : type.extent), count, type);
    }
    return blocks;
  }

  [[gnu::cold]] int refuse_sizes(std::int64_t own_bytes) {
    const std::string why = "the rank's own block has " + std::to_string(own_bytes) +
                            " bytes on one side of the call and " + std::to_string(bytes_) +
                            " on the other, where MPI requires them to be equal";
    return fail(call_, twin_, TUTTI_ERROR_ARGUMENT, why.c_str());
  }

  [[nodiscard]] std::byte* own_block(const Buffer& all) const {
    if (call_.entry.call == Call::Bcast || all.data() == nullptr) return all.data();
    return all.data() + (all.offsets() != nullptr ? all.offsets()[twin_.rank] : bytes_ * twin_.rank);
  }

  /// Fills the packed copies that there are. False if MPI refuses.
  [[nodiscard]] bool read(const Buffer& send, const Buffer& receive, Own own) const {
    return own == Own::in_receive ? receive.read_block(twin_.rank, twin_.size)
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
    return run(call_, twin_,
               {sizeof(tutti_call), operation_of(call_.entry.call), TUTTI_UINT8, {}, root_, 0, &buffers, 1});
  }

  int carry_out(Buffer& send, Buffer& receive, Own own) {
    if (!send.is_valid() || !receive.is_valid() || root_ < 0 || root_ >= twin_.size) [[unlikely]]
      return pass(call_, Reason::invalid);
    if (bytes_ == 0 && may_skip_) return pass(call_, Reason::empty);
    tutti_status status = TUTTI_ERROR_ARGUMENT;
    // MPI forbids buffers that overlap, but few check, so programs that get away with it must here too.
    for (const bool copies : {false, true}) {
      if (!send.place(copies) || !receive.place(copies))
        return fail(call_, twin_, TUTTI_ERROR_SYSTEM, "there is no memory for a packed copy of the data");
      if (!read(send, receive, own)) return pass(call_, Reason::invalid);
      status = attempt(send, receive, own);
      if (status != TUTTI_ERROR_ARGUMENT) break;
    }
    if (status != TUTTI_SUCCESS) return fail(call_, twin_, status);
    if (twin_.ran_direct || receive.write()) return twin_.direct_code;
    return fail(call_, twin_, TUTTI_ERROR_SYSTEM,
                "MPI cannot unpack into the receiving datatype; has it been committed?");
  }

  const Invocation& call_;
  Twin& twin_;
  int root_ = 0;
  std::int64_t bytes_ = 0;  ///< Of this rank's block.
  bool may_skip_ = true;    ///< If this rank's block is empty, so are all.
};

[[gnu::noinline]] int move_in_general(const Invocation& call, Twin& twin) {
  Movement movement(call, twin);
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
  const bool is_buffer = call.words[first] != 0 && call.words[first] != beneath.in_place;
  return is_buffer && count > 0 && count <= INT32_MAX
             ? count * std::max<std::int64_t>(predefined_type(call.words[first + 2]).size, 0)
             : 0;
}

/// The usual small calls, in a third of the instructions. It gives a count of zero for any other.
tutti_buffers read_plainly(const Invocation& call, const Twin& twin, int& root) {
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
  if (has_root && twin.rank != root)
    return {first, second, static_cast<std::uint64_t>(plain_bytes(call, own))};
  const std::int64_t bytes = plain_bytes(call, 3 - own);
  if (call.words[0] == beneath.in_place && own == 0 && bytes > 0)
    return {second + (kind == Call::Alltoall ? 0 : bytes * twin.rank), second,
            static_cast<std::uint64_t>(bytes)};
  return {first, second, static_cast<std::uint64_t>(bytes == plain_bytes(call, own) ? bytes : 0)};
}

}  // namespace

int move_data(const Invocation& call, Twin& twin) {
  int root = 0;
  const tutti_buffers buffers = read_plainly(call, twin, root);
  if (buffers.count == 0 && call.entry.call != Call::Barrier) return move_in_general(call, twin);
  const tutti_status status = run(
      call, twin, {sizeof(tutti_call), operation_of(call.entry.call), TUTTI_UINT8, {}, root, 0, &buffers, 1});
  if (status == TUTTI_SUCCESS) [[likely]]
    return twin.direct_code;
  return status == TUTTI_ERROR_ARGUMENT ? move_in_general(call, twin) : fail(call, twin, status);
}

}  // namespace tutti::mpi
