// libfabric, loaded at run time. Its headers reach all but these few functions through tables of pointers.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <csignal>
#include <memory>
#include <mutex>
#include <string_view>

#include "base/types.hpp"
#include "net/socket.hpp"

namespace tutti::core {

struct Libfabric {
  /// Loads it on first use, for good. Throws if it cannot.
  static const Libfabric& get();

  /// Throws "libfabric cannot <action>: <cause>" for a negative result.
  void check(std::int64_t result, std::string_view action) const;

  decltype(&fi_version) version;
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  const char* (*strerror)(int);
  bool was_loaded;  ///< By someone else, before tutti asked.
};

struct FreeOfiInfo {
  void operator()(fi_info* info) const { Libfabric::get().freeinfo(info); }
};
using OfiInfo = std::unique_ptr<fi_info, FreeOfiInfo>;

/// The endpoint's; nothing if the provider has addresses of another kind.
std::optional<Address> ip_address_of(const fi_info& info);

struct CloseOfiObject {
  void operator()(auto* object) const { fi_close(&object->fid); }
};
template <class Object>
using OfiObject = std::unique_ptr<Object, CloseOfiObject>;

/// Providers, and libraries that they load, install signal handlers as they start. This puts the program's
/// back when it ends. One thread at a time has one.
class KeptSignals {
 public:
  KeptSignals();
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;
  ~KeptSignals();

 private:
  static constexpr std::array numbers{SIGABRT, SIGBUS,  SIGFPE,  SIGHUP, SIGILL,
                                      SIGINT,  SIGQUIT, SIGSEGV, SIGTERM};

  std::unique_lock<std::mutex> lock_;
  std::array<struct sigaction, numbers.size()> before_{};
};

}  // namespace tutti::core
