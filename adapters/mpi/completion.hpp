// The functions that take requests, among which may be tutti's. Each returns MPI's error code.
#pragma once

#include "requests.hpp"

namespace tutti::mpi {

int complete_in_general(const Invocation& call);

/// MPI_Wait, MPI_Test, MPI_Request_get_status and their forms for several requests.
inline int complete(const Invocation& call) {
  const Call kind = call.entry.call;
  const bool may_be_lacking = kind == Call::Request_get_status_all || kind == Call::Request_get_status_any ||
                              kind == Call::Request_get_status_some;
  return Request::any_is_held() || may_be_lacking ? complete_in_general(call) : call.pass();
}

/// MPI_Start or MPI_Startall.
int start_requests(const Invocation& call, int count, Word handles);
int free_request(const Invocation& call);
int cancel_request(const Invocation& call);

}  // namespace tutti::mpi
