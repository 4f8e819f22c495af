// Runs a test on each compiled instruction set, on buffers that notice stray writes.
#pragma once

#include "kernels/targets.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "kernels/kernels.hpp"
#include "kernels/reference.hpp"

namespace tutti::testing {

class OnEachTarget : public ::testing::TestWithParam<std::int64_t> {
 public:
  static auto targets() {
    std::vector<std::int64_t> all;
    for (std::int64_t rest = HWY_TARGETS; rest != 0; rest &= rest - 1) all.push_back(rest & -rest);
    return ::testing::ValuesIn(all);
  }
  static std::string name(const ::testing::TestParamInfo<std::int64_t>& info) {
    return hwy::TargetName(info.param);
  }

 protected:
  void SetUp() override {
    if ((hwy::SupportedTargets() & GetParam()) == 0)
      GTEST_SKIP() << "this processor lacks " << hwy::TargetName(GetParam());
    hwy::SetSupportedTargetsForTest(GetParam());
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

/// Elements that start `offset` bytes into a cache line, between guard bytes.
class Buffer {
 public:
  Buffer(core::Type type, const Elements& elements, std::size_t offset = 0)
      : size_(size_of(type)),
        count_(elements.size()),
        bytes_(size_ * count_ + offset + 4 * core::cache_line, guard),
        start_(-reinterpret_cast<std::uintptr_t>(bytes_.data()) % core::cache_line + core::cache_line +
               offset) {
    for (std::size_t i = 0; i < count_; ++i) std::memcpy(data() + i * size_, &elements[i], size_);
  }

  std::byte* data() { return bytes_.data() + start_; }

  [[nodiscard]] ::testing::AssertionResult holds(const Elements& expected) const {
    for (std::size_t i = 0; i < count_; ++i) {
      std::uint64_t bits = 0;
      std::memcpy(&bits, &bytes_[start_ + i * size_], size_);
      if (bits != expected.at(i)) {
        return ::testing::AssertionFailure()
               << (::testing::Message() << "element " << i << " of " << count_ << " is 0x" << std::hex << bits
                                        << ", not 0x" << expected[i]);
      }
    }
    const auto is_guard = [](std::byte byte) { return byte == guard; };
    if (std::all_of(bytes_.begin(), bytes_.begin() + start_, is_guard) &&
        std::all_of(bytes_.begin() + start_ + count_ * size_, bytes_.end(), is_guard)) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "a write strayed outside " << count_ << " elements";
  }

 private:
  static constexpr std::byte guard{0xA5};
  std::size_t size_, count_;
  std::vector<std::byte> bytes_;
  std::size_t start_;
};

/// Every type with every built-in operator that fits it.
inline std::vector<std::pair<core::Type, core::Operator>> all_reductions() {
  std::vector<std::pair<core::Type, core::Operator>> all;
  for (std::size_t type = 0; type < core::type_names.size(); ++type) {
    for (std::size_t op = 0; op < index_of(core::Operator::user); ++op) {
      if (fits(core::Operator(op), core::Type(type))) all.emplace_back(core::Type(type), core::Operator(op));
    }
  }
  return all;
}

inline std::vector<Elements> random_inputs(core::Type type, std::size_t inputs, std::size_t count) {
  std::vector<Elements> all(inputs);
  for (std::size_t k = 0; k < inputs; ++k) all[k] = random_elements(type, count, 1000 * count + k);
  return all;
}

inline Elements reduce_all(core::Type type, core::Operator op, const std::vector<Elements>& inputs,
                           double scale = 1) {
  Elements result(inputs[0].size());
  Elements column(inputs.size());
  for (std::size_t i = 0; i < result.size(); ++i) {
    for (std::size_t k = 0; k < inputs.size(); ++k) column[k] = inputs[k][i];
    result[i] = reduce(type, op, column, scale);
  }
  return result;
}

}  // namespace tutti::testing
