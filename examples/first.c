/* Run with: tutti run -n 3 example_first_c */
#include <tutti/tutti.h>

#include <stdio.h>

static int fail(void) {
  fprintf(stderr, "%s\n", tutti_last_error());
  return 1;
}

int main(void) {
  tutti_comm* world = NULL;
  if (tutti_join(NULL, &world) != TUTTI_SUCCESS) return fail();
  int32_t values[2] = {1, tutti_rank(world)};
  if (tutti_allreduce(world, values, values, 2, TUTTI_INT32, TUTTI_SUM) != TUTTI_SUCCESS) return fail();
  printf("rank %d: the %d ranks add up to %d\n", tutti_rank(world), values[0], values[1]);
  const int right = values[0] == tutti_size(world);
  tutti_destroy(world);
  return right ? 0 : 1;
}
