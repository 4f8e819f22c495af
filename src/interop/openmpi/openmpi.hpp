// The reader of Open MPI's settings, and the names that it knows.
#pragma once

#include "interop/common/importer.hpp"

namespace tutti::core {

std::vector<ForeignName> openmpi_names();
void read_openmpi(Importer& importer, const Environment& environment);

}  // namespace tutti::core
