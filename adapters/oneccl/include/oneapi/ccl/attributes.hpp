// Attributes: values that are set and read by an enumerator.
#pragma once

#include <initializer_list>
#include <tuple>
#include <type_traits>

#include "oneapi/ccl/types.hpp"

namespace ccl {

enum class operation_attr_id : int { version, priority, to_cache, synchronous, match_id, last_value };
enum class allgather_attr_id : int { op_id_offset = 5 };
enum class allgatherv_attr_id : int { op_id_offset = 5 };
enum class alltoall_attr_id : int { op_id_offset = 5 };
enum class alltoallv_attr_id : int { op_id_offset = 5 };
enum class barrier_attr_id : int { op_id_offset = 5 };
enum class broadcast_attr_id : int { op_id_offset = 5 };
// g++ takes this enumerator to shadow the type of its name.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
enum class allreduce_attr_id : int { op_id_offset = 5, reduction_fn = op_id_offset };
#pragma GCC diagnostic pop
using reduce_attr_id = allreduce_attr_id;
using reduce_scatter_attr_id = allreduce_attr_id;
enum class pt2pt_attr_id : int { op_id_offset = 5, group_id = op_id_offset };
enum class kvs_attr_id : int { version, ip_port };
enum class datatype_attr_id : int { version, size };
enum class comm_attr_id : int { version };
enum class comm_split_attr_id : int { version, color, group };
enum class init_attr_id : int { version };

enum class split_group : int { cluster };

namespace detail {

/// What reading `reduction_fn` gives. It also serves as the function itself.
class function_holder {
 public:
  function_holder(reduction_fn function = nullptr) : function_(function) {}
  reduction_fn get() const { return function_; }
  operator reduction_fn() const { return function_; }

 private:
  reduction_fn function_;
};

/// `Values` belong to the enumerators from `first` on. Enumerator 0 is the version, which is not stored.
template <int first, class... Values>
struct value_list {
  using storage = std::tuple<Values...>;
  static constexpr size_t index(int id) { return static_cast<size_t>(id - first); }
  template <int id>
  using at =
      typename std::tuple_element<id == 0 ? 0 : index(id) + 1, std::tuple<library_version, Values...>>::type;
};

template <class Id>
struct values_of : value_list<1> {};
template <>
struct values_of<operation_attr_id> : value_list<1, size_t, bool, bool, string> {};
template <>
struct values_of<allreduce_attr_id> : value_list<5, function_holder> {};
template <>
struct values_of<pt2pt_attr_id> : value_list<5, int> {};
template <>
struct values_of<kvs_attr_id> : value_list<1, string> {};
template <>
struct values_of<datatype_attr_id> : value_list<1, size_t> {};
template <>
struct values_of<comm_split_attr_id> : value_list<1, int, split_group> {};

/// What is set and what is read. oneCCL's benchmark names it.
template <class Id, Id id>
struct ccl_api_type_attr_traits {
  using return_type = typename values_of<Id>::template at<static_cast<int>(id)>;
  using type = typename std::conditional<std::is_same<return_type, function_holder>::value, reduction_fn,
                                         return_type>::type;
};

template <class Id>
class attributes {
 public:
  template <Id id>
  using value = typename ccl_api_type_attr_traits<Id, id>::return_type;
  template <Id id>
  using argument = typename ccl_api_type_attr_traits<Id, id>::type;

  /// Returns the former value. Programs may name the argument's type after `id`.
  template <Id id, class = void>
  value<id> set(argument<id> given) {
    static_assert(!is_version<id>::value, "the version cannot be set");
    value<id> other = std::move(given);
    std::swap(other, std::get<values_of<Id>::index(static_cast<int>(id))>(values_));
    return other;
  }
  template <Id id>
  const value<id>& get() const {
    return find<id>(is_version<id>());
  }
  template <Id id>
  bool is_valid() const {
    return is_set(get<id>());
  }

 private:
  template <Id id>
  using is_version = std::integral_constant<bool, static_cast<int>(id) == 0>;

  template <Id id>
  const value<id>& find(std::true_type /*is_version*/) const {
    return version();
  }
  template <Id id>
  const value<id>& find(std::false_type /*is_version*/) const {
    return std::get<values_of<Id>::index(static_cast<int>(id))>(values_);
  }

  static bool is_set(const library_version& /*always*/) { return true; }
  template <class Value>
  static bool is_set(const Value& stored) {
    return stored != Value();
  }

  typename values_of<Id>::storage values_;
};

using common_attributes = attributes<operation_attr_id>;
using reduction_attributes = attributes<allreduce_attr_id>;

struct operation_attr : common_attributes, reduction_attributes {
  using common_attributes::get;
  using common_attributes::set;
  using reduction_attributes::get;
  using reduction_attributes::set;
};

template <class Id, Id id, class Value>
struct attr_value {
  template <class Attr>
  void set_in(Attr& attr) const {
    attr.template set<id>(value);
  }
  Value value;
};

template <class Attr, class... Values>
Attr create_attr(const Values&... values) {
  Attr attr;
  static_cast<void>(std::initializer_list<int>{(values.set_in(attr), 0)...});
  return attr;
}

}  // namespace detail

struct allgather_attr : detail::operation_attr {};
struct allgatherv_attr : detail::operation_attr {};
struct allreduce_attr : detail::operation_attr {};
struct alltoall_attr : detail::operation_attr {};
struct alltoallv_attr : detail::operation_attr {};
struct barrier_attr : detail::operation_attr {};
struct broadcast_attr : detail::operation_attr {};
struct reduce_attr : detail::operation_attr {};
struct reduce_scatter_attr : detail::operation_attr {};
struct kvs_attr : detail::attributes<kvs_attr_id> {};
struct datatype_attr : detail::attributes<datatype_attr_id> {};
struct comm_attr : detail::attributes<comm_attr_id> {};
struct init_attr : detail::attributes<init_attr_id> {};

struct pt2pt_attr : detail::operation_attr, detail::attributes<pt2pt_attr_id> {
  pt2pt_attr() { set<pt2pt_attr_id::group_id>(-1); }
  using detail::operation_attr::get;
  using detail::operation_attr::set;
  using detail::attributes<pt2pt_attr_id>::get;
  using detail::attributes<pt2pt_attr_id>::set;
};

/// It remembers what was set, because 0 is a color too.
class comm_split_attr : public detail::attributes<comm_split_attr_id> {
 public:
  template <comm_split_attr_id id, class = void>
  value<id> set(argument<id> given) {
    valid_ |= bit(id);
    return attributes::set<id>(given);
  }
  template <comm_split_attr_id id>
  bool is_valid() const {
    return (valid_ & bit(id)) != 0;
  }

 private:
  static unsigned bit(comm_split_attr_id id) { return 1U << static_cast<int>(id); }

  unsigned valid_ = bit(comm_split_attr_id::version);
};

const allgather_attr default_allgather_attr{};
const allgatherv_attr default_allgatherv_attr{};
const allreduce_attr default_allreduce_attr{};
const alltoall_attr default_alltoall_attr{};
const alltoallv_attr default_alltoallv_attr{};
const barrier_attr default_barrier_attr{};
const broadcast_attr default_broadcast_attr{};
const pt2pt_attr default_pt2pt_attr{};
const reduce_attr default_reduce_attr{};
const reduce_scatter_attr default_reduce_scatter_attr{};
const kvs_attr default_kvs_attr{};
const comm_attr default_comm_attr{};
const comm_split_attr default_comm_split_attr{};
const init_attr default_init_attr{};

template <operation_attr_id id, class Value>
detail::attr_value<operation_attr_id, id, Value> attr_val(Value value) {
  return {std::move(value)};
}
template <allreduce_attr_id id>
detail::attr_value<allreduce_attr_id, id, reduction_fn> attr_val(reduction_fn value) {
  return {value};
}
template <kvs_attr_id id>
detail::attr_value<kvs_attr_id, id, string> attr_val(string value) {
  return {std::move(value)};
}
template <datatype_attr_id id>
detail::attr_value<datatype_attr_id, id, size_t> attr_val(size_t value) {
  return {value};
}
template <pt2pt_attr_id id>
detail::attr_value<pt2pt_attr_id, id, int> attr_val(int value) {
  return {value};
}
template <comm_split_attr_id id, class Value>
detail::attr_value<comm_split_attr_id, id, Value> attr_val(Value value) {
  return {value};
}

template <class Attr, class... Values>
Attr create_operation_attr(const Values&... values) {
  return detail::create_attr<Attr>(values...);
}
template <class... Values>
kvs_attr create_kvs_attr(const Values&... values) {
  return detail::create_attr<kvs_attr>(values...);
}
template <class... Values>
datatype_attr create_datatype_attr(const Values&... values) {
  return detail::create_attr<datatype_attr>(values...);
}
inline comm_attr create_comm_attr() { return {}; }
inline init_attr create_init_attr() { return {}; }

namespace preview {
template <class... Values>
comm_split_attr create_comm_split_attr(const Values&... values) {
  return detail::create_attr<comm_split_attr>(values...);
}
}  // namespace preview

/// Elements of the size that `attr` gives. Only a custom reduction combines them.
CCL_API datatype register_datatype(const datatype_attr& attr);
CCL_API void deregister_datatype(datatype dtype);

}  // namespace ccl
