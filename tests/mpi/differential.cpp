// differential SEED CALLS THREADS plain|alike|mixed: makes random calls through the preload (MPI_) and
// through the MPI beneath (PMPI_), and compares every byte in and round their buffers.
//
// With `mixed`, each rank describes its data by datatypes of its own. Every MPI here gets some such calls
// wrong, so it is then given the same data as plain ints.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <complex>
#include <cstdio>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

/// The function of one side.
#define CALL(name) (preloaded ? MPI_##name : PMPI_##name)

namespace {

using Memory = std::vector<int>;

/// Every block holds a multiple of this many ints, so that each description can cover it.
constexpr int unit = 12;
constexpr int margin = 16;

enum class Types : std::uint8_t { plain, alike, mixed };

/// One way for a rank to describe ints.
struct Description {
  MPI_Datatype type;
  int ints;    ///< In an element.
  int extent;  ///< In ints.
};

std::vector<Description> describe_ints() {
  std::vector<Description> all{{MPI_INT, 1, 1}};
  const auto add = [&](int ints, auto&& make) {
    MPI_Datatype type{};
    MPI_Aint lower = 0;
    MPI_Aint extent = 0;
    make(&type);
    MPI_Type_commit(&type);
    MPI_Type_get_extent(type, &lower, &extent);
    all.push_back({type, ints, static_cast<int>(extent / sizeof(int))});
  };
  const std::array backwards{2, 1, 0};
  const std::array shifted{3, 4};
  add(1, [](auto* type) { MPI_Type_dup(MPI_INT, type); });
  add(6, [](auto* type) { MPI_Type_contiguous(6, MPI_INT, type); });
  add(3, [](auto* type) { MPI_Type_vector(3, 1, 2, MPI_INT, type); });
  add(2, [](auto* type) { MPI_Type_vector(2, 1, -1, MPI_INT, type); });
  add(1, [](auto* type) { MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), type); });
  add(3, [&](auto* type) { MPI_Type_create_indexed_block(3, 1, backwards.data(), MPI_INT, type); });
  add(2, [&](auto* type) { MPI_Type_create_indexed_block(2, 1, shifted.data(), MPI_INT, type); });
  for (const int inner : {4, 6, 7})
    add(2 * all[inner].ints, [&](auto* type) { MPI_Type_contiguous(2, all[inner].type, type); });
  all.push_back({MPI_2INT, 2, 2});
  return all;
}

/// A buffer of blocks, with the arrays that MPI's calls take.
struct Side {
  [[nodiscard]] int* data(Memory& copy) const { return copy.data() + margin; }

  /// Between `spread`, which this side describes, and the same blocks as plain ints.
  void convert(Memory& spread, Side& plain, bool packs) const {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      int* block = data(spread) + byte_displacements[i] / sizeof(int);
      int* ints = plain.data(plain.memory) + plain.displacements[i];
      const int bytes = plain.counts[i] * static_cast<int>(sizeof(int));
      int position = 0;
      packs ? MPI_Pack(block, counts[i], types[i], ints, bytes, &position, MPI_COMM_SELF)
            : MPI_Unpack(ints, bytes, &position, block, counts[i], types[i], MPI_COMM_SELF);
    }
  }

  [[nodiscard]] Side as_ints(const std::vector<int>& ints) const {
    Side plain{Memory(std::accumulate(ints.begin(), ints.end(), 2 * margin)), ints, ints, {}, {}};
    std::exclusive_scan(ints.begin(), ints.end(), plain.displacements.begin(), 0);
    for (const int place : plain.displacements)
      plain.byte_displacements.push_back(place * static_cast<int>(sizeof(int)));
    plain.types.assign(ints.size(), MPI_INT);
    Memory spread = memory;
    convert(spread, plain, true);
    return plain;
  }

  Memory memory;
  std::vector<int> counts;
  std::vector<int> displacements;
  std::vector<int> byte_displacements;
  std::vector<MPI_Datatype> types;
};

struct Numbers {
  MPI_Datatype type;
  std::size_t size;
  void (*store)(void* place, int value);
  std::vector<MPI_Op> operators;
};

template <class T>
Numbers numbers(MPI_Datatype type, std::vector<MPI_Op> operators) {
  const auto store = [](void* place, int value) {
    if constexpr (std::is_same_v<T, std::array<int, 2>>) {
      *static_cast<T*>(place) = {value % 2, value};
    } else if constexpr (std::is_class_v<T>) {
      *static_cast<T*>(place) = T(value, 1 - value);
    } else {
      *static_cast<T*>(place) = static_cast<T>(value - (std::is_signed_v<T> ? 1 : 0));
    }
  };
  return {type, sizeof(T), store, std::move(operators)};
}

/// Composes the maps x -> a x + b, which does not commute.
void compose(void* left, void* right, int* count, MPI_Datatype* /*type*/) {
  const auto* first = static_cast<std::array<unsigned, 2>*>(left);
  auto* second = static_cast<std::array<unsigned, 2>*>(right);
  for (int i = 0; i < *count; ++i)
    second[i] = {first[i][0] * second[i][0], first[i][1] * second[i][0] + second[i][1]};
}

std::vector<Numbers> list_numbers() {
  MPI_Op composition{};
  MPI_Op_create(compose, 0, &composition);
  const std::vector<MPI_Op> real{MPI_SUM, MPI_MIN, MPI_MAX, MPI_PROD};
  const std::vector<MPI_Op> whole{MPI_SUM, MPI_MIN,  MPI_MAX,  MPI_PROD, MPI_LAND,
                                  MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR,  MPI_BXOR};
  const std::vector<MPI_Op> fortran{MPI_SUM, MPI_MIN, MPI_MAX, MPI_BXOR};
  return {numbers<signed char>(MPI_SIGNED_CHAR, whole),
          numbers<unsigned char>(MPI_UNSIGNED_CHAR, whole),
          numbers<short>(MPI_SHORT, whole),
          numbers<unsigned short>(MPI_UNSIGNED_SHORT, whole),
          numbers<int>(MPI_INT, whole),
          numbers<unsigned>(MPI_UNSIGNED, whole),
          numbers<long>(MPI_LONG, whole),
          numbers<unsigned long>(MPI_UNSIGNED_LONG, whole),
          numbers<long long>(MPI_LONG_LONG, whole),
          numbers<unsigned long long>(MPI_UNSIGNED_LONG_LONG, whole),
          numbers<std::int8_t>(MPI_INT8_T, whole),
          numbers<std::int16_t>(MPI_INT16_T, whole),
          numbers<std::int32_t>(MPI_INT32_T, whole),
          numbers<std::int64_t>(MPI_INT64_T, whole),
          numbers<std::uint8_t>(MPI_UINT8_T, whole),
          numbers<std::uint16_t>(MPI_UINT16_T, whole),
          numbers<std::uint32_t>(MPI_UINT32_T, whole),
          numbers<std::uint64_t>(MPI_UINT64_T, whole),
          numbers<int>(MPI_INTEGER, fortran),
          numbers<std::int64_t>(MPI_INTEGER8, fortran),
          numbers<std::int64_t>(MPI_AINT, fortran),
          numbers<unsigned char>(MPI_BYTE, {MPI_BAND, MPI_BOR, MPI_BXOR}),
          numbers<bool>(MPI_C_BOOL, {MPI_LAND, MPI_LOR, MPI_LXOR}),
          numbers<float>(MPI_FLOAT, real),
          numbers<double>(MPI_DOUBLE, real),
          numbers<float>(MPI_REAL, real),
          numbers<double>(MPI_DOUBLE_PRECISION, real),
          numbers<std::complex<float>>(MPI_C_FLOAT_COMPLEX, {MPI_SUM, MPI_PROD}),
          numbers<std::complex<double>>(MPI_DOUBLE_COMPLEX, {MPI_SUM}),
          numbers<std::array<int, 2>>(MPI_2INT, {MPI_MINLOC, MPI_MAXLOC, composition, composition})};
}

class RandomCalls {
 public:
  RandomCalls(unsigned seed, Types types, MPI_Comm world)
      : types_(types), seed_(seed), common_(seed), world_(world) {
    MPI_Comm_rank(world_, &world_rank_);
    MPI_Comm_size(world_, &world_size_);
    own_.seed(seed * 1000 + world_rank_ + 1);
  }

  void run(int calls) {
    std::array<MPI_Comm, 4> comms{world_, make_communicator(), make_communicator(), make_communicator()};
    for (number_ = 0; number_ < calls; ++number_) {
      if (pick(common_, 8) == 0) {
        MPI_Comm& old = comms[1 + pick(common_, 3)];
        MPI_Comm_free(&old);
        old = make_communicator();
      }
      comm_ = comms[pick(common_, 4)];
      MPI_Comm_rank(comm_, &rank_);
      MPI_Comm_size(comm_, &size_);
      // Communicators of other sizes draw other numbers, so each call has a source of its own.
      shared_.seed(common_());
      root_ = pick(shared_, size_);
      in_place_ = pick(shared_, 3) == 0;
      const int scale = pick(shared_, 40);
      most_ = scale == 0 ? 10'000 : scale < 8 ? 500 : 4;
      pick(shared_, 5) < 2 ? reduce(pick(shared_, 6)) : move(pick(shared_, 11));
    }
    for (std::size_t i = 1; i < comms.size(); ++i) MPI_Comm_free(&comms[i]);
  }

 private:
  static int pick(std::minstd_rand& source, int choices) { return static_cast<int>(source() / 7 % choices); }

  MPI_Comm make_communicator() {
    MPI_Comm comm{};
    const int kind = pick(common_, 6);
    if (kind == 0) {
      MPI_Comm_dup(world_, &comm);
    } else if (kind == 1) {
      MPI_Comm_split_type(world_, MPI_COMM_TYPE_SHARED, -world_rank_, MPI_INFO_NULL, &comm);
    } else if (const int periodic = 1; kind == 2) {
      MPI_Cart_create(world_, 1, &world_size_, &periodic, 0, &comm);
    } else {
      const int loner = pick(common_, world_size_);
      MPI_Comm_split(world_, kind == 3 ? world_rank_ % 2 : kind == 4 && world_rank_ == loner, pick(own_, 9),
                     &comm);
    }
    return comm;
  }

  /// Blocks of these many ints. With `gaps` they lie apart and backwards.
  Side lay_out(const std::vector<int>& ints, int described, bool gaps, bool mixes) {
    Side side{{}, ints, ints, ints, std::vector<MPI_Datatype>(ints.size())};
    const auto any = [&] {
      return descriptions_[types_ != Types::mixed ? described
                           : pick(own_, 2) == 0   ? 0
                                                  : pick(own_, std::ssize(descriptions_))];
    };
    Description description = any();
    int end = 0;
    for (std::size_t step = 0; step < ints.size(); ++step) {
      const std::size_t block = gaps ? ints.size() - 1 - step : step;
      if (mixes) description = any();
      if (gaps) end += mixes ? margin : pick(own_, 3) * description.extent;
      side.counts[block] = ints[block] / description.ints;
      side.displacements[block] = end / description.extent;
      side.byte_displacements[block] = end * static_cast<int>(sizeof(int));
      side.types[block] = description.type;
      end += side.counts[block] * description.extent;
    }
    side.memory.resize(end + 2 * margin);
    std::iota(side.memory.begin(), side.memory.end(), pick(own_, 1 << 30));
    return side;
  }

  /// `call` makes it on copies of the buffers. The first `significant` ints of the output must agree.
  void compare(const char* name, const Memory& send, const Memory& receive, std::size_t significant,
               const std::function<void(bool, Memory&, Memory&)>& call) {
    std::array inputs{send, send};
    std::array outputs{receive, receive};
    // The sender cannot come to the call before the receiver, who waits in it, has moved MPI on.
    const bool pends = size_ > 1 && pick(shared_, 4) == 0;
    const bool receives = pends && rank_ == root_;
    Memory message(pick(shared_, 2) == 0 ? 1 : 100'000, receives ? -1 : number_);
    MPI_Request request = MPI_REQUEST_NULL;
    if (receives)
      MPI_Irecv(message.data(), message.size(), MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm_, &request);
    if (pends && rank_ == (root_ + 1) % size_)
      MPI_Ssend(message.data(), message.size(), MPI_INT, root_, 0, comm_);
    call(true, inputs[0], outputs[0]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    call(false, inputs[1], outputs[1]);

    for (Memory& output : outputs) output.resize(std::min(significant, output.size()));
    if (inputs[0] == send && outputs[0] == outputs[1] && message.back() == number_) return;
    std::fprintf(stderr, "seed %u, call %d: %s%s differs on rank %d of %d, root %d, at int %td\n", seed_,
                 number_, name, in_place_ ? " in place" : "", rank_, size_, root_,
                 std::ranges::mismatch(outputs[0], outputs[1]).in1 - outputs[0].begin());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  void move(int kind) {
    static constexpr std::array names{"barrier",    "bcast",     "gather",   "scatter",
                                      "allgather",  "alltoall",  "gatherv",  "scatterv",
                                      "allgatherv", "alltoallv", "alltoallw"};
    const std::string name = names[kind];
    const bool uneven = kind >= 6;
    const bool exchanges = name.starts_with("alltoall");
    const bool scatters = name.starts_with("scatter");
    std::vector<int> ints(size_ * size_, unit * pick(shared_, most_));
    for (int& count : ints) count = uneven ? unit * pick(shared_, most_) : count;
    const auto between = [&](int from, int to) {
      return ints[in_place_ && from > to ? to * size_ + from : from * size_ + to];
    };
    std::vector<int> sent(size_);
    std::vector<int> received(size_);
    for (int rank = 0; rank < size_; ++rank) {
      sent[rank] = exchanges ? between(rank_, rank) : ints[rank];
      received[rank] = exchanges ? between(rank, rank_) : ints[rank];
    }
    const bool mixes = name == "alltoallw";
    // On one rank, Open MPI's alltoallw takes displacements in the wrong unit.
    const bool gaps = uneven && size_ > 1;
    const std::vector sent_ints = exchanges || scatters ? sent : std::vector{sent[rank_]};
    const std::vector received_ints = scatters || name == "bcast" ? std::vector{received[rank_]} : received;
    const int described = types_ == Types::plain ? 0 : pick(shared_, std::ssize(descriptions_));
    const Side send = lay_out(sent_ints, described, gaps && sent_ints.size() > 1, mixes);
    const Side receive = lay_out(received_ints, described, gaps && received_ints.size() > 1, mixes);
    const bool lacks_own = in_place_ && (name.starts_with("all") || rank_ == root_);

    const auto call = [&](bool preloaded, const Side& s, const Side& r, Memory& input, Memory& output) {
      void* in = lacks_own && !scatters ? MPI_IN_PLACE : s.data(input);
      void* out = lacks_own && scatters ? MPI_IN_PLACE : r.data(output);
      const int *sc = s.counts.data(), *sd = s.displacements.data(), *rc = r.counts.data(),
                *rd = r.displacements.data();
      const MPI_Datatype st = s.types[0], rt = r.types[0];
      // Only the root's arrays count.
      const auto at_root = [&](const int* array) { return rank_ == root_ ? array : nullptr; };
      if (name == "barrier") CALL(Barrier)(comm_);
      if (name == "bcast") CALL(Bcast)(out, *rc, rt, root_, comm_);
      if (name == "gather") CALL(Gather)(in, *sc, st, out, *rc, rt, root_, comm_);
      if (name == "scatter") CALL(Scatter)(in, *sc, st, out, *rc, rt, root_, comm_);
      if (name == "allgather") CALL(Allgather)(in, *sc, st, out, *rc, rt, comm_);
      if (name == "alltoall") CALL(Alltoall)(in, *sc, st, out, *rc, rt, comm_);
      if (name == "gatherv") CALL(Gatherv)(in, *sc, st, out, at_root(rc), at_root(rd), rt, root_, comm_);
      if (name == "scatterv") CALL(Scatterv)(in, at_root(sc), at_root(sd), st, out, *rc, rt, root_, comm_);
      if (name == "allgatherv") CALL(Allgatherv)(in, *sc, st, out, rc, rd, rt, comm_);
      if (name == "alltoallv") CALL(Alltoallv)(in, sc, sd, st, out, rc, rd, rt, comm_);
      if (name == "alltoallw") CALL(Alltoallw)
      (in, sc, s.byte_displacements.data(), s.types.data(), out, rc, r.byte_displacements.data(),
       r.types.data(), comm_);
    };
    compare(name.c_str(), send.memory, receive.memory, SIZE_MAX,
            [&](bool preloaded, Memory& input, Memory& output) {
              if (preloaded || types_ != Types::mixed) return call(preloaded, send, receive, input, output);
              Side plain_send = send.as_ints(sent_ints);
              Side plain_receive = receive.as_ints(received_ints);
              call(false, plain_send, plain_receive, plain_send.memory, plain_receive.memory);
              receive.convert(output, plain_receive, false);
            });
  }

  void reduce(int kind) {
    static constexpr std::array names{"allreduce",     "reduce", "scan", "exscan", "reduce_scatter_block",
                                      "reduce_scatter"};
    const std::string name = names[kind];
    const Numbers& chosen = numbers_[pick(shared_, std::ssize(numbers_))];
    MPI_Op op = chosen.operators[pick(shared_, std::ssize(chosen.operators))];
    // A whole number of ints. Values are small, so that no order of summing rounds or overflows.
    std::vector<int> counts(kind >= 4 ? size_ : 1, 4 * pick(shared_, most_));
    for (int& count : counts) count = kind == 5 ? 4 * pick(shared_, most_) : count;
    const int total = std::accumulate(counts.begin(), counts.end(), 0);
    const int count = counts[kind >= 4 ? rank_ : 0];
    Memory send(total * chosen.size / sizeof(int) + margin);
    // A zero's sign would depend on the order, and a lone input of a logical scan stays as it is in some
    // MPIs.
    const bool is_logical = op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR;
    for (int i = 0; i < total; ++i) {
      const bool is_unsigned_scan = is_logical && (kind == 2 || kind == 3);
      const int value = op == MPI_PROD     ? 2 + (rank_ < 2 ? pick(own_, 2) : 0)
                        : is_unsigned_scan ? 1
                                           : pick(own_, 4);
      chosen.store(reinterpret_cast<char*>(send.data()) + i * chosen.size, value);
    }
    const bool lacks_own = in_place_ && (name != "reduce" || rank_ == root_);
    const bool undefined = (name == "exscan" && rank_ == 0) || (name == "reduce" && rank_ != root_);
    const std::size_t significant = undefined                ? 0
                                    : lacks_own && kind >= 4 ? count * chosen.size / sizeof(int)
                                                             : SIZE_MAX;

    compare(name.c_str(), send, lacks_own ? send : Memory(send.size(), -7), significant,
            [&](bool preloaded, Memory& input, Memory& output) {
              void* in = lacks_own ? MPI_IN_PLACE : input.data();
              void* out = output.data();
              if (name == "allreduce") CALL(Allreduce)(in, out, count, chosen.type, op, comm_);
              if (name == "reduce") CALL(Reduce)(in, out, count, chosen.type, op, root_, comm_);
              if (name == "scan") CALL(Scan)(in, out, count, chosen.type, op, comm_);
              if (name == "exscan") CALL(Exscan)(in, out, count, chosen.type, op, comm_);
              if (name == "reduce_scatter_block")
                CALL(Reduce_scatter_block)(in, out, count, chosen.type, op, comm_);
              if (name == "reduce_scatter")
                CALL(Reduce_scatter)(in, out, counts.data(), chosen.type, op, comm_);
            });
  }

  const std::vector<Description> descriptions_ = describe_ints();
  const std::vector<Numbers> numbers_ = list_numbers();
  Types types_;
  unsigned seed_;
  std::minstd_rand common_;  ///< The same on all ranks.
  std::minstd_rand shared_;  ///< The same on the ranks of a call.
  std::minstd_rand own_;
  MPI_Comm world_;
  int world_rank_ = 0;
  int world_size_ = 0;

  int number_ = 0;
  MPI_Comm comm_{};
  int rank_ = 0;
  int size_ = 0;
  int root_ = 0;
  int most_ = 0;
  bool in_place_ = false;
};

}  // namespace

int main(int /*argc*/, char** argv) {
  const unsigned seed = std::stoul(argv[1]);
  const int calls = std::stoi(argv[2]);
  std::vector<std::thread> threads(std::stoi(argv[3]) - 1);
  const std::string mode = argv[4];
  const Types types = mode == "mixed" ? Types::mixed : mode == "alike" ? Types::alike : Types::plain;
  const int wanted = threads.empty() ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE;
  int level = 0;
  int queried = 0;
  MPI_Init_thread(nullptr, nullptr, wanted, &level);
  PMPI_Query_thread(&queried);
  if (level != wanted || queried != wanted) {
    std::fprintf(stderr, "the thread level is %d, not %d\n", queried, wanted);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  // Open MPI sets up its topologies at their first use, and crashes if two threads come at once.
  const int one = 1;
  MPI_Comm ring{};
  MPI_Cart_create(MPI_COMM_SELF, 1, &one, &one, 0, &ring);
  MPI_Comm_free(&ring);
  for (unsigned i = 0; i < threads.size(); ++i) {
    MPI_Comm world{};
    MPI_Comm_dup(MPI_COMM_WORLD, &world);
    threads[i] = std::thread([=] { RandomCalls(seed + 100 + i, types, world).run(calls); });
  }
  RandomCalls(seed, types, MPI_COMM_WORLD).run(calls);
  for (std::thread& thread : threads) thread.join();
  MPI_Finalize();
}
