#include "mirror.hpp"

#include "policy.hpp"

namespace tutti::mpi {

tutti_candidate Mirror::direct(bool has_rdma) {
  const auto run = [](void* context, const tutti_call*) {
    Mirror& mirror = *static_cast<Mirror*>(context);
    mirror.ran_direct = true;
    mirror.direct_code = mirror.current != nullptr ? mirror.current->pass() : 0;
    return mirror.direct_code == 0 ? TUTTI_SUCCESS : TUTTI_ERROR_ARGUMENT;
  };
  const auto redirect = [](void* context, int source, std::uint64_t bytes) -> void* {
    std::vector<Redirected>& all = static_cast<Mirror*>(context)->redirected;
    return all.emplace_back(Redirected{source, static_cast<std::int64_t>(bytes), allocate(bytes)}).data.get();
  };
  // Only reductions are shadowed, and all of them take their two buffers first.
  const auto shadow = [](void* context, const tutti_call* call) {
    const Mirror& mirror = *static_cast<Mirror*>(context);
    if (mirror.current == nullptr) return TUTTI_SUCCESS;
    thread_local std::vector<std::byte> output;
    if (output.size() < mirror.reduced_bytes) output = std::vector<std::byte>(mirror.reduced_bytes);
    Invocation copy = *mirror.current;
    copy.words[0] = reinterpret_cast<Word>(call->buffers->send);
    copy.words[1] = reinterpret_cast<Word>(output.data());
    static_cast<void>(copy.pass());
    return TUTTI_SUCCESS;
  };
  return {.size = sizeof(tutti_candidate),
          .name = "direct",
          .operations = policy.direct_operations(),
          .comm_context = this,
          .run = run,
          .competes = 1,
          .shadow = shadow,
          .adds_no_waits = 1,
          .takes_sums_between_hosts = has_rdma ? 1 : 0,
          .redirect = redirect};
}

}  // namespace tutti::mpi
