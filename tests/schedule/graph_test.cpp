#include "schedule/graph.hpp"

#include <gmock/gmock.h>

#include "schedule/traffics.hpp"

namespace tutti::core {
namespace {

using enum Pattern;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::string drawn(const FlowSpec& spec, int ranks, double share_bytes = 0, std::string_view title = "") {
  const Layout layout = Layout::even(ranks, 2);
  return draw(spec.traffic(layout), layout, title, share_bytes);
}

TEST(Graph, ARingIsACircle) {
  const FlowSpec ring = spec_of(allreduce, "ring");
  EXPECT_THAT(drawn(ring, 4), AllOf(HasSubstr("0.90,0.90!"), HasSubstr("1.80,0.00!"),
                                    HasSubstr("0.90,-0.90!"), HasSubstr("each arrow: 6 x 1/4"),
                                    HasSubstr("0 -> 1 [color=gray25"), HasSubstr("3 -> 0 [color=firebrick")));
  EXPECT_THAT(drawn(ring, 3, 3 * KiB), HasSubstr("each arrow: 4 x 1 KiB"));
}

TEST(Graph, ATreeHangsFromItsRootWhicheverWayTheDataGoes) {
  FlowSpec down = spec_of(broadcast, "binomial");
  FlowSpec up = spec_of(reduce, "binomial");
  down.root = up.root = 3;
  EXPECT_THAT(drawn(down, 8), AllOf(HasSubstr("3 -> 7 [dir=forward"), Not(HasSubstr("-> 3 "))));
  EXPECT_THAT(drawn(up, 8), AllOf(HasSubstr("3 -> 7 [dir=back"), Not(HasSubstr("-> 3 "))));
  EXPECT_THAT(drawn(spec_of(allreduce, "linear"), 5), HasSubstr("0 -> 4 [dir=both"));
}

TEST(Graph, AButterflyHasAColumnForEachRound) {
  const FlowSpec butterfly = spec_of(allreduce, "recursive_doubling");
  EXPECT_THAT(drawn(butterfly, 8),
              AllOf(HasSubstr("r0_0 -> r1_1"), HasSubstr("r0_1 -> r2_2"), HasSubstr("r0_2 -> r4_3"),
                    Not(HasSubstr("round 4")), HasSubstr("label=\"host 3\"")));
  EXPECT_THAT(drawn(butterfly, 4), HasSubstr("round 2"));
}

TEST(Graph, SaysWhatItLeavesOut) {
  EXPECT_THAT(drawn(spec_of(alltoall, "linear"), 100),
              AllOf(HasSubstr("too many arrows"), HasSubstr("0 -> 99 "), Not(HasSubstr(" 1 -> "))));
}

TEST(Graph, ATitleStaysText) {
  EXPECT_THAT(drawn(spec_of(barrier, "linear"), 1, 1, "a\"]; \\N &lt;\n\\"),
              HasSubstr(R"(label="a\"]; \\N &amp;lt; \\",)"));
}

}  // namespace
}  // namespace tutti::core
