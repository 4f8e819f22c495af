#include "net/crypto.hpp"

#include <dlfcn.h>

#include <mutex>

#include "base/error.hpp"
#include "base/module.hpp"
#include "base/process.hpp"

namespace tutti::core {
namespace {

/// A forked child makes its own, since another thread may have held the locks of the parent's.
struct LoadedCrypto {
  std::mutex mutex;
  const Crypto* crypto = nullptr;
};

const Crypto* load_crypto() {
  static const char* const name = "openssl";
  const std::string path = module_path(name, &name);
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "tutti_crypto_module");
  const Crypto* loaded =
      entry == nullptr ? nullptr : reinterpret_cast<CryptoEntry*>(entry)(TUTTI_VERSION_TEXT);
  if (loaded == nullptr) {
    fail(Status::system, "cannot load tutti's module for TLS, which belongs beside libtutti.so: {}",
         entry == nullptr ? dlerror()  // NOLINT(concurrency-mt-unsafe)
                          : path + " is of another version");
  }
  return loaded;
}

}  // namespace

const Crypto& crypto() {
  auto& loaded = per_process<LoadedCrypto>();
  const std::scoped_lock lock(loaded.mutex);
  if (loaded.crypto == nullptr) loaded.crypto = load_crypto();
  return *loaded.crypto;
}

}  // namespace tutti::core
