// Sums one column of a matrix where it lies.
#include <tutti/tutti.hpp>

#include <array>
#include <cstdio>
#include <vector>

int main() try {
  tutti::Communicator world = tutti::join();

  std::vector<float> matrix(800, 1);  // 100 rows of 8
  const std::array<std::int64_t, 1> rows{100};
  const std::array<std::int64_t, 1> strides{8};
  const auto column = tutti::BufferLayout::of_array(sizeof(float), rows, strides);
  world.with({.send_layout = &column, .receive_layout = &column}).allreduce(std::span(&matrix[1], 100));

  if (world.rank() == 0) std::printf("the last row starts %g %g %g\n", matrix[792], matrix[793], matrix[794]);
  return matrix[793] == static_cast<float>(world.size()) && matrix[794] == 1 ? 0 : 1;
} catch (const tutti::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
