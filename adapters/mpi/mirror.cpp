#include "mirror.hpp"

#include "policy.hpp"

namespace tutti::mpi {

bool Mirror::advances_in_background() const {
  return policy.advances_over_mpi ||
         !(spans_hosts ? policy.uses_mpi_between_hosts : policy.uses_mpi_within_hosts);
}

tutti_candidate Mirror::direct() {
  const auto run = [](void* context, const tutti_call*) {
    Translation& call = *static_cast<Translation*>(context);
    call.ran_direct = true;
    call.direct_code = call.current != nullptr ? call.current->pass() : 0;
    return call.direct_code == 0 ? TUTTI_SUCCESS : TUTTI_ERROR_ARGUMENT;
  };
  const auto redirect = [](void* context, int source, std::uint64_t bytes) -> void* {
    std::vector<Redirected>& all = static_cast<Translation*>(context)->redirected;
    return all.emplace_back(Redirected{source, static_cast<std::int64_t>(bytes), allocate(bytes)}).data.get();
  };
  // Only reductions of plain numbers are shadowed, and all of them take their two buffers first.
  const auto shadow = [](void* context, const tutti_call* translated) {
    const Translation& call = *static_cast<Translation*>(context);
    Scratch output;
    if (call.current == nullptr || !output.reserve(call.reduced_bytes)) return TUTTI_SUCCESS;
    Invocation copy = *call.current;
    copy.words[0] = reinterpret_cast<Word>(translated->buffers->send);
    copy.words[1] = reinterpret_cast<Word>(output.data());
    static_cast<void>(copy.pass());
    output.trim();
    return TUTTI_SUCCESS;
  };
  return {.size = sizeof(tutti_candidate),
          .name = "direct",
          .operations = policy.direct_operations(),
          .comm_context = &blocking,
          .run = run,
          .competes = 1,
          .shadow = shadow,
          .adds_no_waits = 1,
          .takes_sums_between_hosts = has_rdma ? 1 : 0,
          .redirect = redirect};
}

}  // namespace tutti::mpi
