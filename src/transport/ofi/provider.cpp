#include "transport/ofi/provider.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

/// EFA lists the fabric `efa-direct` first. That is the bare device, which takes about 8 KiB in a message and
/// has no protocol for a receiver that is not ready: see fi_efa(7).
OfiInfo with_bare_fabrics_last(fi_info* first) {
  std::vector<fi_info*> entries;
  for (fi_info* info = first; info != nullptr; info = info->next) entries.push_back(info);
  const auto is_full = [](const fi_info* info) {
    return info->fabric_attr->name == nullptr || std::strcmp(info->fabric_attr->name, "efa-direct") != 0;
  };
  // Only within the provider's own entries, which must stay ahead of those of slower providers.
  for (auto run = entries.begin(); run != entries.end();) {
    const auto end = std::find_if(run, entries.end(), [&](const fi_info* info) {
      return std::strcmp(info->fabric_attr->prov_name, (*run)->fabric_attr->prov_name) != 0;
    });
    std::stable_partition(run, end, is_full);
    run = end;
  }
  fi_info* head = nullptr;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry)
    (*entry)->next = std::exchange(head, *entry);
  return OfiInfo(head);
}

/// Null if no provider fits. libfabric itself applies FI_PROVIDER.
OfiInfo list_providers(bool one_machine) {
  const Libfabric& library = Libfabric::get();
  const OfiInfo hints(library.dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->ep_attr->type = FI_EP_RDM;
  // No ordering is asked for: completions may come in any order anyway, so packets are numbered.
  hints->caps = FI_MSG | (one_machine ? 0 : FI_LOCAL_COMM | FI_REMOTE_COMM);
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  fi_domain_attr& domain = *hints->domain_attr;
  // The last two concern only remote access, which tutti never grants.
  domain.mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
  domain.threading = FI_THREAD_DOMAIN;
  domain.data_progress = FI_PROGRESS_MANUAL;
  domain.resource_mgmt = FI_RM_ENABLED;
  const auto version =
      std::min<std::uint32_t>(library.version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
  fi_info* first = nullptr;
  const int result = library.getinfo(version, nullptr, nullptr, 0, hints.get(), &first);
  if (result == -FI_ENODATA) return nullptr;
  library.check(result, "list its providers");
  return with_bare_fabrics_last(first);
}

/// The first provider that can use one of `addresses`, on the earliest that it can.
const fi_info* best_on(const fi_info* first, const std::vector<Address>& addresses) {
  const fi_info* best = nullptr;
  std::size_t best_place = addresses.size();
  for (const fi_info* info = first; info != nullptr; info = info->next) {
    if (best != nullptr && std::strcmp(info->fabric_attr->prov_name, best->fabric_attr->prov_name) != 0)
      break;
    const std::optional<Address> own = ip_address_of(*info);
    if (!own) return best != nullptr ? best : info;
    const auto place = static_cast<std::size_t>(std::ranges::find(addresses, own->host(), &Address::host) -
                                                addresses.begin());
    if (place >= best_place) continue;
    best = info;
    best_place = place;
  }
  return best;
}

}  // namespace

OfiInfo choose_provider(const OfiOptions& options) {
  const OfiInfo all = list_providers(options.one_machine);
  std::vector<Address> addresses = Address::of_interfaces(options.interface);
  const fi_info* best = nullptr;
  if (options.interface.empty()) {
    if (options.one_machine) best = best_on(all.get(), {Address::loopback()});
    std::ranges::stable_partition(addresses,
                                  [&](const Address& address) { return address.host() == options.route; });
  }
  if (best == nullptr) best = best_on(all.get(), addresses);
  if (best == nullptr) {
    const std::string filter = variable("FI_PROVIDER");
    fail(Status::setting,
         "libfabric has no provider of reliable endpoints{}{}{}; `fi_info -t FI_EP_RDM` lists those that it "
         "has",
         options.one_machine ? "" : " between hosts",
         options.interface.empty() || !all ? "" : " on interface=" + in_quotes(options.interface),
         filter.empty() ? "" : " with FI_PROVIDER=" + in_quotes(filter));
  }
  OfiInfo chosen(Libfabric::get().dupinfo(best));
  if (!chosen) throw std::bad_alloc();
  return chosen;
}

}  // namespace tutti::core
