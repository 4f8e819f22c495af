// The fabric that a program supplies.
#pragma once

#include "transport/datagram_link.hpp"
#include "transport/fabric.hpp"

namespace tutti::core {

std::unique_ptr<Fabric> make_carrier_fabric(const Carrier& carrier);

}  // namespace tutti::core
