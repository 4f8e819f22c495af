// From the ranks' cards: who shares a kernel, a network stack, memory or cores with whom.
#pragma once

#include "runtime/cards.hpp"
#include "topology/layout.hpp"

namespace tutti::core {

/// Each groups the ranks more finely than the one before. The ranks of a host can share memory.
Layout find_kernels(const Cards& cards);
Layout find_machines(const Cards& cards);
Layout find_hosts(const Cards& cards);

std::vector<int> ranks_per_host(const Layout& layout);

/// Whether the NUMA nodes and caches within hosts matter to the job.
bool needs_domains(const Layout& hosts);
/// Those of all ranks of this host, if this rank is its first; otherwise empty. Asking hwloc takes
/// milliseconds.
std::string domains_text(const Cards& cards, const Layout& hosts, Rank self);
/// `texts` has each rank's `domains_text`.
Layout with_domains(const Layout& hosts, const Record& texts);

/// For each kernel, its ranks over the cores that they may use, rounded up. Containers on it count together.
std::vector<int> ranks_per_core(const Cards& cards, const Layout& kernels);
/// The rank's processors, and its quota, divided among the ranks that may use them. At least one.
int share_of_cores(const Cards& cards, const Layout& kernels, Rank self);

/// Of ranks that could share memory, but do not.
void warn_of_split_machines(const Cards& cards, const Layout& hosts, const Settings& settings);

}  // namespace tutti::core
