// The little of PMIx's binary interface that tutti uses, so that building needs no PMIx. It is the same in
// every libpmix.so.2. tests/launchers/test_variables.py compares it with the real header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti::core::pmix {

inline constexpr int success = 0;
inline constexpr int not_found = -46;
inline constexpr int done_at_once = -157;
inline constexpr std::uint32_t every_rank = UINT32_MAX - 1;
inline constexpr std::uint8_t global_scope = 3;

inline constexpr const char* job_size_key = "pmix.job.size";
inline constexpr const char* local_size_key = "pmix.local.size";
inline constexpr const char* collect_key = "pmix.collect";

enum class Type : std::uint16_t { none = 0, flag = 1, text = 3, number = 14 };

struct Process {
  char space[256];
  std::uint32_t rank;
};

struct Value {
  Type type;
  union {
    void* whole[3];
    bool flag;
    char* text;
    std::uint32_t number;
  };
};

struct Info {
  char key[512];
  std::uint32_t flags;
  Value value;
};

struct Published {
  Process publisher;
  char key[512];
  Value value;
};

using Init = int(Process*, Info*, std::size_t);
using Finalize = int(const Info*, std::size_t);
using Put = int(std::uint8_t, const char*, Value*);
using Commit = int();
using Fence = int(const Process*, std::size_t, const Info*, std::size_t, void (*)(int, void*), void*);
using Get = int(const Process*, const char*, const Info*, std::size_t, Value**);
using Publish = int(const Info*, std::size_t);
using Lookup = int(Published*, std::size_t, const Info*, std::size_t);
using Unpublish = int(char**, const Info*, std::size_t);
using ErrorText = const char*(int);

}  // namespace tutti::core::pmix
