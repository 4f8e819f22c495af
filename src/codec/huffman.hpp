// A plane of bytes in whichever form is shortest: as it is, as one repeated byte, or in a Huffman code.
#pragma once

#include "codec/huffman_code.hpp"

namespace tutti::core {

void write_plane(Plane plane, Writer& out);
/// Gives where the plane's bytes are: in the frame, or in `room`, which has their number as its size.
const std::uint8_t* read_plane(Reader& in, std::span<std::uint8_t> room);

}  // namespace tutti::core
