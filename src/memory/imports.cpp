#include "memory/imports.hpp"

#include <algorithm>

namespace tutti::core {
namespace {

/// At least: the length is known only in pages.
std::uint64_t end_of(const Export& exported) {
  return exported.base + (exported.pages - 1) * Export::page + 1;
}

bool is_same_allocation(const Export& a, const Export& b) {
  return a.owner == b.owner && a.base == b.base && a.id == b.id && a.pages == b.pages && a.handle == b.handle;
}

}  // namespace

Imports::Place Imports::place_of(const Device& device, const Export& exported) {
  return {device.address_space(), exported.owner, exported.base};
}

Imports::Import* Imports::acquire(Device& device, const Export& exported, std::size_t most, bool may_unmap) {
  const std::scoped_lock lock(mutex_);
  const Place place = place_of(device, exported);
  auto found = live_.find(place);
  if (found == live_.end() || !is_same_allocation(found->second->exported, exported)) {
    retire_beneath(device, exported);
    if (may_unmap) trim_to(most - 1);
    if (!may_unmap && !imports_.empty() && (imports_.size() >= most || imports_.front().is_stale))
      return nullptr;
    const std::byte* start = map(device, exported, may_unmap);
    if (start == nullptr) return nullptr;
    found = live_.emplace(place, imports_.insert(imports_.end(), {exported, start, {&device}})).first;
  }
  Import& import = *found->second;
  imports_.splice(imports_.end(), imports_, found->second);
  if (std::ranges::count(import.users, &device) == 0) import.users.push_back(&device);
  ++import.readers;
  return &import;
}

const std::byte* Imports::map(Device& device, const Export& exported, bool may_unmap) {
  const std::byte* start = device.map(exported);
  if (start != nullptr || !may_unmap) return start;
  // Only the driver knows which of the owner's is in the way.
  const std::size_t before = imports_.size();
  for (auto next = imports_.begin(); next != imports_.end();) {
    const bool may_be_it = next->exported.owner == exported.owner &&
                           next->users.front()->address_space() == device.address_space();
    next = may_be_it && next->readers == 0 ? unmap(next) : std::next(next);
  }
  return imports_.size() < before ? device.map(exported) : nullptr;
}

void Imports::release(Import& import) {
  const std::scoped_lock lock(mutex_);
  --import.readers;
}

void Imports::retire(const Export& exported) {
  const std::scoped_lock lock(mutex_);
  for (auto next = live_.begin(); next != live_.end();) {
    const std::uintptr_t space = std::get<0>(next->first);
    const auto found = live_.find({space, exported.owner, exported.base});
    if (found != live_.end() && is_same_allocation(found->second->exported, exported))
      mark_stale(found->second);
    next = live_.lower_bound({space + 1, 0, 0});
  }
}

void Imports::retire_beneath(const Device& device, const Export& exported) {
  const auto at = [&](std::uint64_t address) {
    return Place{device.address_space(), exported.owner, address};
  };
  auto next = live_.lower_bound(at(exported.base));
  if (next != live_.begin() && std::prev(next)->first >= at(0) &&
      end_of(std::prev(next)->second->exported) > exported.base) {
    --next;
  }
  while (next != live_.end() && (next->first == at(exported.base) || next->first < at(end_of(exported))))
    mark_stale(next++->second);
}

void Imports::mark_stale(List::iterator import) {
  live_.erase(place_of(*import->users.front(), import->exported));
  import->is_stale = true;
  imports_.splice(imports_.begin(), imports_, import);
}

Imports::List::iterator Imports::unmap(List::iterator import) {
  import->users.front()->unmap(import->start);
  if (!import->is_stale) live_.erase(place_of(*import->users.front(), import->exported));
  return imports_.erase(import);
}

void Imports::trim(std::size_t most) {
  const std::scoped_lock lock(mutex_);
  trim_to(most);
}

void Imports::trim_to(std::size_t most) {
  for (auto next = imports_.begin(); next != imports_.end() && (next->is_stale || imports_.size() > most);)
    next = next->readers > 0 ? std::next(next) : unmap(next);
}

bool Imports::leave(Device& device, std::optional<std::uint64_t> owner) {
  const std::scoped_lock lock(mutex_);
  bool is_done = true;
  for (auto next = imports_.begin(); next != imports_.end();) {
    const auto import = next++;
    if ((owner && import->exported.owner != owner) || std::ranges::count(import->users, &device) == 0)
      continue;
    if (import->users.size() > 1) {
      std::erase(import->users, &device);
    } else if (owner && import->readers > 0) {
      is_done = false;
    } else {
      unmap(import);
    }
  }
  return is_done;
}

}  // namespace tutti::core
