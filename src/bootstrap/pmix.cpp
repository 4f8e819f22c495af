// A client of PMIx, through a libpmix that is loaded at run time.
//
// libpmix counts its users, so tutti and the program's MPI can overlap if they share one copy. tutti stays a
// user until the process exits: once a client has left, servers forget the job or miscount their barriers.
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <mutex>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/ancestors.hpp"
#include "bootstrap/launcher_store.hpp"
#include "bootstrap/pmix_abi.hpp"
#include "bootstrap/program_mpi.hpp"

namespace tutti::core {
namespace {

constexpr const char* pmix_file = "libpmix.so.2";

/// The server's own copy suits it best, and is the one that its MPI will ask for.
std::vector<std::string> pmix_candidates() {
  std::vector<std::string> paths;
  for (const Ancestor& ancestor : ancestors()) {
    const std::string maps = ancestor.file("maps");
    const std::size_t name = maps.find(std::string("/") + pmix_file);
    if (name == std::string::npos) continue;
    const std::size_t start = maps.find('/', maps.rfind('\n', name) + 1);
    paths.push_back(maps.substr(start, maps.find('\n', name) - start));
    break;
  }
  if (const std::string folder = variable("OMPI_LIBDIR_LOC"); !folder.empty())
    paths.push_back(folder + "/" + pmix_file);
  paths.emplace_back(pmix_file);
  return paths;
}

void* load_pmix() {
  if (pmix_would_break_mpi()) {
    fail(Status::setting,
         "the other ranks must be found through PMIx, after which this program's Open MPI could not start: "
         "call MPI_Init before tutti_join, or set TUTTI_ADDRESS to HOST:PORT on rank 0's host");
  }
  if (void* shared = dlopen(pmix_file, RTLD_NOW | RTLD_NOLOAD)) return shared;
  if (program_mpi_state() == MpiState::started) {
    fail(Status::setting,
         "the program's MPI has started without {}, and a second PMIx client would cut it off: set "
         "TUTTI_ADDRESS to HOST:PORT on rank 0's host",
         pmix_file);
  }
  std::string attempts;
  for (const std::string& path : pmix_candidates()) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW)) return library;
    attempts +=
        fmt::format("{}{}", attempts.empty() ? "" : "; ", dlerror());  // NOLINT(concurrency-mt-unsafe)
  }
  fail(Status::setting,
       "the launcher speaks PMIx, but its library cannot be loaded ({}): put {} on LD_LIBRARY_PATH, or set "
       "TUTTI_ADDRESS to HOST:PORT on rank 0's host",
       attempts, pmix_file);
}

/// Frees what libpmix has allocated for the value.
std::optional<std::string> take_text(const pmix::Value& value) {
  if (value.type != pmix::Type::text || value.text == nullptr) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> owner(value.text, std::free);
  return value.text;
}

pmix::Value lend_text(const std::string& text) {
  pmix::Value value{pmix::Type::text};
  value.text = const_cast<char*>(text.c_str());
  return value;
}

class PmixSession {
 public:
  void open() {
    const std::scoped_lock lock(mutex_);
    if (is_open_) return;
    library_ = load_pmix();
    require<pmix::Init>("PMIx_Init", &self_, nullptr, 0);
    is_open_ = true;
    // mpirun takes an exit without this for a crash. A forked child finds a session that is not open.
    std::atexit([] { per_process<PmixSession>().close(); });
  }

  template <class Function>
  int call(const char* name, auto... arguments) const {
    return function<Function>(name)(arguments...);
  }

  template <class Function>
  void require(const char* name, auto... arguments) const {
    check(name, call<Function>(name, arguments...));
  }

  void check(const char* name, int status) const {
    if (status == pmix::success || status == pmix::done_at_once) return;
    fail(Status::system, "{} failed in the job {} of PMIX_NAMESPACE: {}", name,
         in_quotes(variable("PMIX_NAMESPACE")), function<pmix::ErrorText>("PMIx_Error_string")(status));
  }

  [[nodiscard]] pmix::Value get(std::uint32_t rank, const char* key) const {
    pmix::Process owner = self_;
    owner.rank = rank;
    pmix::Value* value = nullptr;
    require<pmix::Get>("PMIx_Get", &owner, key, nullptr, 0, &value);
    const std::unique_ptr<pmix::Value, void (*)(void*)> holder(value, std::free);
    return value == nullptr ? pmix::Value{} : *value;
  }

  [[nodiscard]] const pmix::Process& self() const { return self_; }
  /// Keys cannot be put twice.
  int next_start_up() { return ++start_ups_; }

 private:
  template <class Function>
  Function* function(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (symbol == nullptr) fail(Status::system, "{} lacks {}", pmix_file, name);
    return reinterpret_cast<Function*>(symbol);
  }

  void close() {
    if (std::exchange(is_open_, false)) call<pmix::Finalize>("PMIx_Finalize", nullptr, 0);
  }

  std::mutex mutex_;
  void* library_ = nullptr;
  pmix::Process self_{};
  bool is_open_ = false;
  std::atomic<int> start_ups_ = 0;
};

PmixSession& open_pmix() {
  auto& session = per_process<PmixSession>();
  session.open();
  return session;
}

class PmixNames final : public LauncherStore {
 public:
  ~PmixNames() override {
    std::array<char*, 2> keys{posted_.data(), nullptr};
    if (!posted_.empty()) session_.call<pmix::Unpublish>("PMIx_Unpublish", keys.data(), nullptr, 0);
  }

  void post(Rank own, const std::string& text, const Deadline& /*deadline*/) override {
    pmix::Info entry{.value = lend_text(text)};
    key_of(own).copy(entry.key, sizeof entry.key - 1);
    session_.require<pmix::Publish>("PMIx_Publish", &entry, 1);
    posted_ = key_of(own);
  }

  std::optional<std::string> look(Rank rank, const Deadline& /*deadline*/) override {
    pmix::Published entry{};
    key_of(rank).copy(entry.key, sizeof entry.key - 1);
    const int status = session_.call<pmix::Lookup>("PMIx_Lookup", &entry, 1, nullptr, 0);
    if (status == pmix::not_found) return std::nullopt;
    session_.check("PMIx_Lookup", status);
    return take_text(entry.value);
  }

 private:
  [[nodiscard]] std::string key_of(Rank rank) const {
    return fmt::format("{}-{}-{}", protocol_name, session_.self().space, rank);
  }

  PmixSession& session_ = open_pmix();
  std::string posted_;
};

class PmixKeys final : public LauncherStore {
 public:
  void post(Rank own, const std::string& text, const Deadline& deadline) override {
    const std::string posting = fmt::format("{},{}", own, text);
    pmix::Value value = lend_text(posting);
    session_.require<pmix::Put>("PMIx_Put", pmix::global_scope, key_.c_str(), &value);
    session_.require<pmix::Commit>("PMIx_Commit");
    fence(deadline);
  }

  std::optional<std::string> look(Rank rank, const Deadline& /*deadline*/) override {
    // A script may have numbered the ranks in another order than PMIx has.
    const std::string start = fmt::format("{},", rank);
    for (int step = 0; step < size_; ++step) {
      const std::string posting = take_text(session_.get((rank + step) % size_, key_.c_str())).value_or("");
      if (posting.starts_with(start)) return posting.substr(start.size());
    }
    return std::nullopt;
  }

 private:
  /// libpmix's thread may use it after a wait has given up.
  struct Pending {
    pmix::Info collect{};
    Wakeup done;
    std::atomic<int> status;
  };

  void fence(const Deadline& deadline) {
    const auto pending = std::make_shared<Pending>();
    std::string_view(pmix::collect_key).copy(pending->collect.key, sizeof pending->collect.key - 1);
    pending->collect.value.type = pmix::Type::flag;
    pending->collect.value.flag = true;
    const auto finish = [](int status, void* context) {
      const std::unique_ptr<std::shared_ptr<Pending>> own(static_cast<std::shared_ptr<Pending>*>(context));
      (*own)->status = status;
      (*own)->done.signal();
    };
    void* context = new std::shared_ptr(pending);
    const int status =
        session_.call<pmix::Fence>("PMIx_Fence_nb", nullptr, 0, &pending->collect, 1, +finish, context);
    if (status != pmix::success) finish(status, context);
    if (!at_barrier(deadline).await(pending->done.descriptor(), POLLIN)) fail_at_barrier(deadline);
    session_.check("PMIx_Fence_nb", pending->status);
  }

  PmixSession& session_ = open_pmix();
  int size_ = pmix_job().place.size;
  std::string key_ = fmt::format("{}-{}", protocol_name, session_.next_start_up());
};

}  // namespace

std::unique_ptr<LauncherStore> pmix_store(bool has_name_service, const Deadline& /*deadline*/) {
  if (has_name_service) return std::make_unique<PmixNames>();
  return std::make_unique<PmixKeys>();
}

bool pmix_would_break_mpi() {
  return program_mpi_state() == MpiState::loaded && program_mpi_symbol("ompi_mpi_instance_init") != nullptr;
}

PmixJob pmix_job() {
  const PmixSession& session = open_pmix();
  const auto count = [&](const char* key) {
    const pmix::Value value = session.get(pmix::every_rank, key);
    if (value.type != pmix::Type::number || value.number > max_ranks)
      fail(Status::setting, "the launcher's {} is not a number up to {}", key, max_ranks);
    return static_cast<int>(value.number);
  };
  const int size = count(pmix::job_size_key);
  return {{static_cast<Rank>(std::min<std::uint32_t>(session.self().rank, max_ranks)), size},
          count(pmix::local_size_key) == size};
}

}  // namespace tutti::core
