#include "transport/shm/board.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "memory/host/heap.hpp"

namespace tutti::core {

Board::~Board() {
  // A slow peer may read a posting after this rank has left the job, so its memory must not be reused.
  if (std::ranges::all_of(postings_, is_free)) Heap::instance().free(postings_.front().data);
}

bool Board::is_free(Posting& posting) {
  while (!posting.readers.empty()) {
    const auto [link, ticket] = posting.readers.back();
    if (!link->done(ticket) && link->fault().empty()) return false;
    posting.readers.pop_back();
  }
  return !posting.pinned;
}

bool Board::set_up() {
  try {
    std::byte* memory = Heap::instance().allocate(postings_.size() * posting_size_, Heap::Owner::library);
    for (Posting& posting : postings_) {
      posting.data = std::exchange(memory, memory + posting_size_);
      posting.readers.reserve(static_cast<std::size_t>(most_readers_));
    }
    return true;
  } catch (const Error& error) {
    warn_once("board", fmt::format("copying messages once for each peer: {}", error.what()));
    posting_size_ = 0;
    return false;
  }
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
