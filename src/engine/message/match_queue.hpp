// A queue from which the oldest node with a given key is taken in logarithmic time.
//
// A search walks the queue, and indexes the nodes that it passes. So no node is passed twice, and nodes that
// are taken in order cost no indexing at all.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory_resource>

namespace tutti::core {

/// Each node has a `next`, a `previous` and a `position`. Each of `key_of` gives a key by which it can be
/// found, which must not change while it is in the queue.
template <class Node, std::uint64_t (*... key_of)(const Node&)>
class MatchQueue {
 public:
  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] Node* front() const { return first_; }

  void push(Node& node) {
    node.next = nullptr;
    node.previous = last_;
    node.position = ++pushed_;
    (last_ == nullptr ? first_ : last_->next) = &node;
    last_ = &node;
    ++size_;
    for (Node*& unindexed : unindexed_) {
      if (unindexed == nullptr) unindexed = &node;
    }
  }

  Node& remove(Node& node) {
    for (std::size_t kind = 0; kind < keys.size(); ++kind) {
      if (unindexed_[kind] == &node) {
        unindexed_[kind] = node.next;
      } else if (unindexed_[kind] == nullptr || node.position < unindexed_[kind]->position) {
        index_.erase({kind, keys[kind](node), node.position});
      }
    }
    (node.previous == nullptr ? first_ : node.previous->next) = node.next;
    (node.next == nullptr ? last_ : node.next->previous) = node.previous;
    --size_;
    return node;
  }

  Node* pop() { return empty() ? nullptr : &remove(*first_); }

  /// The oldest node whose key of that kind, a place in `key_of`, is any of those wanted. Null if none is.
  template <std::size_t kind = 0>
  Node* find(std::initializer_list<std::uint64_t> wanted) {
    Node*& unindexed = unindexed_[kind];
    const bool is_short = size_ <= longest_without_index;
    if (Node* found = is_short || unindexed == first_ ? nullptr : look_up(kind, wanted)) return found;
    for (Node* node = is_short ? first_ : unindexed; node != nullptr; node = node->next) {
      const std::uint64_t key = std::get<kind>(keys)(*node);
      for (const std::uint64_t candidate : wanted) {
        if (key == candidate) return node;
      }
      if (is_short) continue;
      index_.emplace(Entry{kind, key, node->position}, node);
      unindexed = node->next;
    }
    return nullptr;
  }

  void for_each(auto&& visit) const {
    for (Node* node = first_; node != nullptr; node = node->next) visit(*node);
  }

 private:
  static constexpr std::size_t longest_without_index = 32;
  static constexpr std::array<std::uint64_t (*)(const Node&), sizeof...(key_of)> keys{key_of...};

  /// The kind of key, the key and the node's position.
  using Entry = std::array<std::uint64_t, 3>;

  [[nodiscard]] Node* look_up(std::size_t kind, std::initializer_list<std::uint64_t> wanted) const {
    Node* oldest = nullptr;
    for (const std::uint64_t key : wanted) {
      const auto found = index_.lower_bound({kind, key, 0});
      if (found == index_.end() || found->first[0] != kind || found->first[1] != key) continue;
      if (oldest == nullptr || found->second->position < oldest->position) oldest = found->second;
    }
    return oldest;
  }

  Node* first_ = nullptr;
  Node* last_ = nullptr;
  std::size_t size_ = 0;
  std::uint64_t pushed_ = 0;
  /// By kind of key. All nodes before this one are in the index.
  std::array<Node*, keys.size()> unindexed_{};
  /// Keeps the entries that are freed, so that a steady state allocates nothing.
  std::pmr::unsynchronized_pool_resource memory_;
  std::pmr::map<Entry, Node*> index_{&memory_};
};

}  // namespace tutti::core
