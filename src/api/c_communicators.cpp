// The C interface: joining, communicators and shared buffers.
#include <cstring>

#include "api/join.hpp"
#include "base/text.hpp"
#include "engine/background.hpp"
#include "memory/host/heap.hpp"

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

/// `meet(settings, deadline)` gives the exchange.
tutti_status join_through(const tutti_config* given, tutti_comm** comm, auto&& meet) {
  return guarded([&] {
    required(comm, "comm") = nullptr;
    const Config config(given);
    set_log_level(config.settings.log_level);
    *comm = handle_for(join(*meet(config.settings, Deadline(config.settings.timeout, config.idle)), config));
  });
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

/// After the program's own destructors, which may still make calls.
[[gnu::destructor]] void leave_at_exit() {
  guarded(Home::finish_all_at_exit);
  guarded(Background::leave_all_at_exit);
}

}  // namespace

tutti_status tutti_join(const tutti_config* config, tutti_comm** comm) {
  return join_through(config, comm, meet_by_launcher);
}

tutti_status tutti_make_id(const tutti_config* config, tutti_id* id) {
  return guarded([&] {
    required(id, "id") = {};
    make_id(Config(config).settings, sizeof id->bytes - 1).copy(id->bytes, sizeof id->bytes - 1);
  });
}

tutti_status tutti_join_id(const tutti_id* id, int rank, int size, const tutti_config* config,
                           tutti_comm** comm) {
  return join_through(config, comm, [&](const Settings&, const Deadline& deadline) {
    const char* bytes = required(id, "id").bytes;
    return meet_by_id({bytes, strnlen(bytes, sizeof id->bytes)}, checked_place(rank, size), deadline);
  });
}

tutti_status tutti_join_store(const tutti_store* store, int rank, int size, const tutti_config* config,
                              tutti_comm** comm) {
  return join_through(config, comm, [&](const Settings&, const Deadline& deadline) {
    return meet_in_store(store_of(versioned(store, "store")), checked_place(rank, size), deadline);
  });
}

tutti_status tutti_split(tutti_comm* comm, int color, int key, const tutti_config* config,
                         tutti_comm** part) {
  return guarded([&] {
    required(part, "part") = nullptr;
    *part = handle_for(communicator_of(comm).split(color, key, config, false));
  });
}

tutti_status tutti_duplicate(tutti_comm* comm, const tutti_config* config, tutti_comm** copy) {
  return guarded([&] {
    required(copy, "copy") = nullptr;
    *copy = handle_for(communicator_of(comm).split(0, 0, config, true));
  });
}

tutti_status tutti_abort(tutti_comm* comm, const char* reason) {
  return guarded([&] {
    const Communicator& own = communicator_of(comm);
    own.endpoint().abort(own.channel(), {Status::aborted, fmt::format("rank {} aborted {}: {}", own.rank(),
                                                                      own.channel().members().name(),
                                                                      in_quotes(text_of(reason)))});
  });
}

tutti_status tutti_destroy(tutti_comm* comm) {
  if (comm != nullptr && !comm->communicator->is_inherited()) delete comm;
  return TUTTI_SUCCESS;
}

int tutti_rank(const tutti_comm* comm) { return comm == nullptr ? -1 : comm->communicator->rank(); }
int tutti_size(const tutti_comm* comm) { return comm == nullptr ? -1 : comm->communicator->size(); }

tutti_status tutti_last_choice(tutti_comm* comm, const char** algorithm, const char** reason) {
  return guarded([&] {
    const Office& office = communicator_of(comm).office();
    if (algorithm != nullptr) *algorithm = office.last_algorithm;
    if (reason != nullptr) *reason = office.last_reason;
  });
}

tutti_status tutti_report(tutti_comm* comm, tutti_report_format format, const char** text) {
  return guarded([&] {
    thread_local std::string kept;
    required(text, "text") = "";
    // A C program can put any number there.
    int value = 0;
    std::memcpy(&value, &format, sizeof value);
    if (value != TUTTI_REPORT_TEXT && value != TUTTI_REPORT_JSON)
      fail(Status::argument, "format is {}, which tutti.h does not define", value);
    kept = communicator_of(comm).report(value == TUTTI_REPORT_JSON);
    *text = kept.c_str();
  });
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
