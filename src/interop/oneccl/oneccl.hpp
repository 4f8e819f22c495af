// The reader of oneCCL's settings, and the names that it knows.
#pragma once

#include "interop/common/importer.hpp"

namespace tutti::core {

std::vector<ForeignName> oneccl_names();
void read_oneccl(Importer& importer, const Environment& environment);

}  // namespace tutti::core
