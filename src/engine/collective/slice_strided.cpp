// The steps of a slice that only moves data, where some of that has a layout. They copy straight between the
// program's runs and the link's buffers.
#include "engine/collective/slice.hpp"

namespace tutti::core {

Strided Slice::strided_of(int value) const {
  if (!is_strided(value)) return {places_[value].data};
  const Flow::Value& own = plan_->flow.values[value];
  const Call& call = *running_->call;
  return (own.storage == Flow::Storage::output ? call.output_of(own.share) : call.input_of(own.share))
      .after(first_element_of(value) * running_->binding->element_size);
}

bool Slice::has_strided_operand(const Plan::Step& step) const {
  return staging_.is_strided() &&
         std::ranges::any_of(step.operands, [&](int value) { return is_strided(value); });
}

void Slice::fill_strided(int value, Strided from) {
  const std::size_t bytes = places_[value].bytes;
  running_->unlocker.run(bytes,
                         [&] { copy_packed(strided_of(value), from, bytes, running_->binding->stream); });
}

void Slice::pack(const Plan::Step& send, std::size_t skip, std::span<std::byte> room) {
  running_->unlocker.run(room.size(), [&] {
    for (const int value : send.operands) {
      const std::size_t skipped = std::min(skip, places_[value].bytes);
      const std::size_t bytes = std::min(places_[value].bytes - skipped, room.size());
      copy_packed({room.data()}, strided_of(value).after(skipped), bytes);
      room = room.subspan(bytes);
      skip -= skipped;
    }
  });
}

Sent Slice::send_packed(int index, Link& link, const Header& header) {
  State& state = states_[index];
  const Plan::Step& step = plan_->steps[index];
  if (state.payload.data == nullptr && link.shares_memory()) {
    Loan none = 0;
    const SendBuffer room =
        as_shared(link).claim(std::min<std::size_t>(header.size, link.frame_limit()), none);
    if (room.data != nullptr) {
      {
        const auto claim = as_shared(link).keep_claim();
        pack(step, state.moved, {room.data, room.size});
      }
      as_shared(link).commit(header, room, 0, room.size);
      return {true, room.size};
    }
  }
  // The link has no memory to offer, or none just now. Then the rest is packed once, and waits in scratch.
  if (state.payload.data == nullptr) {
    state.payload = Payload::from(members_->peers().pool(), state.size);
    pack(step, state.moved, {state.payload.writable() + state.moved, header.size});
  }
  const Bytes rest(state.payload.data + state.moved, header.size);
  const std::optional<Sent> compressed = send_compressed(link, header, rest);
  const Sent sent = compressed ? *compressed : link.send(header, {&rest, 1}, Lending::never);
  if (sent.accepted && sent.bytes == rest.size())
    members_->peers().release(0, std::exchange(state.payload, {}));
  return sent;
}

}  // namespace tutti::core
