// The doctor's checks of a host and of a job. Each prints what it finds, and returns the exit status.
#pragma once

#include <string>

#include "base/types.hpp"

namespace tutti::cli {

int check_this_host(const std::string& settings);

/// On every rank of a job; rank 0 prints. The caller must have one thread.
int check_this_job(const std::string& settings, core::Duration timeout);

}  // namespace tutti::cli
