#pragma once

namespace tutti::core {

/// A queue that allocates nothing. Each node has a `next`.
template <class Node>
class IntrusiveQueue {
 public:
  IntrusiveQueue() = default;
  IntrusiveQueue(const IntrusiveQueue&) = delete;
  IntrusiveQueue& operator=(const IntrusiveQueue&) = delete;

  [[nodiscard]] bool empty() const { return first_ == nullptr; }
  [[nodiscard]] Node* front() const { return first_; }

  void push(Node& node) {
    node.next = nullptr;
    (last_ == nullptr ? first_ : last_->next) = &node;
    last_ = &node;
  }

  /// Removes the node after `before`, or the first if that is null.
  Node* remove_after(Node* before) {
    Node*& link = before == nullptr ? first_ : before->next;
    Node* node = link;
    link = node->next;
    if (node == last_) last_ = before;
    return node;
  }

  Node* pop() { return empty() ? nullptr : remove_after(nullptr); }

  Node* find(auto&& wanted) const {
    Node* node = first_;
    while (node != nullptr && !wanted(*node)) node = node->next;
    return node;
  }

  /// Removes the first node for which `wanted` holds; null if there is none.
  Node* extract(auto&& wanted) {
    for (Node *before = nullptr, *node = first_; node != nullptr; before = node, node = node->next) {
      if (wanted(*node)) return remove_after(before);
    }
    return nullptr;
  }

  void for_each(auto&& visit) const {
    for (Node* node = first_; node != nullptr; node = node->next) visit(*node);
  }

 private:
  Node* first_ = nullptr;
  Node* last_ = nullptr;
};

}  // namespace tutti::core
