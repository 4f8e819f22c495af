#include "fabric.hpp"

#include <sched.h>

#include <cstring>
#include <utility>

namespace tutti::mpi {
namespace {

constexpr std::size_t posted_receives = 16;
constexpr std::size_t most_sends_to_one = 32;

}  // namespace

Fabric::Fabric(Handle comm) : comm_(comm) {
  int size = 0;
  beneath.Comm_size(comm_, &size);
  sent_.resize(size);
  outgoing_.resize(size);
}

tutti_transport Fabric::transport(bool thread_safe) {
  static constexpr auto locked = [](void* context, auto function, auto... arguments) {
    Fabric& fabric = *static_cast<Fabric*>(context);
    const std::scoped_lock lock(fabric.mutex_);
    return fabric.closed_ ? -1 : (fabric.*function)(arguments...);
  };
  return {sizeof(tutti_transport),
          this,
          largest,
          thread_safe ? 1 : 0,
          [](void* own, int rank, const void* data, std::size_t bytes) {
            return locked(own, &Fabric::send, rank, data, bytes);
          },
          [](void* own, int* rank, void* data, std::size_t* bytes) {
            return locked(own, &Fabric::receive, rank, data, bytes);
          },
          [](void* own, int rank) { return locked(own, &Fabric::pending, rank); }};
}

int Fabric::send(int rank, const void* data, std::size_t bytes) {
  if (outgoing_[rank].size() == most_sends_to_one) return pending(rank) < 0 ? -1 : 0;
  if (spare_.empty()) spare_.emplace_back();
  Parcel& parcel = spare_.back();
  std::memcpy(parcel.data.get(), data, bytes);
  if (beneath.Isend(parcel.data.get(), static_cast<int>(bytes), beneath.byte, rank, 0, comm_,
                    &parcel.request) != 0)
    return -1;
  outgoing_[rank].push_back(std::move(parcel));
  spare_.pop_back();
  ++sent_[rank];
  return 1;
}

int Fabric::pending(int rank) {
  std::vector<Parcel>& parcels = outgoing_[rank];
  while (!parcels.empty()) {
    int done = 0;
    Status status;
    if (beneath.Test(&parcels.front().request, &done, &status) != 0) return -1;
    if (done == 0) break;
    spare_.push_back(std::move(parcels.front()));
    parcels.erase(parcels.begin());
  }
  return static_cast<int>(parcels.size());
}

bool Fabric::post(Parcel& parcel) const {
  return beneath.Irecv(parcel.data.get(), largest, beneath.byte, beneath.any_source, 0, comm_,
                       &parcel.request) == 0;
}

int Fabric::receive(int* rank, void* data, std::size_t* bytes) {
  // Posting again, and a test that fails, would each take a microsecond before the caller saw the last
  // datagram.
  if (std::exchange(has_just_received_, false)) return 0;
  for (; reposted_ < received_; ++reposted_) {
    if (!post(incoming_[reposted_ % posted_receives])) return -1;
  }
  while (incoming_.size() < posted_receives) {
    if (!post(incoming_.emplace_back())) return -1;
  }
  Parcel& parcel = incoming_[received_ % posted_receives];
  int done = 0;
  int count = 0;
  Status status;
  if (beneath.Test(&parcel.request, &done, &status) != 0) return -1;
  if (done == 0) return 0;
  beneath.Get_count(&status, beneath.byte, &count);
  *rank = beneath.source_of(status);
  *bytes = static_cast<std::size_t>(count);
  std::memcpy(data, parcel.data.get(), *bytes);
  ++received_;
  has_just_received_ = true;
  return 1;
}

void Fabric::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  std::int64_t expected = 0;
  beneath.Reduce_scatter_block(sent_.data(), &expected, 1, beneath.int64, beneath.sum, comm_);
  for (const Parcel waste; received_ < expected; sched_yield()) {
    int rank = 0;
    std::size_t bytes = 0;
    if (receive(&rank, waste.data.get(), &bytes) < 0) return;
  }
  Status status;
  for (std::vector<Parcel>& parcels : outgoing_) {
    for (Parcel& parcel : parcels) beneath.Wait(&parcel.request, &status);
  }
  for (std::int64_t index = received_;
       !incoming_.empty() && index < reposted_ + std::int64_t{posted_receives}; ++index) {
    Parcel& parcel = incoming_[index % posted_receives];
    beneath.Cancel(&parcel.request);
    beneath.Wait(&parcel.request, &status);
  }
}

}  // namespace tutti::mpi
