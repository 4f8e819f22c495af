#include "base/file.hpp"

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace tutti::core {

void replace_file(const std::string& path, std::string_view content) {
  std::error_code ignored;  // Writing fails next, with the cause.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const std::string draft = path + "." + random_text(8);
  std::ofstream file(draft, std::ios::binary);
  file << content;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  std::filesystem::remove(draft, ignored);
  fail(Status::system, "cannot write {}: {}", in_quotes(path), system_message(error));
}

}  // namespace tutti::core
