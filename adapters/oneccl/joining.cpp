// A kvs is one of tutti's ways to meet: an id, a fixed address, or the program's store.
#include <algorithm>
#include <bit>
#include <cctype>
#include <future>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>

#include "errors.hpp"
#include "oneapi/ccl/communicator.hpp"

namespace ccl {
namespace detail {
namespace {

using Handle = std::shared_ptr<tutti_comm>;

/// What starts a kvs's address that is no id.
constexpr std::string_view fixed_address = "address=";

template <class... Parameters>
Handle make_handle(tutti_status (*make)(Parameters...), auto... arguments) {
  tutti_comm* comm = nullptr;
  check(make(arguments..., &comm));
  return {comm, tutti_destroy};
}

/// oneCCL writes HOST_PORT or HOST:PORT. Nothing else may get into the text of the settings.
std::string address_from(std::string text) {
  const size_t mark = text.find_last_of("_:");
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) || std::strchr(".-_:[]%", c) != nullptr;
  };
  if (mark == 0 || mark == text.npos || mark + 1 == text.size() ||
      text.find_first_not_of("0123456789", mark + 1) != text.npos || !std::ranges::all_of(text, is_plain) ||
      fixed_address.size() + text.size() >= kvs::address_max_size) {
    refuse("the attribute ip_port must be ADDRESS_PORT or ADDRESS:PORT, such as 192.0.2.1_9877");
  }
  text[mark] = ':';
  return text;
}

/// Joins through a store of the program's, and carries its exceptions past the C interface.
class ProgramsStore {
 public:
  explicit ProgramsStore(kvs_interface& store) : store_(store) {}

  Handle join(int size, int rank) {
    const tutti_store store{sizeof store, this, set, get};
    try {
      return make_handle(tutti_join_store, &store, rank, size, nullptr);
    } catch (const exception&) {
      if (thrown_) std::rethrow_exception(thrown_);
      throw;
    }
  }

 private:
  static int guarded(void* context, auto work) {
    auto& self = *static_cast<ProgramsStore*>(context);
    try {
      return work(self.store_);
    } catch (...) {
      self.thrown_ = std::current_exception();
      return -1;
    }
  }

  static int set(void* context, const char* key, const void* value, size_t bytes) {
    return guarded(context, [&](kvs_interface& store) {
      const auto* first = static_cast<const char*>(value);
      store.set(key, {first, first + bytes});
      return 0;
    });
  }

  static int get(void* context, const char* key, void* value, size_t capacity, size_t* bytes) {
    return guarded(context, [&](kvs_interface& store) {
      const std::vector<char> found = store.get(key);
      *bytes = found.size();
      std::copy_n(found.begin(), std::min(capacity, found.size()), static_cast<char*>(value));
      return found.empty() ? 0 : 1;
    });
  }

  kvs_interface& store_;
  std::exception_ptr thrown_;
};

/// While it is not null, a kvs that is given a key answers here instead.
thread_local rendezvous** asked_for_rendezvous = nullptr;

/// That of the kvs which `store` is, or forwards to; otherwise null.
rendezvous* rendezvous_behind(kvs_interface& store, int rank) {
  rendezvous* found = nullptr;
  const std::unique_ptr<rendezvous*, void (*)(rendezvous**)> asking(
      asked_for_rendezvous = &found, [](rendezvous**) { asked_for_rendezvous = nullptr; });
  store.set("tutti/" + std::to_string(rank), {'?'});
  return found;
}

void require_rank(const std::string& function, int size, int rank) {
  if (rank < 0 || rank >= size)
    refuse(function + ": there is no rank " + std::to_string(rank) + " in a size of " + std::to_string(size));
}

/// Making a communicator waits for all its ranks, so all entries but the first need a thread.
std::vector<communicator> make_together(const auto& entries, const auto& make) {
  std::vector<std::future<communicator>> making;
  making.reserve(entries.size());
  for (const auto& entry : entries) {
    making.push_back(
        std::async(making.empty() ? std::launch::deferred : std::launch::async, [&] { return make(entry); }));
  }
  std::vector<communicator> made;
  made.reserve(entries.size());
  for (auto& one : making) made.push_back(one.get());
  return made;
}

std::optional<int> launch_number(const char* name) {
  const char* value = nullptr;
  check(tutti_launch_property(name, &value));
  return *value == '\0' ? std::nullopt : std::optional(std::stoi(value));
}

/// The lowest of the `own` ranks of this process. A kvs cannot count who comes, so the launcher decides.
int first_rank(int size, size_t own) {
  if (own == 0 || std::cmp_less(size, own))
    refuse("a size of " + std::to_string(size) + " cannot have " + std::to_string(own) +
           " ranks in this process");
  if (std::cmp_equal(size, own)) return 0;
  const std::optional<int> processes = launch_number("size");
  if (!processes || !std::cmp_equal(size, own * *processes)) {
    refuse<unsupported>("cannot number " + std::to_string(size) + " ranks, with " + std::to_string(own) +
                        " in this process, because " +
                        (processes ? "the launcher started " + std::to_string(*processes) + " processes"
                                   : "no launcher says which process this is") +
                        ": give the ranks to ccl::create_communicator or ccl::create_communicators");
  }
  return static_cast<int>(own) * launch_number("rank").value();
}

int color_of(const comm_split_attr& attr) {
  if (!attr.is_valid<comm_split_attr_id::color>() && !attr.is_valid<comm_split_attr_id::group>())
    refuse("split: the attribute color or group must be set");
  return attr.get<comm_split_attr_id::color>();
}

[[noreturn]] void refuse_keys() {
  refuse<unsupported>(
      "a ccl::kvs only brings ranks together, and keeps no keys of the program's: broadcast the value");
}

}  // namespace

/// It starts one job. Later communicators are split from the first.
class rendezvous {
 public:
  explicit rendezvous(const kvs::address_type& address) : address_(address) {}

  [[nodiscard]] const kvs::address_type& address() const { return address_; }

  Handle join(int size, int rank) {
    if (const Handle first = first_communicator(size, rank)) {
      return checked(make_handle(tutti_split, first.get(), 0, rank, nullptr), size, rank);
    }
    Handle first = checked(start_job(size, rank), size, rank);
    const std::scoped_lock lock(mutex_);
    return first_by_rank_[rank] = first;
  }

 private:
  /// Null if the job has yet to start.
  Handle first_communicator(int size, int rank) {
    const std::scoped_lock lock(mutex_);
    // A process of one rank may take another number each time.
    const bool alone = first_by_rank_.size() == 1 && first_by_rank_.begin()->second;
    const Handle& first = alone ? first_by_rank_.begin()->second : first_by_rank_[rank];
    if (first && tutti_size(first.get()) != size) {
      refuse("this kvs joined " + std::to_string(tutti_size(first.get())) + " ranks, so a communicator of " +
             std::to_string(size) + " needs a kvs of its own");
    }
    return first;
  }

  [[nodiscard]] Handle start_job(int size, int rank) const {
    const std::string text(address_.data(), strnlen(address_.data(), address_.size()));
    if (!text.starts_with(fixed_address)) {
      const auto id = std::bit_cast<tutti_id>(address_);
      return make_handle(tutti_join_id, &id, rank, size, nullptr);
    }
    const std::string settings = "address=" + address_from(text.substr(fixed_address.size())) +
                                 " rank=" + std::to_string(rank) + " size=" + std::to_string(size);
    const tutti_config config{.size = sizeof config, .settings = settings.c_str()};
    return make_handle(tutti_join, &config);
  }

  static Handle checked(Handle comm, int size, int rank) {
    if (tutti_rank(comm.get()) == rank && tutti_size(comm.get()) == size) return comm;
    const std::string message =
        "create_communicator asked for rank " + std::to_string(rank) + " of " + std::to_string(size) +
        ", but the other ranks or the environment make it rank " + std::to_string(tutti_rank(comm.get())) +
        " of " + std::to_string(tutti_size(comm.get()));
    tutti_abort(comm.get(), message.c_str());
    refuse(message);
  }

  kvs::address_type address_;
  std::mutex mutex_;
  std::map<int, Handle> first_by_rank_;
};

}  // namespace detail

kvs::kvs(const address_type& address) : rendezvous_(std::make_unique<detail::rendezvous>(address)) {}
kvs::~kvs() = default;

kvs::address_type kvs::get_address() const { return rendezvous_->address(); }

vector_class<char> kvs::get(const string_class& /*key*/) { detail::refuse_keys(); }

void kvs::set(const string_class& /*key*/, const vector_class<char>& /*data*/) {
  if (detail::asked_for_rendezvous == nullptr) detail::refuse_keys();
  *detail::asked_for_rendezvous = rendezvous_.get();
}

shared_ptr_class<kvs> create_main_kvs(const kvs_attr& attr) {
  tutti_id id{};
  if (attr.is_valid<kvs_attr_id::ip_port>()) {
    const std::string address = detail::address_from(attr.get<kvs_attr_id::ip_port>());
    (std::string(detail::fixed_address) + address).copy(id.bytes, sizeof id.bytes);
  } else {
    detail::check(tutti_make_id(nullptr, &id));
  }
  return create_kvs(std::bit_cast<kvs::address_type>(id));
}

communicator create_communicator(int size, int rank, const device& place, const context& scope,
                                 const shared_ptr_class<kvs_interface>& store, const comm_attr& /*attr*/) {
  if (!store) detail::refuse("create_communicator: the kvs is null");
  detail::require_rank("create_communicator", size, rank);
  detail::rendezvous* rendezvous = detail::rendezvous_behind(*store, rank);
  return communicator(
      rendezvous != nullptr ? rendezvous->join(size, rank) : detail::ProgramsStore(*store).join(size, rank),
      place, scope);
}

vector_class<communicator> create_communicators(int size, const vector_class<pair_class<int, device>>& ranks,
                                                const context& scope,
                                                const shared_ptr_class<kvs_interface>& store,
                                                const comm_attr& attr) {
  // Once one rank has begun to join, a refusal would wait for its timeout.
  std::set<int> seen;
  for (const auto& entry : ranks) {
    detail::require_rank("create_communicators", size, entry.first);
    if (!seen.insert(entry.first).second)
      detail::refuse("create_communicators: rank " + std::to_string(entry.first) + " is listed twice");
  }
  return detail::make_together(ranks, [&](const auto& entry) {
    return create_communicator(size, entry.first, entry.second, scope, store, attr);
  });
}

vector_class<communicator> preview::create_communicators(int size, const vector_class<device>& devices,
                                                         const context& scope,
                                                         const shared_ptr_class<kvs_interface>& store,
                                                         const comm_attr& attr) {
  int rank = detail::first_rank(size, devices.size());
  vector_class<pair_class<int, device>> ranks;
  ranks.reserve(devices.size());
  for (const device& place : devices) ranks.emplace_back(rank++, place);
  return ccl::create_communicators(size, ranks, scope, store, attr);
}

vector_class<communicator> preview::split_communicators(
    const vector_class<pair_class<communicator, comm_split_attr>>& attrs) {
  // Once one rank has begun to split, a refusal would wait for its timeout.
  for (const auto& entry : attrs) detail::color_of(entry.second);
  return detail::make_together(attrs, [](const auto& entry) { return entry.first.split(entry.second); });
}

communicator preview::create_communicator(const comm_attr& /*attr*/) {
  return communicator(detail::make_handle(tutti_join, nullptr));
}

int communicator::rank() const { return tutti_rank(handle()); }
int communicator::size() const { return tutti_size(handle()); }

communicator communicator::split(int color, int key, bool /*external_use*/) const {
  return communicator(detail::make_handle(tutti_split, handle(), color, key, nullptr), device_, context_);
}

communicator communicator::split(const comm_split_attr& attr) const {
  return split(detail::color_of(attr), rank());
}

}  // namespace ccl
