// PyTorch's reconfigure interface: the program says who the group's members are from now on.
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "backend.hpp"

#ifdef C10D_BACKEND_HAS_RECONFIGURE

namespace tutti::pytorch {
namespace {

/// By rank. Handles start with their first ranks, so a set keeps that order.
std::vector<std::string> members_in(const c10d::ReconfigureOptions& options) {
  auto members = std::visit([](const auto& handles) { return std::vector(handles.begin(), handles.end()); },
                            options.handles);
  std::vector<std::string> sorted = members;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    fail("cannot reconfigure: the handle ", *twice, " is listed twice");
  for (const std::string& handle : members) {
    if (!handle.starts_with("tutti:")) fail("cannot reconfigure: '", handle, "' is no handle of tutti's");
  }
  return std::holds_alternative<std::vector<std::string>>(options.handles) ? members : sorted;
}

}  // namespace

c10d::ReconfigureHandle Backend::get_reconfigure_handle() const {
  if (!supportsReconfigure()) fail("the process group was made without enable_reconfigure=True");
  return handle_;
}

WorkPtr Backend::reconfigure(const c10d::ReconfigureOptions& options) {
  const std::vector<std::string> members = members_in(options);
  const auto own = std::ranges::find(members, get_reconfigure_handle());
  if (own == members.end()) fail("cannot reconfigure: the handles do not include this process's, ", handle_);
  if (!used_uuids_.insert(options.uuid).second)
    fail("cannot reconfigure: the uuid ", options.uuid, " was already used");

  std::string settings = settings_with_timeout(*options_);
  if (options.timeout) settings += "\njoin_timeout=" + timeout_text(*options.timeout);
  for (const auto& [name, value] : options.hints) settings += c10::str("\n", name, "='", value, "'");
  // Processes that were given different lists must not meet.
  std::uint32_t hash = 0;
  for (const char letter : c10::Join(" ", members)) hash = hash * 31 + static_cast<unsigned char>(letter);
  c10d::PrefixStore store(c10::str("reconfigure/", options.uuid, "/", hash), store_);
  const auto rank = static_cast<int>(own - members.begin());
  const auto size = static_cast<int>(members.size());
  std::shared_ptr<Group> group =
      Group::join(store, rank, size, {settings, options_->group_name, label_, group_.get()});

  const std::scoped_lock lock(replacing_);
  group_.swap(group);
  rank_ = rank;
  size_ = size;
  first_timeout_ = options_->timeout;
  is_configured_ = true;
  return combine({});
}

}  // namespace tutti::pytorch

#endif
