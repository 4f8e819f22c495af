// The transport `mpi`: datagrams over the point-to-point messages of the underlying MPI.
#pragma once

#include <tutti/tutti.h>

#include <memory>
#include <mutex>
#include <vector>

#include "library.hpp"

namespace tutti::mpi {

class MpiTransport {
 public:
  /// It uses tag 0 of `comm`, which must be a private one.
  explicit MpiTransport(Handle comm);

  [[nodiscard]] tutti_transport callbacks(bool thread_safe);
  /// Collective. It takes in all that is still on its way, so that MPI ends with no message unmatched.
  void close();

 private:
  /// Under the size from which Open MPI's TCP waits for the receiver.
  static constexpr std::size_t largest = std::size_t{60} * 1024;

  struct Datagram {
    std::unique_ptr<std::byte[]> data = std::make_unique_for_overwrite<std::byte[]>(largest);
    Handle request = 0;
  };

  // As in tutti_transport, with the lock held.
  int send(int rank, const void* data, std::size_t bytes);
  int receive(int* rank, void* data, std::size_t* bytes);
  int pending(int rank);
  bool post(Datagram& datagram) const;

  std::mutex mutex_;
  Handle comm_;
  bool closed_ = false;
  std::vector<std::vector<Datagram>> outgoing_;  ///< By rank, oldest first.
  std::vector<Datagram> spare_;
  std::vector<Datagram>
      incoming_;  ///< A ring, read in the order of posting, which keeps each sender's order.
  std::int64_t received_ = 0;
  std::int64_t reposted_ = 0;
  bool has_just_received_ = false;
  std::vector<std::int64_t> sent_;  ///< By rank.
};

}  // namespace tutti::mpi
