// A rendezvous through an allgather of the program's.
#include <algorithm>

#include "base/error.hpp"
#include "bootstrap/exchange.hpp"

namespace tutti::core {
namespace {

class AllgatherExchange final : public Exchange {
 public:
  AllgatherExchange(Allgather allgather, Place place) : Exchange(place), allgather_(std::move(allgather)) {}

  Record gather(const std::string& text) override {
    const std::uint64_t own = text.size();
    std::vector<std::uint64_t> lengths(place().size);
    allgather_(&own, lengths.data(), sizeof own);
    const std::uint64_t longest = std::ranges::max(lengths);
    if (longest > 4 * MiB || lengths[place().rank] != own)
      fail(Status::system, "the exchange does not give each rank's bytes in rank order");

    std::string padded = text;
    padded.resize(longest);
    std::string all(longest * lengths.size(), '\0');
    allgather_(padded.data(), all.data(), longest);
    Record texts;
    for (const std::uint64_t length : lengths) texts.push_back(all.substr(texts.size() * longest, length));
    return texts;
  }

 private:
  Allgather allgather_;
};

}  // namespace

std::unique_ptr<Exchange> meet_by_allgather(Allgather allgather, Place place) {
  return std::make_unique<AllgatherExchange>(std::move(allgather), place);
}

}  // namespace tutti::core
