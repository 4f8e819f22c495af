#include "topology/layout.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <map>

namespace tutti::core {

namespace {

std::vector<Layout::Labels> only_hosts(std::span<const int> hosts) {
  std::vector<Layout::Labels> labels;
  labels.reserve(hosts.size());
  for (const int host : hosts) labels.push_back({host});
  return labels;
}

}  // namespace

Layout::Layout(std::span<const Labels> ranks) {
  Table table{std::vector<Labels>(ranks.size())};
  for (std::size_t level = 0; level < all_levels.size(); ++level) {
    std::map<std::pair<int, int>, int> numbers;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      const std::pair label(level == 0 ? 0 : table.domains[rank][level - 1], ranks[rank][level]);
      table.domains[rank][level] = numbers.try_emplace(label, numbers.size()).first->second;
    }
    table.counts[level] = static_cast<int>(numbers.size());
  }
  table_ = std::make_shared<const Table>(std::move(table));
}

Layout::Layout(std::span<const int> hosts) : Layout(only_hosts(hosts)) {}

Layout Layout::even(int ranks, int ranks_per_host) {
  std::vector<int> labels(static_cast<std::size_t>(ranks));
  for (Rank rank = 0; rank < ranks; ++rank) labels[static_cast<std::size_t>(rank)] = rank / ranks_per_host;
  return Layout(labels);
}

Layout Layout::of(std::span<const Rank> members) const {
  std::vector<Labels> labels;
  labels.reserve(members.size());
  for (const Rank member : members) labels.push_back(table_->domains[member]);
  return Layout(labels);
}

std::string machine_identity() {
  std::string boot;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot)) boot = host_name();
  struct stat network {};
  stat("/proc/thread-self/ns/net", &network);
  return boot + "/" + std::to_string(network.st_ino);
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace tutti::core
