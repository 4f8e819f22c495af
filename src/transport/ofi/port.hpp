// One reliable endpoint of libfabric's, with its queue, its address vector and the memory of its packets.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <string>
#include <vector>

#include "memory/host/mapping.hpp"
#include "transport/ofi/library.hpp"
#include "transport/ofi/packet.hpp"

namespace tutti::core {

class OfiPort {
 public:
  OfiPort(OfiInfo info, int ranks);

  /// Such as "tcp;ofi_rxm".
  [[nodiscard]] std::string provider() const { return info_->fabric_attr->prov_name; }
  [[nodiscard]] std::uint32_t address_format() const { return info_->addr_format; }
  [[nodiscard]] std::size_t longest_payload() const { return longest_payload_; }
  /// In the provider's format.
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] std::optional<Address> ip_address() const { return ip_address_of(*info_); }
  void add_peer(Rank peer, const std::string& address);

  Packet& take(std::size_t payload);
  void give(Packet& packet);

  /// Whether the provider takes a copy, so that the packet is free once it is sent and has no completion.
  [[nodiscard]] bool injects(const Packet& packet) const {
    return sizeof packet.label + packet.size <= longest_injection_;
  }
  /// Zero, or libfabric's negative code. After -FI_EAGAIN, try again once `complete` has run.
  ssize_t send(Packet& packet);

  /// Moves the provider on, and ends up to `most_arrivals_in_pass` operations. They are valid until the next
  /// call, and their packets are the caller's.
  struct Completion {
    Packet* packet;
    std::size_t bytes;  ///< Of an arrival, with its label.
    int error;
  };
  std::span<const Completion> complete();
  /// Replaces the packets that arrivals have used up.
  void expect_arrivals();
  [[nodiscard]] bool expects_too_few() const { return expected_ < most_expected_; }

  /// Negative if the provider has none.
  [[nodiscard]] int descriptor() const { return descriptor_; }
  /// Whether the descriptor will show the next event. If not, there is one to deal with first.
  bool arm();

  /// Its rank makes no more calls of libfabric.
  void stop() { is_open_ = false; }
  [[nodiscard]] bool is_open() const { return is_open_; }
  /// After `stop`, from any thread. Packets stay readable.
  void close();

 private:
  void open_queue();
  void read_limits();
  void read_address();
  void add_slab();
  [[nodiscard]] bool is_in_slab(const void* address) const;

  const Libfabric& library_ = Libfabric::get();
  OfiInfo info_;
  std::size_t longest_payload_ = 0;
  std::size_t longest_injection_ = 0;
  std::size_t most_expected_;
  std::size_t expected_ = 0;
  std::string address_;
  std::vector<fi_addr_t> peers_;
  std::vector<Completion> completions_;
  int descriptor_ = -1;
  bool is_open_ = true;

  std::vector<Mapping> slabs_;
  std::size_t slab_used_ = 0;
  std::array<Packet*, 32> free_{};  ///< By the logarithm of their room.

  // In the order of opening.
  OfiObject<fid_fabric> fabric_;
  OfiObject<fid_domain> domain_;
  OfiObject<fid_av> address_vector_;
  OfiObject<fid_cq> queue_;
  std::vector<OfiObject<fid_mr>> regions_;  ///< But closed after the endpoint, which may be using them.
  OfiObject<fid_ep> endpoint_;
};

}  // namespace tutti::core
