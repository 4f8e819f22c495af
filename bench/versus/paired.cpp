// Times a peer and tutti in alternating batches within one job, so that both meet the same machine.
// The peer is the MPI, or with VERSUS_ONECCL oneCCL. versus.py builds and starts it:
//
//   paired [--in-place] [--malloc] [--shared] [--oversubscribed] [--self-check | --preload | --overhead]
//          [--first-calls] [--settings=TEXT] OPERATION:BYTES...
//
// For each pair of batches, rank 0 prints "pair OPERATION BYTES PEER_SECONDS TUTTI_SECONDS".
#include <mpi.h>
#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "barrier.hpp"
#include "case.hpp"
#include "libraries.hpp"
#include "mpi_case.hpp"
#ifdef VERSUS_ONECCL
#include "oneccl.hpp"
#endif

namespace versus {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double batch_seconds = 0.015;
constexpr double warm_up_seconds = 0.06;
constexpr int warm_up_calls = 4;
/// By then the tuner has given the MPI's own collective its trials.
constexpr double settling_seconds = 0.3;
constexpr int settling_calls = 100;
constexpr int pairs = 7;
/// With --first-calls, so many of each side count, in batches of ten and as one pair.
constexpr int first_calls = 200;
constexpr int first_calls_in_batch = 10;

struct Arguments {
  bool in_place = false;
  Memory ordinary = Memory::page;
  bool shared = false;
  bool oversubscribed = false;
  bool self_check = false;
  bool first_calls = false;
  bool preload = false;   ///< tutti is reached through MPI's functions.
  bool overhead = false;  ///< Those take the peer's place.
  std::string settings;
  std::vector<std::pair<Operation, std::size_t>> cases;
  std::vector<std::pair<MpiOperation, std::size_t>> mpi_cases;
};

Arguments parse(std::span<char*> words) {
  Arguments arguments;
  for (const std::string word : words) {
    const auto* name = std::ranges::find(operation_names, word.substr(0, word.find(':')));
    const auto* mpi_name = std::ranges::find(mpi_operation_names, word.substr(0, word.find(':')));
    const auto bytes = [&] { return std::stoull(word.substr(word.find(':') + 1)); };
    if (word == "--in-place") {
      arguments.in_place = true;
    } else if (word == "--malloc") {
      arguments.ordinary = Memory::like_malloc;
    } else if (word == "--shared") {
      arguments.shared = true;
    } else if (word == "--oversubscribed") {
      arguments.oversubscribed = true;
    } else if (word == "--self-check") {
      arguments.self_check = true;
    } else if (word == "--first-calls") {
      arguments.first_calls = true;
    } else if (word == "--preload") {
      arguments.preload = true;
    } else if (word == "--overhead") {
      arguments.overhead = true;
    } else if (word.starts_with("--settings=")) {
      arguments.settings = word.substr(word.find('=') + 1);
    } else if (name != operation_names.end()) {
      arguments.cases.emplace_back(static_cast<Operation>(name - operation_names.begin()), bytes());
    } else if (mpi_name != mpi_operation_names.end()) {
      arguments.mpi_cases.emplace_back(static_cast<MpiOperation>(mpi_name - mpi_operation_names.begin()),
                                       bytes());
    } else {
      throw std::invalid_argument("unknown argument " + word);
    }
  }
  return arguments;
}

/// The slowest rank's means, in seconds.
struct Batch {
  double call;
  double round;  // with rewriting and synchronising
};

/// One library on one case. Both sides of a pair are this same code.
template <class Library, class TestCase>
class Side {
 public:
  Side(std::string_view name, Library library, TestCase& test_case, Barrier& barrier)
      : name_(name),
        library_(std::move(library)),
        case_(test_case),
        barrier_(barrier),
        calls_(test_case.cycle()) {}

  void warm_up() {
    double spent = 0;
    constexpr bool settles = std::is_same_v<Library, Preload>;
    for (int made = 0; spent < (settles ? settling_seconds : warm_up_seconds) ||
                       made < (settles ? settling_calls : warm_up_calls);) {
      const double round = run_batch().round;
      spent += round * calls_;
      made += calls_;
      calls_ =
          case_.cycle() * std::max(1, static_cast<int>(std::lround(batch_seconds / round / case_.cycle())));
    }
  }

  Batch run_batch() {
    // The first call finds the caches as the other side left them.
    run_round();
    return time_calls(calls_);
  }

  Batch time_calls(int calls) {
    const auto mean = [&](Clock::duration total) {
      return std::chrono::duration<double>(total).count() / calls;
    };
    Clock::duration inside{};
    const auto start = Clock::now();
    for (int i = 0; i < calls; ++i) inside += run_round();
    std::array means{mean(inside) / case_.trips(), mean(Clock::now() - start)};
    case_.template check<Library>(name_);
    PMPI_Allreduce(MPI_IN_PLACE, means.data(), 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    barrier_.wait(Mpi::progress);
    return {means[0], means[1]};
  }

 private:
  Clock::duration run_round() {
    case_.rewrite();
    barrier_.wait([] {});
    const auto start = Clock::now();
    case_.call(library_);
    const auto end = Clock::now();
    // A rank that went on to rewrite would take a core or memory bandwidth from those still being timed.
    barrier_.wait(Library::progress);
    return end - start;
  }

  std::string_view name_;
  Library library_;
  TestCase& case_;
  Barrier& barrier_;
  int calls_;
};

/// The times of each pair. The sides take turns to go first, so that drift favours neither.
std::vector<std::array<double, 2>> time_pairs(auto peer, auto other, bool first_calls_only) {
  if (first_calls_only) {
    constexpr int batches = first_calls / first_calls_in_batch;
    std::array<double, 2> means{};
    for (int batch = 0; batch < batches; ++batch) {
      means[0] += peer.time_calls(first_calls_in_batch).call / batches;
      means[1] += other.time_calls(first_calls_in_batch).call / batches;
    }
    return {means};
  }
  peer.warm_up();
  other.warm_up();
  std::vector<std::array<double, 2>> times(pairs);
  for (int pair = 0; pair < pairs; ++pair) {
    if (pair % 2 == 0) times[pair][0] = peer.run_batch().call;
    times[pair][1] = other.run_batch().call;
    if (pair % 2 == 1) times[pair][0] = peer.run_batch().call;
  }
  return times;
}

tutti::Communicator join(int rank, int ranks, const std::string& settings) {
  tutti::Id id{};
  if (rank == 0) id = tutti::make_id(settings.c_str());
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  return tutti::join(id, rank, ranks, settings.c_str());
}

void print_pairs(const std::string& name, const std::vector<std::array<double, 2>>& times) {
  for (const auto& [peer_time, other_time] : times)
    std::printf("pair %s %.6e %.6e\n", name.c_str(), peer_time, other_time);
  std::fflush(stdout);
}

void run(const Arguments& arguments, int rank, int ranks, const auto& peer_for) {
  Barrier barrier(rank, ranks, arguments.oversubscribed);
  std::optional<tutti::Communicator> world;
  if (!arguments.self_check && !arguments.preload) world = join(rank, ranks, arguments.settings);

  for (const auto& [operation, bytes] : arguments.cases) {
    // The sides use the very same pages where they can: placement in the caches differs between allocations.
    Case ordinary(operation, bytes, rank, ranks, arguments.in_place, arguments.ordinary);
    std::optional<Case> shared;
    if (arguments.shared) shared.emplace(operation, bytes, rank, ranks, arguments.in_place, Memory::shared);
    Case& test_case = shared ? *shared : ordinary;

    const std::string name =
        std::string(operation_names[static_cast<int>(operation)]) + " " + std::to_string(bytes);
    const auto peer = [&] { return Side("the peer", peer_for(name), ordinary, barrier); };
    const auto preload = [&] { return Side("the preload", Preload{}, ordinary, barrier); };
    const auto native = [&] { return Side("tutti", Tutti{world->handle()}, test_case, barrier); };
    const auto alternate = [&](const auto& first, const auto& second) {
      return time_pairs(first(), second(), arguments.first_calls);
    };
    const auto times = arguments.overhead     ? alternate(preload, native)
                       : arguments.preload    ? alternate(peer, preload)
                       : arguments.self_check ? alternate(peer, peer)
                                              : alternate(peer, native);
    if (rank == 0) print_pairs(name, times);
  }
  for (const auto& [operation, bytes] : arguments.mpi_cases) {
    MpiCase test_case(operation, bytes, rank, ranks);
    const Side peer("the peer", Mpi{}, test_case, barrier);
    const auto times =
        arguments.preload
            ? time_pairs(peer, Side("the preload", Preload{}, test_case, barrier), arguments.first_calls)
            : time_pairs(peer, peer, arguments.first_calls);
    if (rank == 0)
      print_pairs(std::string(mpi_operation_names[static_cast<int>(operation)]) + " " + std::to_string(bytes),
                  times);
  }
}

void run_or_abort(std::span<char*> words, int rank, int ranks) {
#ifdef VERSUS_ONECCL
  // Its destructor waits for the other ranks, so it must not run on the way out of an error.
  const ccl::communicator oneccl = join_oneccl(rank, ranks);
  const auto peer_for = [&](const std::string& name) { return OneCcl(oneccl, name); };
#else
  const auto peer_for = [](const std::string& /*name*/) { return Mpi{}; };
#endif
  try {
    run(parse(words), rank, ranks, peer_for);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

}  // namespace
}  // namespace versus

int main(int argc, char** argv) {
#ifdef VERSUS_ONECCL
  // It tunes MPI through the environment.
  ccl::init();
#endif
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  versus::run_or_abort({argv + 1, argv + argc}, rank, ranks);
  MPI_Finalize();
}
