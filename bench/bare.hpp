// Collectives of floats between two ranks that do only the unavoidable copies and waits, and check nothing.
// They show what the machine allows.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <tutti/tutti.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <stdexcept>
#include <string>

namespace bench {

class BareLoops {
 public:
  static constexpr std::size_t most_shared = 1 << 20;

  explicit BareLoops(tutti::Communicator& world) : rank_(world.rank()) {
    if (world.size() != 2 || tutti_hosts(world.handle()) != 1)
      throw std::invalid_argument("the bare loops need two ranks on one host");
    std::array owner{getpid(), rank_ == 0 ? memfd_create("bare", MFD_CLOEXEC) : -1};
    world.broadcast(owner, 0);
    const std::string path = "/proc/" + std::to_string(owner[0]) + "/fd/" + std::to_string(owner[1]);
    const int file = rank_ == 0 ? owner[1] : open(path.c_str(), O_RDWR | O_CLOEXEC);
    void* memory = ftruncate(file, sizeof(Shared)) != 0
                       ? MAP_FAILED
                       : mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    world.barrier();
    close(file);
    if (memory == MAP_FAILED) throw std::runtime_error("cannot share memory between the ranks");
    shared_ = static_cast<Shared*>(memory);
  }
  BareLoops(const BareLoops&) = delete;
  BareLoops& operator=(const BareLoops&) = delete;
  ~BareLoops() { munmap(shared_, sizeof(Shared)); }

  void allreduce(const float* in, float* out, std::size_t count) {
    if (count <= most_in_one_shot) return one_shot(in, out, count);
    for (std::size_t done = 0; done < count; done += 2 * chunk)
      two_shot(in + done, out + done, std::min(2 * chunk, count - done));
  }

  /// `count` is of each block.
  void alltoall(const float* in, float* out, std::size_t count) {
    const std::size_t own_block = rank_ * count;
    const std::size_t peers_block = count - own_block;
    for (std::size_t done = 0; done < count; done += chunk) {
      const std::size_t length = std::min(chunk, count - done);
      std::copy_n(in + peers_block + done, length, place_for(length));
      publish();
      std::copy_n(in + own_block + done, length, out + own_block + done);
      await();
      std::copy_n(place_for(length), length, out + peers_block + done);
    }
  }

  /// Both ranks can read and write these.
  float* shared_input() { return shared_->inputs.at(rank_).data(); }
  float* shared_output() { return shared_->outputs.at(rank_).data(); }
  /// Each rank sums half of those inputs, and writes the result into both outputs.
  void allreduce_shared(std::size_t count) {
    const std::size_t end = rank_ == 0 ? count / 2 : count;
    swap();
    for (std::size_t first = rank_ * (count / 2); first < end; first += most_in_one_shot) {
      const std::size_t length = std::min(most_in_one_shot, end - first);
      add(&shared_->inputs[0][first], &shared_->inputs[1][first], shared_output() + first, length);
      std::copy_n(shared_output() + first, length, &shared_->outputs.at(1 - rank_)[first]);
    }
    swap();
  }

 private:
  static constexpr std::size_t in_line = 14;
  static constexpr std::size_t most_in_one_shot = 4096;
  static constexpr std::size_t chunk = 32768;

  struct alignas(128) Flag {
    std::atomic<std::uint64_t> step;
    std::array<float, in_line> data;
  };
  /// The ranks swap flags and buffers at every step, so that each writes the lines that it has just read.
  struct Shared {
    std::array<Flag, 2> flags;
    alignas(4096) std::array<std::array<float, chunk>, 2> buffers;
    std::array<std::array<float, most_shared>, 2> inputs;
    std::array<std::array<float, most_shared>, 2> outputs;
  };

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
  [[gnu::target_clones("avx2", "default")]]
#endif
  static void
  add(const float* a, const float* b, float* out, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) out[i] = a[i] + b[i];
  }

  [[nodiscard]] std::size_t own() const { return (step_ + rank_) % 2; }
  /// Gives what this rank has written to the peer. Afterwards `own` names what the peer has written.
  void swap() {
    publish();
    await();
  }
  void publish() {
    Flag& written = shared_->flags.at(own());
    written.step.store(++step_, std::memory_order_release);
  }
  void await() {
    while (shared_->flags.at(own()).step.load(std::memory_order_acquire) != step_) continue;
  }
  float* buffer() { return shared_->buffers.at(own()).data(); }
  float* place_for(std::size_t count) {
    return count <= in_line ? shared_->flags.at(own()).data.data() : buffer();
  }

  void one_shot(const float* in, float* out, std::size_t count) {
    std::copy_n(in, count, place_for(count));
    swap();
    add(in, place_for(count), out, count);
  }

  void two_shot(const float* in, float* out, std::size_t count) {
    const std::array first{std::size_t{0}, count / 2};
    const std::array length{count / 2, count - count / 2};
    const int peer = 1 - rank_;
    std::copy_n(in + first.at(peer), length.at(peer), buffer());
    swap();
    add(in + first.at(rank_), buffer(), buffer(), length.at(rank_));
    std::copy_n(buffer(), length.at(rank_), out + first.at(rank_));
    swap();
    std::copy_n(buffer(), length.at(peer), out + first.at(peer));
  }

  int rank_;
  std::uint64_t step_ = 0;
  Shared* shared_ = nullptr;
};

}  // namespace bench
