// libtutti_cuda.so: tutti's stream on a GPU, and which GPU serves a call.
#include <cstring>
#include <optional>
#include <set>

#include "memory/arithmetic.hpp"
#include "memory/cuda/gpu.hpp"
#include "memory/module_entry.hpp"

namespace tutti::core::cuda {
namespace {

constexpr unsigned threads_per_block = 256;

/// The allocations of this process that have been exported. A process cannot open its own handles.
class Exports {
 public:
  std::optional<CUipcMemHandle> handle_of(const Pointer& pointer) {
    const std::scoped_lock lock(mutex_);
    const auto known = by_base_.find(pointer.base);
    if (known != by_base_.end() && known->second.id == pointer.id) return known->second.handle;
    CUipcMemHandle handle{};
    if (driver().cuIpcGetMemHandle(&handle, pointer.base) != CUDA_SUCCESS) return std::nullopt;
    // Whatever lay here has been freed.
    by_base_.erase(by_base_.lower_bound(pointer.base), by_base_.lower_bound(pointer.base + pointer.size));
    by_base_[pointer.base] = {handle, pointer.id, pointer.context};
    return handle;
  }

  /// The context of the allocation if it is this process's, or else null.
  CUcontext owner_of(const Export& exported) {
    const std::scoped_lock lock(mutex_);
    const auto known = by_base_.find(exported.base);
    const bool own = known != by_base_.end() &&
                     std::memcmp(&known->second.handle, exported.handle.data(), sizeof(CUipcMemHandle)) == 0;
    return own ? known->second.context : nullptr;
  }

 private:
  struct Known {
    CUipcMemHandle handle;
    unsigned long long id;
    CUcontext context;
  };
  static_assert(sizeof(CUipcMemHandle) == sizeof(Export::handle));

  std::mutex mutex_;
  std::map<CUdeviceptr, Known> by_base_;
};

/// The addresses of other processes' allocations, which tells them from this one's own.
class OpenHandles {
 public:
  void add(CUdeviceptr start) {
    const std::scoped_lock lock(mutex_);
    starts_.insert(start);
  }
  bool remove(CUdeviceptr start) {
    const std::scoped_lock lock(mutex_);
    return !starts_.extract(start).empty();
  }

 private:
  std::mutex mutex_;
  std::multiset<CUdeviceptr> starts_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(Gpu& gpu, Exports& exports, OpenHandles& opened)
      : gpu_(gpu), exports_(exports), opened_(opened) {
    const Current current(gpu.context());
    int least = 0;
    int greatest = 0;
    check(driver().cuCtxGetStreamPriorityRange(&least, &greatest), "name the streams' priorities");
    // Peers wait for this stream, so it goes before the program's, and never waits for the default one.
    check(driver().cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, greatest), "make a stream");
  }
  ~CudaDevice() override {
    const Current current(gpu_.context());
    driver().cuStreamDestroy(stream_);
  }

  [[nodiscard]] std::string name() const override { return gpu_.name(); }
  void* stream() override { return stream_; }

  std::byte* allocate(std::size_t bytes, Side side) override {
    const Current current(gpu_.context());
    if (side == Side::pinned) {
      void* memory = nullptr;
      check(driver().cuMemHostAlloc(&memory, bytes, 0), "allocate pinned memory");
      return static_cast<std::byte*>(memory);
    }
    CUdeviceptr memory = 0;
    check(side == Side::device ? driver().cuMemAlloc(&memory, bytes)
                               : driver().cuMemAllocManaged(&memory, bytes, CU_MEM_ATTACH_GLOBAL),
          "allocate device memory");
    return reinterpret_cast<std::byte*>(memory);
  }

  void free(std::byte* memory, Side side) noexcept override {
    const Current current(gpu_.context());
    side == Side::pinned ? driver().cuMemFreeHost(memory) : driver().cuMemFree(address_of(memory));
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    const Current current(gpu_.context());
    check(driver().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream_), "copy");
  }

  void zero(std::byte* to, std::size_t bytes) override {
    const Current current(gpu_.context());
    check(driver().cuMemsetD8Async(address_of(to), 0, bytes, stream_), "clear memory");
  }

  void reduce(const Reduction& reduction) override {
    const Current current(gpu_.context());
    const auto blocks = static_cast<unsigned>((arithmetic::items_of(reduction) - 1) / threads_per_block + 1);
    void* argument = const_cast<Reduction*>(&reduction);
    check(driver().cuLaunchKernel(gpu_.kernel(reduction.in_type, reduction.out_type), blocks, 1, 1,
                                  threads_per_block, 1, 1, 0, stream_, &argument, nullptr),
          "start a reduction");
  }

  void finish() override {
    const Current current(gpu_.context());
    check(driver().cuStreamSynchronize(stream_), "finish the work on a stream");
  }

  std::unique_ptr<Event> record(void* stream) override {
    const Current current(gpu_.context());
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    check(driver().cuStreamIsCapturing(static_cast<CUstream>(stream), &capture), "use the stream");
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
      throw DeviceFault("the stream is being captured, but tutti's calls cannot be part of a CUDA graph");
    return gpu_.record(static_cast<CUstream>(stream));
  }

  std::unique_ptr<StreamHold> hold(void* stream) override {
    const Current current(gpu_.context());
    return gpu_.hold(static_cast<CUstream>(stream));
  }

  [[nodiscard]] bool exports() const override { return true; }

  bool export_bytes(Bytes bytes, Export& result) override {
    const Current current(gpu_.context());
    const Pointer pointer(bytes.data());
    const std::uint64_t offset = address_of(bytes.data()) - pointer.base;
    if (pointer.can_be_exported == 0 || pointer.type != CU_MEMORYTYPE_DEVICE ||
        offset + bytes.size() > pointer.size)
      return false;
    const std::optional<CUipcMemHandle> handle = exports_.handle_of(pointer);
    if (!handle) return false;
    result = {{},
              pointer.base,
              offset,
              static_cast<std::uint32_t>((pointer.size - 1) / Export::page + 1),
              static_cast<std::uint32_t>(pointer.id)};
    std::memcpy(result.handle.data(), &*handle, sizeof *handle);
    return true;
  }

  bool is_allocated(const Export& exported) override {
    const Current current(gpu_.context());
    const Pointer pointer(reinterpret_cast<const std::byte*>(exported.base));
    return pointer.base == exported.base && static_cast<std::uint32_t>(pointer.id) == exported.id;
  }

  [[nodiscard]] std::uintptr_t address_space() const override { return address_of(gpu_.context()); }

  const std::byte* map(const Export& exported) override {
    if (CUcontext owner = exports_.owner_of(exported)) {
      if (owner != gpu_.context()) throw DeviceFault("it is on another GPU of this process");
      return reinterpret_cast<const std::byte*>(exported.base);
    }
    const Current current(gpu_.context());
    CUipcMemHandle handle{};
    std::memcpy(&handle, exported.handle.data(), sizeof handle);
    CUdeviceptr start = 0;
    const CUresult result = driver().cuIpcOpenMemHandle(&start, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (result == CUDA_ERROR_ALREADY_MAPPED) return nullptr;
    check(result, "map it");
    opened_.add(start);
    return reinterpret_cast<const std::byte*>(start);
  }

  void unmap(const std::byte* start) noexcept override {
    if (!opened_.remove(address_of(start))) return;
    const Current current(gpu_.context());
    driver().cuIpcCloseMemHandle(address_of(start));
  }

 private:
  Gpu& gpu_;
  Exports& exports_;
  OpenHandles& opened_;
  CUstream stream_ = nullptr;
};

class CudaModule final : public DeviceModule {
 public:
  CudaModule() { check(driver().cuDeviceGetCount(&count_), "count the devices"); }

  int locate(void* stream, std::span<const Bytes> buffers) override {
    CUcontext of_stream = nullptr;
    const bool is_default = stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    if (!is_default)
      check(driver().cuStreamGetCtx(static_cast<CUstream>(stream), &of_stream), "use the stream");
    int ordinal = is_default ? -1 : ordinal_of(of_stream);
    std::optional<Pointer> last;
    for (const Bytes buffer : buffers) {
      const CUdeviceptr start = address_of(buffer.data());
      // The blocks of a call are mostly of one allocation.
      if (last && start >= last->base && start + buffer.size() <= last->base + last->size) continue;
      const Pointer& pointer = last.emplace(buffer.data());
      if (!holds_all_of(pointer, buffer))
        throw DeviceFault("a buffer is not CUDA memory, or is longer than its allocation");
      if (pointer.type == CU_MEMORYTYPE_HOST && !has_one_address(pointer, buffer.data()))
        throw DeviceFault("a buffer is host memory that has another address on the GPU");
      // Any GPU can use these.
      if (pointer.type != CU_MEMORYTYPE_DEVICE || pointer.is_managed != 0) continue;
      if (ordinal >= 0 && pointer.ordinal != ordinal) {
        throw DeviceFault("a buffer is on GPU " + std::to_string(pointer.ordinal) +
                          ", but the stream or another buffer on GPU " + std::to_string(ordinal));
      }
      ordinal = pointer.ordinal;
      if (pointer.context != nullptr && pointer.context != gpu(ordinal).context())
        throw DeviceFault("a buffer belongs to a CUDA context that is not its GPU's primary one");
    }
    if (ordinal >= 0) return ordinal;
    CUcontext current = nullptr;
    check(driver().cuCtxGetCurrent(&current), "name this thread's context");
    return current == nullptr ? 0 : ordinal_of(current);
  }

  std::unique_ptr<Device> open(int number) override {
    return std::make_unique<CudaDevice>(gpu(number), exports_, opened_);
  }

  std::unique_ptr<Device> open_any(const DeviceFilter& filter) override {
    if (filter.kind == DeviceFilter::Kind::cpu) throw DeviceFault("CUDA has no CPU device");
    if (count_ == 0) throw DeviceFault("CUDA finds no device");
    return open(filter.index % count_);
  }

 private:
  /// Memory that has no IPC handle may be several mappings side by side.
  static bool holds_all_of(const Pointer& pointer, Bytes buffer) {
    if (pointer.type == 0) return false;
    if (address_of(buffer.data()) + buffer.size() <= pointer.base + pointer.size) return true;
    return pointer.can_be_exported == 0 && Pointer(&buffer.back()).type != 0;
  }

  static bool has_one_address(const Pointer& pointer, const std::byte* address) {
    const Current current(pointer.context);
    CUdeviceptr on_device = 0;
    return driver().cuPointerGetAttribute(&on_device, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                          address_of(address)) != CUDA_SUCCESS ||
           on_device == address_of(address);
  }

  static int ordinal_of(CUcontext context) {
    const Current current(context);
    CUdevice device = 0;
    check(driver().cuCtxGetDevice(&device), "name a context's device");
    for (int ordinal = 0;; ++ordinal) {
      CUdevice other = 0;
      check(driver().cuDeviceGet(&other, ordinal), "find the device");
      if (other == device) return ordinal;
    }
  }

  Gpu& gpu(int ordinal) {
    const std::scoped_lock lock(mutex_);
    return gpus_.try_emplace(ordinal, ordinal).first->second;
  }

  int count_ = 0;
  std::mutex mutex_;
  std::map<int, Gpu> gpus_;
  Exports exports_;
  OpenHandles opened_;
};

}  // namespace
}  // namespace tutti::core::cuda

tutti::core::DeviceModule* tutti_device_module(const char* version) {
  return tutti::core::the_module<tutti::core::cuda::CudaModule>(version);
}
