// The fabric that a program supplies.
#pragma once

#include "transport/fabric.hpp"
#include "transport/user/datagram_link.hpp"

namespace tutti::core {

std::unique_ptr<Fabric> make_user_fabric(const UserTransport& user_transport);

}  // namespace tutti::core
