#pragma once

#include <string>
#include <string_view>

namespace tutti::core {

/// Makes the folder if need be. A reader sees the old content or the new, also when several processes write.
void replace_file(const std::string& path, std::string_view content);

}  // namespace tutti::core
