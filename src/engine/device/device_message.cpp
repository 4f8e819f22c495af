#include "engine/device/device_message.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t chunk_bytes = MiB;
constexpr std::size_t chunks_ahead = 4;

}  // namespace

DeviceMessage::DeviceMessage(Request& request) : request_(request), device_(*request.call.device) {}

DeviceMessage::~DeviceMessage() {
  if (request_.error && (!chunks_.empty() || borrowed_)) device_.drain();
  if (borrowed_) device_.give_back(*borrowed_);
  while (!chunks_.empty()) drop_chunk();
}

void DeviceMessage::for_each_run(std::uint64_t start, std::size_t bytes, auto visit) const {
  const std::size_t element_size = request_.call.shape.element_size;
  const std::vector<Piece>& pieces = request_.call.pieces;
  auto piece = std::prev(std::ranges::upper_bound(pieces, start / element_size, {}, &Piece::start));
  for (std::size_t done = 0; done < bytes; ++piece) {
    const std::uint64_t skipped = start + done - piece->start * element_size;
    const std::size_t length = std::min(piece->count * element_size - skipped, bytes - done);
    if (length > 0)
      visit((piece->out != nullptr ? piece->out : const_cast<std::byte*>(piece->in)) + skipped, done, length);
    done += length;
  }
}

DeviceMessage::Chunk& DeviceMessage::add_chunk(std::uint64_t start) {
  return chunks_.emplace_back(
      Chunk{device_.pinned().take(std::min(chunk_bytes, request_.transfer.size - start)), start});
}

void DeviceMessage::drop_chunk() {
  device_.give_pinned(chunks_.front().pinned);
  chunks_.pop_front();
}

void DeviceMessage::send(Rank peer, Link& link, Header header) {
  Request::Transfer& transfer = request_.transfer;
  // One open ticket at most, so that a failure can withdraw it.
  while (device_.may_begin(request_.order) && (transfer.ticket == 0 || link.done(transfer.ticket))) {
    if (lent_bytes_ > 0) {
      may_lend_ = !as_shared(link).was_declined(transfer.ticket);
      transfer.moved += may_lend_ ? lent_bytes_ : 0;
      lent_bytes_ = 0;
      ++request_.progress;
    }
    if (transfer.moved == transfer.size || (may_lend_ && lend(peer, link, header))) return;
    may_lend_ = false;

    if (!chunks_.empty() && chunks_.front().used == chunks_.front().pinned.size()) drop_chunk();
    for (std::uint64_t next = chunks_.empty() ? transfer.moved
                                              : chunks_.back().start + chunks_.back().pinned.size();
         next < transfer.size && chunks_.size() < chunks_ahead; next += chunk_bytes) {
      Chunk& chunk = add_chunk(next);
      for_each_run(next, chunk.pinned.size(),
                   [&](const std::byte* from, std::size_t before, std::size_t bytes) {
                     device_.copy(chunk.pinned.data() + before, from, bytes);
                   });
      chunk.copied = device_.record_event();
    }
    Chunk& chunk = chunks_.front();
    if (*chunk.copied > device_.progress()) return;
    const Bytes rest = chunk.pinned.subspan(chunk.used);
    header.size = static_cast<std::uint32_t>(rest.size());
    const std::optional<Sent> compressed = device_.peers().coding().send(
        link, header, rest, {request_.call.binder->settings().compress, transfer.size, true});
    const Sent sent = compressed ? *compressed : link.send(header, {&rest, 1}, Lending::never);
    if (!sent.accepted) return;
    chunk.used += sent.bytes;
    transfer.moved += sent.bytes;
    if (sent.ticket != 0) transfer.ticket = sent.ticket;
    ++request_.progress;
    // A chunk a pass, so that one large message holds up nothing else.
    if (chunk.used == chunk.pinned.size()) return;
  }
}

bool DeviceMessage::lend(Rank peer, Link& link, Header header) {
  Request::Transfer& transfer = request_.transfer;
  Bytes run;
  for_each_run(transfer.moved, std::min(transfer.size - transfer.moved, GiB),
               [&](const std::byte* from, std::size_t before, std::size_t bytes) {
                 if (before == 0) run = {from, bytes};
               });
  if (run.size() < DeviceContext::least_lent_bytes || !link.shares_memory() ||
      !as_shared(link).takes_descriptions())
    return false;
  header.size = static_cast<std::uint32_t>(run.size());
  const std::optional<Export> description = device_.describe(peer, run);
  const std::optional<Sent> sent = description ? as_shared(link).lend(header, *description) : std::nullopt;
  if (sent && sent->accepted) {
    transfer.ticket = sent->ticket;
    lent_bytes_ = run.size();
    ++request_.progress;
  }
  return sent.has_value();
}

void DeviceMessage::receive(Rank peer, Arrival& arrival) {
  Request::Transfer& transfer = request_.transfer;
  if (arrival.is_described()) {
    const std::size_t size = arrival.size();
    borrowed_ = device_.borrow(peer, arrival);
    if (!borrowed_) return;
    upload(true);
    for_each_run(transfer.moved, size, [&](std::byte* to, std::size_t before, std::size_t bytes) {
      device_.copy(to, borrowed_->data + before, bytes);
    });
    last_ = device_.record_event();
    transfer.moved += size;
    request_.progress += size;
    return;
  }
  if (arrival.size() == 0) arrival.finish();
  while (arrival.size() > 0) {
    if (chunks_.empty() || chunks_.back().copied || chunks_.back().used == chunks_.back().pinned.size())
      add_chunk(transfer.moved);
    Chunk& chunk = chunks_.back();
    const std::span<std::byte> room = chunk.pinned.subspan(chunk.used);
    const std::size_t bytes = arrival.move_to(room.data(), room.size());
    chunk.used += bytes;
    transfer.moved += bytes;
    request_.progress += bytes;
    if (bytes < room.size()) break;
  }
}

void DeviceMessage::upload(bool also_unfilled) {
  for (Chunk& chunk : chunks_) {
    if (chunk.copied || (chunk.used < chunk.pinned.size() && !also_unfilled)) continue;
    for_each_run(chunk.start, chunk.used, [&](std::byte* to, std::size_t before, std::size_t bytes) {
      device_.copy(to, chunk.pinned.data() + before, bytes);
    });
    chunk.copied = last_ = device_.record_event();
  }
}

bool DeviceMessage::land() {
  if (!device_.may_begin(request_.order)) return false;
  upload(false);
  const EventId reached = device_.progress();
  for (; !chunks_.empty() && chunks_.front().copied && *chunks_.front().copied <= reached;
       ++request_.progress)
    drop_chunk();
  if (last_ > reached) return false;
  if (borrowed_) {
    device_.check(*borrowed_);
    device_.give_back(*std::exchange(borrowed_, std::nullopt));
    ++request_.progress;
  }
  return request_.transfer.moved == request_.transfer.size;
}

}  // namespace tutti::core
