// Takes the place of ofi/ in a build that has no headers of libfabric.
#include "base/error.hpp"
#include "transport/ofi/ofi.hpp"

namespace tutti::core {

std::unique_ptr<OfiFabric> OfiFabric::open(const OfiOptions& /*wishes*/) {
  fail(Status::unsupported, "this tutti has no transport ofi: it was built without libfabric's headers");
}

}  // namespace tutti::core
