#include "algorithms/lanes.hpp"

#include <algorithm>

namespace tutti::core {

namespace {

std::vector<Group> domains_in(const Group& g, const Layout& layout, Level level) {
  std::vector<int> numbers(layout.domains(level), -1);
  std::vector<std::vector<Rank>> members;
  for (const Rank rank : g) {
    int& number = numbers[layout.domain_of(rank, level)];
    if (number < 0) {
      number = static_cast<int>(members.size());
      members.emplace_back();
    }
    members[number].push_back(rank);
  }
  std::vector<Group> domains;
  domains.reserve(members.size());
  for (std::vector<Rank>& domain : members) domains.emplace_back(std::move(domain), g.self());
  return domains;
}

}  // namespace

Lanes::Lanes(const Group& g, const Layout& layout, Level level)
    : Lanes(domains_in(g, layout, level), layout.ranks()) {}

Lanes::Lanes(std::vector<Group> domains, int ranks)
    : self_(domains.front().self()), domains_(std::move(domains)), places_(ranks) {
  for (int number = 0; number < std::ssize(domains_); ++number) {
    const Group& domain = domains_[number];
    for (int index = 0; index < domain.size(); ++index) places_[domain.at(index)] = {number, index};
    count_ = std::max(count_, domain.size());
  }
}

Lanes Lanes::within_host(const Group& g, const Layout& layout) {
  for (const Level level : {Level::socket, Level::numa}) {
    if (Lanes lanes(g, layout, level); lanes.divides()) return lanes;
  }
  return {g, layout, Level::cache};
}

bool Lanes::even() const {
  return std::ranges::all_of(domains_, [&](const Group& domain) { return domain.size() == count_; });
}

Group Lanes::lane(int lane) const {
  std::vector<Rank> carriers;
  carriers.reserve(domains_.size());
  for (const Group& domain : domains_) carriers.push_back(carrier(domain, lane));
  return {std::move(carriers), self_};
}

int Lanes::lane_of(Rank rank) const {
  const int size = domain_of(rank).size();
  return (places_[rank].index * count_ + size - 1) / size;
}

std::vector<int> Lanes::carried_by(Rank rank) const {
  std::vector<int> lanes;
  for (int lane = lane_of(rank); lane < count_ && carrier(domain_of(rank), lane) == rank; ++lane)
    lanes.push_back(lane);
  return lanes;
}

Group Lanes::served_by(Rank rank) const {
  std::vector<Rank> served;
  for (const int lane : carried_by(rank)) {
    for (const Group& domain : domains_) {
      if (lane_of(carrier(domain, lane)) == lane) served.push_back(carrier(domain, lane));
    }
  }
  return {std::move(served), self_};
}

Blocks Lanes::parts(const Block& data) const {
  return Blocks([this, data](Rank rank) {
    Block parts;
    for (const int lane : carried_by(rank)) parts += data.part(lane, count_);
    return parts;
  });
}

Blocks Lanes::served(const Blocks& data) const {
  return Blocks([this, data](Rank rank) { return data.of(served_by(rank)); });
}

Blocks Lanes::on(int lane, const Blocks& data) const {
  return Blocks([this, lane, data](Rank rank) { return lane_of(rank) == lane ? data.of(rank) : Block(); });
}

}  // namespace tutti::core
