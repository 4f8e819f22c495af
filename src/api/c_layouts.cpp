// The C interface: layouts.
#include "api/boundary.hpp"
#include "api/layouts.hpp"

using namespace tutti::core;

tutti_status tutti_layout_create(const tutti_layout_part* parts, size_t count, int64_t extent,
                                 tutti_layout** layout) {
  return guarded([&] {
    required(layout, "layout") = nullptr;
    std::vector<BufferLayout::Part> own;
    for (const tutti_layout_part& part : std::span(&required(parts, "parts"), count)) {
      if (part.inner != nullptr && part.bytes != 0)
        fail(Status::argument, "parts[{}] has both bytes and an inner layout", own.size());
      own.push_back({part.offset, part.count, part.stride, part.bytes,
                     part.inner != nullptr ? part.inner->shared.get() : nullptr});
    }
    *layout = new tutti_layout{std::make_shared<BufferLayout>(own, extent)};
  });
}

tutti_status tutti_layout_free(tutti_layout* layout) {
  delete layout;
  return TUTTI_SUCCESS;
}

tutti_status tutti_layout_copy(void* to, const tutti_layout* to_layout, const void* from,
                               const tutti_layout* from_layout, uint64_t bytes) {
  return guarded([&] {
    const auto side = [](const void* data, const tutti_layout* layout, const char* name) {
      return Strided{const_cast<std::byte*>(&required(static_cast<const std::byte*>(data), name)),
                     layout != nullptr ? layout->shared.get() : nullptr};
    };
    if (bytes > 0) copy_packed(side(to, to_layout, "to"), side(from, from_layout, "from"), bytes);
  });
}
