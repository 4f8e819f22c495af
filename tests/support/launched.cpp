#include "support/launched.hpp"

#include <cstdlib>

namespace tutti::testing {
namespace {

tutti_comm* join_world(const std::string& settings) {
  const tutti_config config{sizeof config, settings.c_str()};
  tutti_comm* world = nullptr;
  MUST(tutti_join(&config, &world));
  return world;
}

}  // namespace

bool is_launched() { return std::getenv("OVER_MPI") != nullptr; }  // NOLINT(concurrency-mt-unsafe)

void run_launched(const Job& job, const Body& body) {
  static tutti_comm* const apart = join_world("transport=mpi");
  static tutti_comm* const mixed =
      join_world("transport=shm,mpi host=" + std::to_string(tutti_rank(apart) % 3 / 2));
  const bool is_about_memory = job.link == Link::shm || job.settings.starts_with("single_copy");
  if (is_about_memory || job.size > tutti_size(apart)) return;
  const tutti_config config{sizeof config, job.settings.c_str()};
  tutti_comm* part = nullptr;
  MUST(tutti_split(job.link == Link::mixed ? mixed : apart, tutti_rank(apart) < job.size ? 0 : TUTTI_NO_COLOR,
                   0, &config, &part));
  if (part == nullptr) return;
  Member member{part, tutti_rank(part), job.size};
  body(member);
  if (member.comm != nullptr) member.leave();
}

}  // namespace tutti::testing
