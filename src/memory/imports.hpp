// The allocations of other processes that are mapped on this one's devices. Mapping is slow, so they are
// kept.
//
// All jobs of a process share them, since the driver does: it refuses a mapping that lies where a stale one
// does, whichever job made that. Thread-safe.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "memory/device.hpp"

namespace tutti::core {

class Imports {
 public:
  struct Import {
    Export exported;
    const std::byte* start;
    std::vector<Device*> users;  ///< Those of the jobs that have read it. Never empty.
    int readers = 0;
    bool is_stale = false;  ///< Its owner has freed it.
  };

  /// The caller counts as a reader. Null if the device maps nothing, or if something would have to be
  /// unmapped first and may not be. It throws if the device cannot map this.
  Import* acquire(Device& device, const Export& exported, std::size_t most, bool may_unmap);
  void release(Import& import);
  /// Its owner has freed it.
  void retire(const Export& exported);
  /// Unmaps what is stale, and the least recently used beyond `most`, unless it has readers.
  void trim(std::size_t most);
  /// The device reads nothing more of that owner's, or with none, of anyone's. Unmaps what no other device
  /// uses. False if some of that is still being read.
  bool leave(Device& device, std::optional<std::uint64_t> owner = {});

 private:
  using List = std::list<Import>;
  /// An address space here, an owner, and an address of the owner's.
  using Place = std::tuple<std::uintptr_t, std::uint64_t, std::uint64_t>;

  static Place place_of(const Device& device, const Export& exported);
  const std::byte* map(Device& device, const Export& exported, bool may_unmap);
  /// A new allocation shows that those which it overlaps have been freed.
  void retire_beneath(const Device& device, const Export& exported);
  void mark_stale(List::iterator import);
  List::iterator unmap(List::iterator import);
  void trim_to(std::size_t most);

  std::mutex mutex_;
  List imports_;  ///< The stale ones first, then from the least recently used.
  std::map<Place, List::iterator> live_;
};

}  // namespace tutti::core
