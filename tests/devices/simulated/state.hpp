// A stand-in for NVIDIA's driver, which makes mistakes show without a GPU.
//
// The host faults on device pointers. A stream does no work until someone has asked twice for its result.
// A freed address is reused at once, and freeing or unmapping waits for all streams. A process cannot
// map an allocation that overlaps, in its owner, a freed one which it still maps.
//
// There are two GPUs. CUDA_VISIBLE_DEVICES applies, and SIMULATED_PEER_ACCESS=0 keeps them apart.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "counts.hpp"

struct CUctx_st {
  int ordinal;
  int gpu;  ///< The same in every process.
};

struct CUstream_st {
  CUcontext context;
  std::deque<std::function<bool()>> work{};  ///< Each gives false while it must wait.
  std::uint64_t done = 0;
  bool is_captured = false;
};

namespace simulated {

using Lock = std::unique_lock<std::mutex>;

struct Allocation {
  enum class Kind : std::uint8_t { device, imported, pinned, managed };

  Kind kind;
  std::size_t size;
  std::byte* contents;
  CUcontext context;
  std::uint64_t id;  ///< On a device, its place in its owner's file, which is never used again.
  int opened = 1;
  int owner = 0;
  CUdeviceptr in_owner = 0;
};

struct State {
  std::mutex mutex;
  std::deque<CUctx_st> contexts;
  std::deque<CUstream_st> streams;  ///< First the default one of each context.
  std::map<CUdeviceptr, Allocation> allocations;
  SimulatedCounts counts{};
  bool has_peer_access = true;
  bool is_frozen = false;
  CUresult fault = CUDA_SUCCESS;
};

/// What the driver's function returns instead of going on.
struct Refusal {
  CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Refusal{otherwise};
}

State& state();
CUcontext current_context();
void refuse_during_a_capture();
CUstream_st& stream_of(CUstream handle);
/// Waits for the work that is in all streams now.
void synchronise(Lock& lock);

/// Null if the address is in none.
std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address);
/// Where the host finds bytes that a GPU works on.
std::byte* contents_of(CUdeviceptr address, std::size_t bytes, CUcontext user);

/// The body of a function of the driver's.
CUresult serve(const std::function<void(Lock&)>& body);

}  // namespace simulated
