#include "engine/core/peers.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "engine/core/rank_status.hpp"

namespace tutti::core {
namespace {

constexpr std::size_t longest_text = 2 * KiB;
/// Enough for credits in steady state.
constexpr std::size_t control_frames_reserved = 4;

}  // namespace

Error error_in(const Header& header, std::string_view text) {
  const auto status =
      std::clamp<std::size_t>(header.tag, index_of(Status::mismatch), index_of(Status::internal));
  return {static_cast<Status>(status), printable(text.substr(0, longest_text))};
}

Peers::Peers(ConnectionManager& connections, EngineConfig& job)
    : recorder_(job.directory),
      network_(connections, job.credentials, std::move(job.addresses), std::move(job.fabric),
               [this](Rank rank) {
                 const auto rank_status = rank_status_of(recorder_, rank);
                 return rank_status ? rank_status->packed() : std::string();
               }),
      workers_(job.workers),
      coding_(job.crowded) {
  std::vector<Rank> numbers(network_.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  enter({std::move(numbers), &network_.first_job(), std::move(job.directory)}, job.whereabouts);
}

const JobPeers& Peers::add_job(EngineConfig& job, std::vector<Rank> numbers) {
  Network::Job& links = network_.add_job(job.credentials, std::move(job.addresses), numbers);
  return enter({std::move(numbers), &links, std::move(job.directory)}, job.whereabouts);
}

const JobPeers& Peers::enter(JobPeers added, std::vector<std::string>& whereabouts) {
  peers_.resize(network_.size());
  touched_.resize(peers_.size());
  copier_.resize(peers_.size());
  for (Rank rank = 0; rank < std::ssize(added.numbers); ++rank) {
    Peer& peer = peers_[added.numbers[rank]];
    ++peer.jobs;
    peer.whereabouts = std::move(whereabouts[rank]);
    peer.outbox.reserve(control_frames_reserved);
  }
  jobs_.push_back(std::move(added));
  show_latest_job();
  return jobs_.back();
}

void Peers::show_latest_job() {
  const JobPeers& job = jobs_.back();
  recorder_.set_directory(job.directory);
  for (Peer& peer : peers_) peer.shown_rank = -1;
  for (Rank rank = 0; rank < std::ssize(job.numbers); ++rank)
    peers_[job.numbers[rank]].rank = peers_[job.numbers[rank]].shown_rank = rank;
}

void Peers::remove_job(const JobPeers& job) {
  if (jobs_.size() == 1) return;
  for (const Rank peer : job.numbers) {
    if (--peers_[peer].jobs == 0) unused_.push_back(peer);
  }
  jobs_.remove_if([&](const JobPeers& other) { return &other == &job; });
  show_latest_job();
}

void Peers::remove_unused(Rank peer) {
  const auto touched = std::span(touched_).first(touched_count_);
  touched_count_ -= std::ranges::remove(touched, peer).size();
  peers_[peer] = {};
  std::erase(unused_, peer);
  network_.remove_peer(peer);
}

std::string Peers::describe(Rank peer) const {
  return fmt::format("rank {} ({})", peers_[peer].rank, whereabouts(peer));
}

std::size_t Peers::longest_control_frame(Rank peer) const {
  const Link* link = network_.link(peer);
  return link == nullptr ? shortest_control_frame : std::min(link->frame_limit(), longest_text);
}

bool Peers::send_control_frame(Rank peer, Header header, std::string_view text) {
  Link* link = link_for_sending(peer);
  const Bytes bytes = std::as_bytes(std::span(text.substr(0, longest_control_frame(peer))));
  header.size = static_cast<std::uint32_t>(bytes.size());
  if (link == nullptr || !link->send(header, {&bytes, 1}, Lending::never).accepted) return false;
  // These matter to a peer that is not in a call, too.
  if (is_one_of(header.kind(), Kind::question, Kind::failure, Kind::ballot))
    link->shares_memory() ? as_shared(*link).wake_peer() : void(link->flush());
  return true;
}

void Peers::post(Rank peer, Header header, std::string_view text) {
  if (is_gone(peer)) return;
  std::vector<ControlFrame>& outbox = peers_[peer].outbox;
  // The latest of these replaces the others, or a peer that takes nothing in would collect them without end.
  if (header.kind() >= Kind::question) {
    outbox.erase(outbox.begin(), outbox.begin() + std::exchange(peers_[peer].control_frames_sent, 0));
    std::erase_if(outbox, [&](const ControlFrame& control_frame) {
      return control_frame.header.kind() == header.kind() &&
             control_frame.header.context_id == header.context_id;
    });
  }
  if (!outbox.empty() || !send_control_frame(peer, header, text))
    outbox.push_back({header, std::string(text)});
  touch(peer);
}

[[gnu::noinline]] void Peers::send_control_frames(Rank peer) {
  std::vector<ControlFrame>& outbox = peers_[peer].outbox;
  std::ptrdiff_t& sent = peers_[peer].control_frames_sent;
  const auto unsent =
      std::find_if_not(outbox.begin() + sent, outbox.end(), [&](const ControlFrame& control_frame) {
        return is_gone(peer) || send_control_frame(peer, control_frame.header, control_frame.text);
      });
  sent = unsent - outbox.begin();
  // Not every time, or many waiting control frames would take quadratic time.
  if (2 * sent >= std::ssize(outbox)) outbox.erase(outbox.begin(), outbox.begin() + std::exchange(sent, 0));
}

void Peers::flush_touched() {
  std::size_t kept = 0;
  for (const Rank rank : std::span(touched_).first(touched_count_)) {
    Peer& peer = peers_[rank];
    if (!peer.outbox.empty()) [[unlikely]]
      send_control_frames(rank);
    Link* link = network_.link(rank);
    const bool flushed =
        link == nullptr || (link->shares_memory() ? as_shared(*link).flush() : link->flush()) || peer.gone;
    // Nobody waits for such a peer any more, and a repair touches it again.
    peer.touched = (!flushed || !peer.outbox.empty()) && !(peer.silent && !network_.fault(rank).empty());
    if (peer.touched) touched_[kept++] = rank;
  }
  touched_count_ = kept;
}

void Peers::hide_wait(std::uint64_t id) {
  per_process<Waits>().withdraw(id);
  recorder_.hide_wait(id);
}

void Peers::take_last_error(Rank peer, const Header& header, std::string_view text) {
  peers_[peer].last_error = text.empty() ? std::nullopt : std::optional(error_in(header, text));
}

void Peers::mark_gone(Rank peer) {
  peers_[peer].gone = true;
  network_.give_up(peer);
}

void Peers::note_repair(Rank peer) {
  peers_[peer].gone = peers_[peer].said_goodbye;
  peers_[peer].silent = false;
  is_gone(peer) ? network_.give_up(peer) : touch(peer);
}

}  // namespace tutti::core
