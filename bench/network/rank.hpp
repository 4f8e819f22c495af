// A rank of the network benchmark, the same for every library. ranks.py sends commands to rank 0:
//
//   time OPERATION BYTES CALLS FIRST_ROOT [SETTINGS]
//     For each call it prints "call SECONDS ALGORITHM...": the slowest rank's time, and what each rank ran.
//     If the library refuses the settings, it prints "refused MESSAGE".
//   report
//     It prints the library's report.
//
// Each answer ends with the line "end".
#pragma once

#include <algorithm>
#include <chrono>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "../versus/case.hpp"
#include "shared_state.hpp"

namespace network {

/// The call did not start, and the next one may.
struct Refusal : std::runtime_error {
  using runtime_error::runtime_error;
};

/// Refuses the operations of versus::Case that this benchmark leaves out.
struct FourCollectives {
  static constexpr bool scatters_to_front = false;
  static void reduce_scatter(auto... /*arguments*/) { throw Refusal("reduce_scatter is not measured here"); }
  static void send(auto... /*arguments*/) { throw Refusal("messages are not measured here"); }
  static void receive(auto... /*arguments*/) { send(); }
};

template <class Library>
class Rank {
 public:
  Rank(Library& library, const char* shared_file)
      : library_(library), rank_(library.rank()), ranks_(library.size()), state_(shared_file, ranks_) {}

  /// Returns at the end of rank 0's input.
  void serve() {
    for (std::string line = next_command(); !line.empty(); line = next_command()) {
      std::istringstream words(line);
      std::string verb;
      words >> verb;
      if (verb == "time") {
        time(words);
      } else if (verb != "report") {
        throw std::invalid_argument("unknown command: " + line);
      } else if (rank_ == 0) {
        std::cout << library_.report() << '\n';
      }
    }
  }

 private:
  std::string next_command() {
    state_.barrier();
    if (rank_ == 0) {
      // The first "end" says that all ranks have started.
      std::cout << "end" << std::endl;
      std::string line;
      std::getline(std::cin, line);
      if (line.size() >= sizeof(Text)) throw std::invalid_argument("too long a command: " + line);
      write(state_.command(), line);
    }
    state_.barrier();
    return state_.command().data();
  }

  void time(std::istringstream& words) {
    std::string name;
    std::size_t bytes = 0;
    int calls = 0;
    unsigned first_root = 0;
    words >> name >> bytes >> calls >> first_root;
    const auto* known = std::ranges::find(versus::operation_names, name);
    if (!words || known == versus::operation_names.end())
      throw std::invalid_argument("malformed command: " + words.str());
    std::string settings;
    std::getline(words >> std::ws, settings);

    library_.use(settings);
    versus::Case test_case(static_cast<versus::Operation>(known - versus::operation_names.begin()), bytes,
                           rank_, ranks_, false, versus::Memory::page);
    for (int call = 0; call < calls; ++call) {
      test_case.rewrite(static_cast<int>((first_root + call) % ranks_));
      state_.barrier();
      state_.outcome(rank_) = timed_call(test_case);
      state_.barrier(Library::progress);
      if (const char* refusal = first_refusal()) {
        if (rank_ == 0) std::cout << "refused " << refusal << '\n';
        return;
      }
      test_case.check<Library>("the call with \"" + settings + '"');
      if (rank_ == 0) print_call();
    }
  }

  Outcome timed_call(const versus::Case& test_case) {
    Outcome outcome{};
    try {
      const auto start = std::chrono::steady_clock::now();
      test_case.call(library_);
      outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      write(outcome.algorithm, library_.algorithm());
    } catch (const Refusal& refusal) {
      write(outcome.refusal, refusal.what());
    }
    return outcome;
  }

  [[nodiscard]] const char* first_refusal() const {
    for (int rank = 0; rank < ranks_; ++rank) {
      if (state_.outcome(rank).refusal[0] != 0) return state_.outcome(rank).refusal.data();
    }
    return nullptr;
  }

  void print_call() const {
    double slowest = 0;
    for (int rank = 0; rank < ranks_; ++rank) slowest = std::max(slowest, state_.outcome(rank).seconds);
    std::cout << "call " << slowest;
    for (int rank = 0; rank < ranks_; ++rank) std::cout << '\t' << state_.outcome(rank).algorithm.data();
    std::cout << '\n';
  }

  Library& library_;
  int rank_;
  int ranks_;
  SharedState state_;
};

/// The whole of `main`.
template <class Library>
int run(int argc, char** argv) {
  try {
    if (argc != 2) throw std::invalid_argument("it takes one argument, an empty file that all ranks share");
    Library library;
    Rank(library, argv[1]).serve();
    library.finish();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << std::string(argv[0]) + ": " + error.what() + '\n';
    return 1;
  }
}

}  // namespace network
