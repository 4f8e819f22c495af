#include "transport/tcp/send_log.hpp"

#include <algorithm>
#include <new>

#include "base/copy.hpp"

namespace tutti::core {

void SendLog::add_part(const std::byte* data, std::size_t capacity) {
  Part* part = new (pool_.take(sizeof(Part))) Part{nullptr, end_, data, 0, capacity};
  (last_ != nullptr ? last_->next : first_) = part;
  last_ = part;
}

void SendLog::extend_last(std::size_t bytes) {
  last_->size += bytes;
  end_ += bytes;
  if (first_unsent_ == nullptr) first_unsent_ = last_;
}

std::byte* SendLog::append(std::size_t bytes) {
  // Small frames share a buffer.
  constexpr std::size_t least_capacity = 4 * KiB;
  if (last_ == nullptr || last_->size + bytes > last_->capacity) {
    const std::size_t capacity = std::bit_ceil(std::max(bytes, least_capacity));
    add_part(pool_.take(capacity), capacity);
  }
  extend_last(bytes);
  return const_cast<std::byte*>(last_->data) + last_->size - bytes;
}

void SendLog::append_reference(Bytes bytes) {
  add_part(bytes.data(), 0);
  extend_last(bytes.size());
  if (first_reference_ == nullptr) first_reference_ = last_;
}

void SendLog::copy_references(std::uint64_t from, std::uint64_t to) {
  for (Part* part = first_reference_; part != nullptr && part->begin < to; part = part->next) {
    if (part->capacity != 0 || part->begin < from) continue;
    const std::uint64_t begin = std::max(part->begin, acknowledged_);
    const std::size_t size = part->end() - begin;
    std::byte* copy = pool_.take(size);
    copy_bytes(copy, part->data + (begin - part->begin), size);
    *part = {part->next, begin, copy, size, size};
  }
  while (first_reference_ != nullptr && first_reference_->capacity != 0)
    first_reference_ = first_reference_->next;
}

std::span<const iovec> SendLog::list_unsent(std::span<iovec> runs, std::size_t most) const {
  std::size_t count = 0;
  for (const Part* part = first_unsent_; part != nullptr && count < runs.size() && most > 0;
       part = part->next) {
    const std::size_t skipped = std::max(sent_, part->begin) - part->begin;
    const std::size_t bytes = std::min(part->size - skipped, most);
    runs[count++] = {const_cast<std::byte*>(part->data) + skipped, bytes};
    most -= bytes;
  }
  return runs.first(count);
}

void SendLog::note_sent(std::size_t bytes) {
  sent_ += bytes;
  while (first_unsent_ != nullptr && first_unsent_->end() <= sent_) first_unsent_ = first_unsent_->next;
}

void SendLog::acknowledge(std::uint64_t position) {
  acknowledged_ = position;
  while (first_ != nullptr && first_->end() <= position) {
    Part* part = std::exchange(first_, first_->next);
    if (part == first_reference_) first_reference_ = first_;
    if (part->capacity != 0) pool_.give(const_cast<std::byte*>(part->data), part->capacity);
    pool_.give(reinterpret_cast<std::byte*>(part), sizeof(Part));
  }
  if (first_ == nullptr) last_ = nullptr;
}

void SendLog::rewind() {
  sent_ = acknowledged_;
  first_unsent_ = first_;
}

}  // namespace tutti::core
