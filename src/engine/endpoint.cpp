// What an endpoint does with its lock held: moving calls and routing frames.
#include "engine/endpoint.hpp"

#include "engine/background.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// A peer that is in the same call answers within microseconds, and a sleep costs tens of them.
Patience with_own_core(Duration busy_wait) { return {std::min<Duration>(30us, busy_wait), busy_wait, 0}; }
/// The express path sees nothing of other peers.
constexpr Duration longest_express = 300us;
/// For which calls wait to learn whether a connection has broken by a death.
constexpr Duration longest_redial = 1s;
/// Spinning would only keep the peer off the core.
const Patience when_crowded{0us, 100us, 32};

}  // namespace

Endpoint::Endpoint(std::shared_ptr<Background> background, Job job)
    : background_(std::move(background)),
      patience_(job.crowded ? when_crowded : with_own_core(job.busy_wait)),
      express_patience_(job.crowded ? when_crowded : with_own_core(std::min(job.busy_wait, longest_express))),
      timeout_(job.timeout),
      ipc_cache_size_(job.ipc_cache_size),
      peers_(background_->switchboard(), std::move(job)) {
  spare_sleepers_.push_back(std::make_unique<Sleeper>());
  spare_slices_.reserve(64);
  background_->add(*this);
}

Endpoint::~Endpoint() {
  background_->remove(*this);
  const Lock lock(mutex_);
  leave();
}

void Endpoint::set_progress(ProgressHook progress) {
  const Lock lock(mutex_);
  patience_.progress = express_patience_.progress = progress;
}

Channel& Endpoint::open(const Membership& membership, IdleHook idle) {
  const Lock lock(mutex_);
  auto channel = std::make_unique<Channel>(*this, peers_, membership, idle);
  const std::uint32_t number = channel->number();
  peers_.logbook().open(number, membership.name);
  return *(channels_[number] = std::move(channel));
}

void Endpoint::close(Channel& channel) {
  const Lock lock(mutex_);
  // A rank that only sent in its last call learns of a failure now or never.
  review();
  channel.tell_program();
  if (channel.has_failed()) loss_reported_.insert(channel.number());
  if (channel.muster().is_open()) shrunk_.insert(channel.number());
  channel.abandon(Error(Status::aborted, "the communicator was destroyed"));
  std::erase(active_, &channel);
  last_addressed_ = nullptr;
  peers_.logbook().close(channel.number());
  channels_.erase(channel.number());
  peers_.flush();
  hand_over();
}

void Endpoint::abort(Channel& channel, const Error& error) {
  Lock lock(mutex_);
  channel.fail(error);
  channel.muster().abort(error);
  pass();
  report(lock);
  hand_over();
}

Dock& Endpoint::dock_for(DeviceModule& module, int number) {
  const std::pair key(&module, number);
  Lock lock(mutex_);
  if (const auto found = docks_.find(key); found != docks_.end()) return found->second;
  // Opening a device takes long, and peers' questions must be answered meanwhile.
  lock.unlock();
  std::unique_ptr<Device> device = module.open(number);
  lock.lock();
  Dock& dock =
      docks_.try_emplace(key, std::move(device), peers_, ipc_cache_size_, awaits_device_).first->second;
  // It may be asleep for longer than Dock::longest_nap.
  background_->wake();
  return dock;
}

void Endpoint::attach(Request& request, std::unique_ptr<Gate> gate) {
  const Lock lock(mutex_);
  if (request.state == Request::State::running && !request.order.later_work)
    request.order.later_work = std::move(gate);
}

void Endpoint::activate(Channel& channel) {
  if (!std::exchange(channel.is_active, true)) active_.push_back(&channel);
}

void Endpoint::note_failure(Channel& channel) {
  has_seen_failure_ = true;
  activate(channel);
}

void Endpoint::note_error(const Error& error) {
  last_error_ = first_cause_of(error);
  calls_at_last_error_ = peers_.logbook().entries_made();
}

void Endpoint::post_farewell(Rank peer, Header header) {
  if (!last_error_ || calls_at_last_error_ != peers_.logbook().entries_made())
    return peers_.post(peer, header);
  header.tag = static_cast<std::uint32_t>(last_error_->status());
  peers_.post(peer, header, last_error_->what());
}

void Endpoint::submit(Channel& channel, Request& request) {
  activate(channel);
  request.state = Request::State::running;
  request.awaited = request.reports;
  if (request.reports) note_callbacks();
  request.blocks_a_thread = false;
  request.stall.progress = UINT64_MAX;
  channel.submit(request);
}

std::unique_ptr<Slice> Endpoint::take_slice() {
  if (spare_slices_.empty()) [[unlikely]]
    return std::make_unique<Slice>();
  std::unique_ptr<Slice> slice = std::move(spare_slices_.back());
  spare_slices_.pop_back();
  return slice;
}

bool Endpoint::pass() {
  bool moved = false;
  awaits_device_ = false;
  try {
    moved = peers_.network().gather_news();
  } catch (...) {
    fail_all(current_error());
  }
  // By index, since a frame may fail another channel, which then joins the list.
  for (std::size_t i = 0; i < active_.size();) {
    Channel& channel = *active_[i];
    moved |= channel.advance();
    if (channel.is_idle()) {
      channel.is_active = false;
      active_[i] = active_.back();
      active_.pop_back();
    } else {
      ++i;
    }
  }
  peers_.flush();
  return moved;
}

bool Endpoint::poll(Rank peer) {
  Link* link = peers_.network().link(peer);
  Frame frame;
  if (link == nullptr || !link->peek(frame)) return false;
  Arrival arrival(*link, frame);
  peers_.touch(peer);
  if (last_addressed_ != nullptr && last_addressed_->number() == frame.header.channel &&
      frame.header.kind() < Kind::goodbye) [[likely]] {
    last_addressed_->deliver(peer, arrival);
  } else {
    deliver_elsewhere(peer, arrival);
  }
  if (frame.header.kind() == Kind::offer && arrival.moved()) ++peers_.messages(peer).arrived;
  return arrival.moved();
}

void Endpoint::deliver_elsewhere(Rank peer, Arrival& arrival) {
  const Header header = arrival.header();
  const auto found = channels_.find(header.channel);
  if (found != channels_.end() && header.kind() < Kind::goodbye) {
    last_addressed_ = found->second.get();
    return last_addressed_->deliver(peer, arrival);
  }
  if (header.kind() == Kind::goodbye)
    peers_.take_last_error(peer, header,
                           {reinterpret_cast<const char*>(arrival.bytes().data()), arrival.size()});
  if (header.kind() == Kind::freed) Dock::note_freed(arrival.bytes());
  arrival.discard(peers_.pool());
  peers_.set_silent(peer, false);
  if (is_one_of(header.kind(), Kind::slice, Kind::offer)) warn_of_late_data(peer, header);
  if (header.kind() == Kind::question)
    post_farewell(peer, Contacts::answer_for_destroyed(header, shrunk_.contains(header.channel)));
  if (header.kind() == Kind::goodbye) take_goodbye(peer, header);
}

void Endpoint::reconnect(Rank peer) {
  // The failed calls end before the old link does, and before any frame of theirs can use the new one.
  const std::unique_ptr<Link> old = peers_.reconnect(peer);
  if (old && has_left_ && old->owes_data()) warn_of_undelivered(peer);
  for (const auto& [number, channel] : channels_) channel->note_new_link(peer, old.get());
  pass();
}

bool Endpoint::drain_links() {
  // A peer that keeps sending must not keep this thread here.
  constexpr int most_frames = 256;
  Network& network = peers_.network();
  bool moved = false;
  for (std::size_t i = 0; i < network.known().size(); ++i) {
    const Rank peer = network.known()[i];
    int frames = 0;
    while (frames < most_frames && !peers_.is_gone(peer) && poll(peer)) ++frames;
    moved |= frames > 0;
    if (frames == most_frames) continue;
    if (network.has_replacement(peer)) [[unlikely]] {
      reconnect(peer);
      moved = true;
    } else if (!peers_.is_gone(peer) && network.check_lost(peer, longest_redial)) {
      peers_.mark_gone(peer);
    }
  }
  return moved;
}

bool Endpoint::review() {
  bool moved = false;
  try {
    moved = peers_.network().gather_events();
    moved |= peers_.network().gather_news();
    moved |= drain_links();
  } catch (...) {
    fail_all(current_error());
  }
  moved |= pass();
  last_review_ = Clock::now();
  const Clock::time_point awake = clock_.read(last_review_);
  for (std::size_t i = 0; i < active_.size(); ++i) {  // NOLINT(modernize-loop-convert)
    active_[i]->watch(awake);
    moved |= active_[i]->has_failed();
  }
  for (auto& [key, dock] : docks_) dock.review(last_review_);
  peers_.flush();
  return moved;
}

void Endpoint::fail_all(const Error& error) {
  for (const auto& [number, channel] : channels_) channel->fail_from_now(error);
}

void Endpoint::report(Lock& lock) {
  if (!must_report()) [[likely]]
    return;
  is_reporting_ = true;
  while (Request* request = reports_due_.pop()) {
    lock.unlock();
    request->report();
    lock.lock();
    request->state = Request::State::idle;
    wake(*request);
  }
  is_reporting_ = false;
}

}  // namespace tutti::core
