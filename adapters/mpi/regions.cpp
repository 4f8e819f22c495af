#include "regions.hpp"

#include "checks.hpp"

namespace tutti::mpi {

Datatype RegionReader::type_of(Word word, bool sends) const {
  const Datatype type = datatype_of(word);
  if (type.is_derived) translation_.derived_types.push_back(type.handle);
  return type.is_committed || !Checks::needs_commit(call_, sends) ? type : Datatype();
}

Region RegionReader::whole(int first, bool sends, int blocks) const {
  const Word address = call_.words[first];
  std::int64_t count = 0;
  if (__builtin_mul_overflow(call_.count(call_.words[first + 1]), blocks, &count) ||
      (address == pmpi.in_place && (count != 0 || pmpi.vendor == Vendor::openmpi))) {
    return {.bytes = -1};
  }
  if (count == 0 && !checks.needs_type_for_nothing(call_.entry.call)) return {};
  const Datatype type = type_of(call_.words[first + 2], sends);
  return type.size < 0 ? Region{.bytes = -1} : region_of(address, count, type);
}

void RegionReader::blocks(std::vector<Region>& regions, int count, int first, bool sends) const {
  const Word address = call_.words[first];
  const Word counts = call_.words[first + 1];
  const Word displacements = call_.words[first + 2];
  const Word types = call_.words[first + 3];
  const Call kind = call_.entry.call;
  const bool mixes = has_types(kind);
  regions.resize(count);
  int index = 0;
  const bool has_arrays =
      counts != 0 && displacements != 0 && address != pmpi.in_place && (!mixes || types != 0);
  if (has_arrays) {
    const std::size_t bytes = call_.count_size() * count;
    translation_.record.add_array(counts, bytes);
    translation_.record.add_array(displacements,
                                  kind == Call::Neighbor_alltoallw ? sizeof(Word) * count : bytes);
    if (mixes) translation_.record.add_array(types, pmpi.address_in(0, count));
  }
  for (Datatype type; has_arrays && index < count; ++index) {
    const std::int64_t elements = call_.count_in(counts, index);
    if (elements != 0 || checks.needs_type_for_nothing(kind)) {
      const Handle handle = mixes ? pmpi.handle_in(types, index) : pmpi.handle(types);
      if (handle != type.handle) type = type_of(handle, sends);
      if (type.size < 0) break;
    }
    const auto displacement = static_cast<Word>(
        kind == Call::Neighbor_alltoallw ? reinterpret_cast<const std::int64_t*>(displacements)[index]
                                         : call_.count_in(displacements, index));
    regions[index] =
        region_of(address + displacement * static_cast<Word>(mixes ? 1 : type.extent), elements, type);
  }
  for (; index < count; ++index) regions[index] = {.bytes = -1};
}

}  // namespace tutti::mpi
