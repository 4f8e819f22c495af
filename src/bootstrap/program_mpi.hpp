// The program's own MPI, with which tutti shares the connection to the launcher.
#pragma once

#include <cstdint>

namespace tutti::core {

enum class MpiState : std::uint8_t { absent, loaded, started };

MpiState program_mpi_state();
/// Null if no MPI that is loaded has it.
void* program_mpi_symbol(const char* name);

}  // namespace tutti::core
