#include "transport/board.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "memory/host/heap.hpp"

namespace tutti::core {

Board::~Board() {
  // A slow peer may read a notice after this rank has left the job, so its memory must not be reused.
  if (std::ranges::all_of(notices_, is_free)) Heap::instance().free(notices_.front().data);
}

bool Board::is_free(Notice& notice) {
  while (!notice.readers.empty()) {
    const auto [link, ticket] = notice.readers.back();
    if (!link->done(ticket) && link->fault().empty()) return false;
    notice.readers.pop_back();
  }
  return !notice.pinned;
}

bool Board::set_up() {
  try {
    std::byte* memory = Heap::instance().allocate(notices_.size() * notice_size_, Heap::Owner::library);
    for (Notice& notice : notices_) {
      notice.data = std::exchange(memory, memory + notice_size_);
      notice.readers.reserve(static_cast<std::size_t>(most_readers_));
    }
    return true;
  } catch (const Error& error) {
    warn_once("board", fmt::format("copying messages once for each peer: {}", error.what()));
    notice_size_ = 0;
    return false;
  }
}

Board::Notice* Board::take(std::size_t bytes, Turn turn) {
  if (bytes > notice_size_ || (notices_.front().data == nullptr && !set_up())) return nullptr;
  auto* const notice = std::ranges::find_if(notices_, is_free);
  if (notice == notices_.end()) return nullptr;
  notice->pinned = true;
  notice->turn = turn;
  return notice;
}

bool Board::is_held_before(std::size_t bytes, Turn turn) const {
  return bytes <= notice_size_ && std::ranges::any_of(notices_, [&](const Notice& notice) {
           return notice.turn.series == turn.series && notice.turn.number < turn.number;
         });
}

}  // namespace tutti::core
