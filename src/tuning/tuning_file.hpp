// The tuning file. docs/tuning.md gives its format.
#pragma once

#include "tuning/lessons.hpp"

namespace tutti::core {

/// The path from the root, since the program may change its folder before a file is written again.
std::string absolute_path(const std::string& path);

/// Nothing if there is no such file. Leaves out a damaged platform or lesson with a warning, which saving
/// keeps as it is. Throws if the file is damaged as a whole. Both say where.
std::optional<LessonSet> read_tuning_file(const std::string& path);

/// Adds to what the file holds, also while other jobs do. Throws rather than overwrite a damaged file. False
/// if another process keeps it locked for longer than `lock_timeout`.
bool add_to_tuning_file(const std::string& path, const LessonSet& learnt,
                        Duration lock_timeout = std::chrono::seconds(5));
/// Throws what that would.
void check_can_save(const std::string& path);

}  // namespace tutti::core
