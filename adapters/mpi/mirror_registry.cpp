#include "mirror_registry.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <numeric>
#include <utility>

#include "core.hpp"
#include "diagnostics.hpp"
#include "first_calls.hpp"
#include "job.hpp"
#include "policy.hpp"

namespace tutti::mpi {
namespace {

/// A mirror outlives its communicator and serves the next of the same ranks, with its plans and all that it
/// has learnt. So a program that makes and frees thousands pays one small allreduce for each.
constexpr std::size_t most_cached = 32;
/// A program with more communicators than this may make no collective on most of them.
constexpr std::size_t most_set_up_early = 128;

/// No call to MPI or tutti is made under its lock, since MPI may hold its own when it frees a communicator.
struct Registry {
  std::mutex mutex;
  std::deque<Mirror> mirrors{1};  ///< None is ever freed, so `recent_mirrors` needs no lock.
  std::vector<Mirror*> cached;    ///< Set up, but their communicators are gone. Oldest first.
  std::vector<Mirror*> unused;    ///< Without a tutti communicator.
  std::uint32_t made = 0;
  int key = 0;
  Handle world_group = 0;
};

Registry& registry() {
  static auto* const own = new Registry;
  return *own;
}

constinit std::array<std::atomic<Mirror*>, 256> recent_mirrors{};

std::atomic<Mirror*>& recent_for(Handle comm) { return recent_mirrors[index_for(comm, 8)]; }

/// The communicators that this thread is freeing, innermost first.
struct Freeing {
  Handle comm;
  const Freeing* outer;
};
constinit thread_local const Freeing* freeing = nullptr;

void release(Mirror& mirror) {
  // It may be behind the other members.
  if (!mirror.refusals.empty()) mirror.id = 0;
  mirror.refusals.clear();
  ++freed_objects;
  mirror.outlives_job = false;
  mirror.topology.reset();
  mirror.handle = 0;
  // It holds the job.
  if (&mirror == &world_mirror()) return;
  const std::scoped_lock lock(registry().mutex);
  (mirror.comm != nullptr ? registry().cached : registry().unused).push_back(&mirror);
}

Mirror& take_unused() {
  const std::scoped_lock lock(registry().mutex);
  if (registry().unused.empty()) return registry().mirrors.emplace_back();
  Mirror& mirror = *registry().unused.back();
  registry().unused.pop_back();
  return mirror;
}

/// The one with the lowest id, which the other members will pick too. Null if there is none.
Mirror* take_cached(const std::vector<int>& members) {
  const std::scoped_lock lock(registry().mutex);
  Mirror* best = nullptr;
  for (Mirror* mirror : registry().cached) {
    if (mirror->id != 0 && mirror->members == members && (best == nullptr || mirror->id < best->id))
      best = mirror;
  }
  std::erase(registry().cached, best);
  return best;
}

void destroy_comms(Mirror& mirror) {
  core.destroy(std::exchange(mirror.nonblocking_comm, nullptr));
  core.destroy(std::exchange(mirror.comm, nullptr));
}

void discard(Mirror& mirror) {
  destroy_comms(mirror);
  release(mirror);
}

void discard_oldest() {
  std::unique_lock lock(registry().mutex);
  std::vector<Mirror*>& cached = registry().cached;
  const std::vector oldest(cached.begin(),
                           cached.end() - std::ptrdiff_t(std::min(cached.size(), most_cached)));
  cached.erase(cached.begin(), cached.begin() + std::ssize(oldest));
  lock.unlock();
  for (Mirror* mirror : oldest) discard(*mirror);
}

/// The ranks in the world, and why tutti does not serve the communicator.
Reason find_members(Handle comm, std::vector<int>& members) {
  int inter = 0;
  int size = 0;
  pmpi.Comm_test_inter(comm, &inter);
  pmpi.Comm_size(comm, &size);
  if (inter != 0 || size == 1) return inter != 0 ? Reason::inter : Reason::one_rank;
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  Handle group = 0;
  pmpi.Comm_group(comm, &group);
  // Open MPI translates in quadratic time, and most communicators are copies of the world.
  int likeness = -1;
  pmpi.Group_compare(group, registry().world_group, &likeness);
  members = ranks;
  if (likeness != pmpi.identical)
    pmpi.Group_translate_ranks(group, size, ranks.data(), registry().world_group, members.data());
  pmpi.Group_free(&group);
  return std::ranges::count(members, undefined) > 0 ? Reason::outsiders : Reason::not_set_up;
}

void attach(Mirror& mirror, Handle comm) {
  // If it had another mirror, MPI deletes that attribute, which releases that one.
  pmpi.Comm_set_attr(comm, registry().key, &mirror);
  mirror.handle = comm;
}

/// What the members tell each other. Each gets the maximum of every field.
struct Proposal {
  std::int64_t offer;  ///< The id of a cached mirror, or zero.
  std::int64_t negated_offer;
  std::int64_t fresh_id;
  std::int64_t has_many;
  std::int64_t lacks_rdma;
  std::int64_t leaves_floats;
  std::int64_t declines;
};

Proposal proposal_for(const Mirror& mirror, const Mirror* cached, bool declines) {
  const std::int64_t offer = cached != nullptr ? cached->id : 0;
  const std::scoped_lock lock(registry().mutex);
  const bool has_many =
      registry().mirrors.size() - registry().unused.size() - registry().cached.size() > most_set_up_early;
  return {offer,
          -offer,
          std::int64_t{++registry().made} << 16 | world_mirror().rank,
          has_many ? 1 : 0,
          policy.has_rdma ? 0 : 1,
          mirror.leaves_floats ? 1 : 0,
          declines ? 1 : 0};
}

/// Collective on `comm`. Null on failure.
tutti_comm* make_subset(Mirror& mirror, Handle comm) {
  const tutti_candidate direct = mirror.direct();
  const tutti_config config{.size = sizeof config, .candidate = &direct};
  const tutti_exchange exchange = exchange_on(&comm);
  tutti_comm* made = nullptr;
  if (core.subset(world_mirror().comm, mirror.members.data(), mirror.size, &exchange, &config, &made) !=
      TUTTI_SUCCESS)
    warn_at_the_end(std::string("MPI kept the calls of a communicator: ") + core.last_error());
  return made;
}

/// Collective too. It cannot be left to the first such call, which may not wait.
void add_nonblocking_comm(Mirror& mirror, Handle comm) {
  if (mirror.passes == Reason::none && mirror.nonblocking_comm == nullptr && mirror.advances_in_background())
    mirror.nonblocking_comm = make_subset(mirror, comm);
}

void make_comm(Mirror& mirror, Handle comm, const Proposal& proposal) {
  mirror.has_rdma = proposal.lacks_rdma == 0;
  mirror.comm = make_subset(mirror, comm);
  if (mirror.comm == nullptr) {
    mirror.passes = Reason::set_up_failed;
    return;
  }
  mirror.passes = Reason::none;
  mirror.id = proposal.fresh_id;
  mirror.spans_hosts = core.hosts(mirror.comm) > 1;
  expect_first_calls(mirror);
}

[[gnu::noinline]] Mirror* find_mirror(Handle comm, int& code) {
  if (comm == pmpi.world && world_mirror().handle == comm) return &world_mirror();
  for (const Freeing* one = freeing; one != nullptr; one = one->outer) {
    static auto* const none = new Mirror{.passes = Reason::being_freed};
    if (one->comm == comm) return none;
  }
  Mirror* mirror = nullptr;
  int found = 0;
  if (comm == 0 || comm == pmpi.no_comm) return nullptr;
  code = pmpi.Comm_get_attr(comm, registry().key, static_cast<void*>(&mirror), &found);
  if (code != 0 || found != 0) return mirror;

  mirror = &take_unused();
  mirror->passes = find_members(comm, mirror->members);
  pmpi.Comm_size(comm, &mirror->size);
  mirror->leaves_floats = false;
  pmpi.Comm_rank(comm, &mirror->rank);
  attach(*mirror, comm);
  return mirror;
}

enum class Wish : std::uint8_t { declined, unless_many, needed };

/// Collective on `comm`. Returns a cached mirror of the same members, or else `mirror`, which it sets up if
/// all wish that.
Mirror& agree_on_mirror(Mirror& mirror, Handle comm, Wish wish, int& code) {
  Mirror* cached = wish == Wish::declined ? nullptr : take_cached(mirror.members);
  const Proposal own = proposal_for(mirror, cached, wish == Wish::declined);
  Proposal all{};
  Handle request = 0;
  code = pmpi.Iallreduce(&own, &all, sizeof own / sizeof own.offer, pmpi.int64, pmpi.max, comm, &request);
  if (code == 0) code = await(request, 60, "some ranks have not come to a collective call for a minute");
  if (code == 0 && cached != nullptr && all.offer == -all.negated_offer) {
    cached->leaves_floats = all.leaves_floats != 0;
    expect_first_calls(*cached);
    return *cached;
  }
  // Some member has lost it, or has it in use.
  if (cached != nullptr) discard(*cached);
  if (code != 0 || all.declines != 0 || (wish != Wish::needed && all.has_many != 0)) return mirror;
  discard_oldest();
  mirror.leaves_floats = all.leaves_floats != 0;
  make_comm(mirror, comm, all);
  return mirror;
}

}  // namespace

Mirror& set_up(Mirror& mirror, bool needed, int& code) {
  const Handle comm = mirror.handle;
  Mirror& agreed = agree_on_mirror(mirror, comm, needed ? Wish::needed : Wish::unless_many, code);
  add_nonblocking_comm(agreed, comm);
  agreed.outlives_job = mirror.outlives_job;
  if (&agreed != &mirror) attach(agreed, comm);
  return agreed;
}

Mirror* make_request_mirror(const Mirror& model, bool declines, int& code) {
  Mirror& fresh = take_unused();
  fresh.passes = Reason::not_set_up;
  fresh.members = model.members;
  fresh.rank = model.rank;
  fresh.size = model.size;
  fresh.leaves_floats = false;
  const Wish wish = declines ? Wish::declined : policy.deterministic ? Wish::needed : Wish::unless_many;
  Mirror& agreed = agree_on_mirror(fresh, model.handle, wish, code);
  Mirror* const made = agreed.comm != nullptr ? &agreed : nullptr;
  if (made != &fresh) release(fresh);
  return made;
}

void release_request_mirror(Mirror& mirror) { release(mirror); }

Mirror& world_mirror() {
  static Mirror& first = registry().mirrors.front();
  return first;
}

void start_mirrors(Handle comm, Handle private_comm) {
  Mirror& world = world_mirror();
  pmpi.Comm_rank(comm, &world.rank);
  pmpi.Comm_size(comm, &world.size);
  world.members.resize(world.size);
  std::iota(world.members.begin(), world.members.end(), 0);
  world.spans_hosts = core.hosts(world.comm) > 1;
  expect_first_calls(world);
  if (world.size == 1) world.passes = Reason::one_rank;
  add_nonblocking_comm(world, private_comm);
  pmpi.Comm_group(private_comm, &registry().world_group);
  const auto on_free = [](Handle, int, void* mirror, void*) {
    release(*static_cast<Mirror*>(mirror));
    return 0;
  };
  pmpi.Comm_create_keyval(never_copy, on_free, &registry().key, nullptr);
  world.handle = comm;
  if (comm != pmpi.world) attach(world, comm);
}

void destroy_mirrors() {
  for (Mirror& mirror : registry().mirrors) destroy_comms(mirror);
  pmpi.Group_free(&registry().world_group);
}

int free_communicator(const Invocation& call) {
  const Freeing own{call.words[0] != 0 ? pmpi.handle_in(call.words[0], 0) : 0, freeing};
  recent_for(own.comm) = nullptr;
  freeing = &own;
  const int code = call.pass();
  freeing = own.outer;
  return code;
}

Mirror* mirror_of(Handle comm, int& code) {
  std::atomic<Mirror*>& recent = recent_for(comm);
  Mirror* mirror = recent.load(std::memory_order_acquire);
  if (mirror != nullptr && mirror->handle.load(std::memory_order_acquire) == comm && comm != 0) [[likely]]
    return mirror;
  mirror = find_mirror(comm, code);
  recent.store(mirror, std::memory_order_release);
  return mirror;
}

}  // namespace tutti::mpi
