#include "topology/layout.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <unordered_map>

namespace tutti::core {

Layout::Layout(std::span<const int> labels) {
  std::unordered_map<int, int> numbers;
  for (const int label : labels) {
    hosts_.push_back(numbers.try_emplace(label, static_cast<int>(numbers.size())).first->second);
  }
  host_count_ = static_cast<int>(numbers.size());
}

Layout Layout::even(int ranks, int ranks_per_host) {
  std::vector<int> labels(static_cast<std::size_t>(ranks));
  for (Rank rank = 0; rank < ranks; ++rank) labels[static_cast<std::size_t>(rank)] = rank / ranks_per_host;
  return Layout(labels);
}

Layout Layout::of(std::span<const Rank> members) const {
  std::vector<int> labels;
  for (const Rank member : members) labels.push_back(host_of(member));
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
