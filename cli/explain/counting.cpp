#include "explain/counting.hpp"

#include "schedule/simulator_loop.hpp"

namespace tutti::cli {
namespace {

class TextbookModel {
 public:
  TextbookModel(const core::Traffic& traffic, int links, bool by_length)
      : traffic_(traffic),
        by_length_(by_length),
        out_(traffic.ranks(), std::vector<core::Wire>(links)),
        in_(out_) {}

  [[nodiscard]] int ports() const { return traffic_.ranks(); }
  static int port_of(core::Rank rank, core::Rank /*peer*/) { return rank; }
  /// Even parts of a share differ by a tick, which must not decide the order of messages.
  static double tolerance() { return 4096.0 / core::ticks_per_share; }
  double free_at(int port) { return first_free(out_[port]).free; }

  double leave(core::Rank rank, int step, double now) {
    return first_free(out_[rank]).carry(now, cost(rank, step));
  }

  core::MessageTimes enter(core::Rank rank, int step, double now, double left) {
    const core::Rank peer = traffic_.flow(rank).steps[step].peer;
    const double arrived = std::max(left, first_free(in_[peer]).carry(now, cost(rank, step)));
    return {arrived, arrived};
  }

 private:
  static core::Wire& first_free(std::vector<core::Wire>& wires) {
    return *std::ranges::min_element(wires, {}, &core::Wire::free);
  }
  [[nodiscard]] double cost(core::Rank rank, int step) const {
    return by_length_ ? traffic_.length(rank, step) : 1;
  }

  const core::Traffic& traffic_;
  bool by_length_;
  std::vector<std::vector<core::Wire>> out_;
  std::vector<std::vector<core::Wire>> in_;
};

}  // namespace

Counted count(const core::Traffic& traffic, int links) {
  const auto finishing_time = [&](bool by_length) {
    TextbookModel model(traffic, links, by_length);
    return core::EventLoop(traffic, model, 1, 1).run().front();
  };
  return {finishing_time(false), finishing_time(true)};
}

}  // namespace tutti::cli
