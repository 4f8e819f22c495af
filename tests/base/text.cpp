#include "base/text.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "base/record.hpp"

namespace tutti::core {
namespace {

TEST(Text, SizesAsPeopleTypeThem) {
  for (const char* text : {"65536", "64K", "64k", " 64 KiB ", "64KB", "0.0625M"})
    EXPECT_EQ(parse_size(text), 64 * KiB) << text;
  for (const char* text :
       {"", "K", "-1", "1.5", "64X", "1e3", "nan", "inf", "0x10", "1,000", "99999999999G"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Text, Durations) {
  using namespace std::chrono_literals;
  for (const char* text : {"90", "90s", "1.5 min", "90000MS"}) EXPECT_EQ(parse_duration(text), 90s) << text;
  // "m" could be minutes or milliseconds.
  for (const char* text : {"", "5m", "-1s", "soon"}) EXPECT_EQ(parse_duration(text), std::nullopt) << text;
}

TEST(Text, RanksAreListedAsRuns) {
  EXPECT_EQ(ranks_text(std::vector{2}), "rank 2");
  EXPECT_EQ(ranks_text(std::vector{0, 1, 2, 5, 7, 8}), "ranks 0-2, 5, 7-8");
}

TEST(Text, SuggestsOnlyWhatIsClose) {
  EXPECT_EQ(suggestion("alreduce", operation_names), " (did you mean allreduce?)");
  EXPECT_EQ(suggestion("Bcast", operation_names), " (did you mean broadcast?)");
  EXPECT_EQ(suggestion("shuffle", operation_names), "");
}

TEST(Text, QuotingEscapesControlCharacters) { EXPECT_EQ(in_quotes("a\x1b[2J\n"), "\"a\\x1b[2J\\x0a\""); }

RC_GTEST_PROP(Text, SizesSurviveBeingWritten, (std::uint32_t number, std::uint8_t shift)) {
  const std::uint64_t bytes = std::uint64_t{number} << shift % 21;
  RC_ASSERT(parse_size(size_text(bytes)).value_or(bytes + 1) == bytes);
}

RC_GTEST_PROP(Record, SurvivesPacking, (const Record& fields)) {
  RC_ASSERT(unpack(pack(fields)).value() == fields);
}

TEST(Record, JunkIsRefused) {
  for (const char* text : {"3:ab", "x:", "1:ab", "99999999999999999999:a", "-1:"})
    EXPECT_EQ(unpack(text), std::nullopt) << text;
}

}  // namespace
}  // namespace tutti::core
