#include "base/module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <array>
#include <climits>
#include <filesystem>

namespace tutti::core {

std::string module_path(std::string_view name, const void* in_tutti) {
  namespace fs = std::filesystem;
  Dl_info unused{};
  void* object = nullptr;
  dladdr1(in_tutti, &unused, &object, RTLD_DL_LINKMAP);
  const fs::path file = static_cast<const link_map*>(object)->l_name;
  std::error_code unknown;
  fs::path folder;
  if (file.empty()) {
    folder = fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path() / "lib";
  } else {
    // The name may be relative to a folder that the program has left, and a link to the real library.
    std::array<char, PATH_MAX> origin{};
    dlinfo(object, RTLD_DI_ORIGIN, origin.data());
    folder = fs::weakly_canonical(origin.data() / file.filename(), unknown).parent_path();
  }
  return folder / fmt::format("libtutti_{}.so", name);
}

}  // namespace tutti::core
