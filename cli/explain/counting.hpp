// The steps and bytes of a traffic in the textbook's model, where reductions are free.
#pragma once

#include "schedule/traffic.hpp"

namespace tutti::cli {

struct Counted {
  double steps;   ///< The finishing time if each message takes 1.
  double shares;  ///< The finishing time if each takes its length.
};

/// Each rank sends one and receives one message at a time on each of its `links`. Sends that are ready go in
/// the order written, and a message waits at a busy receiver without holding its sender back.
Counted count(const core::Traffic& traffic, int links);

}  // namespace tutti::cli
