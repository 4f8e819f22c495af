// mixes SEED ROUNDS single|multiple: starts random collectives on random datatypes, in all three styles,
// beside requests of MPI's own, and completes them in random ways. Each result must be what the MPI alone
// gives.
//
// MPIs get some calls wrong whose ranks use different datatypes. So the MPI is given the data as bytes, which
// it has packed itself.
#include <cstdio>
#include <deque>
#include <string>

#include "random_types.hpp"

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
constexpr int styles = 3;
#define INIT(prefix, name, ...) prefix##name##_init(__VA_ARGS__, MPI_INFO_NULL, request)
#else
constexpr int styles = 2;
#define INIT(prefix, name, ...) 0
#endif

/// In the style `style`, with the handle at `request`.
#define ISSUE_BY(prefix, name, lower, ...)                                \
  (style == Style::blocking      ? prefix##name(__VA_ARGS__)              \
   : style == Style::nonblocking ? prefix##I##lower(__VA_ARGS__, request) \
                                 : INIT(prefix, name, __VA_ARGS__))
#define ISSUE(...) (preloaded ? ISSUE_BY(MPI_, __VA_ARGS__) : ISSUE_BY(PMPI_, __VA_ARGS__))

namespace {

enum class Style : std::uint8_t { blocking, nonblocking, persistent };
enum class Kind : std::uint8_t {
  bcast,
  gather,
  scatter,
  allgather,
  alltoall,
  alltoallw,
  neighbor_allgather,
  neighbor_alltoall,
  neighbor_alltoallw,
  allreduce,
  scan,
  reduce_scatter_block,
  barrier
};

using Bytes = std::vector<unsigned char>;

/// The first odd byte wins, so the order of the ranks shows.
void keep_first_odd(void* left, void* right, int* count, MPI_Datatype* type) {
  int size = 0;
  MPI_Type_size(*type, &size);
  size *= *count;
  std::array packed{Bytes(size), Bytes(size)};
  std::array<int, 3> positions{};
  MPI_Pack(left, *count, *type, packed[0].data(), size, positions.data(), MPI_COMM_SELF);
  MPI_Pack(right, *count, *type, packed[1].data(), size, &positions[1], MPI_COMM_SELF);
  for (int i = 0; i < size; ++i) packed[1][i] = packed[0][i] % 2 == 1 ? packed[0][i] : packed[1][i];
  MPI_Unpack(packed[1].data(), size, &positions[2], right, *count, *type, MPI_COMM_SELF);
}

/// Blocks of equal size, one after the other.
struct Side {
  Side(const std::vector<RandomType>& given, int block_bytes) : bytes(block_bytes) {
    constexpr MPI_Aint margin = 64;
    MPI_Aint end = margin;
    for (const RandomType& type : given) {
      types.push_back(type.handle);
      counts.push_back(bytes / type.size);
      offsets.push_back(end - type.start);
      end += counts.back() * type.extent;
    }
    int_offsets.assign(offsets.begin(), offsets.end());
    memory.resize(end + margin);
  }

  [[nodiscard]] void* first() { return memory.data() + offsets[0]; }

  /// The same blocks as plain bytes.
  [[nodiscard]] Side packed() {
    Side plain(std::vector(types.size(), RandomType{MPI_BYTE, 1, 0, 1}), bytes);
    for (std::size_t i = 0; i < types.size(); ++i) {
      int position = 0;
      MPI_Pack(memory.data() + offsets[i], counts[i], types[i], &plain.memory[plain.offsets[i]], bytes,
               &position, MPI_COMM_SELF);
    }
    return plain;
  }

  void unpack(const Side& plain) {
    for (std::size_t i = 0; i < types.size(); ++i) {
      int position = 0;
      MPI_Unpack(&plain.memory[plain.offsets[i]], bytes, &position, memory.data() + offsets[i], counts[i],
                 types[i], MPI_COMM_SELF);
    }
  }

  int bytes;
  Bytes memory;
  std::vector<MPI_Datatype> types;
  std::vector<int> counts;
  std::vector<MPI_Aint> offsets;
  std::vector<int> int_offsets;
};

struct Collective {
  void issue(bool preloaded, Side& s, Side& r, MPI_Op op, MPI_Request* request) const {
    void* in = in_place ? MPI_IN_PLACE : s.first();
    const int sc = s.counts[0], rc = r.counts[0];
    const MPI_Datatype st = s.types[0], rt = r.types[0];
    switch (kind) {
      case Kind::bcast:
        return void(ISSUE(Bcast, bcast, r.first(), rc, rt, root, comm));
      case Kind::gather:
        return void(ISSUE(Gather, gather, in, sc, st, r.first(), rc, rt, root, comm));
      case Kind::scatter:
        return void(ISSUE(Scatter, scatter, in, sc, st, r.first(), rc, rt, root, comm));
      case Kind::allgather:
        return void(ISSUE(Allgather, allgather, in, sc, st, r.first(), rc, rt, comm));
      case Kind::alltoall:
        return void(ISSUE(Alltoall, alltoall, in, sc, st, r.first(), rc, rt, comm));
      case Kind::alltoallw:
        return void(ISSUE(Alltoallw, alltoallw, s.memory.data(), s.counts.data(), s.int_offsets.data(),
                          s.types.data(), r.memory.data(), r.counts.data(), r.int_offsets.data(),
                          r.types.data(), comm));
      case Kind::neighbor_allgather:
        return void(ISSUE(Neighbor_allgather, neighbor_allgather, in, sc, st, r.first(), rc, rt, comm));
      case Kind::neighbor_alltoall:
        return void(ISSUE(Neighbor_alltoall, neighbor_alltoall, in, sc, st, r.first(), rc, rt, comm));
      case Kind::neighbor_alltoallw:
        return void(ISSUE(Neighbor_alltoallw, neighbor_alltoallw, s.memory.data(), s.counts.data(),
                          s.offsets.data(), s.types.data(), r.memory.data(), r.counts.data(),
                          r.offsets.data(), r.types.data(), comm));
      case Kind::allreduce:
        return void(ISSUE(Allreduce, allreduce, in, r.first(), rc, rt, op, comm));
      case Kind::scan:
        return void(ISSUE(Scan, scan, in, r.first(), rc, rt, op, comm));
      case Kind::reduce_scatter_block:
        return void(ISSUE(Reduce_scatter_block, reduce_scatter_block, in, r.first(), rc, rt, op, comm));
      case Kind::barrier:
        ISSUE(Barrier, barrier, comm);
    }
  }

  Kind kind;
  Style style;
  MPI_Comm comm;
  int root;
  bool in_place;
  Side send;
  Side receive;
  Bytes sent{};
  Bytes before{};
  MPI_Request handle = MPI_REQUEST_NULL;
};

class RandomMixes {
 public:
  RandomMixes(unsigned seed, bool has_threads) : seed_(seed), has_threads_(has_threads), shared_(seed) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    own_.seed(seed * 1000 + rank_ + 1);
    MPI_Op_create(keep_first_odd, 0, &op_);
    // Each has four edges: some to nobody, some to the rank itself and, on two ranks, two to one rank.
    const std::array sizes{size_, 1};
    for (const std::array periodic : {std::array{1, 1}, std::array{0, 0}})
      MPI_Cart_create(MPI_COMM_WORLD, 2, sizes.data(), periodic.data(), 0, &comms_.emplace_back());
    const int next = (rank_ + 1) % size_;
    const int previous = (rank_ + size_ - 1) % size_;
    const std::array weights{1, 1, 1, 1};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, edges, std::array{previous, rank_, next, previous}.data(),
                                   weights.data(), edges, std::array{next, next, previous, rank_}.data(),
                                   weights.data(), MPI_INFO_NULL, 0, &comms_.emplace_back());
  }
  RandomMixes(const RandomMixes&) = delete;
  RandomMixes& operator=(const RandomMixes&) = delete;
  ~RandomMixes() {
    for (MPI_Comm& comm : comms_) MPI_Comm_free(&comm);
    MPI_Op_free(&op_);
  }

  void play_round(int round) {
    round_ = round;
    RandomTypes types(shared_());
    std::deque<Collective> calls;
    for (int left = 1 + pick(shared_, 5); left > 0; --left) {
      Collective& call = calls.emplace_back(invent(types));
      refill(call);
      issue_and_free(call);
    }
    complete_and_compare(calls);
  }

 private:
  static constexpr int edges = 4;

  void require(bool holds, const std::string& what) const {
    if (holds) return;
    std::fprintf(stderr, "seed %u, round %d, rank %d: %s\n", seed_, round_, rank_, what.c_str());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  Collective invent(RandomTypes& types) {
    const auto kind = static_cast<Kind>(pick(shared_, 13));
    const bool reduces = kind >= Kind::allreduce && kind != Kind::barrier;
    // With one thread the MPI would get these, and MPIs get some reductions of such types wrong.
    const auto style = reduces && !has_threads_ ? Style::blocking : static_cast<Style>(pick(shared_, styles));
    const std::array choices{types.make(300), types.make(100), RandomType{MPI_BYTE, 1, 0, 1}};
    const int unit = std::lcm(choices[0].size, choices[1].size);
    const int bytes = unit * (1 + pick(shared_, pick(shared_, 8) == 0 ? 300'000 / unit : 3));
    const bool mixes = kind == Kind::alltoallw || kind == Kind::neighbor_alltoallw;
    const auto side = [&](int blocks) {
      std::vector given(blocks, choices[reduces ? 0 : pick(own_, 3)]);
      for (RandomType& type : given) type = mixes ? choices[pick(own_, 3)] : type;
      return Side(given, bytes);
    };
    const bool has_neighbours = kind >= Kind::neighbor_allgather && kind <= Kind::neighbor_alltoallw;
    const int blocks = has_neighbours ? edges : size_;
    const bool sends_blocks = kind == Kind::scatter || kind == Kind::reduce_scatter_block ||
                              (kind >= Kind::alltoall && !reduces && kind != Kind::neighbor_allgather);
    const bool receives_blocks = kind != Kind::bcast && kind != Kind::scatter && !reduces;
    const bool in_place = (kind == Kind::allgather || kind == Kind::alltoall || kind == Kind::allreduce) &&
                          pick(shared_, 3) == 0;
    return {kind,
            style,
            comms_[pick(shared_, std::ssize(comms_))],
            pick(shared_, size_),
            in_place,
            side(sends_blocks ? blocks : 1),
            side(receives_blocks ? blocks : 1)};
  }

  void refill(Collective& call) {
    for (Side* side : {&call.send, &call.receive}) {
      unsigned state = own_();
      for (unsigned char& byte : side->memory) byte = (state = state * 1664525 + 1013904223) >> 24;
    }
    call.sent = call.send.memory;
    call.before = call.receive.memory;
  }

  /// With copies of its types and its operator, which are freed at once.
  void issue_and_free(Collective& call) {
    const std::array types{call.send.types, call.receive.types};
    const bool reduces = call.kind >= Kind::allreduce;
    for (Side* side : {&call.send, &call.receive}) {
      for (MPI_Datatype& type : side->types) MPI_Type_dup(MPI_Datatype{type}, &type);
    }
    MPI_Op op = op_;
    if (reduces) MPI_Op_create(keep_first_odd, 0, &op);
    call.issue(true, call.send, call.receive, op, &call.handle);
    if (reduces) MPI_Op_free(&op);
    for (Side* side : {&call.send, &call.receive}) {
      for (MPI_Datatype& type : side->types) MPI_Type_free(&type);
    }
    call.send.types = types[0];
    call.receive.types = types[1];
  }

  void complete_and_compare(std::deque<Collective>& calls) {
    for (const bool is_first_run : {true, false}) {
      std::vector<Collective*> running;
      for (Collective& call : calls) {
        if (is_first_run || call.style == Style::persistent) running.push_back(&call);
        if (!is_first_run && call.style == Style::persistent) refill(call);
      }
      complete_beside_others(running);
      for (Collective* call : running) compare(*call);
    }
    for (Collective& call : calls) {
      if (call.style == Style::persistent) MPI_Request_free(&call.handle);
    }
  }

  void complete_beside_others(const std::vector<Collective*>& calls) {
    // A message round the ring, a persistent one back, a collective that MPI runs, and a null request.
    std::vector<int> sent(pick(shared_, 2) == 0 ? 1 : 50'000, round_);
    std::array received{std::vector(sent.size(), -1), std::vector(sent.size(), -1)};
    const int count = static_cast<int>(sent.size());
    const int next = (rank_ + 1) % size_;
    const int previous = (rank_ + size_ - 1) % size_;
    std::vector<MPI_Request> requests(6, MPI_REQUEST_NULL);
    MPI_Recv_init(received[0].data(), count, MPI_INT, next, 7, MPI_COMM_WORLD, requests.data());
    MPI_Irecv(received[1].data(), count, MPI_INT, previous, 8, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(sent.data(), count, MPI_INT, previous, 7, MPI_COMM_WORLD, &requests[2]);
    MPI_Issend(sent.data(), count, MPI_INT, next, 8, MPI_COMM_WORLD, &requests[3]);
    PMPI_Ibarrier(MPI_COMM_WORLD, &requests[4]);
    MPI_Request receive = requests[0];
    const MPI_Request watched = requests[1];
    std::vector persistent{receive};
    for (const Collective* call : calls) {
      requests.push_back(call->handle);
      if (call->style == Style::persistent) persistent.push_back(call->handle);
    }
    // Ranks may start persistent collectives in different orders.
    std::shuffle(persistent.begin(), persistent.end(), own_);
    MPI_Start(persistent.data());
    MPI_Startall(static_cast<int>(persistent.size()) - 1, persistent.data() + 1);
    std::shuffle(requests.begin(), requests.end(), own_);
    const std::vector<MPI_Request> given = requests;

    std::vector<MPI_Status> statuses = complete(requests);
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool stays = std::ranges::count(persistent, given[i]) > 0;
      require(requests[i] == (stays ? given[i] : MPI_REQUEST_NULL), "a handle is wrong after its end");
      require(given[i] != watched || (statuses[i].MPI_SOURCE == previous && statuses[i].MPI_TAG == 8),
              "a status is wrong");
    }
    require(received[0] == sent && received[1] == sent, "a message is wrong");
    MPI_Request_free(&receive);
  }

  /// By a new choice of function at every step. Returns each request's status.
  std::vector<MPI_Status> complete(std::vector<MPI_Request>& requests) {
    const int count = static_cast<int>(requests.size());
    std::vector<MPI_Status> statuses(count);
    std::vector<bool> is_open(count);
    for (int i = 0; i < count; ++i) is_open[i] = requests[i] != MPI_REQUEST_NULL;
    for (int ended = 0; ended != MPI_UNDEFINED;) {
      std::vector<MPI_Status> found(count);
      std::vector<int> indices(count, pick(own_, count));
      ended = complete_some(requests, indices, found);
      if (ended == MPI_UNDEFINED) require(std::ranges::count(is_open, true) == 0, "a request is left");
      for (int i = 0; i < ended; ++i) {
        if (is_open[indices[i]]) statuses[indices[i]] = found[i];
        is_open[indices[i]] = false;
      }
    }
    return statuses;
  }

  /// Like MPI_Testsome.
  int complete_some(std::vector<MPI_Request>& requests, std::vector<int>& indices,
                    std::vector<MPI_Status>& found) {
    const int count = static_cast<int>(requests.size());
    int flag = 1;
    int ended = 0;
    switch (const int way = pick(own_, 16); way / 2) {
      case 0:
        way == 0 ? MPI_Waitall(count, requests.data(), found.data())
                 : MPI_Testall(count, requests.data(), &flag, found.data());
        std::iota(indices.begin(), indices.end(), 0);
        return flag * count;
      case 1:
      case 2:
        way % 2 == 0 ? MPI_Waitany(count, requests.data(), indices.data(), found.data())
                     : MPI_Testany(count, requests.data(), indices.data(), &flag, found.data());
        return flag != 0 && indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : flag;
      case 3:
      case 4:
        (way % 2 == 0 ? MPI_Waitsome : MPI_Testsome)(count, requests.data(), &ended, indices.data(),
                                                     found.data());
        require(way % 2 == 1 || ended != 0, "MPI_Waitsome has ended nothing");
        return ended;
      case 5:
        MPI_Request_get_status(requests[indices[0]], &flag, found.data());
        if (flag != 0) MPI_Test(&requests[indices[0]], &ended, found.data());
        require(ended == flag, "MPI_Test denies what MPI_Request_get_status has said");
        return ended;
      default:
        way % 2 == 0 ? MPI_Wait(&requests[indices[0]], found.data())
                     : MPI_Test(&requests[indices[0]], &flag, found.data());
        return flag;
    }
  }

  void compare(Collective& call) {
    const std::string name = "call of kind " + std::to_string(static_cast<int>(call.kind)) + " and style " +
                             std::to_string(static_cast<int>(call.style));
    require(call.send.memory == call.sent, "the input has changed in a " + name);
    Side expected = call.receive;
    expected.memory = call.before;
    Side plain_send = call.send.packed();
    Side plain_receive = expected.packed();
    // Only among neighbours do the styles of some MPIs differ in their results.
    Collective alone{
        call.kind,
        call.kind >= Kind::neighbor_alltoall && call.kind < Kind::allreduce ? call.style : Style::blocking,
        call.comm,
        call.root,
        call.in_place,
        plain_send,
        plain_receive};
    alone.issue(false, alone.send, alone.receive, op_, &alone.handle);
    if (alone.style == Style::persistent) PMPI_Start(&alone.handle);
    PMPI_Wait(&alone.handle, MPI_STATUS_IGNORE);
    if (alone.style == Style::persistent) PMPI_Request_free(&alone.handle);
    expected.unpack(alone.receive);
    require(call.receive.memory == expected.memory, "the output differs in a " + name);
  }

  unsigned seed_;
  bool has_threads_;
  std::minstd_rand shared_;  ///< The same on all ranks.
  std::minstd_rand own_;
  int rank_ = 0;
  int size_ = 0;
  int round_ = 0;
  MPI_Op op_{};
  std::vector<MPI_Comm> comms_;
};

}  // namespace

int main(int /*argc*/, char** argv) {
  const bool has_threads = std::string(argv[3]) == "multiple";
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  {
    RandomMixes mixes(std::stoul(argv[1]), has_threads);
    for (int round = 0; round < std::stoi(argv[2]); ++round) mixes.play_round(round);
  }
  MPI_Finalize();
}
