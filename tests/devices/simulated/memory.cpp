// Allocations, and their IPC handles.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "state.hpp"

namespace simulated {
namespace {

using Kind = Allocation::Kind;

constexpr std::size_t page = 4096;
/// As in the real driver, small allocations lie side by side.
constexpr std::size_t alignment = 512;
constexpr std::size_t reserved_bytes = 16UL << 30;

struct Handle {
  int owner;
  int file;
  int gpu;
  std::uint64_t id;
  std::size_t size;
  CUdeviceptr address;
};

std::size_t rounded(std::size_t bytes, std::size_t unit = page) { return (bytes + unit - 1) / unit * unit; }

std::byte* map(std::size_t bytes, int protection, int file = -1, std::uint64_t offset = 0) {
  const int flags = MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  void* memory = mmap(nullptr, bytes, protection, flags, file, static_cast<off_t>(offset));
  require(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return static_cast<std::byte*>(memory);
}

int own_file() {
  static const int file = memfd_create("simulated GPU", MFD_CLOEXEC);
  return file;
}

/// The lowest that is free, among those at which the host faults.
CUdeviceptr free_address(std::size_t bytes) {
  constexpr std::size_t unit = 2 << 20;
  static const CUdeviceptr start =
      rounded(reinterpret_cast<CUdeviceptr>(map(reserved_bytes + unit, PROT_NONE)), unit);
  CUdeviceptr address = start;
  for (auto next = state().allocations.lower_bound(start);
       next != state().allocations.end() && next->first < address + bytes; ++next)
    address = next->first + rounded(next->second.size, alignment);
  require(address + bytes <= start + reserved_bytes, CUDA_ERROR_OUT_OF_MEMORY);
  return address;
}

CUdeviceptr allocate(std::size_t bytes, Kind kind) {
  static std::uint64_t end_of_file = 0;
  require(bytes > 0);
  refuse_during_a_capture();
  CUcontext context = current_context();
  const std::uint64_t id = std::exchange(end_of_file, end_of_file + rounded(bytes));
  require(ftruncate(own_file(), static_cast<off_t>(end_of_file)) == 0, CUDA_ERROR_OUT_OF_MEMORY);
  std::byte* contents = map(bytes, PROT_READ | PROT_WRITE, own_file(), id);
  const auto address = kind == Kind::device ? free_address(bytes) : reinterpret_cast<CUdeviceptr>(contents);
  state().allocations[address] = {kind, bytes, contents, context, id};
  state().counts.bytes_allocated += bytes;
  return address;
}

void release(Lock& lock, CUdeviceptr address, std::initializer_list<Kind> kinds) {
  current_context();
  synchronise(lock);
  const auto found = state().allocations.find(address);
  require(found != state().allocations.end() && std::ranges::count(kinds, found->second.kind) > 0);
  Allocation& allocation = found->second;
  if (--allocation.opened > 0) return;
  if (allocation.kind == Kind::imported) {
    --state().counts.open;
  } else {
    // A peer that still maps it reads zeros.
    madvise(allocation.contents, allocation.size, MADV_REMOVE);
    state().counts.bytes_allocated -= allocation.size;
  }
  munmap(allocation.contents, allocation.size);
  state().allocations.erase(found);
}

CUdeviceptr import(const Handle& handle) {
  CUcontext context = current_context();
  require(handle.owner != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  require(handle.gpu == context->gpu || state().has_peer_access, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  for (auto& [address, known] : state().allocations) {
    if (known.owner != handle.owner || known.context != context) continue;
    const bool overlaps =
        known.in_owner < handle.address + handle.size && handle.address < known.in_owner + known.size;
    require(known.id == handle.id || !overlaps, CUDA_ERROR_ALREADY_MAPPED);
    if (known.id != handle.id) continue;
    ++known.opened;
    return address;
  }
  const std::string path = "/proc/" + std::to_string(handle.owner) + "/fd/" + std::to_string(handle.file);
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  require(file >= 0, CUDA_ERROR_INVALID_HANDLE);
  std::byte* contents = map(handle.size, PROT_READ, file, handle.id);
  close(file);
  const CUdeviceptr address = free_address(handle.size);
  state().allocations[address] = {Kind::imported, handle.size, contents,     context,
                                  handle.id,      1,           handle.owner, handle.address};
  ++state().counts.opened;
  ++state().counts.open;
  return address;
}

void describe(CUpointer_attribute attribute, void* result, CUdeviceptr address) {
  const auto* found = allocation_at(address);
  const auto give = [&]<class T>(T value) { *static_cast<T*>(result) = found == nullptr ? T{} : value; };
  const auto [base, own] = found == nullptr ? std::pair<const CUdeviceptr, Allocation>() : *found;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(own.kind == Kind::pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(own.context);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(found == nullptr ? 0 : own.context->ordinal);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give(address);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(own.size);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return give(own.id / page + 1ULL);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give(own.kind == Kind::managed ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return give(own.kind == Kind::device ? 1U : 0U);
    default:
      throw Refusal{CUDA_ERROR_INVALID_VALUE};
  }
}

}  // namespace

std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address) {
  auto next = state().allocations.upper_bound(address);
  if (next == state().allocations.begin()) return nullptr;
  --next;
  return address < next->first + next->second.size ? &*next : nullptr;
}

std::byte* contents_of(CUdeviceptr address, std::size_t bytes, CUcontext user) {
  const auto* found = allocation_at(address);
  require(found != nullptr, CUDA_ERROR_ILLEGAL_ADDRESS);
  const auto& [base, allocation] = *found;
  const bool is_for_all = allocation.kind == Kind::pinned || allocation.kind == Kind::managed;
  require(address + bytes <= base + allocation.size && (is_for_all || allocation.context == user),
          CUDA_ERROR_ILLEGAL_ADDRESS);
  return allocation.contents + (address - base);
}

}  // namespace simulated

using namespace simulated;

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  return serve([&](Lock&) { *address = allocate(bytes, Kind::device); });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t bytes, unsigned /*flags*/) {
  return serve([&](Lock&) { *address = allocate(bytes, Kind::managed); });
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return serve([&](Lock&) { *memory = reinterpret_cast<void*>(allocate(bytes, Kind::pinned)); });
}

CUresult cuMemFree(CUdeviceptr address) {
  return serve([&](Lock& lock) { release(lock, address, {Kind::device, Kind::managed}); });
}

CUresult cuMemFreeHost(void* memory) {
  return serve([&](Lock& lock) { release(lock, reinterpret_cast<CUdeviceptr>(memory), {Kind::pinned}); });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** results,
                                CUdeviceptr address) {
  return serve([&](Lock&) {
    for (unsigned i = 0; i < count; ++i) describe(attributes[i], results[i], address);
  });
}

CUresult cuPointerGetAttribute(void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  return serve([&](Lock&) {
    current_context();
    describe(attribute, result, address);
  });
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* result, CUdeviceptr address) {
  return serve([&](Lock&) {
    const auto found = state().allocations.find(address);
    require(found != state().allocations.end() && found->second.kind == Kind::device);
    const Handle handle{getpid(),         own_file(),         found->second.context->gpu,
                        found->second.id, found->second.size, address};
    *result = {};
    std::memcpy(result, &handle, sizeof handle);
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle given, unsigned flags) {
  return serve([&](Lock&) {
    require(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    Handle handle{};
    std::memcpy(&handle, &given, sizeof handle);
    *address = import(handle);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return serve([&](Lock& lock) { release(lock, address, {Kind::imported}); });
}
