// A tutti_config, checked.
#pragma once

#include <tutti/tutti.h>

#include "base/error.hpp"
#include "base/wait.hpp"
#include "interop/interop.hpp"
#include "transport/user/datagram_link.hpp"

namespace tutti::core {

class Communicator;

struct Config {
  Settings settings;
  ImportResult imported;
  /// Raised after the rendezvous, so that all hear of it: a file may be bad on only one host.
  std::optional<Error> fault;
  IdleHook idle;
  tutti_candidate candidate{};
  std::string candidate_name;
  std::optional<UserTransport> user_transport;
  ProgressHook progress;
  std::string name = "world";
  std::shared_ptr<Communicator> within;
};

}  // namespace tutti::core
