// What a test and the provider "strict" tell each other.
#pragma once

#include <atomic>

namespace tutti::testing {

/// The plug-in exports one, as `strict_ledger`.
struct StrictLedger {
  std::atomic<int> broken_rules = 0;  ///< Each is also printed.
  std::atomic<int> open_objects = 0;
  std::atomic<int> regions = 0;
  std::atomic<int> refusals = 0;
  std::atomic<int> overtakers = 0;
  std::atomic<int> strangers = 0;
  std::atomic<bool> loses_sends = false;  ///< Set by a test: they complete with an error.
};

}  // namespace tutti::testing
