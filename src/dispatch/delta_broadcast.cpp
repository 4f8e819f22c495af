#include "dispatch/delta_broadcast.hpp"

#include <numeric>

#include "base/copy.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t block_bytes = most_raw_bytes;
/// Bounds the memory for patches, and how long the engine hears nothing.
constexpr std::uint64_t segment_bytes = 256 * MiB;
/// For less, the two further collectives take longer than the bytes.
constexpr std::uint64_t least_delta_bytes = 32 * KiB;
/// A hash and its complement: their maxima over the ranks match only if all ranks have the same.
constexpr std::size_t words_per_block = 4;

void exclusive_or(Bytes left, Bytes right, std::byte* out) {
  std::ranges::transform(left, right, out, std::bit_xor());
}

}  // namespace

bool DeltaBroadcast::serves(const Shape& shape) const {
  return shape.operation == Operation::broadcast && shape.group_size == 0 && planner_.layout().hosts() > 1 &&
         shape.count * shape.element_size >= least_delta_bytes;
}

std::size_t DeltaBroadcast::block_count() const {
  return (std::min(total_bytes() - offset_, segment_bytes) + block_bytes - 1) / block_bytes;
}

std::span<std::byte> DeltaBroadcast::block(std::size_t index) const {
  const Piece& piece = call_->pieces.front();
  const std::uint64_t start = offset_ + index * block_bytes;
  return {(is_root() ? const_cast<std::byte*>(piece.in) : piece.out) + start,
          std::min(total_bytes() - start, block_bytes)};
}

const Binding* DeltaBroadcast::next(const Call& call, const Settings& settings, Signature cause,
                                    const Model* model) {
  if (step_ == Step::declined) return nullptr;
  if (step_ == Step::done) {
    reset();
    if (!nothing_.plan) {
      const Layout& layout = planner_.layout();
      Schedule empty({Pattern::barrier, layout.ranks(), planner_.rank()}, layout);
      nothing_ = {.plan = std::make_shared<const Plan>(Flow(empty, true), layout, planner_.rank()),
                  .slice_elements = Signature::max_count};
    }
    nothing_.signature = cause;
    return &nothing_;
  }
  call_ = &call;
  if (step_ == Step::hashes) {
    show_hashes();
    return &calls_.agree(hashes_, cause, model);
  }
  if (step_ == Step::sizes) {
    sizes_.assign(block_count(), 0);
    for (std::size_t index = 0; is_root() && index < sizes_.size(); ++index)
      sizes_[index] = make_patch(index, settings);
    return &calls_.agree(sizes_, cause, model);
  }
  return &calls_.broadcast(prepare_message(), call.shape.root, settings, cause);
}

void DeltaBroadcast::finish() {
  if (step_ == Step::hashes) {
    step_ = hashes_.back() != 0 ? Step::declined : Step::sizes;
  } else if (step_ == Step::sizes) {
    step_ = Step::data;
  } else {
    if (!is_root() && !patches_.empty()) apply_patches();
    patches_.clear();
    offset_ += segment_bytes;
    step_ = offset_ < total_bytes() ? Step::hashes : Step::done;
  }
  if (step_ == Step::done) {
    const Piece& piece = call_->pieces.front();
    if (is_root() && piece.out != nullptr && piece.out != piece.in)
      copy_bytes(piece.out, piece.in, total_bytes());
    ++record_.delta.calls;
    record_.delta.bytes += total_bytes();
    record_.delta.kept = snapshots_.bytes();
    offset_ = 0;
    patches_.shrink_to_fit();
  }
  call_ = nullptr;
}

void DeltaBroadcast::show_hashes() {
  // The last word says whether some rank cannot take part.
  hashes_.assign(words_per_block * block_count() + 1, 0);
  if (call_->device != nullptr || call_->buffers > 1 || call_->shape.strided) {
    warn_once("delta", "delta=on: sending a broadcast whole, since it is not in one run of host memory");
    hashes_.back() = 1;
    return;
  }
  for (std::size_t index = 0; !is_root() && index < block_count(); ++index) {
    const auto [low, high] = hash_of(block(index));
    std::ranges::copy(std::array{low, high, ~low, ~high}, &hashes_[words_per_block * index]);
  }
}

std::optional<Hash> DeltaBroadcast::hash_held(std::size_t index) const {
  const auto words = std::span(hashes_).subspan(words_per_block * index);
  return words[0] == ~words[2] && words[1] == ~words[3] ? std::optional(Hash{words[0], words[1]})
                                                        : std::nullopt;
}

std::size_t DeltaBroadcast::make_patch(std::size_t index, const Settings& settings) {
  const Bytes now = block(index);
  const Hash hash = hash_of(now);
  const std::optional<Hash> held = hash_held(index);
  std::size_t size = held == hash ? 0 : now.size();
  if (const Bytes old = held && size > 0 ? snapshots_.find(*held) : Bytes(); old.size() == now.size()) {
    difference_.resize(now.size());
    exclusive_or(old, now, difference_.data());
    const std::size_t content = size_of(call_->shape.content());
    const int element_size = content > 1 ? static_cast<int>(content) : guess_element_size(now);
    const std::size_t start = patches_.size();
    // With less gain, the lossless codecs do as well on the whole block.
    patches_.resize(start + now.size() / 3 * 2);
    const std::size_t patch =
        coder_.encode(difference_, element_size, hash_of(difference_), std::span(patches_).subspan(start));
    patches_.resize(start + patch);
    if (patch > 0) size = patch;
  }
  if (!snapshots_.replace(held, hash, now, settings.delta_memory)) {
    warn_once("delta_memory",
              fmt::format("delta=on: the root's copies have reached {}, so some blocks may travel whole",
                          settings.as_given("delta_memory")));
  }
  return size;
}

std::span<std::byte> DeltaBroadcast::prepare_message() {
  for (std::size_t index = 0; index < sizes_.size(); ++index) {
    if (sizes_[index] > block(index).size())
      fail(Status::peer, "the root of a broadcast has announced a patch that is too long");
  }
  const std::uint64_t bytes = std::reduce(sizes_.begin(), sizes_.end());
  record_.delta.sent += bytes;
  if (bytes == std::min(total_bytes() - offset_, segment_bytes)) return {block(0).data(), bytes};
  patches_.reserve(bytes);
  for (std::size_t index = 0; is_root() && index < sizes_.size(); ++index) {
    if (const Bytes own = block(index); is_whole(index))
      patches_.insert(patches_.end(), own.begin(), own.end());
  }
  patches_.resize(bytes);
  return patches_;
}

void DeltaBroadcast::apply_patches() {
  Bytes rest = patches_;
  for (std::size_t index = 0; index < sizes_.size(); ++index) {
    const std::span<std::byte> own = block(index);
    if (sizes_[index] == 0 || is_whole(index)) continue;
    difference_.resize(own.size());
    if (!coder_.decode(rest.first(sizes_[index]), difference_))
      fail(Status::peer, "a patch of a broadcast has arrived damaged");
    exclusive_or(own, difference_, own.data());
    rest = rest.subspan(sizes_[index]);
  }
  for (std::size_t index = 0; index < sizes_.size(); ++index) {
    if (!is_whole(index)) continue;
    std::ranges::copy(rest.first(sizes_[index]), block(index).begin());
    rest = rest.subspan(sizes_[index]);
  }
}

}  // namespace tutti::core
