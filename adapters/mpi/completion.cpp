#include "completion.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#include "preload.hpp"

namespace tutti::mpi {
namespace {

Word status_in(Word statuses, int index) {
  return statuses == pmpi.status_ignore
             ? statuses
             : statuses + static_cast<Word>(index) * pmpi.status_ints * sizeof(int);
}

void set_error(Word status, int error) {
  if (status != pmpi.status_ignore) reinterpret_cast<int*>(status)[pmpi.status_source + 2] = error;
}

/// A collective's status says nothing.
void make_empty(Word status) {
  if (int done = 0; status != pmpi.status_ignore) pmpi.Request_get_status(pmpi.no_request, &done, status);
}

/// For the functions that end several requests. If one of tutti's has failed, every status says how its
/// request has fared. `code` is what MPI has returned for its own.
int with_errors(int code, Word statuses, int count, std::span<const std::pair<int, int>> errors) {
  if (errors.empty()) [[likely]]
    return code;
  for (int index = 0; index < count && code == 0; ++index) set_error(status_in(statuses, index), 0);
  for (const auto& [index, error] : errors) set_error(status_in(statuses, index), error);
  return pmpi.error_in_status;
}

/// mpi4py uses the functions of MPI 4.1 wherever it finds them, and finds ours over an MPI that has none.
/// There an inactive request cannot be told from one that has ended.
int get_statuses_one_by_one(const Invocation& call) {
  const Call kind = call.entry.call;
  const bool wants_all = kind == Call::Request_get_status_all;
  const bool wants_one = kind == Call::Request_get_status_any;
  const int count = static_cast<int>(call.words[0]);
  auto* const first = reinterpret_cast<int*>(call.words[2]);
  auto* const second = reinterpret_cast<int*>(call.words[3]);
  const Word statuses = call.words[wants_all ? 3 : 4];
  int active = 0;
  int ended = 0;
  for (int index = 0; index < count && !(wants_one && ended > 0); ++index) {
    const Handle handle = pmpi.handle_in(call.words[1], index);
    if (!wants_all && handle == pmpi.no_request) continue;
    int done = 0;
    if (const int code =
            pmpi.Request_get_status(handle, &done, status_in(statuses, wants_all ? index : ended)))
      return code;
    ++active;
    if (done != 0 && !wants_all) (wants_one ? *first : second[ended]) = index;
    ended += done != 0 ? 1 : 0;
  }
  if (wants_all) {
    *first = ended == active ? 1 : 0;
  } else if (wants_one) {
    *second = ended > 0 || active == 0 ? 1 : 0;
    if (ended == 0) *first = undefined;
    if (active == 0) {
      make_empty(statuses);
      set_error(statuses, 0);
    }
  } else {
    *first = active == 0 ? undefined : ended;
  }
  return 0;
}

int ask_mpi(const Invocation& call) {
  return call.entry.find_next() != nullptr || !pmpi.find() || pmpi.abi == Abi::unknown
             ? call.pass()
             : get_statuses_one_by_one(call);
}

int complete_one(const Invocation& call) {
  const Call kind = call.entry.call;
  const bool only_looks = kind == Call::Request_get_status;
  const Word place = call.words[0];
  auto* const flag = reinterpret_cast<int*>(call.words[1]);
  if (place == 0 || (kind != Call::Wait && flag == nullptr)) return call.pass();
  Request* const request = Request::find(only_looks ? pmpi.handle(place) : pmpi.handle_in(place, 0));
  if (request == nullptr) return call.pass();
  const bool is_active = request->is_active();
  if (kind == Call::Wait) {
    if (is_active) request->wait();
  } else if ((*flag = !is_active || request->test() ? 1 : 0) == 0) {
    keep_mpi_moving();
    return 0;
  }
  make_empty(call.words[kind == Call::Wait ? 1 : 2]);
  return !is_active ? 0 : only_looks ? request->report() : request->retire(place);
}

/// The requests of a function that takes several.
class RequestArray {
 public:
  explicit RequestArray(const Invocation& call)
      : call_(call), count_(static_cast<int>(call.words[0])), handles_(call.words[1]) {
    for (int index = 0; index < count_ && handles_ != 0 && Request::any_is_held(); ++index) {
      Request* request = Request::find(pmpi.handle_in(handles_, index));
      if (request == nullptr) continue;
      if (request->is_active()) own_.emplace_back(index, request);
      if (others_.empty()) {
        others_.resize(count_);
        std::memcpy(others_.data(), reinterpret_cast<const void*>(handles_), pmpi.address_in(0, count_));
      }
      hidden_.push_back(index);
      pmpi.set_handle(pmpi.address_in(others(), index), pmpi.no_request);
    }
  }

  int complete() {
    if (others_.empty()) return ask_mpi(call_);
    const int code = complete_with_own();
    // MPI has set those to null that it has freed.
    for (int index = 0; index < count_; ++index) {
      if (pmpi.handle_in(handles_, index) != pmpi.handle_in(others(), index) &&
          !std::ranges::binary_search(hidden_, index))
        pmpi.set_handle(pmpi.address_in(handles_, index), pmpi.no_request);
    }
    return code;
  }

 private:
  [[nodiscard]] Word others() const { return reinterpret_cast<Word>(others_.data()); }

  [[nodiscard]] int ask_about_others() const {
    Invocation call = call_;
    call.words[1] = others();
    return ask_mpi(call);
  }

  int complete_with_own() {
    if (own_.empty()) return ask_about_others();
    auto* const first = reinterpret_cast<int*>(call_.words[2]);
    auto* const second = reinterpret_cast<int*>(call_.words[3]);
    const auto ask = [&] { return ask_about_others(); };
    int flag = 0;
    switch (call_.entry.call) {
      case Call::Waitall:
        return wait_all(call_.words[2]);
      case Call::Testall:
      case Call::Request_get_status_all:
        return test_all(*first, call_.words[3]);
      case Call::Testany:
      case Call::Request_get_status_any:
        return test_any(*first, *second, call_.words[4], ask);
      case Call::Waitany:
        return repeat([&] { return flag != 0; },
                      [&] {
                        return test_any(*first, flag, call_.words[3], [&] {
                          return pmpi.Testany(count_, others(), first, &flag, call_.words[3]);
                        });
                      });
      case Call::Waitsome:
        return repeat([&] { return *first > 0; },
                      [&] {
                        return test_some(*first, second, call_.words[4], [&] {
                          return pmpi.Testsome(count_, others(), first, second, call_.words[4]);
                        });
                      });
      default:
        return test_some(*first, second, call_.words[4], ask);
    }
  }

  int end(int index, Request& request) const {
    const Call kind = call_.entry.call;
    const bool only_looks = kind == Call::Request_get_status_all || kind == Call::Request_get_status_any ||
                            kind == Call::Request_get_status_some;
    return only_looks            ? request.report()
           : request.is_active() ? request.retire(pmpi.address_in(handles_, index))
                                 : 0;
  }

  int end_all(int code, Word statuses) const {
    std::vector<std::pair<int, int>> errors;
    for (const auto& [index, request] : own_) {
      if (code != 0) set_error(status_in(statuses, index), 0);
      if (const int error = end(index, *request); error != 0) errors.emplace_back(index, error);
    }
    return with_errors(code, statuses, count_, errors);
  }

  [[nodiscard]] bool has_others() const {
    for (int index = 0; index < count_; ++index) {
      if (pmpi.handle_in(others(), index) != pmpi.no_request) return true;
    }
    return false;
  }

  [[nodiscard]] bool test_own() const {
    bool all = true;
    for (const auto& [index, request] : own_) all &= request->test();
    return all;
  }

  /// Some of MPI's requests, such as MPICH's for files, advance only while they are waited for. So this
  /// thread soon goes to those, and leaves tutti's to the background thread meanwhile.
  int wait_all(Word statuses) const {
    if (has_others()) {
      const auto limit = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
      while (!test_own() && std::chrono::steady_clock::now() < limit) keep_mpi_moving();
    }
    const int code = ask_about_others();
    for (const auto& [index, request] : own_) request->wait();
    return end_all(code, statuses);
  }

  /// Likewise for a test, which must end none of them. So it includes a receive that nothing matches.
  void advance_others() {
    Handle receive = 0;
    if (call_.entry.call != Call::Testall || !has_others() ||
        pmpi.Irecv(nullptr, 0, pmpi.byte, 0, 0, pmpi.alone, &receive) != 0)
      return keep_mpi_moving();
    int flag = 0;
    Status status;
    pmpi.set_handle(pmpi.address_in(others(), hidden_.front()), receive);
    pmpi.Testall(count_, others(), &flag, pmpi.status_ignore);
    pmpi.Cancel(&receive);
    pmpi.Wait(&receive, &status);
  }

  int test_all(int& flag, Word statuses) {
    flag = 0;
    if (!test_own()) {
      advance_others();
      return 0;
    }
    const int code = ask_about_others();
    return flag != 0 ? end_all(code, statuses) : code;
  }

  int test_any(int& index, int& flag, Word status, const auto& ask) {
    for (const auto& [place, request] : own_) {
      if (!request->test()) continue;
      index = place;
      flag = 1;
      make_empty(status);
      return end(place, *request);
    }
    const int code = ask();
    if (code != 0 || flag == 0 || index != undefined) return code;
    flag = 0;
    note_only_own();
    return 0;
  }

  int test_some(int& ended, int* indices, Word statuses, const auto& ask) {
    ended = 0;
    const int code = ask();
    if (ended == undefined) {
      ended = 0;
      note_only_own();
    }
    std::vector<std::pair<int, int>> errors;
    for (const auto& [index, request] : own_) {
      if (!request->is_active() || !request->test()) continue;
      indices[ended] = index;
      make_empty(status_in(statuses, ended));
      if (code != 0) set_error(status_in(statuses, ended), 0);
      if (const int error = end(index, *request); error != 0) errors.emplace_back(ended, error);
      ++ended;
    }
    return with_errors(code, statuses, ended, errors);
  }

  /// MPI has found no active request, and so has moved nothing on.
  void note_only_own() {
    has_only_own_ = true;
    keep_mpi_moving();
  }

  int repeat(const auto& is_done, const auto& test) {
    constexpr unsigned tests_per_yield = 64;
    for (unsigned tests = 1;; ++tests) {
      if (const int code = test(); code != 0 || is_done()) return code;
      if (has_only_own_ && own_.size() == 1) own_.front().second->wait();
      if (tests % tests_per_yield == 0) sched_yield();
    }
  }

  const Invocation& call_;
  int count_;
  Word handles_;
  std::vector<std::pair<int, Request*>> own_;  ///< Those that are active.
  std::vector<int> hidden_;                    ///< The indices of all of tutti's.
  /// What MPI is given, if there are any: a copy in which they are null. MPICH would wait for a persistent
  /// collective that it has never started.
  std::vector<Handle> others_;
  bool has_only_own_ = false;
};

}  // namespace

[[gnu::noinline]] int complete_in_general(const Invocation& call) {
  return call.entry.call <= Call::Request_get_status ? complete_one(call) : RequestArray(call).complete();
}

int start_requests(const Invocation& call, int count, Word handles) {
  if (!Request::any_is_persistent() || handles == 0) [[likely]]
    return call.pass();
  const auto own_at = [&](int index) {
    Request* request = Request::find(pmpi.handle_in(handles, index));
    return request != nullptr && request->is_persistent() ? request : nullptr;
  };
  int index = 0;
  while (index < count && own_at(index) == nullptr) ++index;
  if (index >= count) return call.pass();
  int code = 0;
  for (index = 0; index < count && code == 0; ++index) {
    Request* const request = own_at(index);
    code = request != nullptr ? request->restart() : pmpi.Start(pmpi.address_in(handles, index));
  }
  return code;
}

int free_request(const Invocation& call) {
  const Word place = call.words[0];
  Request* const request =
      Request::any_is_held() && place != 0 ? Request::find(pmpi.handle_in(place, 0)) : nullptr;
  if (request == nullptr) return call.pass();
  const bool is_persistent = request->is_persistent();
  // MPI forbids freeing a collective that is active. Waiting keeps its buffers safe.
  if (request->is_active()) {
    request->wait();
    if (const int code = request->retire(place); code != 0) return code;
  }
  if (!is_persistent) return 0;
  request->destroy();
  return call.pass();
}

/// No collective can be cancelled, and MPI must not try on a request that it has not started.
int cancel_request(const Invocation& call) {
  const Word place = call.words[0];
  return Request::any_is_held() && place != 0 && Request::find(pmpi.handle_in(place, 0)) != nullptr
             ? 0
             : call.pass();
}

}  // namespace tutti::mpi
