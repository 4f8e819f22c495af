// The C++20 interface of tutti: header-only, over tutti.h. docs/api.md is its manual.
#pragma once

#include <tutti/tutti.h>
#include <tutti/elements.hpp>
#include <tutti/operations.hpp>

#include <deque>
#include <limits>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tutti {

/// A non-blocking or persistent call. Destroying one that still runs waits for it.
class [[nodiscard]] Request {
 public:
  Request() = default;
  explicit Request(tutti_request* handle) : handle_(handle) {}

  /// Starts a prepared or finished call (again), on the same buffers.
  void start() { check(tutti_request_start(handle_.get())); }
  /// Makes later work on the stream of a detached call wait for it after all.
  void attach() { check(tutti_request_attach(handle_.get())); }
  void wait() { check(tutti_request_wait(handle_.get())); }
  [[nodiscard]] bool test() {
    int finished = 0;
    check(tutti_request_test(handle_.get(), &finished));
    return finished != 0;
  }

 private:
  struct Free {
    void operator()(tutti_request* request) const { tutti_request_free(request); }
  };
  std::unique_ptr<tutti_request, Free> handle_;
};

/// Says that a call's buffers are on a device, and orders it among the work there.
struct Stream {
  tutti_memory memory = TUTTI_HOST;
  void* handle = nullptr;
  bool detached = false;  ///< Later work on it does not wait for a request.
};
/// Of a cudaStream_t.
inline Stream cuda_stream(void* stream = nullptr) { return {TUTTI_CUDA, stream}; }
/// Of a sycl::queue.
Stream sycl_stream(auto& queue)
  requires requires { queue.is_in_order(); }
{
  return {TUTTI_SYCL, &queue};
}

/// Says where the data of a buffer that is not contiguous lies. See tutti_layout_create.
class BufferLayout {
 public:
  BufferLayout(std::span<const tutti_layout_part> parts, std::int64_t extent) {
    check(tutti_layout_create(parts.data(), parts.size(), extent, &handle_));
  }
  BufferLayout(BufferLayout&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  BufferLayout& operator=(BufferLayout&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  BufferLayout(const BufferLayout&) = delete;
  BufferLayout& operator=(const BufferLayout&) = delete;
  ~BufferLayout() { tutti_layout_free(handle_); }

  /// An array of these sizes, with the last dimension fastest. Strides and the extent are in elements.
  [[nodiscard]] static BufferLayout of_array(std::size_t element_size, std::span<const std::int64_t> sizes,
                                             std::span<const std::int64_t> strides, std::int64_t extent = 0) {
    if (sizes.size() != strides.size())
      throw Error(TUTTI_ERROR_ARGUMENT, "an array needs as many strides as sizes");
    const auto in_bytes = [&](std::int64_t elements) {
      std::int64_t bytes = 0;
      return __builtin_mul_overflow(elements, element_size, &bytes) ? INT64_MAX : bytes;
    };
    tutti_layout_part part{0, 1, 0, element_size, nullptr};
    BufferLayout layout({&part, 1}, in_bytes(extent));
    for (std::size_t i = sizes.size(); i > 0; --i) {
      part = {0, static_cast<std::uint64_t>(sizes[i - 1]), in_bytes(strides[i - 1]), 0, layout.handle_};
      layout = BufferLayout({&part, 1}, in_bytes(extent));
    }
    return layout;
  }

  [[nodiscard]] const tutti_layout* handle() const { return handle_; }

 private:
  tutti_layout* handle_ = nullptr;
};

/// What one call may set for itself.
struct Options {
  const char* settings = nullptr;
  /// Groups of this many ranks, `group_stride` apart, all run the call at once. Zero: one group of all.
  int group_size = 0;
  int group_stride = 1;
  Stream stream{};  ///< By default, that of `on`.
  /// Of the whole input and the whole output. A range then gives only the start and the count of its data.
  const BufferLayout* send_layout = nullptr;
  const BufferLayout* receive_layout = nullptr;
};

enum class Timing { blocking, nonblocking, persistent };

/// The operations of a communicator, with a timing and options. It does not own the communicator.
template <Timing timing>
class Calls : public Operations<Calls<timing>> {
 public:
  Calls(tutti_comm* comm, Options options) : comm_(comm), options_(options) {}

  /// Within the group, if the options name one.
  [[nodiscard]] int rank() const {
    if (options_.group_size <= 0 || options_.group_stride <= 0) return tutti_rank(comm_);
    return tutti_rank(comm_) / options_.group_stride % options_.group_size;
  }
  [[nodiscard]] int size() const { return options_.group_size > 0 ? options_.group_size : tutti_size(comm_); }

  /// Each operation starts, and returns its Request.
  [[nodiscard]] Calls<Timing::nonblocking> nonblocking() const { return {comm_, options_}; }
  /// Each operation returns a Request that has not started.
  [[nodiscard]] Calls<Timing::persistent> persistent() const { return {comm_, options_}; }
  [[nodiscard]] Calls with(Options options) const {
    if (options.stream.memory == TUTTI_HOST) options.stream = options_.stream;
    return {comm_, options};
  }
  [[nodiscard]] Calls with(const char* settings) const {
    Options options = options_;
    options.settings = settings;
    return {comm_, options};
  }
  [[nodiscard]] Calls on(Stream stream) const {
    Options options = options_;
    options.stream = stream;
    return {comm_, options};
  }

  /// Runs the calls that `collect(batch)` makes on `batch` as one. They may differ only in their buffers.
  auto fused(auto&& collect) {
    Batch batch(rank(), size());
    collect(batch);
    if (batch.buffers_.empty()) throw Error(TUTTI_ERROR_ARGUMENT, "a fused call needs at least one buffer");
    return submit(batch.description_, batch.buffers_);
  }

  auto submit(const Description& description, std::span<const tutti_buffers> buffers) {
    tutti_call call{
        sizeof call,     description.operation, description.type, description.op.op,    description.rank,
        description.tag, buffers.data(),        buffers.size(),   description.received, nullptr};
    if (options_.settings == nullptr && options_.group_size == 0 && description.type != TUTTI_OPAQUE &&
        description.op.op != TUTTI_SCALED_SUM && description.op.op != TUTTI_USER &&
        options_.stream.memory == TUTTI_HOST && options_.send_layout == nullptr &&
        options_.receive_layout == nullptr) {
      return launch(call);
    }
    tutti_options options{};
    options.size = sizeof options;
    options.settings = options_.settings;
    options.group_size = options_.group_size;
    options.group_stride = options_.group_stride;
    options.scale = description.op.scale;
    options.function = description.op.function;
    options.function_context = description.op.context;
    options.commutative = description.op.commutative ? 1 : 0;
    options.element_size = description.element_size;
    options.memory = options_.stream.memory;
    options.stream = options_.stream.handle;
    options.detached = options_.stream.detached ? 1 : 0;
    const tutti_layout* send = options_.send_layout != nullptr ? options_.send_layout->handle() : nullptr;
    const tutti_layout* receive =
        options_.receive_layout != nullptr ? options_.receive_layout->handle() : nullptr;
    options.send_layouts = send != nullptr ? &send : nullptr;
    options.receive_layouts = receive != nullptr ? &receive : nullptr;
    call.options = &options;
    return launch(call);
  }

 protected:
  tutti_comm* comm_;

 private:
  class Batch : public Operations<Batch> {
   public:
    Batch(int rank, int size) : rank_(rank), size_(size) {}
    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return size_; }

    void submit(const Description& description, std::span<const tutti_buffers> buffers) {
      if (!buffers_.empty() && description != description_) {
        throw Error(TUTTI_ERROR_ARGUMENT,
                    description.type != description_.type
                        ? "fused buffers must have one element type"
                        : "fused calls must agree in operation, operator, rank and tag");
      }
      description_ = description;
      for (tutti_buffers entry : buffers) {
        entry.send_counts = keep(entry.send_counts);
        entry.receive_counts = keep(entry.receive_counts);
        buffers_.push_back(entry);
      }
    }

   private:
    friend Calls;

    // The caller's counts may be gone by the time that the batch runs.
    const std::uint64_t* keep(const std::uint64_t* counts) {
      return counts == nullptr ? nullptr : counts_.emplace_back(counts, counts + size_).data();
    }

    int rank_;
    int size_;
    Description description_;
    std::vector<tutti_buffers> buffers_;
    std::deque<std::vector<std::uint64_t>> counts_;
  };

  auto launch(const tutti_call& call) {
    if constexpr (timing == Timing::blocking) {
      check(tutti_run(comm_, &call));
    } else {
      tutti_request* request = nullptr;
      check((timing == Timing::nonblocking ? tutti_start : tutti_prepare)(comm_, &call, &request));
      return Request(request);
    }
  }

  Options options_;
};

using Id = tutti_id;

struct Choice {
  std::string algorithm;
  std::string reason;
};

/// A rank's place in a set of ranks. Its own operations block.
class Communicator : public Calls<Timing::blocking> {
 public:
  /// Takes ownership.
  explicit Communicator(tutti_comm* handle) : Calls(handle, {}) {}
  Communicator(Communicator&& other) noexcept : Calls(std::exchange(other.comm_, nullptr), {}) {}
  Communicator& operator=(Communicator&& other) noexcept {
    std::swap(comm_, other.comm_);
    return *this;
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { tutti_destroy(comm_); }

  [[nodiscard]] tutti_comm* handle() const { return comm_; }
  [[nodiscard]] int hosts() const { return tutti_hosts(comm_); }

  /// Ranks of one color form a communicator, ordered by key, then rank. TUTTI_NO_COLOR gives none.
  [[nodiscard]] std::optional<Communicator> split(int color, int key = 0, const char* settings = nullptr) {
    const tutti_config config = configured(settings);
    tutti_comm* part = nullptr;
    check(tutti_split(comm_, color, key, &config, &part));
    if (part == nullptr) return std::nullopt;
    return Communicator(part);
  }

  [[nodiscard]] Communicator duplicate(const char* settings = nullptr) {
    return make(tutti_duplicate, settings, comm_);
  }

  /// The ranks that are still there, also after a failure. All of them call it, once.
  [[nodiscard]] Communicator shrink(std::span<const int> excluded = {}, const char* settings = nullptr) {
    return make(tutti_shrink, settings, comm_, excluded.data(), static_cast<int>(excluded.size()));
  }

  /// These ranks and up to `count` newcomers, for which it waits up to `seconds`. None if nobody has come.
  [[nodiscard]] std::optional<Communicator> grow(const char* addresses,
                                                 int count = std::numeric_limits<int>::max(),
                                                 double seconds = 0, const char* settings = nullptr) {
    Communicator grown = make(tutti_grow, settings, comm_, addresses, count, seconds);
    if (grown.comm_ == nullptr) return std::nullopt;
    return grown;
  }

  void abort(const char* reason) { check(tutti_abort(comm_, reason)); }

  /// The algorithm of the latest collective, and why it ran.
  [[nodiscard]] Choice last_choice() const {
    const char* algorithm = nullptr;
    const char* reason = nullptr;
    check(tutti_last_choice(comm_, &algorithm, &reason));
    return {algorithm, reason};
  }

  /// What has run on this rank's communicators of the job, and why.
  [[nodiscard]] std::string report(tutti_report_format format = TUTTI_REPORT_TEXT) const {
    const char* text = nullptr;
    check(tutti_report(comm_, format, &text));
    return text;
  }

 private:
  friend Communicator join(const char*);
  friend Communicator join(const Id&, int, int, const char*);
  friend Communicator join(const tutti_store&, int, int, const char*);
  friend Communicator join_running(const char*, int, const char*);
  friend Communicator join_mpi(auto, const char*);
  friend Id make_id(const char*);

  static tutti_config configured(const char* settings) {
    tutti_config config{};
    config.size = sizeof config;
    config.settings = settings;
    return config;
  }

  static Communicator make(auto function, const char* settings, auto... arguments) {
    const tutti_config config = configured(settings);
    tutti_comm* comm = nullptr;
    check(function(arguments..., &config, &comm));
    return Communicator(comm);
  }
};

/// Joins the job that the environment describes. A process started on its own is a job of one.
[[nodiscard]] inline Communicator join(const char* settings = nullptr) {
  return Communicator::make(tutti_join, settings);
}
[[nodiscard]] inline Communicator join(const Id& id, int rank, int size, const char* settings = nullptr) {
  return Communicator::make(tutti_join_id, settings, &id, rank, size);
}
[[nodiscard]] inline Communicator join(const tutti_store& store, int rank, int size,
                                       const char* settings = nullptr) {
  return Communicator::make(tutti_join_store, settings, &store, rank, size);
}
/// Waits until a job that listens at one of the addresses admits this process with `grow`.
[[nodiscard]] inline Communicator join_running(const char* addresses, int rank = TUTTI_ANY_RANK,
                                               const char* settings = nullptr) {
  return Communicator::make(tutti_join_running, settings, addresses, rank);
}
/// A job of the ranks of an MPI_Comm.
[[nodiscard]] Communicator join_mpi(auto mpi_comm, const char* settings) {
  // A pointer in Open MPI, and an int in MPICH.
  return Communicator::make(tutti_join_mpi, settings, (uintptr_t)mpi_comm);
}
[[nodiscard]] Communicator join_mpi(auto mpi_comm) { return join_mpi(mpi_comm, nullptr); }

/// An id serves one job. The process that made it must live until all ranks have joined.
[[nodiscard]] inline Id make_id(const char* settings = nullptr) {
  const tutti_config config = Communicator::configured(settings);
  Id id;
  check(tutti_make_id(&config, &id));
  return id;
}

/// Memory that the other ranks of the host read directly, so that calls on it copy nothing extra.
template <class T>
struct SharedAllocator {
  using value_type = T;

  SharedAllocator() = default;
  template <class U>
  constexpr SharedAllocator(const SharedAllocator<U>& /*other*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) throw std::bad_array_new_length();
    void* memory = nullptr;
    check(tutti_allocate(count * sizeof(T), &memory));
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t /*count*/) noexcept { tutti_free(memory); }

  bool operator==(const SharedAllocator&) const = default;
};

template <class T>
using shared_vector = std::vector<T, SharedAllocator<T>>;

}  // namespace tutti
