// One of MPI's collectives as a call of tutti's, with all that the call needs until it has ended.
//
// A mirror has one for its blocking calls, and each request its own. Each keeps its memory from call to call.
#pragma once

#include <optional>

#include "call_record.hpp"
#include "operators.hpp"

namespace tutti::mpi {

/// A block whose sender gave another count than its receiver.
struct Redirected {
  int source;
  std::int64_t bytes;
  Memory data;
};

/// The blocks of several edges to one rank, as one. Kept, since the next call mostly has the same.
struct JoinedBlocks {
  std::vector<tutti_layout_part> parts;
  OwnedLayout layout;
};

class Translation {
 public:
  /// Where the side that a call in place lacks is to be found.
  enum class Own : std::uint8_t { apart, in_send, in_receive, all_in_receive };

  /// Before the fields below are filled in.
  void reset(const Entry& given, int own_rank, int all_ranks);
  /// Decides where tutti finds the data; with `copies`, in packed copies. Null, or why it cannot.
  [[nodiscard]] const char* place(bool copies);
  /// Before each run.
  void load();
  /// After each run of tutti's own. Returns the class of an error that the program is to get, or zero.
  [[nodiscard]] int store();
  /// After the last run.
  void trim();

  CallRecord record;  ///< A call that matches it needs only `load` and `store`.
  const Entry* entry = nullptr;
  int rank = 0;
  int ranks = 0;
  tutti_call call{};
  tutti_buffers buffers{};  ///< Its count, and those of a reduction's blocks, are the reader's to give.
  Buffer send;
  Buffer receive;
  Own own = Own::apart;
  bool copies_output = false;
  /// A size that all ranks know; zero if there is none.
  std::uint64_t agreed_bytes = 0;
  /// The rank's block for itself, if its two ends differ in size. tutti is then not told of it.
  std::optional<std::pair<Region, Region>> uneven_block;
  std::vector<std::uint64_t> reduced_counts;
  Operator op;
  std::int64_t width = 1;  ///< Of MPI's elements in one of a function's.
  // Among neighbours.
  std::vector<Region> edges;
  std::vector<const Region*> edges_of_rank;
  std::vector<JoinedBlocks> joined;  ///< By rank, then by side.

  std::vector<Handle> derived_types;  ///< Those that the regions need.

  // For the candidate `direct`.
  const Invocation* current = nullptr;  ///< Null while the mirror catches up.
  std::size_t reduced_bytes = 0;        ///< Of the input of `current`, if that reduces.
  bool ran_direct = false;
  int direct_code = 0;
  std::vector<Redirected> redirected;

 private:
  [[nodiscard]] bool sides_interleave() const;
  [[nodiscard]] bool describe_function();
  void deliver(const Region& from, const Region& to);

  tutti_options options_{};
  ProgramOperator program_operator_;
  int error_ = 0;
};

}  // namespace tutti::mpi
