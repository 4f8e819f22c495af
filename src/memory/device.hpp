// What tutti needs of an accelerator. A module, loaded at run time, supplies it for one kind of memory.
//
// Modules are built by their toolkits' compilers and link nothing of tutti's. They throw DeviceFault.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <system_error>

#include "base/types.hpp"
#include "memory/reduction.hpp"

namespace tutti::core {

/// Numbered as tutti_memory.
enum class MemoryKind : std::uint8_t { host, cuda, sycl };
inline constexpr auto memory_names = std::to_array<std::string_view>({"host", "cuda", "sycl"});
constexpr std::string_view name_of(MemoryKind memory) { return memory_names.at(index_of(memory)); }

/// A system_error, so that it becomes TUTTI_ERROR_SYSTEM.
class DeviceFault : public std::system_error {
 public:
  explicit DeviceFault(const std::string& text) : std::system_error(std::error_code()), text_(text) {}
  [[nodiscard]] const char* what() const noexcept override { return text_.what(); }

 private:
  std::runtime_error text_;  ///< A string that is copied without throwing.
};

/// Only ever held through a pointer, so that the module that made it destroys it.
class ModuleObject {
 public:
  ModuleObject() = default;
  ModuleObject(const ModuleObject&) = delete;
  ModuleObject& operator=(const ModuleObject&) = delete;
  virtual ~ModuleObject() = default;
};

/// A point in a stream.
class Event : public ModuleObject {
 public:
  /// Whether all work before it has finished. It does not wait.
  virtual bool has_passed() = 0;
};

/// Holds up the later work of a stream until it is destroyed.
class StreamHold : public ModuleObject {};

/// How another process of the host finds bytes on a device.
struct Export {
  std::array<std::byte, 64> handle;  ///< Of the whole allocation.
  std::uint64_t base;                ///< The allocation's address in its owner.
  std::uint64_t offset;
  std::uint32_t pages;      ///< The allocation's length, rounded up.
  std::uint32_t id;         ///< Differs between allocations that have had one address.
  std::uint64_t owner = 0;  ///< Names its process, in whichever job and namespace.

  static constexpr std::uint64_t page = 4 * KiB;
};

/// One device, and a stream on it that runs work in order. Any thread may use it, one at a time.
class Device : public ModuleObject {
 public:
  enum class Side : std::uint8_t {
    device,
    pinned,  ///< Host memory that the device copies to and from by itself.
    shared,  ///< Managed memory, which both can use.
  };

  [[nodiscard]] virtual std::string name() const = 0;
  /// As tutti_options takes it.
  virtual void* stream() = 0;

  virtual std::byte* allocate(std::size_t bytes, Side side) = 0;
  virtual void free(std::byte* memory, Side side) noexcept = 0;

  // These add work to the stream. They wait only if they are given ordinary host memory.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void zero(std::byte* to, std::size_t bytes) = 0;
  virtual void reduce(const Reduction& reduction) = 0;
  /// Waits for the stream. The engine never does.
  virtual void finish() = 0;

  // These take this stream, or one of the program's on this device. They are thread-safe.
  virtual std::unique_ptr<Event> record(void* stream) = 0;
  /// Null if such a stream cannot be held up.
  virtual std::unique_ptr<StreamHold> hold(void* stream) = 0;

  /// Whether other processes can map what it allocates.
  [[nodiscard]] virtual bool exports() const { return false; }
  /// False if no other process can map these bytes.
  virtual bool export_bytes(Bytes /*bytes*/, Export& /*result*/) { return false; }
  /// False once the program has freed it.
  virtual bool is_allocated(const Export& /*exported*/) { return false; }
  /// Equal for the devices of a process that share their mappings.
  [[nodiscard]] virtual std::uintptr_t address_space() const { return 0; }
  /// The start of the allocation; null if another mapping is in the way, or the device maps nothing. It
  /// throws if this device cannot read that.
  virtual const std::byte* map(const Export& /*exported*/) { return nullptr; }
  /// Thread-safe, and for the mappings of its whole address space.
  virtual void unmap(const std::byte* /*start*/) noexcept {}
};

/// For programs of tutti's that have no stream of their own.
struct DeviceFilter {
  enum class Kind : std::uint8_t { any, gpu, cpu };  ///< `any` prefers a GPU.
  Kind kind = Kind::any;
  int index = 0;  ///< Modulo the number of such devices.
  bool in_order = true;
};

/// Thread-safe, and never destroyed.
class DeviceModule : public ModuleObject {
 public:
  /// A number for the device that serves a stream of the program's. It throws unless that device can use all
  /// of `buffers`, of which none is empty.
  virtual int locate(void* stream, std::span<const Bytes> buffers) = 0;
  virtual std::unique_ptr<Device> open(int number) = 0;
  virtual std::unique_ptr<Device> open_any(const DeviceFilter& filter) = 0;
};

/// The one symbol of a module. `version` is that of the tutti that loads it, and must be its own.
using ModuleEntry = DeviceModule*(const char* version);
inline constexpr const char* module_entry_name = "tutti_device_module";

}  // namespace tutti::core
