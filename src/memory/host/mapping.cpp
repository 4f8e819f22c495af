#include "memory/host/mapping.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"

namespace tutti::core {
namespace {

std::byte* map(std::size_t bytes, int protection, int flags, int file) {
  void* data = mmap(nullptr, bytes, protection, flags | MAP_NORESERVE, file, 0);
  if (data == MAP_FAILED) fail_system(address_space_limit() ? "map memory within `ulimit -v`" : "map memory");
  return static_cast<std::byte*>(data);
}

struct stat status_of(const Fd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_system("inspect shared memory");
  return status;
}

}  // namespace

Mapping::Mapping(std::size_t bytes)
    : data_(map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)), size_(bytes) {}

Mapping::Mapping(const Fd& file, std::size_t bytes, bool writable)
    : data_(map(bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, file.get())), size_(bytes) {}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Mapping::replace_pages(Mapping start) const noexcept {
  // Neither call needs more address space than the process has already.
  std::ignore = mmap(data_, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
  if (start.data_ != nullptr &&
      mremap(start.data_, start.size_, start.size_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) != MAP_FAILED)
    start.data_ = nullptr;
}

std::optional<std::size_t> address_space_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

Fd make_shared_file(const char* label) {
  Fd file =
      Fd::open("make shared memory", [&] { return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) fail_system("seal shared memory");
  return file;
}

void reserve_pages(const Fd& file, std::size_t offset, std::size_t bytes) {
  // The kernel would answer with SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + bytes > limit.rlim_cur)
    fail(Status::system, "cannot reserve {} of shared memory: `ulimit -f` is too low", size_text(bytes));
  // In pieces, since a signal undoes the whole of a call.
  constexpr std::size_t piece = 16 * MiB;
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t length = std::min(piece, bytes - done);
    if (fallocate(file.get(), 0, static_cast<off_t>(offset + done), static_cast<off_t>(length)) == 0) {
      done += length;
    } else if (const int error = errno; error != EINTR) {
      release_pages(file, offset, done);
      fail(Status::system, "cannot reserve {} of shared memory: {}", size_text(bytes), system_message(error));
    }
  }
}

void release_pages(const Fd& file, std::size_t offset, std::size_t bytes) {
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(bytes));
}

std::size_t file_size(const Fd& file) { return static_cast<std::size_t>(status_of(file).st_size); }

std::shared_ptr<Mapping> map_once(const Fd& file) {
  struct Mapped {
    std::mutex mutex;
    std::map<ino_t, std::weak_ptr<Mapping>> by_inode;
  };
  auto& mapped = per_process<Mapped>();
  const struct stat status = status_of(file);
  const std::scoped_lock lock(mapped.mutex);
  std::erase_if(mapped.by_inode, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Mapping> mapping = mapped.by_inode[status.st_ino].lock();
  if (!mapping) {
    mapping = std::make_shared<Mapping>(file, static_cast<std::size_t>(status.st_size), true);
    mapped.by_inode[status.st_ino] = mapping;
  }
  return mapping;
}

}  // namespace tutti::core
