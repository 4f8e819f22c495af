#include "base/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/wait.hpp"

namespace tutti::core {

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; (at = text.find("\xC2\xA0")) != text.npos; text.remove_prefix(at + 2))
    plain.append(text.substr(0, at)).push_back(' ');
  return plain.append(text);
}

std::string read_text_file(const std::string& path, std::size_t most_bytes, std::string_view kind) {
  std::ifstream file(path, std::ios::binary);
  std::string content;
  for (std::array<char, 16 * KiB> piece{}; file && content.size() <= most_bytes;)
    content.append(piece.data(), static_cast<std::size_t>(file.read(piece.data(), piece.size()).gcount()));
  if (!file.is_open() || file.bad())
    fail(Status::setting, "cannot read the {} {}: {}", kind, in_quotes(path), system_message(errno));
  if (content.size() > most_bytes)
    fail(Status::setting, "{}: a {} is limited to {}", path, kind, size_text(most_bytes));
  if (content.find('\0') != content.npos)
    fail(Status::setting, "{}: this is UTF-16 or binary; save it as UTF-8", path);
  if (content.starts_with("\xEF\xBB\xBF")) content.erase(0, 3);
  return with_plain_spaces(content);
}

void make_folder_for(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
}

bool try_to_lock(const Fd& file, Duration timeout) {
  const Deadline deadline(timeout);
  while (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (deadline.passed()) return false;
    sleep_on({}, std::chrono::milliseconds(1));
  }
  return true;
}

Fd lock_file(const std::string& path, Duration timeout) {
  make_folder_for(path);
  for (;;) {
    Fd file = Fd::open("write " + in_quotes(path),
                       [&] { return open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666); });
    if (!try_to_lock(file, timeout)) return {};
    struct stat held {};
    struct stat named {};
    if (fstat(file.get(), &held) != 0 || (stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino))
      return file;
  }
}

void replace_file(const std::string& given, std::string_view content) {
  make_folder_for(given);
  std::error_code ignored;
  // A link to a shared file stays one, and the file keeps its permissions.
  const std::filesystem::path target = std::filesystem::canonical(given, ignored);
  const std::string path = target.empty() ? given : target.string();
  const std::filesystem::file_status old = std::filesystem::status(path, ignored);
  if (exists(old) && !is_regular_file(old))
    fail(Status::system, "cannot write {}: it is not an ordinary file", in_quotes(given));
  const std::string draft = path + "." + random_text(8);
  std::ofstream file(draft, std::ios::binary);
  file << content;
  file.close();
  if (file && exists(old)) std::filesystem::permissions(draft, old.permissions(), ignored);
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  std::filesystem::remove(draft, ignored);
  fail(Status::system, "cannot write {}: {}", in_quotes(path), system_message(error));
}

}  // namespace tutti::core
