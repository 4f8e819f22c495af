// The tuning file. docs/tuning.md gives its format.
#pragma once

#include "tuning/memory.hpp"

namespace tutti::core {

/// Nothing if there is no such file. Leaves out a damaged venue or lesson with a warning, which saving keeps
/// as it is. Throws if the file is damaged as a whole. Both say where.
std::optional<Memory> read_tuning_file(const std::string& path);

/// Adds to what the file holds, also while other jobs do. Throws rather than overwrite a damaged file. False
/// if another process keeps it locked for longer than `patience`.
bool add_to_tuning_file(const std::string& path, const Memory& news,
                        Duration patience = std::chrono::seconds(5));
/// Throws what that would.
void check_can_save(const std::string& path);

}  // namespace tutti::core
