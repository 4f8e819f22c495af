// A rendezvous in a key-value store, which may still hold the keys of earlier jobs.
//
// Each rank leaves a fresh token under a fixed key. Rank 0 answers every token that it sees with a fresh
// prefix. A stale token is answered too, but nobody reads the answer. The rank then shows that prefix under
// its fixed key, so rank 0 never asks for a key that depends on its own next move, even if `get` blocks.
// All later keys start with the prefix. Rank 0 collects each round and publishes it, so the traffic is
// linear in the number of ranks.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/exchange.hpp"

namespace tutti::core {
namespace {

using namespace std::chrono_literals;

/// About what it takes to fetch a key from a store over TCP.
constexpr Duration time_per_rank = 100us;
constexpr Duration shortest_pause = 20us;
constexpr Duration longest_pause = 50ms;

class StoreExchange final : public Exchange {
 public:
  StoreExchange(Store store, Place place, const Deadline& deadline)
      : Exchange(place), store_(std::move(store)), deadline_(deadline) {
    if (place.rank == 0) {
      prefix_ = fmt::format("{}/{}", protocol_name, random_text(16));
      answered_.resize(static_cast<std::size_t>(place.size));
    } else {
      const std::string token = random_text(16);
      store_.set(token_key(place.rank), token);
      prefix_ = await(answer_key(token));
      store_.set(token_key(place.rank), prefix_);
    }
  }

  Record gather(const std::string& text) override {
    ++round_;
    const std::string result_key = fmt::format("{}/{}", prefix_, round_);
    if (place().rank == 0) return collect(text, result_key);
    store_.set(text_key(place().rank), text);
    auto texts = unpack(await(result_key));
    if (texts && texts->size() == 1 && !texts->front().empty())
      throw Error(Status::timeout, printable(texts->front()));
    if (!texts || std::cmp_not_equal(texts->size(), place().size)) {
      fail(Status::mismatch, "rank {} was given the size {}, but rank 0 another", place().rank, place().size);
    }
    return std::move(*texts);
  }

 private:
  static std::string token_key(Rank rank) { return fmt::format("{}/rank/{}", protocol_name, rank); }
  static std::string answer_key(const std::string& token) {
    return fmt::format("{}/answer/{:x}", protocol_name, hash_text(token));
  }
  [[nodiscard]] std::string text_key(Rank rank) const {
    return fmt::format("{}/{}/{}", prefix_, round_, rank);
  }

  /// Polls until `done()`; false if the deadline passes first.
  static bool poll(const Deadline& deadline, Duration pause, auto&& done) {
    for (; !done(); pause = std::min<Duration>(pause * 3 / 2, longest_pause)) {
      if (deadline.passed()) return false;
      deadline.sleep({}, pause);
    }
    return true;
  }

  std::string await(const std::string& key) {
    // Rank 0 asks the store about the other ranks before it answers. To ask meanwhile only slows it down.
    const Duration pause = std::clamp((place().size - 2) * time_per_rank, shortest_pause, longest_pause);
    if (pause > shortest_pause) deadline_.sleep({}, pause);
    std::optional<std::string> value;
    // Rank 0 knows who is missing, so its answer is awaited for a little longer.
    poll(deadline_.extended(round_ == 0 ? 0s : 2s), pause,
         [&] { return (value = store_.get(key)).has_value(); });
    if (!value) fail(Status::timeout, "rank 0 did not answer within {}", duration_text(deadline_.timeout()));
    return std::move(*value);
  }

  /// Answers the rank's token. True once it has read the answer.
  bool answer(Rank rank) {
    const auto token = store_.get(token_key(rank));
    if (!token) return false;
    std::string& last = answered_[static_cast<std::size_t>(rank)];
    if (*token != last && *token != prefix_) store_.set(answer_key(*token), prefix_);
    last = *token;
    return last == prefix_;
  }

  Record collect(const std::string& own, const std::string& result_key) {
    Record texts(static_cast<std::size_t>(place().size), own);
    std::vector<Rank> missing(texts.size() - 1);
    std::iota(missing.begin(), missing.end(), 1);
    const auto arrived = [&](Rank rank) {
      auto text = round_ > 1 || answer(rank) ? store_.get(text_key(rank)) : std::nullopt;
      if (text) texts[static_cast<std::size_t>(rank)] = std::move(*text);
      return text.has_value();
    };
    const auto all_arrived = [&] {
      // The first round answers tokens. In a later one, it is enough to ask for one rank at a time.
      if (round_ == 1)
        std::erase_if(missing, arrived);
      else
        missing.erase(missing.begin(), std::ranges::find_if_not(missing, arrived));
      return missing.empty();
    };
    const auto is_complete_within = [&](const Deadline& deadline) {
      if (!poll(deadline, shortest_pause, all_arrived)) std::erase_if(missing, arrived);
      return missing.empty();
    };
    if (!is_complete_within(deadline_.within(start_up_warning)) && !deadline_.passed()) {
      log(LogLevel::warn, "still waiting for {} to join", ranks_text(missing));
    }
    if (!is_complete_within(deadline_)) {
      const std::string message =
          fmt::format("{} did not join within {}", ranks_text(missing), duration_text(deadline_.timeout()));
      store_.set(result_key, pack({message}));
      throw Error(Status::timeout, message);
    }
    store_.set(result_key, pack(texts));
    return texts;
  }

  Store store_;
  Deadline deadline_;
  std::string prefix_;
  std::vector<std::string> answered_;
  int round_ = 0;
};

}  // namespace

std::unique_ptr<Exchange> meet_in_store(Store store, Place place, const Deadline& deadline) {
  return std::make_unique<StoreExchange>(std::move(store), place, deadline);
}

}  // namespace tutti::core
