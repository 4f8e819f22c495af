#pragma once

#include <string>
#include <string_view>

#include "base/process.hpp"
#include "base/types.hpp"

namespace tutti::core {

/// Text pasted from a web page or a wiki often has no-break spaces.
std::string with_plain_spaces(std::string_view text);

/// UTF-8, without its byte order mark. Throws an error that calls the file a `kind`.
std::string read_text_file(const std::string& path, std::size_t most_bytes, std::string_view kind);

/// A failure shows when the file is written.
void make_folder_for(const std::string& path);

/// False if another process holds the lock for longer than `timeout`. Some cluster file systems have no
/// locks; there it is always true.
bool try_to_lock(const Fd& file, Duration timeout);
/// Locks the file even if another holder replaces it, and makes it, empty, if it is missing. The result is
/// empty if that takes longer than `timeout`.
Fd lock_file(const std::string& path, Duration timeout);

/// Makes the folder if need be. A reader sees the old content or the new, also when several processes write.
void replace_file(const std::string& path, std::string_view content);

}  // namespace tutti::core
