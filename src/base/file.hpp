#pragma once

#include <string>
#include <string_view>

#include "base/process.hpp"

namespace tutti::core {

/// UTF-8, without its byte order mark. Throws an error that calls the file a `kind`.
std::string read_text_file(const std::string& path, std::size_t most_bytes, std::string_view kind);

/// A failure shows when the file is written.
void make_folder_for(const std::string& path);

/// Keeps other holders of this lock from the file, even if one replaces it. Makes it, empty, if it is
/// missing.
Fd lock_file(const std::string& path);

/// Makes the folder if need be. A reader sees the old content or the new, also when several processes write.
void replace_file(const std::string& path, std::string_view content);

}  // namespace tutti::core
