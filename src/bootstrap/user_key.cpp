#include "bootstrap/user_key.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t key_file_digits = 64;
/// A recorded handshake lets anyone try keys at leisure.
constexpr std::size_t shortest_key = 16;

std::string home_folder() {
  if (std::string home = variable("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 * KiB> texts{};
  getpwuid_r(geteuid(), &entry, texts.data(), texts.size(), &found);
  if (found == nullptr)
    fail(Status::setting, "the job needs a key, but there is no HOME for the key file: set TUTTI_JOB_KEY");
  return entry.pw_dir;
}

/// Ranks on many hosts may do this at once. The first link wins, also over NFS, and nobody sees half a key.
void make_key_file(const std::string& path) {
  make_folder_for(path);
  const std::string draft = path + "." + random_text(16);
  const std::string content = random_text(key_file_digits) + "\n";
  const Fd file =
      Fd::try_open([&] { return open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600); });
  const bool is_there = file &&
                        std::cmp_equal(write(file.get(), content.data(), content.size()), content.size()) &&
                        fsync(file.get()) == 0 && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int error = errno;
  unlink(draft.c_str());
  if (!is_there) {
    fail(Status::setting,
         "the job needs a key, but the key file {} cannot be made ({}): give every rank the same secret in "
         "TUTTI_JOB_KEY",
         in_quotes(path), system_message(error));
  }
}

}  // namespace

std::string key_file_path() {
  // The specification of XDG_CONFIG_HOME has a relative path ignored.
  const std::filesystem::path folder = variable("XDG_CONFIG_HOME");
  return (folder.is_absolute() ? folder : std::filesystem::path(home_folder()) / ".config") / "tutti/job_key";
}

UserKey read_key_file() {
  const std::string path = key_file_path();
  if (access(path.c_str(), F_OK) != 0) make_key_file(path);
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && (!S_ISREG(status.st_mode) || status.st_uid != geteuid()))
    fail(Status::setting, "the key file {} must be an ordinary file of your own", path);
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fail(Status::setting,
         "the key file {} is open to other users: delete it to get a new one, or run `chmod 600` on it",
         path);
  }
  const std::string text = read_text_file(path, 4 * KiB, "key file");
  const std::string_view key = unquoted(text);
  if (key.size() < shortest_key || key.find_first_of("\r\n") != std::string_view::npos) {
    fail(Status::setting,
         "the key file {} must hold one line of at least {} characters: delete it to get a new one", path,
         shortest_key);
  }
  return {std::string(key), path};
}

UserKey required_key(const Settings& settings) {
  return settings.job_key.empty() && settings.require_key ? read_key_file() : UserKey{settings.job_key};
}

void warn_if_guessable(const UserKey& key) {
  if (key.secret.size() < shortest_key)
    warn_once("short key",
              fmt::format("TUTTI_JOB_KEY is short enough to guess; use {} random characters or more",
                          shortest_key));
}

std::string UserKey::advice() const {
  return "give every rank the same TUTTI_JOB_KEY, " +
         (file.empty() ? "and TUTTI_REQUIRE_KEY if any has it" : "or copy " + file + " to every host");
}

}  // namespace tutti::core
