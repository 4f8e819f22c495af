#include "engine/progress/scheduler.hpp"

#include "base/log.hpp"

namespace tutti::core {

Scheduler::Scheduler(ConnectionManager& connections, EngineConfig& job, Mutex& lock)
    : lock_(lock),
      ipc_cache_size_(job.ipc_cache_size),
      peers_(connections, job),
      departure_(peers_, clock_, job.timeout) {
  spare_slices_.reserve(64);
}

CommunicatorState& Scheduler::open(const JobPeers& job, const Membership& membership, IdleHook idle) {
  auto comm = std::make_unique<CommunicatorState>(static_cast<CommunicatorState::Owner&>(*this),
                                                  EngineServices{*this, completions_, clock_, lock_}, peers_,
                                                  spare_slices_, job, membership, idle);
  const std::uint32_t number = comm->context_id();
  peers_.recorder().open(number, membership.name);
  return *(communicators_[number] = std::move(comm));
}

void Scheduler::close(CommunicatorState& comm) {
  // A rank that only sent in its last call learns of a failure now or never.
  progress_and_check();
  comm.tell_program();
  departure_.note_closed(comm.context_id(), comm.has_failed(), comm.shrink().is_open() || comm.is_superseded);
  comm.abandon(Error(Status::aborted, "the communicator was destroyed"));
  std::erase(active_, &comm);
  last_addressed_ = nullptr;
  peers_.recorder().close(comm.context_id());
  communicators_.erase(comm.context_id());
  peers_.flush();
}

DeviceContext* Scheduler::find_device(DeviceModule& module, int number) {
  const auto found = devices_.find({&module, number});
  return found == devices_.end() ? nullptr : &found->second;
}

DeviceContext& Scheduler::add_device(DeviceModule& module, int number, std::unique_ptr<Device> device) {
  return devices_.try_emplace({&module, number}, std::move(device), peers_, ipc_cache_size_, awaits_device_)
      .first->second;
}

void Scheduler::activate(CommunicatorState& comm) {
  if (!std::exchange(comm.is_active, true)) active_.push_back(&comm);
}

void Scheduler::note_failure(CommunicatorState& comm) {
  departure_.note_failure();
  activate(comm);
}

void Scheduler::submit(CommunicatorState& comm, Request& request) {
  request.state = Request::State::running;
  request.awaited = request.has_callback;
  if (request.has_callback) note_callbacks();
  request.blocks_a_thread = false;
  request.stall.progress = UINT64_MAX;
  comm.submit(request);
  if (!comm.is_idle()) activate(comm);
}

void Scheduler::deactivate_if_idle(CommunicatorState& comm) {
  if (active_.size() != 1 || !comm.is_active || !comm.is_idle() || comm.has_failed()) return;
  comm.is_active = false;
  active_.clear();
}

bool Scheduler::progress(const CommunicatorState* own) {
  bool moved = false;
  awaits_device_ = false;
  try {
    moved = peers_.network().gather_news();
  } catch (...) {
    fail_all(current_error());
  }
  // By index, since a frame may fail another communicator, which then joins the list. And other threads may
  // change the list, but then something has moved, so that another round follows.
  for (std::size_t i = 0; i < active_.size();) {
    CommunicatorState& comm = *active_[i];
    // A thread may have begun to wait during this round. Its call may have an operator that must not leave
    // the program's threads.
    const bool is_left_to_waiter = own == nullptr
                                       ? comm.waiters > 0 && std::this_thread::get_id() == background_thread_
                                       : &comm != own && comm.drivers > 0;
    if (!is_left_to_waiter) moved |= comm.advance();
    if (comm.is_idle()) {
      comm.is_active = false;
      *std::ranges::find(active_, &comm) = active_.back();
      active_.pop_back();
    } else {
      ++i;
    }
  }
  if (active_.size() > 1) {
    for (const CommunicatorState* comm : active_)
      moved |= comm->has_deferred_frames() && !comm->is_unlocked();
  }
  peers_.flush();
  return moved;
}

bool Scheduler::poll(Rank peer) {
  Link* link = peers_.network().link(peer);
  Frame frame;
  if (link == nullptr || !link->peek(frame)) return false;
  peers_.touch(peer);
  if (frame.header.kind() == Kind::coded) [[unlikely]] {
    deliver_coded(peer, *link, frame);
    return true;
  }
  Arrival arrival(*link, frame);
  deliver(peer, arrival);
  return arrival.moved();
}

inline void Scheduler::deliver(Rank peer, Arrival& arrival) {
  const Kind kind = arrival.header().kind();
  if (last_addressed_ != nullptr && last_addressed_->context_id() == arrival.header().context_id &&
      kind < Kind::goodbye) [[likely]] {
    last_addressed_->deliver(peer, arrival);
  } else {
    deliver_elsewhere(peer, arrival);
  }
  if (kind == Kind::offer && arrival.moved()) ++peers_.messages(peer).arrived;
}

void Scheduler::deliver_coded(Rank peer, Link& link, const Frame& frame) {
  std::optional<Unexpected> decoded =
      link.shares_memory() ? std::nullopt : peers_.coding().decode({frame.data, frame.size}, peers_.pool());
  link.pop();
  // Later frames would take its place, so no call may go on.
  if (!decoded)
    return fail_all(
        {Status::peer, fmt::format("a compressed frame from {} has arrived damaged", peers_.describe(peer))});
  const auto release = [&](Unexpected* own) { peers_.release(peer, own->payload); };
  const std::unique_ptr<Unexpected, decltype(release)> held(&*decoded, release);
  Arrival arrival(link, *held);
  deliver(peer, arrival);
}

void Scheduler::deliver_elsewhere(Rank peer, Arrival& arrival) {
  const Header header = arrival.header();
  const auto found = communicators_.find(header.context_id);
  if (found != communicators_.end() && header.kind() < Kind::goodbye) {
    last_addressed_ = found->second.get();
    return last_addressed_->deliver(peer, arrival);
  }
  if (header.kind() == Kind::goodbye)
    peers_.take_last_error(peer, header,
                           {reinterpret_cast<const char*>(arrival.bytes().data()), arrival.size()});
  if (header.kind() == Kind::freed) DeviceContext::note_freed(arrival.bytes());
  arrival.discard(peers_.pool());
  peers_.set_silent(peer, false);
  departure_.take_frame(peer, header);
}

void Scheduler::note_repair(Rank peer, Network::Break after) {
  const bool was_gone = peers_.is_gone(peer);
  peers_.note_repair(peer);
  log(LogLevel::info, "rank {} has connected to {} again", peers_.own_rank(), peers_.describe(peer));
  if (peers_.is_gone(peer) || (!was_gone && after != Network::Break::tampering)) return;
  // Nothing is sent to a peer that counts as gone, so it may lack credits that it has been given.
  const bool may_lack_frames = as_stream(peers_.network().link(peer))->repairs() > 0;
  const std::string_view cause = after == Network::Break::tampering ? tampered_fault
                                 : may_lack_frames ? "it was refused for so long that a rank counted as dead"
                                                   : "";
  for (const auto& [number, comm] : communicators_) comm->note_new_connection(peer, cause);
}

bool Scheduler::drain_links() {
  // A peer that keeps sending must not keep this thread here.
  constexpr int most_frames = 256;
  const Clock::time_point now = Clock::now();
  Network& network = peers_.network();
  bool moved = false;
  for (std::size_t i = 0; i < network.known().size(); ++i) {
    const Rank peer = network.known()[i];
    int frames = 0;
    while (frames < most_frames && !peers_.is_gone(peer) && poll(peer)) ++frames;
    moved |= frames > 0;
    if (frames == most_frames) continue;
    if (const Network::Break after = network.repair(peer); after != Network::Break::none) [[unlikely]] {
      note_repair(peer, after);
      moved = true;
    }
    if (!peers_.is_gone(peer) && network.check_lost(peer, now)) peers_.mark_gone(peer);
  }
  if (peers_.unused().empty()) [[likely]]
    return moved;
  for (auto& [key, device] : devices_) device.forget(peers_.unused());
  departure_.leave_unused_peers();
  return moved;
}

bool Scheduler::progress_and_check() {
  bool moved = false;
  try {
    moved = peers_.network().gather_events();
    moved |= peers_.network().gather_news();
    moved |= drain_links();
  } catch (...) {
    fail_all(current_error());
  }
  moved |= progress();
  last_check_ = Clock::now();
  const Clock::time_point awake = clock_.read(last_check_);
  for (std::size_t i = 0; i < active_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    active_[i]->watch(awake);
    moved |= active_[i]->has_failed();
  }
  for (auto& [key, device] : devices_) device.review(last_check_);
  peers_.flush();
  return moved;
}

void Scheduler::fail_all(const Error& error) {
  for (const auto& [number, comm] : communicators_) comm->fail_from_now(error);
}

void Scheduler::leave_at_exit() {
  if (peers_.network().thread_safe()) {
    for (CommunicatorState* comm : active_) comm->conclude();
    if (std::ranges::all_of(active_, &CommunicatorState::is_idle)) {
      progress_and_check();
      for (const auto& [number, comm] : communicators_) comm->tell_program();
      leave();
      // For what has come meanwhile.
      for (const auto& [number, comm] : communicators_) comm->tell_program();
    } else {
      for (CommunicatorState* comm : active_) comm->note_exit();
      for (const auto& [number, comm] : communicators_) comm->tell_program();
      departure_.leave_with_calls_in_flight();
    }
  }
  peers_.network().close();
}

void Scheduler::end_device_calls() {
  bool any = false;
  for (const auto& [number, comm] : communicators_) {
    if (!comm->uses_a_device()) continue;
    const Members& members = comm->members();
    comm->fail({Status::peer, fmt::format("on {}, {} has exited while a call on its device was running",
                                          members.name(), members.describe(members.self()))});
    any = true;
  }
  if (any) progress();
}

}  // namespace tutti::core
