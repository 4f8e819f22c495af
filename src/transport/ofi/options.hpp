// What a job asks of libfabric. This header needs none of its own.
#pragma once

#include <string>

namespace tutti::core {

struct OfiOptions {
  std::string job;
  int ranks = 0;
  bool one_machine = false;
  std::string interface;  ///< The setting.
  std::string route;  ///< The host's address on the way to where the ranks had their rendezvous, if known.
};

}  // namespace tutti::core
