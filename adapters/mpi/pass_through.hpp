// Leaving a call to the MPI library, and counting the reasons for the report.
#pragma once

#include <tutti/tutti.h>

#include "invocation.hpp"

namespace tutti::mpi {

/// Why a call is passed on. Each follows from what MPI makes all ranks agree on, or from an error.
enum class Reason : std::uint8_t {
  none,
  inter,
  outsiders,
  one_rank,
  being_freed,
  revoked,
  not_set_up,
  set_up_failed,
  summed_before,
  between_hosts,
  inherited_rule,
  unfit_rule,
  device_buffers,
  forced,
  empty,
  empty_block,
  session,
  transport_thread,
  operator_thread,
  no_gain,
  many_ranks,
  edge_order,
  no_mirror,
  large_element,
  arithmetic,
  invalid,
};

void count_passed(const Entry& entry, Reason reason);
/// Counts it too.
int pass(const Invocation& call, Reason reason);
void report_passed(tutti_comm* world);

}  // namespace tutti::mpi
