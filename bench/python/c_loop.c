/* What versus_c.py compares a loop in Python with. */
#include <tutti/tutti.h>

TUTTI_API tutti_status sum_repeatedly(tutti_comm* comm, float* values, int count, int calls) {
  tutti_status status = TUTTI_SUCCESS;
  while (calls-- > 0 && status == TUTTI_SUCCESS)
    status = tutti_allreduce(comm, values, values, count, TUTTI_FLOAT32, TUTTI_SUM);
  return status;
}
