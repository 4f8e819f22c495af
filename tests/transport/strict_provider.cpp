// A provider plug-in for libfabric that links the threads of a process. It demands what the manual lets RDMA
// hardware demand, and takes every liberty: it refuses, reorders, reads late, and completes sends before it
// delivers them. It also brings messages of strangers.
#include "transport/strict_provider.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <list>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

extern "C" {
[[gnu::visibility("default")]] tutti::testing::StrictLedger strict_ledger;
}

namespace {

constexpr std::size_t longest_message = 20'000;
constexpr std::size_t longest_injection = 128;
constexpr int memory_modes = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
constexpr char context_mark = 0x5a;

bool rule(bool kept, const char* what) {
  if (kept) return true;
  ++strict_ledger.broken_rules;
  std::fprintf(stderr, "strict provider: %s\n", what);
  return false;
}

struct Region {
  fid_mr mr{};
  const char* begin;
  const char* end;
  bool bound = false;
  bool enabled = false;
};

struct Operation {
  char* data;
  std::size_t bytes;
  fi_addr_t peer;
  void* context;
};

/// All objects of one fabric. The context of each points here.
struct Node {
  fid_fabric fabric{};
  fid_domain domain{};
  fid_av av{};
  fid_cq cq{};
  fid_ep ep{};
  std::uint64_t address = 0;
  bool enabled = false;
  unsigned turn = 0;
  std::list<Region> regions;
  std::vector<Operation> sends;
  std::vector<std::pair<fi_addr_t, std::string>> undelivered;
  std::deque<Operation> receives;
  std::deque<std::string> arrived;
  std::deque<fi_cq_err_entry> completions;
};

std::mutex mutex;
std::deque<Node> nodes;

Node& node_of(const auto* object) { return *static_cast<Node*>(object->fid.context); }

int close_object(fid* object) {
  const std::scoped_lock lock(mutex);
  Node& node = *static_cast<Node*>(object->context);
  if (object->fclass == FI_CLASS_EP) node.enabled = false;
  if (object->fclass != FI_CLASS_EP) rule(!node.enabled, "closed something that an endpoint uses");
  --strict_ledger.open_objects;
  return 0;
}

int bind_object(fid* object, fid* /*other*/, std::uint64_t /*flags*/) {
  if (object->fclass == FI_CLASS_MR) reinterpret_cast<Region*>(object)->bound = true;
  return 0;
}

int control_object(fid* object, int command, void* /*argument*/) {
  const std::scoped_lock lock(mutex);
  if (command != FI_ENABLE) return -FI_ENOSYS;
  if (object->fclass == FI_CLASS_EP) static_cast<Node*>(object->context)->enabled = true;
  if (object->fclass == FI_CLASS_MR) {
    Region& region = *reinterpret_cast<Region*>(object);
    region.enabled = rule(region.bound, "enabled memory that is bound to no endpoint");
  }
  return 0;
}

template <class Object>
int hand_out(Node& node, Object& object, std::size_t kind, Object** out) {
  static fi_ops ops{
      .size = sizeof ops, .close = close_object, .bind = bind_object, .control = control_object};
  object.fid = {kind, &node, &ops};
  ++strict_ledger.open_objects;
  *out = &object;
  return 0;
}

bool refuses(Node& node) {
  if (++node.turn % 5 != 0) return false;
  ++strict_ledger.refusals;
  return true;
}

ssize_t post(fid_ep* ep, auto Node::*queue, const void* descriptor, const Operation& operation) {
  const std::scoped_lock lock(mutex);
  Node& node = node_of(ep);
  const auto covers = [&](const Region& region) {
    return &region == descriptor && region.enabled && operation.data >= region.begin &&
           operation.data + operation.bytes <= region.end;
  };
  if (!rule(node.enabled, "used an endpoint that is not enabled") ||
      !rule(std::ranges::any_of(node.regions, covers), "used memory that is not registered") ||
      !rule(operation.bytes <= longest_message, "gave too long a message")) {
    return -FI_EINVAL;
  }
  if (refuses(node)) return -FI_EAGAIN;
  std::memset(operation.context, context_mark, sizeof(fi_context2));
  (node.*queue).push_back(operation);
  return 0;
}

ssize_t inject(fid_ep* ep, const void* data, std::size_t bytes, fi_addr_t peer) {
  const std::scoped_lock lock(mutex);
  if (!rule(bytes <= longest_injection, "injected too long a message")) return -FI_EINVAL;
  if (refuses(node_of(ep))) return -FI_EAGAIN;
  node_of(ep).undelivered.emplace_back(peer, std::string(static_cast<const char*>(data), bytes));
  return 0;
}

void complete(Node& node, const Operation& operation, std::size_t bytes, int error) {
  const std::string_view context(static_cast<char*>(operation.context), sizeof(fi_context2));
  rule(context.find_first_not_of(context_mark) == std::string_view::npos, "changed a context in use");
  node.completions.push_back({.op_context = operation.context, .len = bytes, .err = error});
}

void deliver(Node& node) {
  strict_ledger.overtakers += node.undelivered.size() > 1 ? 1 : 0;
  for (; !node.undelivered.empty(); node.undelivered.pop_back()) {
    const auto& [peer, message] = node.undelivered.back();
    std::deque<std::string>& arrived = nodes.at(peer).arrived;
    if (++node.turn % 7 == 0) {
      // One that is right but for its first byte, a stump, and one that fits no buffer.
      arrived.push_back(static_cast<char>(message[0] ^ 1) + message.substr(1));
      arrived.push_back(message.substr(0, 20));
      arrived.push_back(message + std::string(longest_message, 'x'));
      ++strict_ledger.strangers;
    }
    arrived.push_back(message);
    // A recording of it.
    if (node.turn % 11 == 0) arrived.push_back(message);
  }
}

void progress(Node& node) {
  deliver(node);
  for (const Operation& send : std::exchange(node.sends, {})) {
    const bool lost = strict_ledger.loses_sends;
    if (!lost) node.undelivered.emplace_back(send.peer, std::string(send.data, send.bytes));
    complete(node, send, 0, lost ? FI_EHOSTUNREACH : 0);
  }
  for (; !node.arrived.empty() && !node.receives.empty(); node.arrived.pop_front()) {
    const Operation receive = node.receives.front();
    node.receives.pop_front();
    const std::size_t bytes = node.arrived.front().copy(receive.data, receive.bytes);
    complete(node, receive, bytes, bytes < node.arrived.front().size() ? FI_ETRUNC : 0);
  }
}

ssize_t read_queue(fid_cq* cq, void* entries, std::size_t room) {
  const std::scoped_lock lock(mutex);
  Node& node = node_of(cq);
  progress(node);
  std::size_t count = 0;
  for (; count < room && !node.completions.empty() && node.completions.front().err == 0; ++count) {
    const fi_cq_err_entry& next = node.completions.front();
    static_cast<fi_cq_msg_entry*>(entries)[count] = {next.op_context, 0, next.len};
    node.completions.pop_front();
  }
  return count > 0 ? static_cast<ssize_t>(count) : node.completions.empty() ? -FI_EAGAIN : -FI_EAVAIL;
}

ssize_t read_error(fid_cq* cq, fi_cq_err_entry* entry, std::uint64_t /*flags*/) {
  const std::scoped_lock lock(mutex);
  std::deque<fi_cq_err_entry>& completions = node_of(cq).completions;
  if (completions.empty() || completions.front().err == 0) return -FI_EAGAIN;
  *entry = completions.front();
  completions.pop_front();
  return 1;
}

/// FI_OPT_MAX_MSG_SIZE and FI_OPT_INJECT_MSG_SIZE, as libfabric 2 numbers them.
int tell_limit(fid* /*endpoint*/, int level, int option, void* value, std::size_t* /*length*/) {
  if (level != FI_OPT_ENDPOINT || (option != 12 && option != 16)) return -FI_ENOPROTOOPT;
  *static_cast<std::size_t*>(value) = option == 12 ? longest_message : longest_injection;
  return 0;
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** out, void* /*context*/) {
  static fi_ops_cm cm{.size = sizeof cm, .getname = [](fid* ep, void* address, std::size_t* bytes) {
                        *bytes = sizeof(Node::address);
                        std::memcpy(address, &static_cast<Node*>(ep->context)->address, *bytes);
                        return 0;
                      }};
  static fi_ops_msg messages{
      .size = sizeof messages,
      .recv =
          [](fid_ep* ep, void* data, std::size_t bytes, void* descriptor, fi_addr_t peer, void* context) {
            return post(ep, &Node::receives, descriptor, {static_cast<char*>(data), bytes, peer, context});
          },
      .send =
          [](fid_ep* ep, const void* data, std::size_t bytes, void* descriptor, fi_addr_t peer,
             void* context) {
            return post(ep, &Node::sends, descriptor,
                        {static_cast<char*>(const_cast<void*>(data)), bytes, peer, context});
          },
      .inject = inject};
  static fi_ops_ep options{.size = sizeof options, .getopt = tell_limit};
  Node& node = node_of(domain);
  node.ep.ops = &options;
  node.ep.cm = &cm;
  node.ep.msg = &messages;
  return hand_out(node, node.ep, FI_CLASS_EP, out);
}

int open_queue(fid_domain* domain, fi_cq_attr* wanted, fid_cq** out, void* /*context*/) {
  static fi_ops_cq ops{.size = sizeof ops, .read = read_queue, .readerr = read_error};
  if (wanted->wait_obj != FI_WAIT_NONE || wanted->format != FI_CQ_FORMAT_MSG) return -FI_ENOSYS;
  Node& node = node_of(domain);
  node.cq.ops = &ops;
  return hand_out(node, node.cq, FI_CLASS_CQ, out);
}

int open_addresses(fid_domain* domain, fi_av_attr* /*wanted*/, fid_av** out, void* /*context*/) {
  static fi_ops_av ops{
      .size = sizeof ops,
      .insert = [](fid_av*, const void* address, std::size_t, fi_addr_t* peer, std::uint64_t, void*) {
        std::memcpy(peer, address, sizeof *peer);
        return 1;
      }};
  Node& node = node_of(domain);
  node.av.ops = &ops;
  return hand_out(node, node.av, FI_CLASS_AV, out);
}

int register_memory(fid* domain, const void* data, std::size_t bytes, std::uint64_t access,
                    std::uint64_t /*offset*/, std::uint64_t /*key*/, std::uint64_t /*flags*/, fid_mr** out,
                    void* /*context*/) {
  const std::scoped_lock lock(mutex);
  rule(access == (FI_SEND | FI_RECV), "asked for other access than sending and receiving");
  Node& node = *static_cast<Node*>(domain->context);
  const auto* begin = static_cast<const char*>(data);
  Region& region = node.regions.emplace_back(Region{{}, begin, begin + bytes});
  region.mr.mem_desc = &region;
  ++strict_ledger.regions;
  return hand_out(node, region.mr, FI_CLASS_MR, out);
}

int open_domain(fid_fabric* fabric, fi_info* /*info*/, fid_domain** out, void* /*context*/) {
  static fi_ops_domain ops{
      .size = sizeof ops, .av_open = open_addresses, .cq_open = open_queue, .endpoint = open_endpoint};
  static fi_ops_mr memory{.size = sizeof memory, .reg = register_memory};
  Node& node = node_of(fabric);
  node.domain.ops = &ops;
  node.domain.mr = &memory;
  return hand_out(node, node.domain, FI_CLASS_DOMAIN, out);
}

int open_fabric(fi_fabric_attr* wanted, fid_fabric** out, void* /*context*/) {
  rule(std::strcmp(wanted->name, "efa-direct") != 0, "took the bare fabric");
  static fi_ops_fabric ops{.size = sizeof ops, .domain = open_domain};
  const std::scoped_lock lock(mutex);
  Node& node = nodes.emplace_back();
  node.address = nodes.size() - 1;
  node.fabric.ops = &ops;
  return hand_out(node, node.fabric, FI_CLASS_FABRIC, out);
}

int describe(std::uint32_t /*version*/, const char* /*node*/, const char* /*service*/,
             std::uint64_t /*flags*/, const fi_info* hints, fi_info** out) {
  if (hints == nullptr || hints->ep_attr->type != FI_EP_RDM || (hints->mode & FI_CONTEXT2) == 0 ||
      (hints->domain_attr->mr_mode & memory_modes) != memory_modes) {
    return -FI_ENODATA;
  }
  fi_info& info = *(*out = fi_allocinfo());
  info.caps = FI_MSG | FI_SEND | FI_RECV;
  info.mode = FI_CONTEXT2;
  info.ep_attr->type = FI_EP_RDM;
  info.ep_attr->max_msg_size = 1 << 30;
  info.tx_attr->inject_size = 4096;
  info.tx_attr->size = 64;
  info.rx_attr->size = 4;
  info.domain_attr->mr_mode = memory_modes;
  info.domain_attr->name = strdup("strict");
  // As on EFA, the bare fabric comes first, and only the endpoint tells the limits of messages.
  info.next = fi_dupinfo(&info);
  info.fabric_attr->name = strdup("efa-direct");
  info.next->fabric_attr->name = strdup("efa");
  return 0;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  static fi_provider provider{.version = FI_VERSION(1, 0),
                              .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                              .name = "strict",
                              .getinfo = describe,
                              .fabric = open_fabric,
                              .cleanup = [] {}};
  return &provider;
}
