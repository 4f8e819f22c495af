// Intel's oneCCL as the peer, through its host interface. MPI only starts it.
#pragma once

#include <mpi.h>
#include <unistd.h>
#include <oneapi/ccl.hpp>

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "libraries.hpp"

namespace versus {

inline ccl::communicator join_oneccl(int rank, int ranks) {
  const auto main = rank == 0 ? ccl::create_main_kvs() : nullptr;
  ccl::kvs::address_type address{};
  if (main) address = main->get_address();
  MPI_Bcast(address.data(), static_cast<int>(address.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  ccl::communicator comm = ccl::create_communicator(ranks, rank, main ? main : ccl::create_kvs(address));

  // tutti would follow oneCCL's variables too.
  std::vector<std::string> names;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (text.starts_with("CCL_")) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
  return comm;
}

/// It serves one case, so that oneCCL can keep the schedule of each call under a name.
class OneCcl {
 public:
  static constexpr bool scatters_to_front = false;

  OneCcl(const ccl::communicator& comm, const std::string& case_name)
      : comm_(comm),
        allreduce_(cached<ccl::allreduce_attr>(case_name)),
        reduce_scatter_(cached<ccl::reduce_scatter_attr>(case_name)),
        allgather_(cached<ccl::allgather_attr>(case_name)),
        alltoall_(cached<ccl::alltoall_attr>(case_name)) {
    for (int root = 0; root < comm.size(); ++root)
      broadcast_.push_back(cached<ccl::broadcast_attr>(case_name + " from " + std::to_string(root)));
  }

  void allreduce(const float* in, float* out, int count, bool /*in_place*/) const {
    ccl::allreduce(in, out, count, ccl::reduction::sum, comm_, allreduce_).wait();
  }
  void reduce_scatter(const float* in, float* out, int block, bool /*in_place*/) const {
    ccl::reduce_scatter(in, out, block, ccl::reduction::sum, comm_, reduce_scatter_).wait();
  }
  void allgather(const float* in, float* out, int block, bool /*in_place*/) const {
    ccl::allgather(in, out, block, comm_, allgather_).wait();
  }
  void alltoall(const float* in, float* out, int block, bool /*in_place*/) const {
    ccl::alltoall(in, out, block, comm_, alltoall_).wait();
  }
  void broadcast(float* data, int count, int root) const {
    ccl::broadcast(data, count, root, comm_, broadcast_[root]).wait();
  }
  void send(const float* in, int count, int to) const {
    ccl::send(const_cast<float*>(in), count, to, comm_).wait();
  }
  void receive(float* out, int count, int from) const { ccl::recv(out, count, from, comm_).wait(); }

  static void progress() { Mpi::progress(); }

 private:
  template <class Attr>
  static Attr cached(const std::string& name) {
    auto attr = ccl::create_operation_attr<Attr>();
    attr.template set<ccl::operation_attr_id::to_cache>(true);
    attr.template set<ccl::operation_attr_id::match_id>(ccl::string_class(name));
    return attr;
  }

  const ccl::communicator& comm_;
  ccl::allreduce_attr allreduce_;
  ccl::reduce_scatter_attr reduce_scatter_;
  ccl::allgather_attr allgather_;
  ccl::alltoall_attr alltoall_;
  std::vector<ccl::broadcast_attr> broadcast_;
};

}  // namespace versus
