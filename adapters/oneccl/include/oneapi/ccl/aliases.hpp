// oneCCL's names for the standard library's types.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "oneapi/ccl/string.hpp"

namespace ccl {

template <class T, size_t count>
using array_class = std::array<T, count>;
template <class Result, class... Parameters>
using function_class = std::function<Result(Parameters...)>;
template <class T, class Allocator = std::allocator<T>>
using list_class = std::list<T, Allocator>;
template <class Key, class T, class Order = std::less<Key>,
          class Allocator = std::allocator<std::pair<const Key, T>>>
using map_class = std::map<Key, T, Order, Allocator>;
using mutex_class = std::mutex;
template <class First, class Second>
using pair_class = std::pair<First, Second>;
template <class T>
using reference_wrapper_class = std::reference_wrapper<T>;
template <class T>
using shared_ptr_class = std::shared_ptr<T>;
using string_class = string;
template <class... Members>
using tuple_class = std::tuple<Members...>;
template <class T>
using unique_ptr_class = std::unique_ptr<T>;
template <class T, class Allocator = std::allocator<T>>
using vector_class = std::vector<T, Allocator>;

}  // namespace ccl
