#include "twins.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <numeric>
#include <utility>

#include "core.hpp"
#include "job.hpp"

namespace tutti::mpi {
namespace {

/// A twin outlives its communicator and serves the next of the same ranks, with its plans and all that it has
/// learnt. So a program that makes and frees thousands pays one small allreduce for each.
constexpr std::size_t most_parked = 32;

/// No call to MPI or tutti is made under its lock, since MPI may hold its own when it frees a communicator.
struct Registry {
  std::mutex mutex;
  std::deque<Twin> twins{1};  ///< None is ever freed, so `recent_twins` needs no lock.
  std::vector<Twin*> parked;  ///< Oldest first.
  std::vector<Twin*> blank;
  std::uint32_t made = 0;
  int key = 0;
  Handle world_group = 0;
};

Registry& registry() {
  static auto* const own = new Registry;
  return *own;
}

constinit std::array<std::atomic<Twin*>, 256> recent_twins{};

std::atomic<Twin*>& recent_for(Handle comm) { return recent_twins[index_for(comm, 8)]; }

/// The communicators that this thread is freeing, innermost first.
struct Freeing {
  Handle comm;
  const Freeing* outer;
};
constinit thread_local const Freeing* freeing = nullptr;

void park(Twin& twin) {
  twin.handle = 0;
  const std::scoped_lock lock(registry().mutex);
  (twin.comm != nullptr ? registry().parked : registry().blank).push_back(&twin);
}

Twin& take_blank() {
  const std::scoped_lock lock(registry().mutex);
  if (registry().blank.empty()) return registry().twins.emplace_back();
  Twin& twin = *registry().blank.back();
  registry().blank.pop_back();
  return twin;
}

/// The one with the lowest id, which the other members will pick too. Null if there is none.
Twin* take_parked(const std::vector<int>& members) {
  const std::scoped_lock lock(registry().mutex);
  Twin* best = nullptr;
  for (Twin* twin : registry().parked) {
    if (twin->id != 0 && twin->members == members && (best == nullptr || twin->id < best->id)) best = twin;
  }
  std::erase(registry().parked, best);
  return best;
}

void discard(Twin& twin) {
  core.destroy(std::exchange(twin.comm, nullptr));
  park(twin);
}

void discard_oldest() {
  std::unique_lock lock(registry().mutex);
  std::vector<Twin*>& parked = registry().parked;
  const std::vector oldest(parked.begin(),
                           parked.end() - std::ptrdiff_t(std::min(parked.size(), most_parked)));
  parked.erase(parked.begin(), parked.begin() + std::ssize(oldest));
  lock.unlock();
  for (Twin* twin : oldest) discard(*twin);
}

/// The ranks in the world, or why tutti cannot serve the communicator.
Reason find_members(Handle comm, std::vector<int>& members) {
  int inter = 0;
  int size = 0;
  beneath.Comm_test_inter(comm, &inter);
  beneath.Comm_size(comm, &size);
  if (inter != 0 || size == 1) return inter != 0 ? Reason::inter : Reason::one_rank;
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  members.resize(size);
  Handle group = 0;
  beneath.Comm_group(comm, &group);
  beneath.Group_translate_ranks(group, size, ranks.data(), registry().world_group, members.data());
  beneath.Group_free(&group);
  return std::ranges::count(members, undefined) > 0 ? Reason::outsiders : Reason::none;
}

Twin* agree_on_twin(Handle comm, std::vector<int> members, int& code) {
  Twin* parked = take_parked(members);
  const std::int64_t offer = parked != nullptr ? parked->id : 0;
  const std::int64_t fresh_id = [] {
    const std::scoped_lock lock(registry().mutex);
    return std::int64_t{++registry().made} << 16 | world_twin().rank;
  }();
  const std::array own{offer, -offer, fresh_id};
  std::array<std::int64_t, own.size()> most{};
  Handle request = 0;
  code = beneath.Iallreduce(own.data(), most.data(), own.size(), beneath.int64, beneath.max, comm, &request);
  if (code == 0)
    code =
        await(request, 60, "some ranks have not come to the first collective of a communicator for a minute");
  if (code == 0 && parked != nullptr && most[0] == -most[1]) return parked;
  // Some member has lost it, or has it in use.
  if (parked != nullptr) discard(*parked);
  if (code != 0) return nullptr;

  discard_oldest();
  Twin& twin = take_blank();
  twin.passes = Reason::none;
  twin.id = most[2];
  twin.members = std::move(members);
  twin.size = static_cast<int>(twin.members.size());
  beneath.Comm_rank(comm, &twin.rank);
  const tutti_candidate direct = twin.direct();
  const tutti_config config{.size = sizeof config, .candidate = &direct};
  const tutti_exchange exchange = exchange_on(&comm);
  if (core.subset(world_twin().comm, twin.members.data(), twin.size, &exchange, &config, &twin.comm) ==
      TUTTI_SUCCESS)
    return &twin;
  discard(twin);
  code = raise(comm, core.last_error());
  return nullptr;
}

[[gnu::noinline]] Twin* find_twin(Handle comm, int& code) {
  if (comm == beneath.world) return &world_twin();
  for (const Freeing* one = freeing; one != nullptr; one = one->outer) {
    static auto* const none = new Twin{.passes = Reason::being_freed};
    if (one->comm == comm) return none;
  }
  Twin* twin = nullptr;
  int found = 0;
  if (comm == 0 || comm == beneath.no_comm ||
      beneath.Comm_get_attr(comm, registry().key, static_cast<void*>(&twin), &found) != 0)
    return nullptr;
  if (found != 0) return twin;

  std::vector<int> members;
  if (const Reason reason = find_members(comm, members); reason != Reason::none) {
    twin = &take_blank();
    twin->passes = reason;
  } else if (twin = agree_on_twin(comm, std::move(members), code); twin == nullptr) {
    return nullptr;
  }
  twin->handle = comm;
  beneath.Comm_set_attr(comm, registry().key, twin);
  return twin;
}

}  // namespace

tutti_candidate Twin::direct() {
  const auto run = [](void* context, const tutti_call*) {
    Twin& twin = *static_cast<Twin*>(context);
    twin.ran_direct = true;
    twin.direct_code = twin.current->pass();
    return TUTTI_SUCCESS;
  };
  // Only reductions are shadowed, and all of them take their two buffers first.
  const auto shadow = [](void* context, const tutti_call* call) {
    const Twin& twin = *static_cast<Twin*>(context);
    thread_local std::vector<std::byte> output;
    if (output.size() < twin.reduced_bytes) output = std::vector<std::byte>(twin.reduced_bytes);
    Invocation copy = *twin.current;
    copy.words[0] = reinterpret_cast<Word>(call->buffers->send);
    copy.words[1] = reinterpret_cast<Word>(output.data());
    static_cast<void>(copy.pass());
    return TUTTI_SUCCESS;
  };
  return {sizeof(tutti_candidate), "direct", (2U << TUTTI_BARRIER) - 1, this, run, 1, shadow};
}

Twin& world_twin() {
  static Twin& first = registry().twins.front();
  return first;
}

void start_twins() {
  Twin& world = world_twin();
  world.handle = beneath.world;
  beneath.Comm_rank(beneath.world, &world.rank);
  beneath.Comm_size(beneath.world, &world.size);
  if (world.size == 1) world.passes = Reason::one_rank;
  beneath.Comm_group(beneath.world, &registry().world_group);
  const auto on_free = [](Handle, int, void* twin, void*) {
    park(*static_cast<Twin*>(twin));
    return 0;
  };
  beneath.Comm_create_keyval(never_copy, on_free, &registry().key, nullptr);
}

void destroy_twins() {
  for (Twin& twin : registry().twins) core.destroy(std::exchange(twin.comm, nullptr));
  beneath.Group_free(&registry().world_group);
}

int free_communicator(const Invocation& call) {
  const Freeing own{call.words[0] != 0 ? beneath.handle_in(call.words[0], 0) : 0, freeing};
  recent_for(own.comm) = nullptr;
  freeing = &own;
  const int code = call.pass();
  freeing = own.outer;
  return code;
}

Twin* twin_of(Handle comm, int& code) {
  std::atomic<Twin*>& recent = recent_for(comm);
  Twin* twin = recent.load(std::memory_order_acquire);
  if (twin != nullptr && twin->handle.load(std::memory_order_acquire) == comm && comm != 0) [[likely]]
    return twin;
  twin = find_twin(comm, code);
  recent.store(twin, std::memory_order_release);
  return twin;
}

}  // namespace tutti::mpi
