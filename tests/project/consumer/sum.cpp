#include <tutti/tutti.hpp>

#include <cstdio>
#include <vector>

int main() {
  auto world = tutti::join();
  std::vector<int> values(1000, world.rank() + 1);
  world.allreduce(values);
  std::printf("rank %d has %d\n", world.rank(), values.back());
}
