// Pictures of a traffic, in Graphviz's DOT language.
#pragma once

#include <string>
#include <string_view>

#include "schedule/traffic.hpp"

namespace tutti::core {

/// Picks the drawing from who talks to whom: a tree with its root on top, a ring as a circle, other traffic
/// with its rounds as columns, or as a circle where those would be too many. Plain `dot` lays out each.
/// With `share_bytes` zero, lengths are given in fractions of a share.
std::string draw(const Traffic& traffic, const Layout& layout, std::string_view title, double share_bytes);

/// "1.33 MiB": three digits or so.
std::string bytes_text(double bytes);

/// For each rank and step, the longest chain of messages that leads to it, with a send's own.
std::vector<std::vector<int>> rounds_of(const Traffic& traffic);

}  // namespace tutti::core
