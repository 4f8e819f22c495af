#include "member.hpp"

int main(int count, char** steps) {
  for (int i = 1; i < count; ++i) {
    if (!take_step(steps[i])) return 1;
  }
}
