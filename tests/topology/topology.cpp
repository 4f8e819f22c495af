#include <gtest/gtest.h>

#include "topology/domains.hpp"
#include "topology/layout.hpp"

namespace tutti::core {
namespace {

TEST(Domains, AreThoseThatHoldAllOfARanksProcessors) {
  const Hardware hardware = load_hardware("package:2 [numa] l3:2 core:2 pu:1");
  const auto domains = [&](const Cpus& cpus) {
    return std::pair(domains_of(hardware, cpus).numa, domains_of(hardware, cpus).cache);
  };
  EXPECT_EQ(domains({0, 1}), std::pair(0, 0));
  EXPECT_EQ(domains({3}), std::pair(0, 2));
  EXPECT_EQ(domains({6}), std::pair(1, 6));
  EXPECT_EQ(domains({5, 6}), std::pair(1, -1));
  EXPECT_EQ(domains({3, 4}), std::pair(-1, -1));
  EXPECT_EQ(domains({99}), std::pair(-1, -1));
  EXPECT_EQ(domains_of(hardware, {5, 6}).socket, 4);
  EXPECT_EQ(domains_of(hardware, {3, 4}).socket, -1);
}

TEST(Layout, EqualLabelsOnTwoHostsAreTwoDomains) {
  const Layout layout(std::vector<Layout::Labels>{{7, 0, 0}, {3, 0, 0}, {7, 1, 0}, {7, 0, 0}});
  EXPECT_EQ(layout.hosts(), 2);
  EXPECT_EQ(layout.domains(Level::cache), 3);
  EXPECT_EQ(layout.domain_of(3, Level::cache), layout.domain_of(0, Level::cache));
  const Layout part = layout.of(std::vector{2, 0});
  EXPECT_EQ(part.hosts(), 1);
  EXPECT_EQ(part.domains(Level::numa), 2);
}

}  // namespace
}  // namespace tutti::core
