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

bool Board::reserve(Posting& posting, std::size_t bytes) {
  const std::size_t offset =
      segment_.offsets().board(segment_.self()) + (&posting - postings_.data()) * posting_limit;
  if (!segment_.reserve(offset, bytes)) {
    largest_ = 0;
    return false;
  }
  posting.data = segment_.data() + offset;
  posting.reserved = bytes;
  for (Posting& each : postings_) each.readers.reserve(static_cast<std::size_t>(segment_.offsets().ranks()));
  return true;
}

Board::Posting* Board::take(std::size_t bytes, Turn turn) {
  if (bytes > largest_) return nullptr;
  auto* const posting = std::ranges::find_if(postings_, is_free);
  if (posting == postings_.end() || (bytes > posting->reserved && !reserve(*posting, std::bit_ceil(bytes))))
    return nullptr;
  posting->pinned = true;
  posting->turn = turn;
  return posting;
}

bool Board::is_held_before(std::size_t bytes, Turn turn) const {
  return bytes <= largest_ && std::ranges::any_of(postings_, [&](const Posting& posting) {
           return posting.turn.series == turn.series && posting.turn.number < turn.number;
         });
}

}  // namespace tutti::core
