#include "transport/ofi/library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/process.hpp"

namespace tutti::core {
namespace {

Libfabric load_libfabric() {
  // Release 2 has kept the name.
  constexpr const char* file = "libfabric.so.1";
  Libfabric library{};
  void* handle = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
  library.was_loaded = handle != nullptr;
  if (handle == nullptr) handle = dlopen(file, RTLD_NOW);
  if (handle == nullptr) {
    fail(Status::system, "the transport ofi needs libfabric; install it, or add it to LD_LIBRARY_PATH: {}",
         dlerror());  // NOLINT(concurrency-mt-unsafe)
  }
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (function == nullptr) fail(Status::system, "{} has no function {}", file, name);
  };
  find(library.version, "fi_version");
  find(library.getinfo, "fi_getinfo");
  find(library.dupinfo, "fi_dupinfo");
  find(library.freeinfo, "fi_freeinfo");
  find(library.fabric, "fi_fabric");
  find(library.strerror, "fi_strerror");
  return library;
}

}  // namespace

const Libfabric& Libfabric::get() {
  static const Libfabric library = load_libfabric();
  return library;
}

void Libfabric::check(std::int64_t result, std::string_view action) const {
  if (result < 0)
    fail(Status::system, "libfabric cannot {}: {}", action, strerror(static_cast<int>(-result)));
}

std::optional<Address> ip_address_of(const fi_info& info) {
  const bool is_ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                     info.addr_format == FI_SOCKADDR_IN6;
  if (!is_ip || info.src_addr == nullptr || info.src_addrlen > sizeof(sockaddr_storage)) return std::nullopt;
  return Address(info.src_addr, static_cast<socklen_t>(info.src_addrlen));
}

KeptSignals::KeptSignals() {
  struct Turn {
    std::mutex mutex;
  };
  lock_ = std::unique_lock(per_process<Turn>().mutex);
  for (std::size_t i = 0; i < numbers.size(); ++i) sigaction(numbers[i], nullptr, &before_[i]);
}

KeptSignals::~KeptSignals() {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    struct sigaction now {};
    sigaction(numbers[i], nullptr, &now);
    if (now.sa_handler != before_[i].sa_handler) sigaction(numbers[i], &before_[i], nullptr);
  }
}

}  // namespace tutti::core
