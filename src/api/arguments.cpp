#include "api/arguments.hpp"

#include "api/boundary.hpp"
#include "base/record.hpp"
#include "memory/host/readable.hpp"
#include "schedule/grouping.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t largest_element = MiB;

template <class Enum, std::size_t count>
Enum checked_enum(const auto& given, const std::array<std::string_view, count>& /*names*/,
                  const char* field) {
  const int value = enum_value(given);
  if (value < 0 || std::cmp_greater_equal(value, count)) [[unlikely]]
    fail(Status::argument, "{} is {}, which tutti.h does not define", field, value);
  return static_cast<Enum>(value);
}

void read_elements(const tutti_call& given, const tutti_options& options, Call& call) {
  Shape& shape = call.shape;
  shape.type = checked_enum<Type>(given.type, type_names, "type");
  if (shape.type == Type::opaque && (options.element_size == 0 || options.element_size > largest_element)) {
    fail(Status::argument, "element_size is {}, but the type opaque needs one from 1 to {}",
         options.element_size, largest_element);
  }
  shape.element_size = shape.type == Type::opaque ? options.element_size : size_of(shape.type);
  if (enum_value(options.content) != 0) [[unlikely]] {
    if (reduces(shape.operation) || shape.type != Type::uint8)
      fail(Status::argument, "content applies only to the type uint8, in a call that does not reduce");
    shape.op = content_field(checked_enum<Type>(options.content, type_names, "content"));
  }
  if (!reduces(shape.operation)) return;

  shape.op = checked_enum<Operator>(given.op, operator_names, "op");
  if (!fits(shape.op, shape.type)) [[unlikely]] {
    fail(Status::argument, "op {} does not apply to the type {}", name_of(shape.op), name_of(shape.type));
  }
  if (shape.op == Operator::scaled_sum) call.scale = options.scale;
  if (shape.op == Operator::user) {
    if (options.function == nullptr) fail(Status::argument, "op is user, but function is NULL");
    call.function = options.function;
    call.function_context = options.function_context;
    call.needs_unlocking = options.function_is_brief == 0;
    shape.commutative = options.commutative != 0;
  }
}

void check_rank(Rank rank, int ranks, const char* name) {
  if (rank < 0 || rank >= ranks) [[unlikely]]
    fail(Status::argument, "{} is {}, but the ranks are 0 to {}", name, rank, ranks - 1);
}

void check_on_host(const std::byte* data, const char* name) {
  if (seems_readable(data)) [[likely]]
    return;
  fail(Status::argument,
       "{} points at {}, which the host cannot read. For a device's buffer, set memory and stream in the "
       "options",
       name, static_cast<const void*>(data));
}

/// A message is like one side of a broadcast.
Role read_peer(const tutti_call& given, const tutti_options& options, int ranks, Call& call) {
  const bool sends = call.shape.operation == Operation::send;
  if (sends || given.rank != TUTTI_ANY_SOURCE)
    check_rank(given.rank, ranks, sends ? "destination" : "source");
  if (given.tag < 0 && (sends || given.tag != TUTTI_ANY_TAG))
    fail(Status::argument, "tag is {}, but must be at least 0", given.tag);
  if (options.group_size != 0) fail(Status::argument, "group_size applies to collectives only");
  call.peer = given.rank;
  call.tag = given.tag;
  call.stands_by = !sends || options.stands_by != 0;
  return sends ? Role{Pattern::reduce, 2, 1, 0} : Role{Pattern::broadcast, 2, 1, 0};
}

Role read_role(const tutti_call& given, const tutti_options& options, Rank rank, int ranks, Shape& shape) {
  Role role{pattern_of(shape.operation), ranks, rank};
  if (options.group_size != 0 || options.group_stride != 0) [[unlikely]] {
    const Grouping grouping = Grouping::checked(options.group_size == 0 ? ranks : options.group_size,
                                                options.group_stride == 0 ? 1 : options.group_stride, ranks);
    role.ranks = grouping.size;
    role.rank = grouping.index_of(rank);
    if (grouping.size < ranks) {
      shape.group_size = static_cast<std::uint16_t>(grouping.size);
      shape.group_stride = static_cast<std::uint32_t>(grouping.stride);
    }
  }
  if (has_root(shape.operation)) {
    check_rank(given.rank, role.ranks, "root");
    role.root = given.rank;
    shape.root = static_cast<std::uint16_t>(given.rank);
  }
  return role;
}

/// Lays one entry of `buffers` out over the shares.
class BufferReader {
 public:
  BufferReader(const tutti_buffers& given, std::size_t index, const Role& role, Call& call)
      : given_(given), index_(index), role_(role), call_(call) {}

  void read() {
    if (!has_blocks(role_.pattern)) [[likely]] {
      const std::uint64_t count = within_limit(given_.count, "count");
      set(0, role_.has_input(0) ? send(0, count) : nullptr, role_.has_output(0) ? receive(0, count) : nullptr,
          count);
      call_.shape.count = call_.longest_share;
      return;
    }
    role_.pattern == Pattern::alltoall
        ? read_exchange()
        : read_blocks(is_one_of(role_.pattern, Pattern::reduce_scatter, Pattern::scatter));
    if (!has_counts(call_.shape.operation))
      call_.shape.count = within_limit(call_.shape.count + given_.count, "count");
  }

 private:
  void read_exchange() {
    for_each_block(
        true, [&](Rank rank, auto offset, auto count) { set(rank, send(offset, count), nullptr, count); });
    for_each_block(false, [&](Rank rank, auto offset, auto count) {
      set(role_.ranks + rank, nullptr, receive(offset, count), count);
    });
    if (piece(role_.rank).count != piece(role_.ranks + role_.rank).count) {
      refuse("send_counts[{0}] and receive_counts[{0}] are this rank's block for itself, but differ",
             role_.rank);
    }
  }

  /// One side has a block for each rank, on some ranks or on all; the other side has this rank's own.
  void read_blocks(bool in_send) {
    const bool has_all = !has_root(call_.shape.operation) || role_.rank == role_.root;
    const bool padded = call_.shape.operation == Operation::reduce_scatter_padded;
    if (has_all) {
      for_each_block(in_send, [&](Rank rank, auto offset, auto count) {
        set(rank, in_send ? send(offset, count) : nullptr, in_send ? nullptr : receive(offset, count), count);
      });
    } else {
      const std::uint64_t count = within_limit(given_.count, "count");
      const bool known = !has_private_counts(call_.shape.operation);
      for (Rank rank = 0; rank < role_.ranks; ++rank)
        set(rank, nullptr, nullptr, known || rank == role_.rank ? count : 0);
    }
    Piece& own = piece(role_.rank);
    if (!padded && own.count != given_.count) {
      refuse("count is {}, but {}[{}] is {}", given_.count, in_send ? "send_counts" : "receive_counts",
             role_.rank, own.count);
    }
    if (!in_send) own.in = send(0, own.count);
    if (in_send) own.out = receive(0, padded ? padded_block() : own.count);
    if (const std::size_t size = call_.shape.element_size; padded && own.count < padded_block()) {
      call_.padding.emplace_back(own.out + own.count * size, (padded_block() - own.count) * size);
    }
  }

  void for_each_block(bool in_send, auto&& visit) {
    if (has_counts(call_.shape.operation)) {
      const char* name = in_send ? "send_counts" : "receive_counts";
      const std::uint64_t* counts = in_send ? given_.send_counts : given_.receive_counts;
      const std::uint64_t* offsets = in_send ? given_.send_offsets : given_.receive_offsets;
      if (counts == nullptr) refuse("{} is NULL", name);
      std::uint64_t total = 0;
      for (Rank rank = 0; rank < role_.ranks; ++rank) {
        const std::uint64_t offset =
            offsets == nullptr ? total
                               : within_limit(offsets[rank], in_send ? "send_offsets" : "receive_offsets");
        total = within_limit(total + within_limit(counts[rank], name), name);
        visit(rank, offset, counts[rank]);
      }
      return;
    }
    const bool padded = call_.shape.operation == Operation::reduce_scatter_padded;
    within_limit(given_.count, "count");
    const std::uint64_t block = padded ? padded_block() : given_.count;
    const std::uint64_t total = padded ? given_.count : within_limit(block * role_.ranks, "count");
    for (Rank rank = 0; rank < role_.ranks; ++rank) {
      const std::uint64_t offset = std::min(block * rank, total);
      visit(rank, offset, std::min(block, total - offset));
    }
  }

  [[nodiscard]] std::uint64_t padded_block() const { return (given_.count + role_.ranks - 1) / role_.ranks; }

  Piece& piece(int share) { return call_.pieces[share * call_.buffers + index_]; }

  void set(int share, const std::byte* in, std::byte* out, std::uint64_t count) {
    Piece& own = piece(share);
    const std::uint64_t start = index_ == 0 ? 0 : (&own - 1)->start + (&own - 1)->count;
    own = {in, out, start, count};
    call_.longest_share =
        std::max(call_.longest_share, index_ == 0 ? count : within_limit(start + count, "count"));
  }

  const std::byte* send(std::uint64_t offset, std::uint64_t count) {
    return at(static_cast<const std::byte*>(given_.send), offset, count, "send");
  }
  std::byte* receive(std::uint64_t offset, std::uint64_t count) {
    return at(static_cast<std::byte*>(given_.receive), offset, count, "receive");
  }

  template <class Byte>
  Byte* at(Byte* base, std::uint64_t offset, std::uint64_t count, const char* name) {
    if (base != nullptr) [[likely]]
      return base + offset * call_.shape.element_size;
    if (count != 0) refuse("{} is NULL, but must hold {} elements", name, offset + count);
    return nullptr;
  }

  std::uint64_t within_limit(std::uint64_t count, const char* name) {
    std::uint64_t bytes = 0;
    if (__builtin_mul_overflow(count, call_.shape.element_size, &bytes) || bytes > Signature::max_count)
        [[unlikely]] {
      refuse("{} comes to {} x {} bytes, which overflows the limit of 256 TiB", name, count,
             call_.shape.element_size);
    }
    return count;
  }

  template <class... Args>
  [[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<const Args&...> format,
                                                     Args... args) const {
    fail(Status::argument, "{}{}", call_.buffers > 1 ? fmt::format("in buffers[{}], ", index_) : "",
         fmt::format(format, std::as_const(args)...));
  }

  const tutti_buffers& given_;
  std::size_t index_;
  const Role& role_;
  Call& call_;
};

/// Where all ranks know all counts, they must know the same.
[[gnu::noinline]] void sum_up_counts(Call& call) {
  Shape& shape = call.shape;
  for (const Piece& piece : call.pieces) {
    shape.counts_hash = hash_number(piece.count, shape.counts_hash + 1);
    if (has_counts(shape.operation)) shape.count += std::min(piece.count, UINT64_MAX - shape.count);
  }
  if (shape.count > Signature::max_count / shape.element_size)
    fail(Status::argument, "the counts of all buffers overflow the limit of 256 TiB");
}

}  // namespace

// Flattened, since this is a fifth of the time of a tiny call.
[[gnu::flatten]] void Arguments::translate(const tutti_call& given, const tutti_options& options, Rank rank,
                                           int ranks, Call& call) {
  Shape& shape = call.shape;
  shape = {checked_enum<Operation>(given.operation, operation_names, "operation")};
  call.stands_by = call.needs_unlocking = false;
  call.function = nullptr;
  call.longest_share = 0;
  call.padding.clear();
  ranges_.clear();
  layouts_.clear();
  try {
    memory_ = checked_enum<MemoryKind>(options.memory, memory_names, "memory");
    if (options.stream != nullptr && memory_ == MemoryKind::host) [[unlikely]]
      fail(Status::argument, "stream is set, but memory is TUTTI_HOST: set it to TUTTI_CUDA or TUTTI_SYCL");
    const Role role = is_collective(shape.operation) ? read_role(given, options, rank, ranks, shape)
                                                     : read_peer(given, options, ranks, call);
    call.buffers = shape.operation == Operation::barrier ? 1 : given.buffer_count;
    if (shape.operation == Operation::barrier) return;

    read_elements(given, options, call);
    if (shape.op == Operator::user && memory_ != MemoryKind::host) [[unlikely]]
      fail(Status::unsupported,
           "op is user, but its function runs on the host and the buffers are on a device");
    if (call.buffers == 0 || call.buffers > most_buffers) [[unlikely]] {
      fail(Status::argument, "buffer_count is {}, but must be from 1 to {}", call.buffers, most_buffers);
    }
    const tutti_buffers* buffers = &required(given.buffers, "buffers");
    shape.fused = call.buffers > 1;
    call.pieces.resize(role.shares() * call.buffers);
    for (std::size_t i = 0; i < call.buffers; ++i) BufferReader(buffers[i], i, role, call).read();
    const bool uneven = has_counts(shape.operation) || shape.operation == Operation::reduce_scatter_padded;
    if ((uneven || shape.fused) && is_collective(shape.operation) && !has_private_counts(shape.operation))
      sum_up_counts(call);
    if (options.send_layouts != nullptr || options.receive_layouts != nullptr) [[unlikely]]
      apply_layouts(*buffers, options, role, call);
    if (call.pieces.size() == 1 && !shape.strided && memory_ == MemoryKind::host) [[likely]] {
      const Piece& only = call.pieces.front();
      const auto gap = reinterpret_cast<std::uintptr_t>(only.in) - reinterpret_cast<std::uintptr_t>(only.out);
      shape.in_place = gap == 0;
      if (gap == 0 || (std::min(gap, -gap) >= only.count * shape.element_size && call.padding.empty())) {
        if (only.count > 0 && only.in != nullptr) check_on_host(only.in, "send");
        if (only.count > 0 && only.out != nullptr) check_on_host(only.out, "receive");
        return;
      }
    }
    check_overlaps(role, call);
  } catch (const Error& error) {
    fail(error.status(), "{}: {}", name_of(shape.operation), error.what());
  }
}

void Arguments::list_ranges(const Role& role, Call& call) {
  // A device checks each range against its allocation, and allocations may touch.
  const bool joins = memory_ == MemoryKind::host || (call.buffers == 1 && !has_counts(call.shape.operation));
  const auto add = [&](const std::byte* data, std::size_t bytes, bool written) {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    if (data == nullptr || bytes == 0) return;
    if (joins && !ranges_.empty() && ranges_.back().end == begin && ranges_.back().written == written) {
      ranges_.back().end += bytes;
    } else {
      ranges_.push_back({begin, begin + bytes, written});
    }
  };
  // An alltoall's output lies over the input that stands this many pieces before it.
  const std::size_t shift = role.pattern == Pattern::alltoall ? call.pieces.size() / 2 : 0;
  const std::size_t size = call.shape.element_size;
  for (std::size_t i = 0; i + shift < call.pieces.size(); ++i) {
    const Piece& in = call.pieces[i];
    const Piece& out = call.pieces[i + shift];
    const bool in_place = in.in == out.out && in.in != nullptr && in.count == out.count;
    if (in_place && in.count > 0 && in.start != out.start) {
      fail(Status::argument,
           "an entry of buffers is in place, so those before it must have equal send_counts and "
           "receive_counts");
    }
    call.shape.in_place |= in_place;
    if (!in_place) add(in.in, in.count * size, false);
  }
  for (const Piece& piece : call.pieces) add(piece.out, piece.count * size, true);
  for (const std::span<std::byte> zeros : call.padding) add(zeros.data(), zeros.size(), true);
}

[[gnu::noinline]] void Arguments::check_overlaps(const Role& role, Call& call) {
  call.shape.strided ? list_strided_ranges(role, call) : list_ranges(role, call);
  std::ranges::sort(ranges_, {}, &Range::begin);
  std::uintptr_t read_end = 0;
  std::uintptr_t written_end = 0;
  for (const Range& range : ranges_) {
    if (range.written && range.begin < written_end) {
      fail(Status::argument, "two blocks of receive overlap: see {}",
           call.buffers > 1 ? "each entry of buffers" : "receive_offsets");
    }
    if (range.begin < (range.written ? read_end : written_end)) {
      fail(Status::argument,
           "send and receive overlap{}, but not in the way that tutti.h describes for a call in place",
           call.shape.strided ? " or interleave" : "");
    }
    std::uintptr_t& end = range.written ? written_end : read_end;
    end = std::max(end, range.end);
  }
  // A layout's bounds may lie beyond the bytes that the call uses.
  if (memory_ != MemoryKind::host || call.shape.strided) return;
  for (const Range& range : ranges_)
    check_on_host(reinterpret_cast<const std::byte*>(range.begin), range.written ? "receive" : "send");
}

std::span<const Bytes> Arguments::stretches() {
  stretches_.clear();
  for (const Range& range : ranges_)
    stretches_.emplace_back(reinterpret_cast<const std::byte*>(range.begin), range.end - range.begin);
  return stretches_;
}

}  // namespace tutti::core
