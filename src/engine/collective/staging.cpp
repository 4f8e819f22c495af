#include "engine/collective/staging.hpp"

#include <algorithm>

#include "engine/collective/runs.hpp"

namespace tutti::core {
namespace {

/// On average. For less, calling a kernel takes longer than two copies.
constexpr std::size_t shortest_run = 64;

/// Calls visit(piece, elements skipped in it, elements done before it, elements) for a run of a share.
void for_each_run(std::span<const Piece> pieces, std::uint64_t first, std::size_t count, auto visit) {
  std::size_t done = 0;
  for (const Piece* piece = piece_at(pieces, first); done < count; ++piece) {
    const std::uint64_t skipped = first + done - piece->start;
    const std::size_t length = std::min(piece->count - skipped, count - done);
    // The processor cannot guess where the next buffer lies.
    if (std::to_address(pieces.end()) - piece > 2) {
      __builtin_prefetch(piece[2].in);
      __builtin_prefetch(piece[2].out);
    }
    if (length > 0) visit(*piece, skipped, done, length);
    done += length;
  }
}

void copy_on(DeviceContext* device, const Binding& binding, std::byte* to, const std::byte* from,
             std::size_t elements) {
  const std::size_t bytes = elements * binding.element_size;
  device != nullptr ? device->copy(to, from, bytes) : binding.workers.copy(to, from, bytes);
}

Stages stages_of(const Call& call, const Role& role) {
  const int inputs = role.pattern == Pattern::scan     ? role.rank + 1
                     : role.pattern == Pattern::exscan ? role.rank
                                                       : role.ranks;
  return {call.shape.type, call.shape.op, call.scale, role.ranks, std::max(inputs, 1)};
}

}  // namespace

std::byte* Staging::take(Pool& pool, std::size_t bytes, int output_share, bool is_packed) {
  std::byte* data = device_ != nullptr ? device_->scratch().take(bytes).data() : pool.take(bytes);
  return buffers_.emplace_back(Buffer{data, bytes, output_share, is_packed}).data;
}

void Staging::pack_share(const Call& call, const Role& role, int share, std::uint64_t first,
                         std::size_t count, Pool& pool) {
  if (std::ssize(packed_) <= share) packed_.resize(role.shares());
  Piece& packed = packed_[share] = {nullptr, nullptr, first, count};
  if (count == 0) return;
  const std::size_t bytes = count * call.shape.element_size;
  const auto place = [&](Strided side, int output_share) -> std::byte* {
    side = side.after(first * call.shape.element_size);
    if (side.layout == nullptr) return side.base + side.first;
    if (is_strided_) return nullptr;
    std::byte* scratch = take(pool, bytes, output_share, true);
    if (output_share < 0) copy_packed({scratch}, side, bytes);
    return scratch;
  };
  if (role.has_input(share)) packed.in = place(call.input_of(share), -1);
  if (role.has_output(share)) packed.out = place(call.output_of(share), share);
}

void Staging::load_in_pieces(const Call& call, const Binding& binding, std::uint64_t first, Pool& pool) {
  const Role& role = binding.plan->flow.role;
  const Stages stages = stages_of(call, role);
  device_ = call.device;
  is_in_runs_ = binding.reads_runs && device_ == nullptr &&
                call.longest_share * binding.element_size >= call.buffers * shortest_run;
  is_strided_ = call.shape.strided && !binding.copied && !reduces(call.shape.operation);
  for (int share = 0; share < role.shares(); ++share) {
    const std::uint64_t total = call.count_of(share);
    const std::size_t count = std::min(total - std::min(first, total), binding.slice_elements);
    if (is_in_runs_) {
      views_[share] = {nullptr, nullptr, count};
      continue;
    }
    if (call.shape.strided) pack_share(call, role, share, first, count, pool);
    const Piece& piece = *piece_at(pieces_of(call, share), first);
    if (count == 0 || (!binding.copied && first + count <= piece.start + piece.count)) {
      views_[share] = direct_view(piece, binding, first);
      continue;
    }
    const std::size_t bytes = count * binding.element_size;
    std::byte* in = role.has_input(share) ? take(pool, bytes, -1) : nullptr;
    views_[share] = {in, role.has_output(share) ? take(pool, bytes, share) : nullptr, count};
    if (in == nullptr) continue;
    for_each_run(
        pieces_of(call, share), first, count,
        [&](const Piece& run, std::size_t skipped, std::size_t done, std::size_t length) {
          const std::byte* from = run.in + skipped * call.shape.element_size;
          std::byte* to = in + done * binding.element_size;
          if (!binding.staged) return copy_on(device_, binding, to, from, length);
          if (device_ != nullptr) return device_->prepare(stages, from, to, length);
          binding.workers.spread(length, binding.element_size, [&](std::size_t at, std::size_t part) {
            prepare(stages, from + at * call.shape.element_size, to + at * binding.element_size, part);
          });
        });
  }
}

void Staging::store(const Call& call, const Binding& binding, std::uint64_t first) {
  const Stages stages = stages_of(call, binding.plan->flow.role);
  // Backwards, since results that are converted go to their packed buffer first.
  for (std::size_t i = buffers_.size(); i > 0; --i) {
    const Buffer& buffer = buffers_[i - 1];
    if (buffer.output_share < 0) continue;
    if (buffer.is_packed) {
      copy_packed(call.output_of(buffer.output_share).after(first * call.shape.element_size), {buffer.data},
                  buffer.bytes);
      continue;
    }
    for_each_run(
        pieces_of(call, buffer.output_share), first, views_[buffer.output_share].count,
        [&](const Piece& run, std::size_t skipped, std::size_t done, std::size_t length) {
          const std::byte* from = buffer.data + done * binding.element_size;
          std::byte* to = run.out + skipped * call.shape.element_size;
          if (!binding.staged) return copy_on(device_, binding, to, from, length);
          if (device_ != nullptr) return device_->finish(stages, from, to, length);
          binding.workers.spread(length, binding.element_size, [&](std::size_t at, std::size_t part) {
            finish(stages, from + at * binding.element_size, to + at * call.shape.element_size, part);
          });
        });
  }
}

void Staging::release(Pool& pool) {
  for (const Buffer& buffer : buffers_)
    device_ != nullptr ? device_->scratch().give({buffer.data, buffer.bytes})
                       : pool.give(buffer.data, buffer.bytes);
  buffers_.clear();
}

}  // namespace tutti::core
