#include "kernels/workers.hpp"

#include <array>

namespace tutti::core {

void Workers::fold_in_parts(FoldKernel kernel, const Fold& whole, std::size_t element_size) const {
  // With more inputs than this, the host's cores have ranks of their own.
  constexpr std::size_t most_inputs = 128;
  if (whole.inputs.size() > most_inputs) return kernel(whole);
  spread(whole.count, element_size, [&](std::size_t first, std::size_t count) {
    const std::size_t offset = first * element_size;
    std::array<const std::byte*, most_inputs> inputs;
    for (std::size_t i = 0; i < whole.inputs.size(); ++i) inputs[i] = whole.inputs[i] + offset;
    kernel({std::span(inputs).first(whole.inputs.size()), count, whole.out + offset,
            whole.copy == nullptr ? nullptr : whole.copy + offset, whole.stream});
  });
}

}  // namespace tutti::core
