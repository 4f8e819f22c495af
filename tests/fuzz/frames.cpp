// Frames, from the bytes that a link receives to the calls that wait for them.
//
// Real ranks make real calls on one thread, so frames start out valid. The input picks the calls and the kind
// of link, and then lists edits to the frames that rank 1 sends to rank 0.
#include <numeric>

#include "api/read_config.hpp"
#include "engine/progress/background_thread.hpp"
#include "fuzz/target.hpp"
#include "fuzz/wire.hpp"
#include "runtime/communicator.hpp"

namespace tutti::fuzz {
namespace {

constexpr int most_ranks = 3;
constexpr std::size_t wire_frame_limit = 1024 - sizeof(Header);

using Wires = std::array<std::array<std::unique_ptr<Wire>, most_ranks>, most_ranks>;  ///< From, to.

class WireFabric final : public Fabric {
 public:
  WireFabric(Wires& wires, Rank rank, int size) : wires_(wires), rank_(rank), size_(size) {}

  std::unique_ptr<Link> make_link(Rank peer) override {
    return link_between(*wires_[rank_][peer], *wires_[peer][rank_], wire_frame_limit);
  }
  bool receive(FabricLinks& links) override {
    for (Rank peer = 0; peer < size_; ++peer) links.link_to(peer);
    return false;
  }
  [[nodiscard]] bool thread_safe() const override { return false; }

 private:
  Wires& wires_;
  Rank rank_;
  int size_;
};

/// Each edit follows a byte that says how many frames to let pass first.
enum class Edit : std::uint8_t {
  flip,       ///< A place among the encoded bytes, and the bits.
  overwrite,  ///< A place, and four bytes.
  resize,     ///< Two bytes: the payload's new length, which the header follows.
  shorten,    ///< A byte: the number of encoded bytes to keep.
  drop,
  repeat,
  postpone,
  pause,   ///< Two bytes: where a stream pauses within the frame.
  invent,  ///< A header, and a byte for the length of the payload that follows.
  kinds
};

class Tamperer {
 public:
  explicit Tamperer(Input edits) : edits_(edits), passes_(edits_.number()) {}

  [[nodiscard]] bool has_tampered() const { return has_tampered_; }

  /// False if there was nothing to carry.
  bool carry(Wire& wire) {
    if (held_.empty() && wire.sent.empty()) return false;
    if (held_.empty()) take_frame(wire);
    if (!held_.empty()) wire.feed(held_.front());
    if (!held_.empty() && held_.front().empty()) held_.pop_front();
    return true;
  }

 private:
  void take_frame(Wire& wire) {
    Parts frame = std::move(wire.sent.front());
    wire.sent.pop_front();
    if (edits_.empty() || passes_-- > 0) return held_.push_back(wire.encode(frame));
    has_tampered_ = true;
    const auto edit = static_cast<Edit>(edits_.number() % index_of(Edit::kinds));
    if (edit == Edit::resize) {
      const std::size_t size = edits_.number<std::uint16_t>();
      frame.header.size += static_cast<std::uint32_t>(size - frame.payload.size());
      frame.payload.resize(size);
    }
    if (edit == Edit::repeat || edit == Edit::invent) wire.sent.push_front(frame);
    if (edit == Edit::postpone) wire.sent.push_back(frame);
    if (edit == Edit::invent) frame = {edits_.number<Header>(), std::string(edits_.take(edits_.number()))};
    if (edit != Edit::drop && edit != Edit::postpone) change(edit, held_.emplace_back(wire.encode(frame)));
    passes_ = edits_.number() % 32;
  }

  void change(Edit edit, std::string& bytes) {
    const auto place = [&] { return edits_.number() % std::min<std::size_t>(bytes.size() - 3, 64); };
    if (edit == Edit::flip) {
      const std::size_t at = place();
      bytes[at] = static_cast<char>(bytes[at] ^ edits_.number<char>());
    } else if (edit == Edit::overwrite) {
      const std::size_t at = place();
      edits_.take(4).copy(&bytes[at], 4);
    } else if (edit == Edit::shorten) {
      bytes.resize(std::min<std::size_t>(bytes.size(), edits_.number()));
    } else if (edit == Edit::pause) {
      const std::size_t at = edits_.number<std::uint16_t>() % bytes.size();
      held_.push_back(bytes.substr(at));
      bytes.resize(at);
    }
  }

  Input edits_;
  int passes_;
  std::deque<std::string> held_;
  bool has_tampered_ = false;
};

/// A call on buffers of the exact size, so that the sanitizer sees any byte beyond them.
class Pending {
 public:
  Pending(tutti_comm& comm, tutti_call call, std::size_t count, std::size_t in, std::size_t out)
      : operation_(call.operation), in_(in, 1), out_(out), counts_(tutti_size(&comm), count) {
    const bool sends_many = is_one_of(operation_, TUTTI_ALLTOALLV, TUTTI_SCATTERV, TUTTI_REDUCE_SCATTERV);
    const bool receives_many = is_one_of(operation_, TUTTI_ALLTOALLV, TUTTI_GATHERV, TUTTI_ALLGATHERV);
    const tutti_buffers buffers{.send = in_.data(),
                                .receive = out_.data(),
                                .count = count,
                                .send_counts = sends_many ? counts_.data() : nullptr,
                                .receive_counts = receives_many ? counts_.data() : nullptr};
    call.size = sizeof call;
    call.type = TUTTI_INT32;
    call.buffers = &buffers;
    call.buffer_count = 1;
    call.received = &received_;
    const tutti_status status = tutti_start(&comm, &call, &request_);
    require(status == TUTTI_SUCCESS || status >= TUTTI_ERROR_MISMATCH, tutti_last_error());
  }
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  ~Pending() { tutti_request_free(request_); }

  bool has_succeeded() {
    int finished = 0;
    if (tutti_request_test(request_, &finished) != TUTTI_SUCCESS || finished == 0) return false;
    require(operation_ != TUTTI_RECEIVE || received_.count <= out_.size(), "a message fits its receive");
    return true;
  }

 private:
  tutti_operation operation_;
  std::vector<int> in_;
  std::vector<int> out_;
  std::vector<std::uint64_t> counts_;
  tutti_received received_{};
  tutti_request* request_ = nullptr;
};

class WiredRank {
 public:
  WiredRank(Wires& wires, Rank rank, int size, const Config& config) {
    static const auto background = BackgroundThread::get();
    auto engine = std::make_shared<ProgressEngine>(
        background, EngineConfig{.credentials = {"job", "", rank},
                                 .addresses = std::vector<Record>(size),
                                 .whereabouts = Record(size),
                                 .fabric = std::make_unique<WireFabric>(wires, rank, size),
                                 .busy_wait = std::chrono::microseconds(1)});
    Membership membership{"world", rank, std::vector<Rank>(size),
                          std::vector(size, engine->new_context_id())};
    std::iota(membership.job_ranks.begin(), membership.job_ranks.end(), 0);
    const JobInfo info{
        .layout = Layout::even(size, size), .shared_memory = false, .buffer_size = 16 * KiB, .hosts = {1}};
    comm_.communicator = std::make_shared<Communicator>(
        JobState::make({engine, JobLinks::hold(engine, engine->first_job()), info, "job"}, config, rank),
        membership, config);
    // While it waits, the rank reads all of its links.
    listener_.emplace(comm_, tutti_call{.operation = TUTTI_RECEIVE, .rank = TUTTI_ANY_SOURCE, .tag = 99}, 5,
                      0, 5);
  }
  WiredRank(const WiredRank&) = delete;
  WiredRank& operator=(const WiredRank&) = delete;
  ~WiredRank() { tutti_abort(&comm_, "the input has ended"); }

  /// Messages then need accepts, though they are small enough to fuzz quickly.
  void spend_credit() {
    auto& members = const_cast<Members&>(comm_.communicator->state().members());
    for (Rank rank = 0; rank < members.size(); ++rank)
      members[rank].credit[index_of(CreditPool::messages)] = 1500;
  }

  void start_collective(tutti_operation operation, std::size_t count) {
    const std::size_t size = tutti_size(&comm_);
    const bool sends_many = is_one_of(operation, TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV, TUTTI_ALLTOALL,
                                      TUTTI_ALLTOALLV, TUTTI_SCATTER, TUTTI_SCATTERV);
    const bool receives_many = is_one_of(operation, TUTTI_ALLGATHER, TUTTI_ALLGATHERV, TUTTI_ALLTOALL,
                                         TUTTI_ALLTOALLV, TUTTI_GATHER, TUTTI_GATHERV);
    const std::size_t out = operation == TUTTI_REDUCE_SCATTER_PADDED ? (count + size - 1) / size
                                                                     : count * (receives_many ? size : 1);
    const int root = is_one_of(operation, TUTTI_BROADCAST, TUTTI_SCATTER, TUTTI_SCATTERV) ? 1 : 0;
    calls_.emplace_back(comm_, tutti_call{.operation = operation, .rank = root}, count,
                        count * (sends_many ? size : 1), out);
  }

  /// Ranks 0 and 1 send to each other.
  void start_message(tutti_operation operation, int tag, std::size_t count) {
    if (tutti_rank(&comm_) > 1) return;
    const bool sends = operation == TUTTI_SEND;
    calls_.emplace_back(comm_, tutti_call{.operation = operation, .rank = 1 - tutti_rank(&comm_), .tag = tag},
                        count, sends ? count : 0, sends ? 0 : count);
  }

  /// True once all calls have succeeded.
  bool advance() {
    listener_->has_succeeded();
    calls_.remove_if([](Pending& call) { return call.has_succeeded(); });
    return calls_.empty();
  }

 private:
  tutti_comm comm_;
  std::optional<Pending> listener_;
  std::list<Pending> calls_;
};

class WiredJob {
 public:
  WiredJob(int size, std::unique_ptr<Wire> watched, const Config& config, Input edits) : tamperer_(edits) {
    for (auto& row : wires_) std::ranges::generate(row, datagram_wire);
    wires_[1][0] = std::move(watched);
    for (Rank rank = 0; rank < size; ++rank) ranks.emplace_back(wires_, rank, size, config);
  }

  /// Runs until nothing moves. True if all calls have then succeeded.
  bool settle() {
    bool succeeded = false;
    // A stream's buffered frames may take a few turns more.
    for (int turn = 0, quiet = 0; turn < 2000 && quiet < 2; ++turn) {
      succeeded = true;
      for (WiredRank& rank : ranks) succeeded &= rank.advance();
      quiet = carry() ? 0 : quiet + 1;
    }
    return succeeded;
  }

  [[nodiscard]] bool was_tampered_with() const { return tamperer_.has_tampered(); }

 private:
  bool carry() {
    bool moved = tamperer_.carry(*wires_[1][0]);
    for (auto& row : wires_) {
      for (const auto& wire : row) {
        for (; wire != wires_[1][0] && !wire->sent.empty(); wire->sent.pop_front(), moved = true) {
          std::string bytes = wire->encode(wire->sent.front());
          wire->feed(bytes);
        }
      }
    }
    return moved;
  }

  Wires wires_;
  Tamperer tamperer_;

 public:
  std::list<WiredRank> ranks;  ///< After the wires, which must outlive them.
};

const Config& config_for(std::size_t choice) {
  static const std::vector<Config> configs = [] {
    std::vector<Config> made;
    for (const char* settings : {"", "slice_size=512", "slice_size=1K slices_in_flight=1 allreduce=ring",
                                 "allreduce=recursive_doubling allgather=ring reduce_scatter=ring"}) {
      const tutti_config given{
          .size = sizeof given, .settings = settings, .defaults = "tuner=off log_level=off"};
      made.push_back(read_config(&given));
    }
    return made;
  }();
  return configs[choice % configs.size()];
}

struct Scene {
  std::uint8_t wire;
  std::uint8_t ranks;
  std::uint8_t settings;
  std::uint8_t operation;
  std::uint8_t count;
};

void fuzz_frames(std::string_view bytes) {
  Input input(bytes);
  const auto scene = input.number<Scene>();
  auto wire = std::array{datagram_wire, stream_wire, ofi_wire}[scene.wire % 3]();
  if (!wire) return;
  WiredJob job(2 + scene.ranks % 2, std::move(wire), config_for(scene.settings), input);
  const auto operation = static_cast<tutti_operation>(scene.operation % collective_count);
  const std::size_t count = scene.count * std::size_t{3};
  const auto start_collectives = [&](WiredRank& rank) {
    rank.start_collective(operation, count);
    rank.start_collective(TUTTI_ALLREDUCE, 3);
  };
  // One receive of each size is posted before its message comes, and one after. So is a collective.
  for (WiredRank& rank : job.ranks) {
    if (scene.wire % 2 == 1) rank.spend_credit();
    for (const int tag : {1, 2, 3, 4}) rank.start_message(TUTTI_SEND, tag, tag % 2 == 1 ? 4 : 600);
    rank.start_message(TUTTI_RECEIVE, 1, 7);
    rank.start_message(TUTTI_RECEIVE, 2, 600);
    if (&rank != &job.ranks.front() || scene.ranks % 4 < 2) start_collectives(rank);
  }
  job.settle();
  if (scene.ranks % 4 >= 2) start_collectives(job.ranks.front());
  for (WiredRank& rank : job.ranks) {
    rank.start_message(TUTTI_RECEIVE, 3, 4);
    rank.start_message(TUTTI_RECEIVE, 4, 601);
  }
  const bool succeeded = job.settle();
  require(succeeded || job.was_tampered_with(), "calls succeed if their frames are left alone");
}

Seeds frame_seeds() {
  Seeds seeds;
  const auto scene = [&] {
    const auto turn = static_cast<std::uint8_t>(seeds.size());
    return bytes_of(
        Scene{turn, static_cast<std::uint8_t>(turn / 3), static_cast<std::uint8_t>(turn / 5), turn, 200});
  };
  while (seeds.size() < 3 * collective_count) seeds.push_back(scene());
  for (std::size_t edit = 0; edit < index_of(Edit::invent); ++edit) {
    for (const char passes : {'\0', '\1', '\4', '\7'})
      seeds.push_back(scene() + passes + static_cast<char>(edit) + "\30\1");
  }
  for (std::uint32_t kind = 0; kind < 16; ++kind) {
    const Header header{.kind_and_call = kind, .sequence = 1, .size = 4};
    for (int wire = 0; wire < 3; ++wire)
      seeds.push_back(scene() + '\2' + bytes_of(Edit::invent) + bytes_of(header) + "\4text");
  }
  return seeds;
}

const Target frames_target("frames", fuzz_frames, frame_seeds);

}  // namespace
}  // namespace tutti::fuzz
