// A launcher's store carries one short text for each rank and start-up, which anyone may read. Each holds a
// public key, and rank 0's also the addresses of its hub.
//
// All else goes through the hub, which can name the ranks that are missing. A launcher's barrier cannot, so a
// store uses one only where it has no other way.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/exchange.hpp"

namespace tutti::core {

/// What PMI's name service allows.
inline constexpr std::size_t longest_posting = 255;

class LauncherStore {
 public:
  LauncherStore() = default;
  LauncherStore(const LauncherStore&) = delete;
  LauncherStore& operator=(const LauncherStore&) = delete;
  /// Withdraws what was posted, where the store can.
  virtual ~LauncherStore() = default;

  /// Each rank calls it once, before it looks. The text has no space and no '='.
  virtual void post(Rank own, const std::string& text, const Deadline& deadline) = 0;
  /// It may give nothing yet, or the text of an earlier start-up. Another thread may call it.
  virtual std::optional<std::string> look(Rank rank, const Deadline& deadline) = 0;
};

/// PMI-1, on PMI_FD or PMI_PORT. Without a name service it uses a barrier.
std::unique_ptr<LauncherStore> pmi_store(bool has_name_service, const Deadline& deadline);
/// For PMI_PORT, whose launcher sets no variables for the place.
Place pmi_place(const Deadline& deadline);

std::unique_ptr<LauncherStore> pmix_store(bool has_name_service, const Deadline& deadline);
struct PmixJob {
  Place place;
  bool one_host;
};
PmixJob pmix_job();
/// Open MPI 5 cannot start in a process that is a client already, nor reliably in one that has been.
bool pmix_would_break_mpi();

/// The TCPStore that torchrun's agent keeps at `address`.
std::unique_ptr<LauncherStore> torch_store(const std::string& address, const std::string& run,
                                           const Deadline& deadline);

/// The last look before a timeout still gets its answer, so that the error can name the real cause.
inline Deadline for_answer(const Deadline& deadline) { return deadline.extended(std::chrono::seconds(2)); }
/// The deadline for a wait at a launcher's barrier.
inline Deadline at_barrier(const Deadline& deadline) {
  return deadline.warning_after(start_up_warning,
                                "still waiting at the launcher's barrier, which does not say for whom");
}
/// For a launcher's barrier that has outlasted the deadline.
[[noreturn]] inline void fail_at_barrier(const Deadline& deadline) {
  fail(Status::timeout, "not all ranks reached the launcher's barrier within {}, and it does not say which",
       duration_text(deadline.timeout()));
}

}  // namespace tutti::core
