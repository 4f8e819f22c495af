#include "engine/core/coding_stage.hpp"

#include "codec/int8.hpp"
#include "transport/tcp/stream_link.hpp"

namespace tutti::core {
namespace {

/// Of the coded bytes, in a frame that the link takes whole.
std::size_t room_in(const Link& link) {
  const std::size_t limit = std::min(link.frame_limit(), whole_limit);
  return limit - std::min(limit, sizeof(Header));
}

Sent send_coded(Link& link, const Header& header, Bytes coded, std::size_t raw_bytes) {
  const std::array pieces{Bytes(std::as_bytes(std::span(&header, 1))), coded};
  const auto size = static_cast<std::uint32_t>(sizeof header + coded.size());
  Sent sent = link.send({.kind_and_call = kind_and_call(Kind::coded), .size = size}, pieces, Lending::never);
  if (!sent.accepted) return sent;
  link.note_saved(raw_bytes - std::min<std::size_t>(size, raw_bytes));
  sent.bytes = raw_bytes;
  // The last frame of the message has a ticket for all, so the others need not wait for each other.
  if (raw_bytes < header.size) sent.ticket = 0;
  return sent;
}

}  // namespace

bool CodingStage::pays(Link& link, std::size_t bytes, const Options& options) {
  if (options.compress == Switch::on) return true;
  StreamLink* stream = as_stream(&link);
  // The sizes of coded frames would tell an eavesdropper something of the data.
  if (options.is_from_device || (stream != nullptr && stream->is_encrypted())) return false;
  const double rate = stream != nullptr ? stream->measure_rate() : surveyed_rate_;
  const Duration round_trip = stream != nullptr ? stream->meter().round_trip() : Duration();
  return rate > 0 && policy_.pays({bytes, rate, round_trip, options.call_bytes >= MiB}) &&
         !policy_.is_resting(Clock::now());
}

std::optional<Sent> CodingStage::send_if_it_pays(Link& link, const Header& header, Bytes raw,
                                                 const Options& options) {
  const std::size_t longest = std::min(link.frame_limit(), whole_limit) / 8 * 8;
  if (may_split(header.kind())) raw = raw.first(std::min({raw.size(), longest, std::size_t{header.size}}));
  if (raw.size() < least_bytes || !is_well_formed(header, raw.size()) || !pays(link, raw.size(), options))
    return std::nullopt;
  // The work would be lost on a link that is full.
  if (!link.flush()) return Sent{};

  const Clock::time_point begin = Clock::now();
  const Hash hash = hash_of(raw);
  const std::size_t most = std::min(raw.size() - raw.size() / 32, room_in(link));
  Bytes coded = recent_.find(hash);
  if (coded.empty()) {
    const std::size_t size = coder_.encode(raw, guess_element_size(raw), hash, recent_.room(most));
    policy_.note_encoding(raw.size(), begin, Clock::now());
    if (size > 0) coded = recent_.add(hash, size);
  }
  if (coded.empty() || coded.size() > most) return std::nullopt;
  return send_coded(link, header, coded, raw.size());
}

Sent CodingStage::send_int8(Link& link, const Header& header, Bytes floats, std::uint64_t first) {
  if (!link.flush()) return {};
  const std::size_t phase = first % int8_block;
  // The next frame must start with a block.
  floats = floats.first(std::min(floats.size(), sizeof(float) * (int8_count_for(room_in(link)) - phase)));
  const std::span<std::byte> room = recent_.room(room_in(link));
  return send_coded(link, header, room.first(encode_int8(floats, phase, room)), floats.size());
}

std::optional<Unexpected> CodingStage::decode(Bytes payload, Pool& pool) {
  Reader in(payload);
  const auto header = in.get<Header>();
  const Bytes coded = in.rest();
  const std::optional<CodedHeader> own = header_of(coded);
  if (!own || header.kind() > Kind::offer || !is_well_formed(header, own->raw_size)) return std::nullopt;
  const Clock::time_point begin = Clock::now();
  const Payload raw = Payload::from(pool, own->raw_size);
  if (!coder_.decode(coded, {raw.writable(), own->raw_size})) {
    pool.give(raw.writable(), raw.capacity);
    return std::nullopt;
  }
  if (own->codec != Codec::int8) {
    // Only collectives pass blocks on.
    if (header.kind() == Kind::slice) {
      std::ranges::copy(coded, recent_.room(coded.size()).begin());
      recent_.add(own->hash, coded.size());
    }
    policy_.note_decoding(begin, Clock::now());
  }
  return Unexpected{.header = header, .payload = raw, .size = own->raw_size};
}

}  // namespace tutti::core
