// Between the calls and the links that leave a host. A coded frame holds the header of an ordinary frame and
// its payload in fewer bytes. The receiver turns it back into that frame, so only the sender decides.
#pragma once

#include "codec/policy.hpp"
#include "codec/recent_frames.hpp"
#include "engine/core/arrival.hpp"
#include "settings/settings.hpp"

namespace tutti::core {

class CodingStage {
 public:
  struct Options {
    Switch compress = Switch::off;
    std::uint64_t call_bytes = 0;
    bool is_from_device = false;
  };

  explicit CodingStage(bool is_crowded) : policy_(is_crowded) {}

  /// Like Link::send, for a frame from the start of `raw`. Nothing if the bytes are better sent as they are.
  std::optional<Sent> send(Link& link, const Header& header, Bytes raw, const Options& options) {
    if (!may_code(link, raw.size(), options.compress)) [[likely]]
      return std::nullopt;
    return send_if_it_pays(link, header, raw, options);
  }
  static bool may_code(const Link& link, std::size_t bytes, Switch compress) {
    return !link.shares_memory() && bytes >= least_bytes && compress != Switch::off;
  }
  /// Like Link::send, for fp32 numbers from number `first` of their share on.
  Sent send_int8(Link& link, const Header& header, Bytes floats, std::uint64_t first);

  /// The frame that a coded one stands for, with its payload in the pool. Nothing if it is damaged.
  std::optional<Unexpected> decode(Bytes payload, Pool& pool);

  /// Of a host's link, in bytes a second. It serves the links that cannot tell their own.
  void set_surveyed_rate(double rate) { surveyed_rate_ = rate; }

 private:
  /// Below this, a code's table takes up much of what it saves.
  static constexpr std::size_t least_bytes = 4 * KiB;

  std::optional<Sent> send_if_it_pays(Link& link, const Header& header, Bytes raw, const Options& options);
  bool pays(Link& link, std::size_t bytes, const Options& options);

  Coder coder_;
  CodingPolicy policy_;
  RecentFrames recent_;
  double surveyed_rate_ = 0;
};

}  // namespace tutti::core
