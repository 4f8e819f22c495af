#include "engine/fault/mismatch_report.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tutti::core {
namespace {

/// For ranks that have not come to the call yet. The error is due within a second.
constexpr Duration longest_mismatch_report = std::chrono::milliseconds(300);
constexpr Duration mismatch_report_interval = std::chrono::milliseconds(20);

/// Such as "ranks 0-1 barrier; rank 2 allreduce 600 x float32 sum". The ranks ascend.
std::string side_by_side(std::span<const std::pair<Rank, Signature>> calls) {
  constexpr std::size_t most_groups = 8;
  const std::string first = calls.front().second.text();
  const bool look_alike =
      std::ranges::all_of(calls, [&](const auto& call) { return call.second.text() == first; });
  std::vector<std::pair<Signature, std::vector<Rank>>> groups;
  bool has_more = false;
  for (const auto& call : calls) {
    const auto group = std::ranges::find_if(groups, [&](const auto& other) {
      return look_alike ? other.first == call.second : other.first.text() == call.second.text();
    });
    if (group != groups.end()) {
      group->second.push_back(call.first);
    } else if (groups.size() < most_groups) {
      groups.push_back({call.second, {call.first}});
    } else {
      has_more = true;
    }
  }
  std::string text;
  for (const auto& [signature, ranks] : groups)
    text += fmt::format("{}{} {}", text.empty() ? "" : "; ", ranks_text(ranks), signature.text());
  if (has_more) text += "; and others";
  if (look_alike) {
    text +=
        "; they differ in what is not shown: the algorithm or another setting, the grouping, the element "
        "size, or the lists of counts or buffers";
  }
  return text;
}

}  // namespace

MismatchReport::MismatchReport(const Members& members, StatusQueries& queries, const Disagreement& cause,
                               Clock::time_point now)
    : members_(members),
      queries_(queries),
      cause_(cause),
      first_round_(queries.next_round()),
      end_(now + longest_mismatch_report + members.peers().travel_time()),
      next_question_(now) {}

std::optional<Signature> MismatchReport::call_of(Rank rank) const {
  if (rank == members_.self()) return cause_.own;
  if (rank == cause_.peer) return cause_.theirs;
  const Answer* answer = queries_.answer_of(rank, first_round_);
  return answer == nullptr ? std::nullopt : answer->signature;
}

bool MismatchReport::is_awaited(Rank rank) const {
  const Answer* answer = queries_.answer_of(rank, first_round_);
  return !call_of(rank) && !queries_.has_departed(rank) &&
         (answer == nullptr || distance(answer->sequence, cause_.sequence) > 0);
}

bool MismatchReport::advance(Clock::time_point now) {
  const bool asks = now >= next_question_;
  if (asks) {
    queries_.begin_round();
    next_question_ = now + mismatch_report_interval;
  }
  bool complete = true;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (!is_awaited(rank)) continue;
    complete = false;
    if (asks) queries_.ask(rank, cause_.sequence, std::nullopt, now);
  }
  return complete || now >= end_;
}

Error MismatchReport::verdict() const {
  std::vector<std::pair<Rank, Signature>> calls;
  std::vector<Rank> awaited;
  for (Rank rank = 0; rank < members_.size(); ++rank) {
    if (const auto call = call_of(rank)) calls.emplace_back(rank, *call);
    if (is_awaited(rank)) awaited.push_back(rank);
  }
  return {Status::mismatch,
          fmt::format("call {} on {}: {}{}", cause_.number, members_.name(), side_by_side(calls),
                      awaited.empty() ? "" : fmt::format("; {} not there yet", ranks_text(awaited)))};
}

}  // namespace tutti::core
