#include "engine/core/waits.hpp"

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "base/process.hpp"
#include "base/record.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t longest_chain = 32;

struct Callbacks {
  std::atomic<bool> used = false;
};

}  // namespace

Trace follow(Wait own, std::span<const WaitChain* const> theirs) {
  Trace trace;
  std::span<const Wait> rest;
  for (const WaitChain* chain : theirs) {
    const auto again = std::ranges::find(*chain, own.id, &Wait::id);
    trace.is_cycle = again != chain->end();
    if (trace.is_cycle || rest.empty()) rest = {chain->begin(), again};
    if (trace.is_cycle) break;
  }
  trace.chain.push_back(std::move(own));
  trace.chain.insert(trace.chain.end(), rest.begin(), rest.end());
  trace.chain.resize(std::min(trace.chain.size(), longest_chain));
  return trace;
}

std::uint64_t new_wait_id() { return hash_text(random_text(16)) >> 24 | 1; }

void Waits::publish(Owner owner, WaitChain chain) {
  const std::scoped_lock lock(mutex_);
  for (auto& [other, known] : chains_) {
    if (known.front().id == chain.front().id) return known.swap(chain);
  }
  chains_.emplace_back(owner, std::move(chain));
}

void Waits::withdraw(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(chains_, [&](const auto& entry) { return entry.second.front().id == id; });
}

WaitChain Waits::chain_of(Owner owner) {
  const std::scoped_lock lock(mutex_);
  const WaitChain* best = nullptr;
  for (const auto& [other, chain] : chains_) {
    if (other == owner && (best == nullptr || chain.front().blocking > best->front().blocking)) best = &chain;
  }
  return best == nullptr ? WaitChain() : *best;
}

WaitChain Waits::chain_from(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(chains_, [&](const auto& entry) { return entry.second.front().id == id; });
  return found == chains_.end() ? WaitChain() : found->second;
}

void note_callbacks() { per_process<Callbacks>().used.store(true, std::memory_order_relaxed); }

Blocking blocking_of_blocked_call() {
  constexpr std::ptrdiff_t blocked_and_background = 2;
  std::error_code unknown;
  const std::ptrdiff_t threads =
      std::distance(std::filesystem::directory_iterator("/proc/self/task", unknown), {});
  return threads == blocked_and_background && !per_process<Callbacks>().used ? Blocking::process
                                                                             : Blocking::thread;
}

std::string chain_text(const WaitChain& chain) {
  std::string text;
  for (const Wait& wait : chain) {
    if (wait.text.empty()) return text + "; and so on";
    text += (text.empty() ? "" : "; ") + wait.text;
  }
  return text;
}

}  // namespace tutti::core
