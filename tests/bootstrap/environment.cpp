// Joining from, and settings in, the environment. Every rank is a process, so that it has its own.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "support/job.hpp"
#include "support/reference.hpp"

namespace tutti::testing {
namespace {

void set_variable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

class LoopbackSocket {
 public:
  LoopbackSocket() = default;
  LoopbackSocket(const LoopbackSocket&) = delete;
  LoopbackSocket& operator=(const LoopbackSocket&) = delete;
  ~LoopbackSocket() { close(descriptor_); }

  int bind_any_port() {
    socklen_t length = sizeof address_;
    if (bind(descriptor_, address(), length) != 0 || getsockname(descriptor_, address(), &length) != 0) {
      throw std::runtime_error("no loopback port is free");
    }
    return ntohs(address_.sin_port);
  }

  /// Waits until rank 0 listens.
  void connect_to(int port) {
    address_.sin_port = htons(port);
    while (connect(descriptor_, address(), sizeof address_) != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }

  /// The listener may hang up at any point, so the result does not matter.
  void send_junk(std::size_t words) const {
    std::vector<std::uint64_t> junk(words);
    for (std::size_t i = 0; i < words; ++i) junk[i] = mix(i);
    send(descriptor_, junk.data(), words * sizeof junk[0], MSG_NOSIGNAL | MSG_DONTWAIT);
  }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  int descriptor_ = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address_{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
};

class Environment : public ::testing::Test {
 protected:
  tutti_status join(int rank, int size, OwnedComm& comm, const char* settings = "interface=lo") const {
    set_variable("TUTTI_RANK", std::to_string(rank));
    set_variable("TUTTI_SIZE", std::to_string(size));
    set_variable("TUTTI_ADDRESS", address);
    if (!key.empty()) set_variable("TUTTI_JOB_KEY", key);
    const tutti_config config{sizeof config, settings};
    tutti_comm* joined = nullptr;
    const tutti_status status = tutti_join(&config, &joined);
    if (status == TUTTI_SUCCESS) comm.reset(joined);
    return status;
  }

  void take_part(int rank, int size) const {
    OwnedComm comm;
    MUST(join(rank, size, comm));
    EXPECT_EQ(tutti_rank(comm.get()), rank);
    EXPECT_EQ(tutti_size(comm.get()), size);
    expect_working(comm.get());
  }

  int port = LoopbackSocket().bind_any_port();
  std::string address = "127.0.0.1:" + std::to_string(port);
  std::string key = "00112233445566778899aabbccddeeff";
};

TEST_F(Environment, AProcessOnItsOwnIsAJobOfOne) {
  spawn(Ranks::processes, 1, [](int) {
    clearenv();  // NOLINT(concurrency-mt-unsafe)
    const tutti_config config{sizeof config, "interface=lo"};
    tutti_comm* comm = nullptr;
    MUST(tutti_join(&config, &comm));
    EXPECT_EQ(tutti_size(comm), 1);
    expect_working(OwnedComm(comm).get());
  });
}

TEST_F(Environment, JoinsAtAPortTwice) {
  for (int job = 0; job < 2; ++job) spawn(Ranks::processes, 4, [&](int rank) { take_part(rank, 4); });
}

TEST_F(Environment, JoinsAtAnAbstractName) {
  address = "@tutti-test-" + std::to_string(getpid());
  spawn(Ranks::processes, 4, [&](int rank) { take_part(rank, 4); });
}

TEST_F(Environment, JoinsWithoutAKey) {
  key.clear();
  spawn(Ranks::processes, 3, [&](int rank) { take_part(rank, 3); });
}

TEST_F(Environment, AWrongKeyIsNotAdmitted) {
  const Counter refused;
  spawn(Ranks::processes, 3, [&](int process) {
    if (process == 1) refused.await(1);
    if (process < 2) return take_part(process, 2);
    LoopbackSocket().connect_to(port);
    key.back() = '0';
    OwnedComm comm;
    EXPECT_NE(join(1, 2, comm, "interface=lo timeout=2s"), TUTTI_SUCCESS);
    refused.add();
  });
}

TEST_F(Environment, AMissingRankIsNamed) {
  spawn(Ranks::processes, 2, [&](int rank) {
    OwnedComm comm;
    const tutti_status status = join(rank, 3, comm, "interface=lo timeout=2s");
    // Only rank 0 is sure to know who has come.
    if (rank == 0) {
      EXPECT_ERROR(status, TUTTI_ERROR_TIMEOUT, "rank 2");
    }
    EXPECT_NE(status, TUTTI_SUCCESS);
  });
}

TEST_F(Environment, StrangersOnThePortDoNotStopTheJob) {
  spawn(Ranks::processes, 2, [&](int rank) {
    if (rank == 0) return take_part(0, 2);
    LoopbackSocket silent;
    LoopbackSocket terse;
    LoopbackSocket noisy;
    for (LoopbackSocket* stranger : {&silent, &terse, &noisy}) stranger->connect_to(port);
    terse.send_junk(1);
    noisy.send_junk(1024);
    LoopbackSocket().connect_to(port);
    take_part(1, 2);
  });
}

TEST_F(Environment, AnUnknownVariableIsRefused) {
  spawn(Ranks::processes, 1, [&](int) {
    set_variable("TUTTI_ALREDUCE", "ring");
    OwnedComm comm;
    EXPECT_ERROR(join(0, 1, comm), TUTTI_ERROR_SETTING, "TUTTI_ALREDUCE");
  });
}

TEST_F(Environment, BeatsTheProgram) {
  spawn(Ranks::processes, 4, [&](int rank) {
    set_variable("TUTTI_ALLREDUCE", "ring");
    OwnedComm comm;
    MUST(join(rank, 4, comm, "interface=lo allreduce=one_shot"));
    expect_working(comm.get());
    EXPECT_EQ(last_algorithm(comm.get()), "ring");
    int value = 0;
    Call call{.buffers = {&value, &value, 1}};
    call.options.settings = "allreduce=two_shot";
    MUST(call.run(comm.get()));
    EXPECT_EQ(last_algorithm(comm.get()), "ring");
  });
}

}  // namespace
}  // namespace tutti::testing
