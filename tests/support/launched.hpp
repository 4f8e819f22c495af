// With OVER_MPI=1, an MPI's launcher has started the test program on several processes. They are then the
// ranks of every job, and talk over the transport mpi.
#pragma once

#include "support/job.hpp"

namespace tutti::testing {

bool is_launched();
/// It leaves out jobs that test shared memory alone, and those that need more processes than there are.
void run_launched(const Job& job, const Body& body);

}  // namespace tutti::testing
