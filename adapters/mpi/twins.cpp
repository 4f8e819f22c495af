#include "twins.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <numeric>
#include <utility>

#include "core.hpp"
#include "first_calls.hpp"
#include "job.hpp"
#include "policy.hpp"

namespace tutti::mpi {
namespace {

/// A twin outlives its communicator and serves the next of the same ranks, with its plans and all that it has
/// learnt. So a program that makes and frees thousands pays one small allreduce for each.
constexpr std::size_t most_parked = 32;
/// A program with more communicators than this may make no collective on most of them.
constexpr std::size_t most_set_up_early = 128;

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
  // It may be behind the other members.
  if (!twin.refusals.empty()) twin.id = 0;
  twin.refusals.clear();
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

/// The ranks in the world, and why tutti does not serve the communicator.
Reason find_members(Handle comm, std::vector<int>& members) {
  int inter = 0;
  int size = 0;
  beneath.Comm_test_inter(comm, &inter);
  beneath.Comm_size(comm, &size);
  if (inter != 0 || size == 1) return inter != 0 ? Reason::inter : Reason::one_rank;
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  Handle group = 0;
  beneath.Comm_group(comm, &group);
  // Open MPI translates in quadratic time, and most communicators are copies of the world.
  int likeness = -1;
  beneath.Group_compare(group, registry().world_group, &likeness);
  members = ranks;
  if (likeness != identical)
    beneath.Group_translate_ranks(group, size, ranks.data(), registry().world_group, members.data());
  beneath.Group_free(&group);
  return std::ranges::count(members, undefined) > 0 ? Reason::outsiders : Reason::not_set_up;
}

void attach(Twin& twin, Handle comm) {
  // If another stood behind it, MPI deletes that attribute, which parks it.
  beneath.Comm_set_attr(comm, registry().key, &twin);
  twin.handle = comm;
}

/// What the members tell each other. Each gets the maximum of every field.
struct Terms {
  std::int64_t offer;  ///< The id of a parked twin, or zero.
  std::int64_t negated_offer;
  std::int64_t fresh_id;
  std::int64_t has_many;
  std::int64_t lacks_rdma;
  std::int64_t leaves_floats;
};

Terms terms_for(const Twin& twin, const Twin* parked) {
  const std::int64_t offer = parked != nullptr ? parked->id : 0;
  const std::scoped_lock lock(registry().mutex);
  const bool has_many =
      registry().twins.size() - registry().blank.size() - registry().parked.size() > most_set_up_early;
  return {offer,
          -offer,
          std::int64_t{++registry().made} << 16 | world_twin().rank,
          has_many ? 1 : 0,
          policy.has_rdma ? 0 : 1,
          twin.leaves_floats ? 1 : 0};
}

void make_comm(Twin& twin, const Terms& terms) {
  Handle comm = twin.handle;
  const tutti_candidate direct = twin.direct(terms.lacks_rdma == 0);
  const tutti_config config{.size = sizeof config, .candidate = &direct};
  const tutti_exchange exchange = exchange_on(&comm);
  if (core.subset(world_twin().comm, twin.members.data(), twin.size, &exchange, &config, &twin.comm) !=
      TUTTI_SUCCESS) {
    twin.passes = Reason::set_up_failed;
    return warn_at_the_end(std::string("MPI kept the calls of a communicator: ") + core.last_error());
  }
  twin.passes = Reason::none;
  twin.id = terms.fresh_id;
  twin.spans_hosts = core.hosts(twin.comm) > 1;
  expect_first_calls(twin);
}

[[gnu::noinline]] Twin* find_twin(Handle comm, int& code) {
  if (comm == beneath.world) return &world_twin();
  for (const Freeing* one = freeing; one != nullptr; one = one->outer) {
    static auto* const none = new Twin{.passes = Reason::being_freed};
    if (one->comm == comm) return none;
  }
  Twin* twin = nullptr;
  int found = 0;
  if (comm == 0 || comm == beneath.no_comm) return nullptr;
  code = beneath.Comm_get_attr(comm, registry().key, static_cast<void*>(&twin), &found);
  if (code != 0 || found != 0) return twin;

  twin = &take_blank();
  twin->passes = find_members(comm, twin->members);
  twin->size = static_cast<int>(twin->members.size());
  twin->leaves_floats = false;
  beneath.Comm_rank(comm, &twin->rank);
  attach(*twin, comm);
  return twin;
}

}  // namespace

Twin& set_up(Twin& twin, bool needed, int& code) {
  const Handle comm = twin.handle;
  Twin* parked = take_parked(twin.members);
  const Terms own = terms_for(twin, parked);
  Terms all{};
  Handle request = 0;
  code = beneath.Iallreduce(&own, &all, sizeof own / sizeof own.offer, beneath.int64, beneath.max, comm,
                            &request);
  if (code == 0) code = await(request, 60, "some ranks have not come to a collective call for a minute");
  if (code == 0 && parked != nullptr && all.offer == -all.negated_offer) {
    parked->leaves_floats = all.leaves_floats != 0;
    expect_first_calls(*parked);
    attach(*parked, comm);
    return *parked;
  }
  // Some member has lost it, or has it in use.
  if (parked != nullptr) discard(*parked);
  if (code != 0 || (!needed && all.has_many != 0)) return twin;
  discard_oldest();
  twin.leaves_floats = all.leaves_floats != 0;
  make_comm(twin, all);
  return twin;
}

tutti_candidate Twin::direct(bool has_rdma) {
  const auto run = [](void* context, const tutti_call*) {
    Twin& twin = *static_cast<Twin*>(context);
    twin.ran_direct = true;
    twin.direct_code = twin.current != nullptr ? twin.current->pass() : 0;
    return twin.direct_code == 0 ? TUTTI_SUCCESS : TUTTI_ERROR_ARGUMENT;
  };
  const auto redirect = [](void* context, int source, std::uint64_t bytes) -> void* {
    std::vector<Redirected>& all = static_cast<Twin*>(context)->redirected;
    return all.emplace_back(Redirected{source, static_cast<std::int64_t>(bytes), allocate(bytes)}).data.get();
  };
  // Only reductions are shadowed, and all of them take their two buffers first.
  const auto shadow = [](void* context, const tutti_call* call) {
    const Twin& twin = *static_cast<Twin*>(context);
    if (twin.current == nullptr) return TUTTI_SUCCESS;
    thread_local std::vector<std::byte> output;
    if (output.size() < twin.reduced_bytes) output = std::vector<std::byte>(twin.reduced_bytes);
    Invocation copy = *twin.current;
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

Twin& world_twin() {
  static Twin& first = registry().twins.front();
  return first;
}

void start_twins() {
  Twin& world = world_twin();
  world.handle = beneath.world;
  beneath.Comm_rank(beneath.world, &world.rank);
  beneath.Comm_size(beneath.world, &world.size);
  world.spans_hosts = core.hosts(world.comm) > 1;
  expect_first_calls(world);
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
