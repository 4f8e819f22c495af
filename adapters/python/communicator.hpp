// What the capsule of a Python communicator holds.
#pragma once

#include "waiting.hpp"

namespace tutti::python {

/// A call holds one, so another thread may close the communicator meanwhile. Release it with the GIL held.
using SharedComm = std::shared_ptr<tutti_comm>;

struct Communicator {
  static constexpr const char* capsule_name = "tutti.Communicator";

  /// None for null.
  static Object adopt(tutti_comm* made) {
    if (made == nullptr) return Object::none();
    const auto destroy = [](tutti_comm* ending) {
      const Wait wait(Wait::Signals::left_pending);
      tutti_destroy(ending);
    };
    return wrap(std::make_unique<Communicator>(Communicator{SharedComm(made, destroy)}));
  }

  static SharedComm in(PyObject* capsule) { return unwrap<Communicator>(capsule).shared(); }

  [[nodiscard]] SharedComm shared() const {
    if (!comm) raise(TUTTI_ERROR_ARGUMENT, "the communicator has been closed");
    return comm;
  }

  SharedComm comm;
};

}  // namespace tutti::python
