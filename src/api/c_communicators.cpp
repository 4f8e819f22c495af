// The C interface: joining, communicators and shared buffers.
#include <dlfcn.h>

#include <cstring>
#include <filesystem>

#include "api/boundary.hpp"
#include "api/read_config.hpp"
#include "base/text.hpp"
#include "engine/progress/background_thread.hpp"
#include "memory/host/heap.hpp"
#include "runtime/growth.hpp"
#include "runtime/join.hpp"

using namespace tutti::core;

namespace {

Communicator& communicator_of(tutti_comm* comm) { return *required(comm, "comm").communicator; }

tutti_comm* handle_for(std::shared_ptr<Communicator> communicator) {
  return communicator ? new tutti_comm{std::move(communicator)} : nullptr;
}

Place checked_place(int rank, int size) {
  if (size < 1 || size > max_ranks)
    fail(Status::argument, "size is {}, but must be from 1 to {}", size, max_ranks);
  if (rank < 0 || rank >= size)
    fail(Status::argument, "rank is {}, but the ranks are 0 to {}", rank, size - 1);
  return {rank, size};
}

/// `start(config)` gives the communicator.
tutti_comm* start_job(Config config, auto&& start) {
  const Settings& settings = config.settings;
  set_log_level(settings.log_level);
  try {
    set_log_file(settings.log_file);
  } catch (const Error& error) {
    config.fault.emplace(error.status(), settings.as_given("log_file") + ": " + error.what());
  }
  std::shared_ptr<Communicator> world = start(config);
  if (config.progress.callback != nullptr) world->engine().set_progress(config.progress);
  return handle_for(std::move(world));
}

/// `meet(settings, deadline)` gives the exchange.
tutti_comm* meet_and_join(Config given, auto&& meet) {
  return start_job(std::move(given), [&](const Config& config) {
    return join(*meet(config.settings, Deadline(config.settings.time_to_join(), config.idle)), config);
  });
}

tutti_status join_through(const tutti_config* given, tutti_comm** comm, auto&& meet) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    *comm = meet_and_join(read_config(given, true), meet);
  });
}

/// Through libtutti_mpi.so, which holds all that knows MPI. Zero stands for the world, and then the module
/// loads and starts an MPI if the program has not.
tutti_comm* join_mpi(uintptr_t mpi_comm, const tutti_config* config) {
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&join_mpi), &own);
  std::error_code unknown;
  const auto path =
      std::filesystem::weakly_canonical(own.dli_fname, unknown).replace_filename("libtutti_mpi.so");
  // Local, so that it takes over none of the program's calls.
  void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module == nullptr ? nullptr : dlsym(module, "tutti_mpi_module_join");
  if (entry == nullptr)
    fail(Status::system, "cannot load tutti's MPI module: {}", dlerror());  // NOLINT(concurrency-mt-unsafe)

  using Join = tutti_status(uintptr_t, const tutti_config*, tutti_comm**, const char** message);
  tutti_comm* comm = nullptr;
  const char* message = "";
  const tutti_status status = reinterpret_cast<Join*>(entry)(mpi_comm, config, &comm, &message);
  if (status != TUTTI_SUCCESS) throw Error(static_cast<Status>(status), message);
  return comm;
}

Store store_of(const tutti_store& given) {
  if (given.set == nullptr || given.get == nullptr) fail(Status::argument, "store needs both set and get");
  const auto set = [given](const std::string& key, const std::string& value) {
    if (given.set(given.context, key.c_str(), value.data(), value.size()) < 0)
      fail(Status::system, "the store failed to set {}", key);
  };
  const auto get = [given](const std::string& key) -> std::optional<std::string> {
    for (std::string value(4 * KiB, '\0');;) {
      std::size_t bytes = 0;
      const int found = given.get(given.context, key.c_str(), value.data(), value.size(), &bytes);
      if (found < 0 || bytes > GiB) fail(Status::system, "the store failed to get {}", key);
      if (found == 0) return std::nullopt;
      const bool whole = bytes <= value.size();
      value.resize(bytes);
      if (whole) return value;
    }
  };
  return {set, get};
}

Allgather allgather_of(const tutti_exchange* exchange) {
  const tutti_exchange given = versioned(exchange, "exchange");
  if (given.allgather == nullptr) fail(Status::argument, "exchange needs an allgather");
  return [given](const void* own, void* all, std::size_t bytes) {
    if (given.allgather(given.context, own, all, bytes) < 0) fail(Status::system, "the exchange failed");
  };
}

/// After the program's own destructors, which may still make calls.
[[gnu::destructor]] void leave_at_exit() {
  guarded(JobState::finish_all_at_exit);
  guarded([] { BackgroundThread::visit_all_at_exit(&BackgroundThread::Client::leave_at_exit); });
}

}  // namespace

tutti_status tutti_setting(const tutti_config* config, const char* name, const char** value) {
  return guarded([&] {
    thread_local std::string kept;
    required(value, "value") = "";
    kept = read_config(config).settings.text_of(&required(name, "name"));
    *value = kept.c_str();
  });
}

tutti_status tutti_join(const tutti_config* config, tutti_comm** comm) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    const Config checked = read_config(config, true);
    const bool over_mpi = checked.settings.transport == TransportChoice::mpi && !checked.user_transport;
    *comm = over_mpi ? join_mpi(0, config) : meet_and_join(checked, meet_by_launcher);
  });
}

tutti_status tutti_join_mpi(uintptr_t mpi_comm, const tutti_config* config, tutti_comm** comm) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    if (read_config(config, true).user_transport)
      fail(Status::argument, "transport cannot be given with an MPI communicator");
    if (mpi_comm == 0) fail(Status::argument, "mpi_comm is 0, which is no MPI's communicator");
    *comm = join_mpi(mpi_comm, config);
  });
}

tutti_status tutti_join_exchange(const tutti_exchange* exchange, int rank, int size,
                                 const tutti_config* config, tutti_comm** comm) {
  return join_through(config, comm, [&](const Settings&, const Deadline&) {
    return meet_by_allgather(allgather_of(exchange), checked_place(rank, size));
  });
}

tutti_status tutti_make_id(const tutti_config* config, tutti_id* id) {
  return guarded([&] {
    required(id, "id") = {};
    make_id(read_config(config, true).settings, sizeof id->bytes - 1).copy(id->bytes, sizeof id->bytes - 1);
  });
}

tutti_status tutti_join_id(const tutti_id* id, int rank, int size, const tutti_config* config,
                           tutti_comm** comm) {
  return join_through(config, comm, [&](const Settings& settings, const Deadline& deadline) {
    const char* bytes = required(id, "id").bytes;
    return meet_by_id({bytes, strnlen(bytes, sizeof id->bytes)}, checked_place(rank, size), settings,
                      deadline);
  });
}

tutti_status tutti_join_store(const tutti_store* store, int rank, int size, const tutti_config* config,
                              tutti_comm** comm) {
  return join_through(config, comm, [&](const Settings&, const Deadline& deadline) {
    return meet_in_store(store_of(versioned(store, "store")), checked_place(rank, size), deadline);
  });
}

tutti_status tutti_join_running(const char* addresses, int rank, const tutti_config* config,
                                tutti_comm** comm) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    if (rank < TUTTI_ANY_RANK || rank >= max_ranks)
      fail(Status::argument, "rank is {}, but must be from 0 to {}, or TUTTI_ANY_RANK", rank, max_ranks - 1);
    *comm = start_job(read_config(config, true), [&](const Config& checked) {
      return join_running(text_of(addresses), rank < 0 ? std::nullopt : std::optional(rank), checked);
    });
  });
}

tutti_status tutti_split(tutti_comm* comm, int color, int key, const tutti_config* config,
                         tutti_comm** part) {
  return guarded([&] {
    required(part, "part") = nullptr;
    Communicator& own = communicator_of(comm);
    *part = handle_for(own.split(color, key, read_config(config, own), false));
  });
}

tutti_status tutti_duplicate(tutti_comm* comm, const tutti_config* config, tutti_comm** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    Communicator& own = communicator_of(comm);
    *copy = handle_for(own.split(0, 0, read_config(config, own), true));
  });
}

tutti_status tutti_subset(tutti_comm* comm, const int* ranks, int count, const tutti_exchange* exchange,
                          const tutti_config* config, tutti_comm** part) {
  return guarded([&] {
    required(part, "part") = nullptr;
    Communicator& own = communicator_of(comm);
    if (count < 1 || count > own.size())
      fail(Status::argument, "count is {}, but must be from 1 to {}", count, own.size());
    const std::span members(&required(ranks, "ranks"), count);
    *part = handle_for(
        own.subset({members.begin(), members.end()}, allgather_of(exchange), read_config(config, own)));
  });
}

tutti_status tutti_shrink(tutti_comm* comm, const int* excluded, int count, const tutti_config* config,
                          tutti_comm** rest) {
  return guarded([&] {
    required(rest, "rest") = nullptr;
    Communicator& own = communicator_of(comm);
    if (count < 0 || count >= own.size())
      fail(Status::argument, "count is {}, but must be from 0 to {}", count, own.size() - 1);
    const std::span ranks(count == 0 ? nullptr : &required(excluded, "excluded"), count);
    *rest = handle_for(own.shrink({ranks.begin(), ranks.end()}, read_config(config, own)));
  });
}

tutti_status tutti_grow(tutti_comm* comm, const char* addresses, int count, double seconds,
                        const tutti_config* config, tutti_comm** grown) {
  return guarded([&] {
    required(grown, "grown") = nullptr;
    const Communicator& own = communicator_of(comm);
    if (count < 0) fail(Status::argument, "count is {}, but must be at least 0", count);
    if (!(seconds >= 0)) fail(Status::argument, "seconds is {}, but must be at least 0", seconds);
    const auto time =
        std::min<std::chrono::duration<double>>(std::chrono::duration<double>(seconds), forever);
    *grown =
        handle_for(grow(comm->communicator, {text_of(addresses), count, std::chrono::ceil<Duration>(time)},
                        read_config(config, own)));
  });
}

tutti_status tutti_abort(tutti_comm* comm, const char* reason) {
  return guarded([&] {
    const Communicator& own = communicator_of(comm);
    own.engine().abort(own.state(), {Status::aborted,
                                     fmt::format("rank {} aborted {}: {}", own.rank(),
                                                 own.state().members().name(), in_quotes(text_of(reason)))});
  });
}

tutti_status tutti_destroy(tutti_comm* comm) {
  const StandardFloats floats;
  if (comm != nullptr && !comm->communicator->is_inherited()) delete comm;
  return TUTTI_SUCCESS;
}

int tutti_rank(const tutti_comm* comm) { return comm == nullptr ? -1 : comm->communicator->rank(); }
int tutti_size(const tutti_comm* comm) { return comm == nullptr ? -1 : comm->communicator->size(); }
int tutti_hosts(const tutti_comm* comm) {
  return comm == nullptr ? -1 : comm->communicator->dispatcher().planner.layout().hosts();
}

tutti_status tutti_peek(tutti_comm* comm, int rank, tutti_call* call, uint64_t* count) {
  return guarded([&] {
    const Communicator& own = communicator_of(comm);
    required(count, "count") = 0;
    if (required(call, "call").size < offsetof(tutti_call, tag))
      fail(Status::argument, "call.size is {}, but must be sizeof the struct", call->size);
    if (rank < 0 || rank >= own.size() || rank == own.rank()) {
      fail(Status::argument, "rank is {}, but must be from 0 to {}, and not the caller's", rank,
           own.size() - 1);
    }
    const std::optional<Signature> next = own.engine().peek(own.state(), rank);
    if (!next) fail(Status::unsupported, "rank {} has forgotten that call, or is peeking itself", rank);
    call->operation = static_cast<tutti_operation>(next->operation());
    call->type = static_cast<tutti_type>(next->type());
    call->op = reduces(next->operation()) ? static_cast<tutti_operator>(next->op()) : TUTTI_SUM;
    call->rank = next->root();
    *count = next->count();
  });
}

tutti_status tutti_last_choice(tutti_comm* comm, const char** algorithm, const char** reason) {
  return guarded([&] {
    const Dispatcher& dispatcher = communicator_of(comm).dispatcher();
    if (algorithm != nullptr) *algorithm = dispatcher.last_algorithm;
    if (reason != nullptr) *reason = dispatcher.last_reason;
  });
}

tutti_status tutti_report(tutti_comm* comm, tutti_report_format format, const char** text) {
  return guarded([&] {
    thread_local std::string kept;
    required(text, "text") = "";
    const int value = enum_value(format);
    if (value != TUTTI_REPORT_TEXT && value != TUTTI_REPORT_JSON)
      fail(Status::argument, "format is {}, which tutti.h does not define", value);
    kept = communicator_of(comm).report(value == TUTTI_REPORT_JSON);
    *text = kept.c_str();
  });
}

tutti_status tutti_report_passed(tutti_comm* comm, const char* call, const char* reason, uint64_t calls) {
  return guarded([&] { communicator_of(comm).note_passed(text_of(call), text_of(reason), calls); });
}

tutti_status tutti_allocate(size_t bytes, void** memory) {
  return guarded([&] {
    required(memory, "memory") = nullptr;
    *memory = Heap::instance().allocate(bytes);
  });
}

tutti_status tutti_free(void* memory) {
  return guarded([&] {
    // In a forked child it may be the parent's, which stays the parent's to free.
    if (memory != nullptr && !Heap::instance().free(static_cast<std::byte*>(memory)) &&
        !Heap::is_inherited(memory)) {
      fail(Status::argument, "memory did not come from tutti_allocate, or has been freed already");
    }
  });
}
