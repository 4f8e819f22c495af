// What a program's file tells about why the preload would not see its MPI.
#pragma once

#include <string>

namespace tutti::cli {

/// The likely cause, as a clause that names the program.
std::string why_mpi_is_unseen(const std::string& program);

}  // namespace tutti::cli
