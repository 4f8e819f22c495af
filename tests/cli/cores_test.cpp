#include "topology/cores.hpp"

#include <gmock/gmock.h>
#include <sched.h>

#include <fstream>
#include <thread>

#include "cli/shell.hpp"

namespace tutti::testing {
namespace {

constexpr const char* version2_mount = "42 36 0:38 / /cg rw,relatime shared:9 - cgroup2 cgroup2 rw\n";

std::optional<double> quota_of(std::initializer_list<std::pair<const char*, const char*>> files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  return core::cpu_quota(root.path());
}

TEST(Cores, AffinityIsTheCallingThreads) {
  const int last = core::allowed_cpus().back();
  std::jthread([&] {
    cpu_set_t mask{};
    CPU_SET(last, &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(core::allowed_cpus(), core::Cpus{last});
  });
}

TEST(Cores, TheTightestAncestorSetsTheQuota) {
  EXPECT_EQ(quota_of({{"proc/self/cgroup", "0::/a/b/c\n"},
                      {"proc/self/mountinfo", version2_mount},
                      {"cg/a/cpu.max", "150000 100000\n"},
                      {"cg/a/b/cpu.max", "400000 100000\n"},
                      {"cg/a/b/c/cpu.max", "max 100000\n"},
                      {"cg/other/cpu.max", "1000 100000\n"}}),
            1.5);
}

TEST(Cores, AContainerMountsItsOwnVersion1Group) {
  EXPECT_EQ(quota_of({{"proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/1/job\n"},
                      {"proc/self/mountinfo", "37 36 0:33 /docker/1 /cg rw - cgroup cgroup rw,cpu,cpuacct\n"},
                      {"cg/cpu.cfs_quota_us", "-1\n"},
                      {"cg/cpu.cfs_period_us", "100000\n"},
                      {"cg/job/cpu.cfs_quota_us", "50000\n"},
                      {"cg/job/cpu.cfs_period_us", "100000\n"}}),
            0.5);
}

TEST(Cores, MissingOrUnlimitedGroupsGiveNoQuota) {
  EXPECT_EQ(quota_of({}), std::nullopt);
  EXPECT_EQ(quota_of({{"proc/self/cgroup", "0::/\n"},
                      {"proc/self/mountinfo", version2_mount},
                      {"cg/cpu.max", "max 100000\n"}}),
            std::nullopt);
}

}  // namespace
}  // namespace tutti::testing
