#include "memory/cuda/gpu.hpp"

#include "memory/arithmetic.hpp"

// The image of kernels.cu.
asm(".pushsection .rodata\n.balign 64\n.hidden tutti_cuda_kernels\ntutti_cuda_kernels:\n.incbin "
    "\"" TUTTI_CUDA_KERNELS "\"\n.popsection");
extern "C" const char tutti_cuda_kernels[];

namespace tutti::core::cuda {

class Gpu::PooledEvent final : public Event {
 public:
  explicit PooledEvent(Gpu& gpu) : gpu_(gpu) {
    const std::scoped_lock lock(gpu.mutex_);
    if (gpu.spare_events_.empty()) {
      check(driver().cuEventCreate(&handle, CU_EVENT_DISABLE_TIMING), "make an event");
    } else {
      handle = gpu.spare_events_.back();
      gpu.spare_events_.pop_back();
    }
  }
  ~PooledEvent() override {
    const std::scoped_lock lock(gpu_.mutex_);
    gpu_.spare_events_.push_back(handle);
  }

  bool has_passed() override {
    const Current current(gpu_.context_);
    const CUresult result = driver().cuEventQuery(handle);
    if (result != CUDA_ERROR_NOT_READY) check(result, "finish the work on a stream");
    return result == CUDA_SUCCESS;
  }

  CUevent handle = nullptr;

 private:
  Gpu& gpu_;
};

class Gpu::WordHold final : public StreamHold {
 public:
  explicit WordHold(Gpu& gpu) : word(gpu.take_word()), gpu_(gpu) {}
  ~WordHold() override {
    ++word;
    const std::scoped_lock lock(gpu_.mutex_);
    gpu_.spare_words_.push_back(&word);
  }

  Word& word;

 private:
  Gpu& gpu_;
};

Gpu::Gpu(int ordinal) {
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find the device");
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, device), "name the device");
  name_ = name.data();
  check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open the device");

  // All now: loading a kernel may wait for the whole device, and so for a stream that tutti holds up.
  const Current current(context_);
  CUmodule image = nullptr;
  check(driver().cuModuleLoadData(&image, tutti_cuda_kernels), "load tutti's kernels");
#define TUTTI_LOAD(name, in, out, In, Out)                                                            \
  check(driver().cuModuleGetFunction(&kernels_[{Type::in, Type::out}], image, "tutti_reduce_" #name), \
        "load a kernel");
  TUTTI_EACH_KERNEL(TUTTI_LOAD)
}

std::unique_ptr<Event> Gpu::record(CUstream stream) {
  auto event = std::make_unique<PooledEvent>(*this);
  check(driver().cuEventRecord(event->handle, stream), "record an event on the stream");
  return event;
}

Gpu::Word& Gpu::take_word() {
  constexpr std::size_t words_per_page = 1024;
  const std::scoped_lock lock(mutex_);
  if (spare_words_.empty()) {
    void* page = nullptr;
    check(driver().cuMemHostAlloc(&page, words_per_page * sizeof(Word), CU_MEMHOSTALLOC_DEVICEMAP),
          "allocate pinned memory");
    for (std::size_t i = 0; i < words_per_page; ++i)
      spare_words_.push_back(new (static_cast<Word*>(page) + i) Word);
  }
  Word& word = *spare_words_.back();
  spare_words_.pop_back();
  return word;
}

std::unique_ptr<StreamHold> Gpu::hold(CUstream stream) {
  // Loading a kernel at its first launch may wait for the stream, and keep tutti out of the driver meanwhile.
  CUmoduleLoadingMode loading = CU_MODULE_LAZY_LOADING;
  check(driver().cuModuleGetLoadingMode(&loading), "say how it loads kernels");
  if (loading != CU_MODULE_EAGER_LOADING) return nullptr;
  auto stream_hold = std::make_unique<WordHold>(*this);
  // The comparison is cyclic, so the word may wrap round.
  check(driver().cuStreamWaitValue32(stream, address_of(&stream_hold->word), stream_hold->word + 1,
                                     CU_STREAM_WAIT_VALUE_GEQ),
        "make the stream wait");
  return stream_hold;
}

}  // namespace tutti::core::cuda
