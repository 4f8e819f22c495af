// Callers that are no rank of the job, at its hub and at a rank's own listeners.
#include <cstring>

#include "bootstrap/blocking_io.hpp"
#include "support/sample.hpp"
#include "support/surroundings.hpp"
#include "transport/connect/handshake.hpp"

namespace tutti::testing {
namespace {

using core::Address;
using core::Deadline;
using core::Fd;

/// Only turns a hang into a failure.
Deadline long_enough() { return Deadline(std::chrono::seconds(60)); }

std::string letter_of(const core::Record& fields) {
  return fmt::format("{:010}{}", core::pack(fields).size(), core::pack(fields));
}

/// Each is enough for a verdict.
std::vector<std::string> nonsense() {
  std::string noise;
  for (std::uint64_t i = 0; i < 5000; ++i) noise += static_cast<char>(mix(i));
  const std::string version(core::protocol_name);
  std::vector<std::string> texts{
      noise,
      "GET / HTTP/1.1\r\n\r\n",
      "9999999999",
      "0000000000",
      "000000002018446744073709551615:",
      letter_of({"tutti-0", "a-secret-of-the-job", "1", "2", "1000", "token"}),
      letter_of({version, "guess", "1", "2", "1000", "token"}),
      letter_of({version, "a-secret-of-the-job", "1", "99999999999", "1000", "token"}),
      letter_of({version, "a-secret-of-the-job", "-1", "2", "1000", "token"})};
  for (const int from : {1, -1, INT32_MAX}) {
    core::Greeting greeting{.from = from};
    version.copy(greeting.protocol.data(), greeting.protocol.size());
    texts.emplace_back(reinterpret_cast<const char*>(&greeting), sizeof greeting);
  }
  for (std::string& text : texts) text.resize(std::max(text.size(), sizeof(core::Greeting)), ' ');
  return texts;
}

constexpr int few_descriptors = 48;

/// The result holds the silent ones: more than the listener's process could take.
std::vector<Fd> pester(const std::string& address) {
  for (const std::string& text : nonsense()) {
    const Fd socket = call_when_listening(address);
    core::send_all(socket, text, long_enough());
    EXPECT_TRUE(is_dropped(socket));
  }
  for (int i = 0; i < 100; ++i) call_when_listening(address);
  std::vector<Fd> silent;
  for (int i = 0; i < few_descriptors; ++i) {
    silent.push_back(call_when_listening(address));
    if (i % 2 == 0) core::send_all(silent.back(), "00", long_enough());
  }
  return silent;
}

void crowd_the_hub(const std::string& address) {
  spawn(Ranks::processes, 2, [&](int rank) {
    if (rank == 0) set_limit(RLIMIT_NOFILE, few_descriptors);
    const std::vector<Fd> crowd = rank == 0 ? std::vector<Fd>() : pester(address);
    OwnedComm comm;
    MUST(join_with(rank_settings(address, rank, 2), comm));
    expect_working(comm.get());
  });
}

/// Rank 1 is told where rank 0 listens, and does something there before their first connection.
void at_listener(Link link, const std::function<std::vector<Fd>(const std::string&)>& visit) {
  const Shared<std::array<char, 128>> address;
  const Counter steps;
  run({2, link, Ranks::processes}, [&](Member& me) {
    int value = 0;
    if (me.rank == 0) {
      own_listeners().at(0).text().copy(address->data(), address->size() - 1);
      set_limit(RLIMIT_NOFILE, few_descriptors);
      steps.add();
      steps.await(2);
      MUST(receive_call(&value, 1, 1, 0).run(me.comm));
    } else {
      steps.await(1);
      const std::vector<Fd> crowd = visit(address->data());
      MUST(send_call(&value, 1, 0, 0).run(me.comm));
      steps.add();
    }
    expect_working(me.comm);
    EXPECT_EQ(has_segment(), link == Link::shm);
  });
}

TEST(Strangers, JunkAndSilentCrowdsKeepNoRankOut) {
  // Each takes seconds, so they run side by side.
  const std::string errors = errors_of([] {
    spawn(Ranks::processes, 4, [](int way) {
      if (way < 2) return at_listener(way == 0 ? Link::shm : Link::tcp, pester);
      crowd_the_hub(way == 2 ? free_loopback_address() : Address::random_local().text());
    });
  });
  EXPECT_EQ(errors, "");
}

TEST(Strangers, ALoneSilentOneIsDropped) {
  if (!full_run()) GTEST_SKIP() << "takes 10 s; set FULL_TESTS=1";
  const auto outstay = [](const std::string& address) {
    EXPECT_TRUE(is_dropped(call_when_listening(address)));
    return std::vector<Fd>();
  };
  const std::string hub = free_loopback_address();
  spawn(Ranks::processes, 3, [&](int process) {
    if (process == 2) return at_listener(Link::tcp, outstay);
    if (process == 1) outstay(hub);
    OwnedComm comm;
    MUST(join_with(rank_settings(hub, process, 2) + "log_level=error", comm));
  });
}

TEST(Strangers, ASecondJobOnThePortIsToldWhyAndTheFirstGoesOn) {
  const std::string address = free_loopback_address();
  spawn(Ranks::processes, 2, [&](int rank) {
    OwnedComm comm;
    if (rank == 1) {
      call_when_listening(address);
      EXPECT_ERROR(join_with(rank_settings(address, 0, 2) + "job_key=other", comm), TUTTI_ERROR_SYSTEM,
                   "another job");
      EXPECT_ERROR(join_with(rank_settings(address, 1, 2) + "job_key=other", comm), TUTTI_ERROR_SETTING,
                   "another key");
    }
    MUST(join_with(rank_settings(address, rank, 2), comm));
    expect_working(comm.get());
  });
}

TEST(Strangers, AnotherVersionIsToldSoAndNamedIfARankStaysMissing) {
  const std::string address = Address::random_local().text();
  spawn(Ranks::processes, 2, [&](int rank) {
    OwnedComm comm;
    if (rank == 0) {
      const tutti_status status = join_with(rank_settings(address, 0, 3), comm);
      EXPECT_ERROR(status, TUTTI_ERROR_TIMEOUT, "did not join", "another version");
      return;
    }
    const Fd socket = call_when_listening(address);
    core::send_all(socket, letter_of({"tutti-0", "a-secret-of-the-job", "2", "3"}), long_enough());
    std::string heard;
    while (const auto letter = core::receive_exactly(socket, 1, long_enough())) heard += *letter;
    EXPECT_THAT(heard, HasSubstr("another version"));
    // The least patient rank ends the wait for all.
    EXPECT_ERROR(join_with(rank_settings(address, 1, 3) + "timeout=300ms", comm), TUTTI_ERROR_TIMEOUT);
  });
}

TEST(Strangers, AServerThatIsNoHubIsNamedAndItsLengthsAreNotBelieved) {
  const std::string opening = letter_of({std::string(core::protocol_name), "", ""});
  for (const std::string& reply :
       {std::string("SSH-2.0-OpenSSH\r\n"), std::string("0999999999"), opening + "0999999999"}) {
    const Fd listener =
        core::listen_on(reply.starts_with(opening) ? Address::random_local() : Address::loopback());
    const std::string address = Address::bound_to(listener).text();
    spawn(Ranks::threads, 2, [&, gave_up = Counter()](int thread) {
      if (thread == 1) {
        OwnedComm comm;
        EXPECT_ERROR(join_with(rank_settings(address, 1, 2) + "timeout=50ms", comm), TUTTI_ERROR_TIMEOUT,
                     address, "no answer from tutti");
        return gave_up.add();
      }
      while (gave_up.value() == 0) {
        const Fd client = core::accept_from(listener);
        EXPECT_TRUE(!client || (core::send_all(client, reply, long_enough()) && is_dropped(client)));
        usleep(1000);
      }
    });
  }
}

}  // namespace
}  // namespace tutti::testing
