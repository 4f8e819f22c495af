#include "transport/shm/board.hpp"

#include <algorithm>

namespace tutti::core {

bool Board::is_free(Posting& posting) {
  while (!posting.readers.empty()) {
    const auto [link, ticket] = posting.readers.back();
    if (!link->done(ticket) && link->fault().empty()) return false;
    posting.readers.pop_back();
  }
  return !posting.pinned;
}

bool Board::set_up() {
  const std::size_t offset = segment_.offsets().board(segment_.self());
  if (!segment_.reserve(offset, postings_.size() * posting_size_)) {
    posting_size_ = 0;
    return false;
  }
  std::byte* memory = segment_.data() + offset;
  for (Posting& posting : postings_) {
    posting.data = std::exchange(memory, memory + posting_size_);
    posting.readers.reserve(static_cast<std::size_t>(segment_.offsets().ranks()));
  }
  return true;
}

Board::Posting* Board::take(std::size_t bytes, Turn turn) {
  if (bytes > posting_size_ || (postings_.front().data == nullptr && !set_up())) return nullptr;
  auto* const posting = std::ranges::find_if(postings_, is_free);
  if (posting == postings_.end()) return nullptr;
  posting->pinned = true;
  posting->turn = turn;
  return posting;
}

bool Board::is_held_before(std::size_t bytes, Turn turn) const {
  return bytes <= posting_size_ && std::ranges::any_of(postings_, [&](const Posting& posting) {
           return posting.turn.series == turn.series && posting.turn.number < turn.number;
         });
}

}  // namespace tutti::core
