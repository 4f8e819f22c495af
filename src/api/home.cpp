#include "api/home.hpp"

#include <mutex>

namespace tutti::core {
namespace {

struct Homes {
  std::mutex mutex;
  std::vector<Home*> live;  ///< Oldest first.
};

}  // namespace

Home::Home(std::shared_ptr<Endpoint> own, Site known, Journal fresh, std::string job)
    : endpoint(std::move(own)), site(std::move(known)), journal(std::move(fresh)), job_(std::move(job)) {}

std::shared_ptr<Home> Home::make(std::shared_ptr<Endpoint> endpoint, Site site, const Settings& settings,
                                 Rank rank, std::string job) {
  auto& homes = per_process<Homes>();
  const std::scoped_lock lock(homes.mutex);
  // Ranks that are threads share a job.
  const auto outer = std::ranges::find_if(homes.live, [&](const Home* home) { return home->job_ != job; });
  Journal journal(settings, rank, outer == homes.live.end() ? nullptr : &(*outer)->journal);
  std::shared_ptr<Home> home(
      new Home(std::move(endpoint), std::move(site), std::move(journal), std::move(job)));
  homes.live.push_back(home.get());
  return home;
}

Home::~Home() {
  {
    auto& homes = per_process<Homes>();
    const std::scoped_lock lock(homes.mutex);
    std::erase(homes.live, this);
  }
  journal.finish();
}

void Home::finish_all_at_exit() {
  auto& homes = per_process<Homes>();
  const std::unique_lock lock(homes.mutex, std::try_to_lock);
  for (Home* home : lock ? homes.live : std::vector<Home*>()) {
    if (const auto engine = home->endpoint->lock_at_exit()) home->journal.finish();
  }
}

}  // namespace tutti::core
