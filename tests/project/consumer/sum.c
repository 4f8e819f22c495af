#include <stdio.h>
#include <tutti/tutti.h>

static int report(void) {
  fprintf(stderr, "%s\n", tutti_last_error());
  return 1;
}

int main(void) {
  tutti_comm* world = NULL;
  if (tutti_join(NULL, &world) != TUTTI_SUCCESS) return report();
  int32_t value = tutti_rank(world) + 1;
  if (tutti_allreduce(world, &value, &value, 1, TUTTI_INT32, TUTTI_SUM) != TUTTI_SUCCESS) return report();
  printf("rank %d has %d\n", tutti_rank(world), value);
  return tutti_destroy(world) == TUTTI_SUCCESS ? 0 : report();
}
