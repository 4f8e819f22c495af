// Ranks must get the same bits from the same numbers, whatever rounding the program has chosen for itself.
// And infinities are ordinary values here, also in a program that traps them.
#pragma once

#include <cstdint>

namespace tutti::core {

/// Gives this thread the standard floating-point modes while it lives. Threads that it starts keep them.
class StandardFloats {
 public:
  StandardFloats() {
    if (is_odd()) [[unlikely]]
      write(standard);
  }
  StandardFloats(const StandardFloats&) = delete;
  StandardFloats& operator=(const StandardFloats&) = delete;
  ~StandardFloats() {
    if (is_odd()) [[unlikely]]
      write(own_);
  }

 private:
  // The registers themselves, since fegetenv takes as long as a small allreduce.
#if defined(__x86_64__)
  static constexpr std::uint64_t standard = 0x1f80;
  static constexpr std::uint64_t flags = 0x3f;
  static std::uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(std::uint64_t modes) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(modes)); }
#else
  static constexpr std::uint64_t standard = 0;
  static constexpr std::uint64_t flags = 0;
  static std::uint64_t read() {
    std::uint64_t modes = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(modes));
    return modes;
  }
  static void write(std::uint64_t modes) { __asm__ volatile("msr fpcr, %0" : : "r"(modes) : "memory"); }
#endif

  [[nodiscard]] bool is_odd() const { return (own_ & ~flags) != standard; }

  const std::uint64_t own_ = read();
};

}  // namespace tutti::core
