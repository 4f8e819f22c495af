// Calls on bytes, which each rank may take for another type.
#include <array>
#include <vector>

#include "support/job.hpp"

namespace tutti::testing {
namespace {

Call on_bytes(tutti_operation operation, const tutti_buffers& buffers, tutti_type content, int rank = 0) {
  Call call{operation, buffers, TUTTI_UINT8, TUTTI_SUM, rank};
  call.options.content = content;
  return call;
}

/// The number of warnings about contents, when each of two processes makes every kind of call twice.
int warnings_for(std::array<tutti_type, 2> contents, Link link) {
  ::testing::internal::CaptureStderr();
  run({.link = link, .ranks = Ranks::processes}, [&](Member& me) {
    const tutti_type content = contents.at(me.rank);
    for (const std::uint64_t bytes : {8, 8, 400'000}) {
      const auto filled = [&](int rank) { return std::vector<char>(bytes, static_cast<char>('a' + rank)); };
      const std::vector<char> own = filled(me.rank);
      std::vector<char> data = own;
      MUST(on_bytes(TUTTI_BROADCAST, {data.data(), data.data(), bytes}, content).run(me.comm));
      EXPECT_TRUE(data == filled(0));

      std::vector<char> both(2 * bytes);
      const std::array counts{bytes, bytes};
      for (const tutti_operation operation : {TUTTI_ALLGATHER, TUTTI_GATHERV}) {
        std::ranges::fill(both, 0);
        const tutti_buffers buffers{own.data(), both.data(), bytes, nullptr, nullptr, counts.data()};
        MUST(on_bytes(operation, buffers, content).run(me.comm));
        if (me.rank == 0) {
          EXPECT_EQ(std::string({both.front(), both.back()}), "ab");
        }
      }
      const tutti_operation side = me.rank == 1 ? TUTTI_SEND : TUTTI_RECEIVE;
      MUST(on_bytes(side, {own.data(), data.data(), bytes}, content, 1 - me.rank).run(me.comm));
      EXPECT_TRUE(data == filled(1 - me.rank));
    }
  });
  const std::string log = ::testing::internal::GetCapturedStderr();
  int warnings = 0;
  for (std::size_t at = 0; (at = log.find("no value is converted", at)) != std::string::npos; ++at)
    ++warnings;
  return warnings;
}

TEST(Contents, EachProcessWarnsOnceOfTwoWideTypes) {
  for (const Link link : {Link::shm, Link::tcp}) {
    EXPECT_EQ(warnings_for({TUTTI_FLOAT32, TUTTI_INT64}, link), 2);
    EXPECT_EQ(warnings_for({TUTTI_FLOAT32, TUTTI_FLOAT32}, link), 0);
    EXPECT_EQ(warnings_for({TUTTI_BOOL, TUTTI_BFLOAT16}, link), 0);
  }
}

TEST(Contents, OtherLengthsAreAMismatchInTheCallersTerms) {
  run({}, [](Member& me) {
    std::array<char, 32> data{};
    const Call call = on_bytes(TUTTI_ALLGATHER, {data.data() + 16 * me.rank, data.data(), 8U << me.rank},
                               me.rank == 0 ? TUTTI_FLOAT32 : TUTTI_INT16);
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_MISMATCH, "2 x float32", "8 x int16");
  });
  run({}, [](Member& me) {
    std::array<char, 8> data{};
    const Call call = me.rank == 0 ? on_bytes(TUTTI_SEND, {data.data(), nullptr, 6}, TUTTI_INT16, 1)
                                   : on_bytes(TUTTI_RECEIVE, {nullptr, data.data(), 8}, TUTTI_FLOAT32, 0);
    EXPECT_ERROR(now_or_next(call.run(me.comm), me.comm), TUTTI_ERROR_MISMATCH, "3 x int16", "2 x float32");
  });
}

TEST(Contents, ApplyOnlyToBytesThatAreMoved) {
  run({.size = 1}, [](Member& me) {
    int value = 0;
    Call call = on_bytes(TUTTI_ALLREDUCE, {&value, &value, 1}, TUTTI_INT32);
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_ARGUMENT, "content");
    call.operation = TUTTI_BROADCAST;
    call.type = TUTTI_INT32;
    EXPECT_ERROR(call.run(me.comm), TUTTI_ERROR_ARGUMENT, "content");
  });
}

}  // namespace
}  // namespace tutti::testing
