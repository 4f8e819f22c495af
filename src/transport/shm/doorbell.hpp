// How a rank wakes any other of its host, and sees whether it lives, with two descriptors in all.
//
// A doorbell is a datagram socket with an abstract name. What arrives there is never read, so it does no harm
// that anyone may ring. The name goes when its process does.
#pragma once

#include <string>

#include "net/socket.hpp"

namespace tutti::core {

class Doorbell {
 public:
  Doorbell();

  [[nodiscard]] std::string name() const { return Address::bound_to(own_).text(); }
  /// Readable once it has been rung.
  [[nodiscard]] int descriptor() const { return own_.get(); }
  void clear() const;

  /// False if the other doorbell may not be readable now.
  bool ring(const Address& other);
  /// It does not wake the other.
  [[nodiscard]] bool exists(const Address& other) const;

 private:
  Fd own_;
  Fd sender_;
};

}  // namespace tutti::core
