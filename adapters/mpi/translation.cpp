#include "translation.hpp"

#include <algorithm>

#include "diagnostics.hpp"
#include "operations.hpp"
#include "policy.hpp"

namespace tutti::mpi {

void Translation::reset(const Entry& given, int own_rank, int all_ranks) {
  record.clear();
  entry = &given;
  rank = own_rank;
  ranks = all_ranks;
  call = {sizeof call, operation_of(given.call), TUTTI_UINT8, {}, 0, 0, &buffers, 1};
  buffers = {};
  send.clear();
  receive.clear();
  own = Own::apart;
  copies_output = false;
  agreed_bytes = 0;
  uneven_block.reset();
  op = {};
  derived_types.clear();
}

/// As in a halo, whose ghost cells lie round what is sent. tutti cannot tell that from an overlap.
bool Translation::sides_interleave() const {
  if (own != Own::apart || !send.interleaves(receive)) return false;
  const bool reduces_in_place = is_reduction(entry->call) &&
                                send.regions[0].address == receive.regions[0].address &&
                                send.regions[0].count == receive.regions[0].count;
  return !reduces_in_place;
}

bool Translation::describe_function() {
  const Datatype& type = send.regions[0].type;
  options_.function = op.function;
  options_.element_size = type.size * width;
  options_.commutative = 1;
  // With several threads, the program's operator may wait for one that is waiting for tutti.
  options_.function_is_brief = op.programs == 0 || policy.has_one_thread ? 1 : 0;
  if (op.programs == 0) return true;
  pmpi.Op_commutative(op.programs, &options_.commutative);
  options_.function_context = &program_operator_;
  return program_operator_.prepare(op.programs, type, width);
}

const char* Translation::place(bool copies) {
  constexpr const char* no_memory = "there is no memory for a packed copy of the data";
  if (!send.is_readable() || !receive.is_readable())
    return "a datatype is nested over 1,000 deep, and its block has over 2 GiB or shares a neighbour with "
           "another";
  if (!send.place(copies || sides_interleave()) || !receive.place(copies || copies_output)) return no_memory;
  const bool is_whole = entry->call == Call::Bcast;
  const Side input = own == Own::in_receive       ? receive.side_of_block(rank, ranks)
                     : own == Own::all_in_receive ? receive.side()
                                                  : send.side();
  const Side output = own != Own::in_send ? receive.side()
                      : is_whole          ? input
                                          : send.side_of_block(rank, ranks);
  buffers.send = input.data;
  buffers.receive = output.data;
  if (!is_reduction(entry->call)) buffers.send_counts = input.counts;
  buffers.send_offsets = input.offsets;
  buffers.receive_counts = output.counts;
  buffers.receive_offsets = output.offsets;

  // Without options, tutti recognises a call that it has seen sooner.
  const bool may_redirect = entry->style != Style::blocking && !is_reduction(entry->call);
  call.options = nullptr;
  if (!may_redirect && op.function == nullptr && input.layouts == nullptr && output.layouts == nullptr)
    return nullptr;
  options_ = {.size = sizeof options_,
              .send_layouts = input.layouts,
              .receive_layouts = output.layouts,
              .redirect_context = this};
  call.options = &options_;
  return op.function == nullptr || describe_function() ? nullptr : no_memory;
}

void Translation::load() {
  error_ = 0;
  if (uneven_block) [[unlikely]]
    deliver(uneven_block->first, uneven_block->second);
  own == Own::in_receive ? receive.pack_block(rank, ranks)
                         : (own == Own::all_in_receive ? receive : send).pack();
}

/// A block whose two ends differ in size. As for a message, the receiver's count is an upper bound.
[[gnu::cold]] void Translation::deliver(const Region& from, const Region& to) {
  // Of joined blocks, nothing says which one is short.
  const bool is_joined = to.bytes > 0 && to.type.handle == 0;
  if (!is_joined && !copy_region(from, to)) error_ = pmpi.error_other;
  if (from.bytes > to.bytes || is_joined) {
    error_ = pmpi.error_truncate;
    return;
  }
  warn_at_the_end(entry->title() + (" on rank " + std::to_string(rank)) + " had room for " +
                  std::to_string(to.bytes) + " bytes of a block, and got " + std::to_string(from.bytes) +
                  ". MPI requires the two to be equal; the rest of the room was left alone");
}

int Translation::store() {
  if (redirected.empty()) [[likely]] {
    receive.unpack();
    return error_;
  }
  const int blocks = sides_of(entry->call).own == 0 ? ranks : 1;
  for (int index = 0; index < blocks; ++index) {
    const auto found =
        blocks == 1 ? redirected.begin() : std::ranges::find(redirected, index, &Redirected::source);
    if (found == redirected.end()) {
      receive.unpack_block(index, blocks);
    } else {
      deliver(region_of(reinterpret_cast<Word>(found->data.get()), found->bytes, predefined_type(pmpi.byte)),
              receive.block(index, blocks));
    }
  }
  redirected.clear();
  return error_;
}

void Translation::trim() {
  if (send.trim()) record.forget();
  if (receive.trim()) record.forget();
  if (program_operator_.trim()) record.forget();
}

}  // namespace tutti::mpi
