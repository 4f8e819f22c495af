// Tensors in tutti's shared buffers, which the ranks of a host read directly.
#pragma once

#include <c10/core/Allocator.h>
#include <tutti/tutti.h>

#include <memory>

#include "errors.hpp"

namespace tutti::pytorch {

class SharedAllocator final : public c10::Allocator {
 public:
  /// Never destroyed, since tensors point to it.
  static const std::shared_ptr<SharedAllocator>& instance() {
    static const auto* const allocator = new std::shared_ptr(std::make_shared<SharedAllocator>());
    return *allocator;
  }

  c10::DataPtr allocate(std::size_t bytes) override {
    void* memory = nullptr;
    if (tutti_allocate(bytes, &memory) != TUTTI_SUCCESS) fail(tutti_last_error());
    return {memory, memory, [](void* used) { tutti_free(used); }, c10::Device(c10::kCPU)};
  }

  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace tutti::pytorch
