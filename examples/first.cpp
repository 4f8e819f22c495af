// Run with: tutti run -n 3 example_first
#include <tutti/tutti.hpp>

#include <cstdio>
#include <vector>

int main() {
  tutti::Communicator world = tutti::join();
  std::vector<int> values{1, world.rank()};
  world.allreduce(values);
  std::printf("rank %d: the %d ranks add up to %d\n", world.rank(), values[0], values[1]);
  return values[0] == world.size() ? 0 : 1;
}
