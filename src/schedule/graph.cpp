#include "schedule/graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <map>
#include <numbers>
#include <set>

namespace tutti::core {
namespace {

// Beyond these, a picture is a grey smear and Graphviz takes minutes.
constexpr std::size_t most_arrows = 4096;
constexpr int most_columns = 24;

/// For use between quotes, where Graphviz would otherwise read escapes and entities.
std::string dot_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c == '&' ? "&amp;" : std::string(1, static_cast<unsigned char>(c) < ' ' ? ' ' : c);
  }
  return escaped;
}

std::string fraction_text(double shares) {
  for (int below = 1; below <= max_ranks; ++below) {
    const double above = std::round(shares * below);
    if (above > 0 && std::abs(shares - above / below) < 4 * above / ticks_per_share)
      return below == 1 ? fmt::format("{}", above) : fmt::format("{}/{}", above, below);
  }
  return fmt::format("{:.3g}", shares);
}

/// Messages that one arrow or one heading stands for.
struct Bundle {
  int messages = 0;
  double shortest = INFINITY;
  double longest = 0;

  void add(double length) {
    ++messages;
    shortest = std::min(shortest, length);
    longest = std::max(longest, length);
  }
};

class Drawing {
 public:
  Drawing(const Traffic& traffic, const Layout& layout, double share_bytes)
      : traffic_(traffic),
        layout_(layout),
        share_bytes_(share_bytes),
        neighbours_(traffic.ranks()),
        first_send_(traffic.ranks(), INT_MAX) {
    const auto rounds = rounds_of(traffic);
    for (Rank rank = 0; rank < traffic.ranks(); ++rank) {
      const std::vector<Flow::Step>& steps = traffic.flow(rank).steps;
      for (int index = 0; index < std::ssize(steps); ++index) {
        if (steps[index].action == Flow::Action::send)
          add(rounds[rank][index], rank, steps[index].peer, traffic.length(rank, index));
      }
    }
  }

  std::string text(std::string_view title) {
    const std::vector<std::vector<Rank>> parts = connected_parts();
    std::size_t ends = 0;
    for (const std::set<Rank>& peers : neighbours_) ends += peers.size();
    const bool is_ring =
        std::ranges::all_of(neighbours_, [](const auto& peers) { return peers.size() <= 2; });
    const bool fits = columns_.size() <= most_columns && hops_.size() <= most_arrows;
    if (ends / 2 + parts.size() == neighbours_.size() && !is_partial_) {
      draw_trees(parts);
    } else if (is_ring && !(fits && is_exchange())) {
      draw_circles(parts, true);
    } else if (fits && columns_.size() > 1) {
      draw_columns();
    } else {
      draw_circles(parts, false);
    }
    if (share_bytes_ == 0) notes_ += "\\nlengths are in shares";
    if (layout_.hosts() > 1) notes_ += "\\ncolours are hosts; red arrows cross the network";
    return fmt::format(
        "digraph tutti {{\n"
        "  graph [label=\"{}{}\", labelloc=t, fontname=Helvetica, fontsize=12, pad=0.15];\n"
        "  node [shape=circle, style=filled, fixedsize=true, width=0.4, fontname=Helvetica, fontsize=11];\n"
        "  edge [arrowsize=0.7, fontname=Helvetica, fontsize=9];\n"
        "{}}}\n",
        dot_text(title), notes_, body_);
  }

 private:
  using Hop = std::tuple<int, Rank, Rank>;  ///< Round, sender, receiver.

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    body_.append("  ").append(fmt::format(format, std::forward<Args>(args)...)).append(";\n");
  }

  void add(int round, Rank from, Rank to, double length) {
    // A tree has two arrows a rank at most, so it is never cut short.
    if (arrows_.size() >= most_arrows + 2 * neighbours_.size() && !arrows_.contains({from, to})) {
      is_partial_ = true;
      return;
    }
    arrows_[{from, to}].add(length);
    columns_[round].add(length);
    if (hops_.size() <= most_arrows) hops_.insert({round, from, to});
    neighbours_[from].insert(to);
    neighbours_[to].insert(from);
    first_send_[from] = std::min(first_send_[from], round);
  }

  /// Depth first, which lists a ring in its own order.
  [[nodiscard]] std::vector<std::vector<Rank>> connected_parts() const {
    std::vector<std::vector<Rank>> parts;
    std::vector<bool> seen(neighbours_.size());
    for (Rank first = 0; first < traffic_.ranks(); ++first) {
      if (seen[first]) continue;
      parts.emplace_back();
      for (std::vector<Rank> stack{first}; !stack.empty();) {
        const Rank rank = stack.back();
        stack.pop_back();
        if (seen[rank]) continue;
        seen[rank] = true;
        parts.back().push_back(rank);
        stack.insert(stack.end(), neighbours_[rank].rbegin(), neighbours_[rank].rend());
      }
    }
    return parts;
  }

  /// In each round, ranks swap in pairs. Four ranks that do so are joined like a ring, but are none.
  [[nodiscard]] bool is_exchange() const {
    std::set<std::pair<int, Rank>> senders;
    return std::ranges::all_of(hops_, [&](const Hop& hop) {
      const auto [round, from, to] = hop;
      return hops_.contains({round, to, from}) && senders.insert({round, from}).second;
    });
  }

  [[nodiscard]] std::string length_text(double shares) const {
    if (shares == 0) return "signal";
    return share_bytes_ > 0 ? bytes_text(shares * share_bytes_) : fraction_text(shares);
  }

  [[nodiscard]] std::string lengths_text(const Bundle& bundle) const {
    const std::string longest = length_text(bundle.longest);
    return length_text(bundle.shortest) == longest ? longest : "up to " + longest;
  }

  [[nodiscard]] std::string label_of(const Bundle& bundle) const {
    return (bundle.messages > 1 ? fmt::format("{} x ", bundle.messages) : "") + lengths_text(bundle);
  }

  [[nodiscard]] std::string look_of(Rank rank) const {
    constexpr std::array fills{"#cfe2f3", "#fce5b0", "#d3ebc8", "#e3d3ee", "#f9d3d3", "#c9eeea", "#e6e6e6"};
    const int host = layout_.host_of(rank);
    return fmt::format(R"(label="{}", fillcolor="{}", tooltip="host {}")", rank,
                       fills.at(host % fills.size()), host);
  }

  [[nodiscard]] std::string_view colour_of(Rank from, Rank to) const {
    return layout_.host_of(from) == layout_.host_of(to) ? "gray25" : "firebrick";
  }

  /// Without a root in the call, it is the rank that waits longest before it sends.
  [[nodiscard]] Rank root_of(const std::vector<Rank>& part) const {
    const Operation operation = plain_operation(traffic_.flow(0).role.pattern);
    if (!has_root(operation) && !is_scan(operation))
      return *std::ranges::max_element(part, {}, [&](Rank rank) { return first_send_[rank]; });
    const auto root = std::ranges::find_if(
        part, [&](Rank rank) { return traffic_.flow(rank).role.rank == traffic_.flow(rank).role.root; });
    return root == part.end() ? part.front() : *root;
  }

  void draw_trees(const std::vector<std::vector<Rank>>& parts) {
    line("graph [ranksep=0.35, nodesep=0.35]");
    for (Rank rank = 0; rank < traffic_.ranks(); ++rank) line("{} [{}]", rank, look_of(rank));
    for (const std::vector<Rank>& part : parts) {
      std::vector<std::pair<Rank, Rank>> queue{{root_of(part), -1}};
      for (std::size_t next = 0; next < queue.size(); ++next) {
        const auto [rank, parent] = queue[next];
        if (parent >= 0) draw_branch(parent, rank);
        for (const Rank child : neighbours_[rank]) {
          if (child != parent) queue.emplace_back(child, rank);
        }
      }
    }
  }

  /// Written downwards whichever way its messages go, since that is what puts the parent above.
  void draw_branch(Rank parent, Rank child) {
    const auto down = arrows_.find({parent, child});
    const auto up = arrows_.find({child, parent});
    const std::string below = down == arrows_.end() ? "" : label_of(down->second);
    const std::string above = up == arrows_.end() ? "" : label_of(up->second);
    const bool both = !below.empty() && !above.empty();
    const std::string label =
        both && above != below ? fmt::format("{} up\\n {} down", above, below) : std::max(above, below);
    line("{} -> {} [dir={}, color={}, label=\" {}\"]", parent, child,
         both            ? "both"
         : below.empty() ? "back"
                         : "forward",
         colour_of(parent, child), label);
  }

  void draw_circles(std::vector<std::vector<Rank>> parts, bool is_ring) {
    line("graph [layout=neato]");
    if (is_partial_) {
      const Group all = Group::all(traffic_.ranks(), 0);
      parts = {{all.begin(), all.end()}};
      notes_ += "\\ntoo many arrows: only those from rank 0 are drawn";
      std::erase_if(arrows_, [](const auto& arrow) { return arrow.first.first != 0; });
    }
    std::set<std::string> labels;
    for (const auto& [ends, bundle] : arrows_) labels.insert(label_of(bundle));
    if (labels.size() == 1) notes_ += "\\neach arrow: " + *labels.begin();
    double left = 0;
    for (std::vector<Rank>& part : parts) {
      if (!is_ring) std::ranges::sort(part);
      const double radius = std::max(0.9, 0.16 * double(part.size()));
      for (std::size_t i = 0; i < part.size(); ++i) {
        const double angle = 2 * std::numbers::pi * double(i) / double(part.size());
        line("{} [{}, pos=\"{:.2f},{:.2f}!\"]", part[i], look_of(part[i]),
             left + radius * (1 + std::sin(angle)), radius * std::cos(angle));
      }
      left += 2 * radius + 1;
    }
    for (const auto& [ends, bundle] : arrows_) {
      line("{} -> {} [color={}, {}=\"{}\"]", ends.first, ends.second, colour_of(ends.first, ends.second),
           is_ring && labels.size() > 1 ? "label" : "tooltip", label_of(bundle));
    }
  }

  void draw_columns() {
    constexpr double across = 1.3;
    constexpr double down = -0.5;
    const int rounds = columns_.rbegin()->first;
    line("graph [layout=neato]");
    const auto caption = [&](std::string_view name, std::string_view words, double x, double y) {
      line(R"({} [shape=plain, style="", fixedsize=false, fontsize=10, label="{}", pos="{:.2f},{:.2f}!"])",
           name, words, x, y);
    };
    for (const auto& [round, bundle] : columns_) {
      caption(fmt::format("round{}", round), fmt::format("round {}\\n{}", round, lengths_text(bundle)),
              (round - 0.5) * across, -0.8 * down);
    }
    for (Rank rank = 0; rank < traffic_.ranks(); ++rank) {
      const int host = layout_.host_of(rank);
      if (layout_.hosts() > 1 && (rank == 0 || host != layout_.host_of(rank - 1)))
        caption(fmt::format("host{}", rank), fmt::format("host {}", host), -0.55, rank * down);
      for (int round = 0; round <= rounds; ++round) {
        line("r{}_{} [{}, width=0.33, pos=\"{:.2f},{:.2f}!\"]", rank, round, look_of(rank), round * across,
             rank * down);
        if (round > 0) line("r{0}_{1} -> r{0}_{2} [color=gray80, dir=none]", rank, round - 1, round);
      }
    }
    for (const auto& [round, from, to] : hops_)
      line("r{}_{} -> r{}_{} [color={}]", from, round - 1, to, round, colour_of(from, to));
  }

  const Traffic& traffic_;
  const Layout& layout_;
  double share_bytes_;
  std::map<std::pair<Rank, Rank>, Bundle> arrows_;
  std::map<int, Bundle> columns_;  ///< By round.
  std::set<Hop> hops_;
  std::vector<std::set<Rank>> neighbours_;
  std::vector<int> first_send_;
  bool is_partial_ = false;
  std::string notes_;
  std::string body_;
};

}  // namespace

std::string bytes_text(double bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (; bytes >= 1023.5 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return bytes < 100 ? fmt::format("{:.3g} {}", bytes, units.at(unit))
                     : fmt::format("{:.0f} {}", bytes, units.at(unit));
}

std::vector<std::vector<int>> rounds_of(const Traffic& traffic) {
  std::vector<std::vector<int>> rounds;
  rounds.reserve(traffic.ranks());
  for (Rank rank = 0; rank < traffic.ranks(); ++rank) rounds.emplace_back(traffic.flow(rank).steps.size());
  for (const auto [rank, index] : traffic.in_order()) {
    int& round = rounds[rank][index];
    if (const Flow::Step& step = traffic.flow(rank).steps[index]; step.action == Flow::Action::send) {
      int& receive = rounds[step.peer][traffic.partner(rank, index)];
      receive = std::max(receive, ++round);
    }
    for (const int successor : traffic.successors(rank).of(index))
      rounds[rank][successor] = std::max(rounds[rank][successor], round);
  }
  return rounds;
}

std::string draw(const Traffic& traffic, const Layout& layout, std::string_view title, double share_bytes) {
  return Drawing(traffic, layout, share_bytes).text(title);
}

}  // namespace tutti::core
