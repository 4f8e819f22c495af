#include "transport.hpp"

#include <sched.h>

#include <cstring>
#include <utility>

namespace tutti::mpi {
namespace {

constexpr std::size_t posted_receives = 16;
constexpr std::size_t most_sends_to_one = 32;

}  // namespace

MpiTransport::MpiTransport(Handle comm) : comm_(comm) {
  int size = 0;
  pmpi.Comm_size(comm_, &size);
  sent_.resize(size);
  outgoing_.resize(size);
}

tutti_transport MpiTransport::callbacks(bool thread_safe) {
  static constexpr auto locked = [](void* context, auto function, auto... arguments) {
    MpiTransport& transport = *static_cast<MpiTransport*>(context);
    const std::scoped_lock lock(transport.mutex_);
    return transport.closed_ ? -1 : (transport.*function)(arguments...);
  };
  return {sizeof(tutti_transport),
          this,
          largest,
          thread_safe ? 1 : 0,
          [](void* own, int rank, const void* data, std::size_t bytes) {
            return locked(own, &MpiTransport::send, rank, data, bytes);
          },
          [](void* own, int* rank, void* data, std::size_t* bytes) {
            return locked(own, &MpiTransport::receive, rank, data, bytes);
          },
          [](void* own, int rank) { return locked(own, &MpiTransport::pending, rank); }};
}

int MpiTransport::send(int rank, const void* data, std::size_t bytes) {
  if (outgoing_[rank].size() == most_sends_to_one) return pending(rank) < 0 ? -1 : 0;
  if (spare_.empty()) spare_.emplace_back();
  Datagram& datagram = spare_.back();
  std::memcpy(datagram.data.get(), data, bytes);
  if (pmpi.Isend(datagram.data.get(), static_cast<int>(bytes), pmpi.byte, rank, 0, comm_,
                 &datagram.request) != 0)
    return -1;
  outgoing_[rank].push_back(std::move(datagram));
  spare_.pop_back();
  ++sent_[rank];
  return 1;
}

int MpiTransport::pending(int rank) {
  std::vector<Datagram>& datagrams = outgoing_[rank];
  while (!datagrams.empty()) {
    int done = 0;
    Status status;
    if (pmpi.Test(&datagrams.front().request, &done, &status) != 0) return -1;
    if (done == 0) break;
    spare_.push_back(std::move(datagrams.front()));
    datagrams.erase(datagrams.begin());
  }
  return static_cast<int>(datagrams.size());
}

bool MpiTransport::post(Datagram& datagram) const {
  return pmpi.Irecv(datagram.data.get(), largest, pmpi.byte, pmpi.any_source, 0, comm_, &datagram.request) ==
         0;
}

int MpiTransport::receive(int* rank, void* data, std::size_t* bytes) {
  // Posting again, and a test that fails, would each take a microsecond before the caller saw the last
  // datagram.
  if (std::exchange(has_just_received_, false)) return 0;
  for (; reposted_ < received_; ++reposted_) {
    if (!post(incoming_[reposted_ % posted_receives])) return -1;
  }
  while (incoming_.size() < posted_receives) {
    if (!post(incoming_.emplace_back())) return -1;
  }
  Datagram& datagram = incoming_[received_ % posted_receives];
  int done = 0;
  int count = 0;
  Status status;
  if (pmpi.Test(&datagram.request, &done, &status) != 0) return -1;
  if (done == 0) return 0;
  pmpi.Get_count(&status, pmpi.byte, &count);
  *rank = pmpi.source_of(status);
  *bytes = static_cast<std::size_t>(count);
  std::memcpy(data, datagram.data.get(), *bytes);
  ++received_;
  has_just_received_ = true;
  return 1;
}

void MpiTransport::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  std::int64_t expected = 0;
  pmpi.Reduce_scatter_block(sent_.data(), &expected, 1, pmpi.int64, pmpi.sum, comm_);
  for (const Datagram discarded; received_ < expected; sched_yield()) {
    int rank = 0;
    std::size_t bytes = 0;
    if (receive(&rank, discarded.data.get(), &bytes) < 0) return;
  }
  Status status;
  for (std::vector<Datagram>& datagrams : outgoing_) {
    for (Datagram& datagram : datagrams) pmpi.Wait(&datagram.request, &status);
  }
  for (std::int64_t index = received_;
       !incoming_.empty() && index < reposted_ + std::int64_t{posted_receives}; ++index) {
    Datagram& datagram = incoming_[index % posted_receives];
    pmpi.Cancel(&datagram.request);
    pmpi.Wait(&datagram.request, &status);
  }
}

}  // namespace tutti::mpi
