#include "runtime/hosts.hpp"

#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "topology/domains.hpp"

namespace tutti::core {
namespace {

/// Fewer have no use for the levels within a host.
constexpr int least_ranks_for_levels = 4;

Layout group_by(const Cards& cards, auto&& identity) {
  std::unordered_map<std::string, int> numbers;
  std::vector<int> labels;
  labels.reserve(cards.size());
  for (const Record& own : cards)
    labels.push_back(numbers.try_emplace(identity(own), numbers.size()).first->second);
  return Layout(labels);
}

Layout find_named_hosts(const Cards& cards) {
  return group_by(cards, [](const Record& own) { return own[card::machine] + own[card::host]; });
}

Cpus cpus_in(const Record& own) {
  Cpus cpus;
  for (const std::string_view cpu : split(own[card::cpus], " "))
    cpus.push_back(static_cast<int>(parse_number(cpu).value_or(0)));
  return cpus;
}

}  // namespace

Layout find_kernels(const Cards& cards) {
  return group_by(
      cards, [](const Record& own) { return own[card::machine].substr(0, own[card::machine].find('/')); });
}

Layout find_machines(const Cards& cards) {
  return group_by(cards, [](const Record& own) { return own[card::machine]; });
}

Layout find_hosts(const Cards& cards) {
  if (std::ranges::any_of(cards, [](const Record& own) { return own[card::user].empty(); }))
    return find_named_hosts(cards);
  // A local socket admits only its own user.
  return group_by(cards, [](const Record& own) {
    return pack({own[card::machine], own[card::host], own[card::user]});
  });
}

bool needs_domains(const Layout& hosts) {
  return hosts.ranks() >= least_ranks_for_levels && hosts.hosts() < hosts.ranks();
}

std::string domains_text(const Cards& cards, const Layout& hosts, Rank self) {
  std::vector<Rank> neighbours;
  for (Rank rank = 0; rank < hosts.ranks(); ++rank) {
    if (hosts.host_of(rank) == hosts.host_of(self)) neighbours.push_back(rank);
  }
  if (!needs_domains(hosts) || neighbours.size() == 1 || neighbours.front() != self) return "";
  // Nothing sets unbound ranks apart, and hwloc takes milliseconds to load.
  const auto is_bound_alike = [&](Rank rank) { return cpus_in(cards[rank]) == cpus_in(cards[self]); };
  if (std::ranges::all_of(neighbours, is_bound_alike)) return "";
  const Hardware hardware = load_hardware();
  std::string text;
  for (const Rank rank : neighbours) {
    const Domains domains = domains_of(hardware, cpus_in(cards[rank]));
    text += fmt::format("{} {} {} ", domains.socket, domains.numa, domains.cache);
  }
  return text;
}

Layout with_domains(const Layout& hosts, const Record& texts) {
  std::vector<std::vector<std::string_view>> words;
  std::vector<std::size_t> used(hosts.hosts());
  std::vector<Layout::Labels> labels;
  labels.reserve(texts.size());
  for (Rank rank = 0; rank < hosts.ranks(); ++rank) {
    const int host = hosts.host_of(rank);
    if (host == std::ssize(words)) words.push_back(split(texts[rank], " "));
    const auto next = [&] {
      const auto label =
          used[host] < words[host].size() ? parse_number(words[host][used[host]++]) : std::nullopt;
      return static_cast<int>(label.value_or(max_ranks));
    };
    labels.push_back({host, next(), next(), next()});
  }
  return Layout(labels);
}

std::vector<int> ranks_per_host(const Layout& layout) {
  std::vector<int> counts(layout.hosts());
  for (Rank rank = 0; rank < layout.ranks(); ++rank) ++counts[layout.host_of(rank)];
  return counts;
}

std::vector<int> ranks_per_core(const Cards& cards, const Layout& kernels) {
  const std::vector<int> ranks = ranks_per_host(kernels);
  std::vector<std::set<std::string_view>> cores(ranks.size());
  std::vector<std::uint64_t> quotas(ranks.size(), UINT64_MAX);
  for (Rank rank = 0; rank < kernels.ranks(); ++rank) {
    const int kernel = kernels.host_of(rank);
    for (const std::string_view cpu : split(cards[rank][card::cpus], " ")) cores[kernel].insert(cpu);
    quotas[kernel] = std::min(quotas[kernel], parse_number(cards[rank][card::quota]).value_or(UINT64_MAX));
  }
  std::vector<int> sharing;
  for (std::size_t kernel = 0; kernel < ranks.size(); ++kernel) {
    const auto usable = static_cast<int>(std::min<std::uint64_t>(cores[kernel].size(), quotas[kernel]));
    // Under a quota of less than a core, even one rank must not spin.
    sharing.push_back(usable == 0 ? 2 * ranks[kernel] : (ranks[kernel] + usable - 1) / usable);
  }
  return sharing;
}

int share_of_cores(const Cards& cards, const Layout& kernels, Rank self) {
  const std::vector<std::string_view> own = split(cards[self][card::cpus], " ");
  std::uint64_t rivals = 0;
  for (Rank rank = 0; rank < kernels.ranks(); ++rank) {
    if (kernels.host_of(rank) != kernels.host_of(self)) continue;
    const std::vector<std::string_view> theirs = split(cards[rank][card::cpus], " ");
    rivals += std::ranges::find_first_of(theirs, own) != theirs.end() ? 1 : 0;
  }
  const std::uint64_t by_quota = parse_number(cards[self][card::quota]).value_or(UINT64_MAX) /
                                 ranks_per_host(kernels)[kernels.host_of(self)];
  return static_cast<int>(
      std::max<std::uint64_t>(std::min(own.size() / std::max<std::uint64_t>(rivals, 1), by_quota), 1));
}

void warn_of_split_machines(const Cards& cards, const Layout& hosts, const Settings& settings) {
  if (!settings.shared_memory) return;
  const int named_hosts = find_named_hosts(cards).hosts();
  if (named_hosts < hosts.hosts())
    warn_once("users",
              "using a slower socket between ranks of one host, since they belong to different users");
  // As when containers share a network, but each has its own name.
  if (settings.host.empty() && find_machines(cards).hosts() < named_hosts) {
    warn_once(
        "host names",
        "using a slower socket between ranks that could share memory, since their host names differ; give "
        "them the same TUTTI_HOST");
  }
}

}  // namespace tutti::core
