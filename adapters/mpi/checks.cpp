#include "checks.hpp"

#include "datatypes.hpp"

namespace tutti::mpi {

void Checks::learn() {
  const Handle alone = pmpi.alone;
  std::int64_t number = 0;
  arguments = pmpi.Bcast(&number, 0, pmpi.int64, 1, alone) != 0;
  if (!arguments || pmpi.vendor != Vendor::mpich) return;
  aliases = pmpi.Exscan(&number, &number, 1, pmpi.int64, pmpi.sum, alone) != 0;
  exscan_output = pmpi.Exscan(&number, nullptr, 1, pmpi.int64, pmpi.sum, alone) != 0;
}

bool Checks::needs_commit(const Invocation& call, bool sends) {
  const Call kind = call.entry.call;
  if (pmpi.vendor == Vendor::mpich || kind == Call::Bcast || kind >= Call::Alltoall) return true;
  return sends && (kind != Call::Scatter || call.words[3] == pmpi.in_place);
}

bool Checks::refuses_alias(Call kind, std::int64_t count) const {
  if (pmpi.vendor == Vendor::mpich) return aliases;
  return arguments && (kind == Call::Reduce || (kind == Call::Allreduce && count > 1));
}

bool Checks::refuses_alias(const Invocation& call, int rank) const {
  if (!aliases) return false;
  const auto& words = call.words;
  const Call kind = call.entry.call;
  if (kind == Call::Alltoallv || kind == Call::Alltoallw) {
    const Word bits = kind == Call::Alltoallv ? pmpi.handle_bits : UINTPTR_MAX;
    return words[0] == words[4] && words[1] == words[5] && ((words[3] ^ words[7]) & bits) == 0;
  }
  const Sides sides = sides_of(kind);
  const Word type = words[sides.all + (sides.has_counts ? 3 : 2)];
  const std::int64_t own = call.count(words[sides.own + 1]);
  const std::int64_t block =
      sides.has_counts ? call.count_in(words[sides.all + 1], rank) : call.count(words[sides.all + 1]);
  if (pmpi.handle(type) != pmpi.handle(words[sides.own + 2]) || own == 0 ||
      (sides.has_counts ? block == 0 : block != own)) {
    return false;
  }
  const std::int64_t before = sides.has_counts         ? call.count_in(words[sides.all + 2], rank)
                              : kind == Call::Alltoall ? 0
                                                       : block * rank;
  return words[sides.own] == words[sides.all] + static_cast<Word>(before * datatype_of(type).size);
}

}  // namespace tutti::mpi
