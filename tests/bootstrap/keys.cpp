// Who gets into a job: by key, by key file and by user.
#include <sys/stat.h>

#include <set>

#include "base/error.hpp"
#include "base/record.hpp"
#include "bootstrap/user_key.hpp"
#include "doctor/status_query.hpp"
#include "net/crypto.hpp"
#include "support/folder.hpp"
#include "support/surroundings.hpp"

namespace tutti::testing {
namespace {

constexpr uid_t nobody = 65534;

void use_configuration_in(const std::string& folder) {
  setenv("XDG_CONFIG_HOME", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
}

bool gets_in(const core::Credentials& asker, const std::string& address) {
  return cli::query_rank(asker, 0, {address}, std::chrono::seconds(60)).outcome ==
         cli::QueryResult::Outcome::told;
}

TEST(Keys, AStrangerWithNoKeyOrAWrongOneIsRefusedAndTheJobGoesOn) {
  on_hosts(2, [](const TestHosts& hosts) {
    const TemporaryFolder homes;
    // On rank 0's own host a caller goes on over a local socket, and elsewhere over TLS.
    for (const int host : {0, 1}) {
      for (const char* key : {"", "job_key=the-right-one-of-all"}) {
        const Joiner joiner(Way::address, TestHosts::address(0) + ":7000");
        spawn(Ranks::processes, 2, [&](int rank) {
          on_host(hosts, rank * host);
          OwnedComm comm;
          if (rank == 1) {
            use_configuration_in(homes.file("stranger"));
            for (const char* guess : {"", "job_key=wrong"}) {
              EXPECT_ERROR(joiner.join(1, 2, guess, comm), TUTTI_ERROR_SETTING, "another key",
                           "TUTTI_JOB_KEY");
            }
          }
          use_configuration_in(homes.file("shared"));
          MUST(joiner.join(rank, 2, key, comm));
          expect_working(comm.get());
        });
      }
    }
  });
}

TEST(Keys, RankZeroHearsOfARankWithAnotherKeyFile) {
  on_hosts(2, [](const TestHosts& hosts) {
    const TemporaryFolder homes;
    const Joiner joiner(Way::address, TestHosts::address(0) + ":7000");
    const Counter refused;
    spawn(Ranks::processes, 3, [&](int rank) {
      on_host(hosts, rank % 2);
      use_configuration_in(homes.file(rank == 1 ? "b" : "a"));
      if (rank == 2) refused.await(1);
      OwnedComm comm;
      const tutti_status status = joiner.join(rank, 3, rank == 2 ? "timeout=300ms" : "", comm);
      EXPECT_ERROR(status, rank == 1 ? TUTTI_ERROR_SETTING : TUTTI_ERROR_TIMEOUT, "another key",
                   "TUTTI_JOB_KEY");
      EXPECT_THAT(tutti_last_error(),
                  HasSubstr("copy " + homes.file(rank == 1 ? "b" : "a") + "/tutti/job_key"));
      refused.add();
    });
  });
}

TEST(Keys, AKeyThatIsGivenIsRequiredInAStoreAndWithAnId) {
  const TemporaryFolder homes;
  const std::vector<std::array<std::string, 2>> pairs{{"job_key=a", "job_key=b"},
                                                      {"job_key=a", ""},
                                                      {"", "job_key=b"},
                                                      {"require_key=true", "require_key=true"}};
  for (const auto& keys : pairs) {
    for (const Way way : {Way::store, Way::id}) {
      const Joiner joiner(way, "");
      spawn(Ranks::processes, 2, [&](int rank) {
        use_configuration_in(homes.file(rank == 0 ? "a" : "b"));
        OwnedComm comm;
        if (way == Way::store || rank == 1) {
          EXPECT_ERROR(joiner.join(rank, 2, keys.at(rank), comm), TUTTI_ERROR_SETTING, "another key",
                       "TUTTI_JOB_KEY");
        }
        if (way == Way::store) return;
        use_configuration_in(homes.file("a"));
        MUST(joiner.join(rank, 2, keys[0], comm));
      });
    }
  }
}

TEST(Keys, ARankOfAnotherJobWithTheSameKeyFileIsOnlyTurnedAway) {
  const Joiner joiner(Way::address, free_loopback_address());
  spawn(Ranks::processes, 2, [&](int rank) {
    OwnedComm comm;
    if (rank == 1) {
      EXPECT_ERROR(joiner.join(1, 3, "", comm), TUTTI_ERROR_SETTING, "size is 3");
    }
    MUST(joiner.join(rank, 2, "", comm));
  });
}

TEST(Keys, UnderANestedLauncherOnlyTheKeyOfTuttiRunIsLeftOut) {
  const auto joins = [](const char* key) {
    return shell(
        fmt::format("{0} run -n 1 sh -c 'for rank in 0 1; do RANK=$rank WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 "
                    "MASTER_ADDR=localhost "
                    "MASTER_PORT={1} TUTTI_JOB_KEY={2}$rank TUTTI_TIMEOUT=60 {0} bench barrier --calls 1 & "
                    "pids=\"$! $pids\"; done; "
                    "set -- $pids; wait $1 || {{ kill $2; exit 1; }}; wait $2' >/dev/null 2>&1",
                    COMMAND_PATH, getpid(), key));
  };
  EXPECT_FALSE(joins("of-rank-"));
  EXPECT_TRUE(joins("$TUTTI_JOB_KEY"));
}

TEST(Keys, AWriterOfTheStoreWhoLacksTheKeyCannotChangeAnAddress) {
  const Store store;
  spawn(Ranks::processes, 2, [&](int rank) {
    static const tutti_store inner = store.describe();
    tutti_store changing = inner;
    changing.set = [](void* context, const char* key, const void* value, std::size_t bytes) {
      std::string text(static_cast<const char*>(value), bytes);
      if (const std::size_t at = text.find("127.0.0.1:"); at != text.npos) text.replace(at, 9, "127.0.0.2");
      return inner.set(context, key, text.data(), text.size());
    };
    const tutti_config config{sizeof config, "transport=tcp job_key=of-the-user"};
    tutti_comm* comm = nullptr;
    EXPECT_ERROR(tutti_join_store(&changing, rank, 2, &config, &comm), TUTTI_ERROR_SETTING,
                 "rank 1 cannot start");
  });
}

/// All that is in the records of a text, however deep.
void add_fields(const std::string& text, std::vector<std::string>& fields) {
  fields.push_back(text);
  for (const std::string& field : core::unpack(text).value_or(core::Record())) add_fields(field, fields);
}

TEST(Keys, NothingInTheStoreLetsAStrangerIn) {
  for (const char* settings : {"transport=tcp", "job_key=of-the-user"}) {
    const Store store;
    spawn(Ranks::processes, 2, [&](int rank) {
      OwnedComm comm;
      MUST(join_store(store, rank, 2, settings, comm));
      if (rank == 0) {
        const core::Credentials own = own_credentials();
        const std::string address = own_listeners().at(0).text();
        std::vector<std::string> fields;
        for (const std::string& value : store.values()) add_fields(value, fields);
        EXPECT_THAT(fields, ::testing::Contains(own.job));
        for (const std::string& field : std::set(fields.begin(), fields.end())) {
          EXPECT_THAT(field, AllOf(Not(HasSubstr(own.key.substr(0, 16))), Not(HasSubstr("of-the-user"))));
          EXPECT_FALSE(gets_in({own.job, field}, address));
        }
        EXPECT_TRUE(gets_in(own, address));
      }
      expect_working(comm.get());
    });
  }
}

TEST(Keys, AJobWithNoKeyCannotBeEnteredThroughAnotherJobsPort) {
  const std::array<Store, 2> stores;
  spawn(Ranks::processes, 2, [&](int rank) {
    const OwnedComm local = join_in(stores[0], rank, 2);
    const core::Credentials keyless = own_credentials();
    const OwnedComm other = join_in(stores[1], rank, 2, "transport=tcp");
    for (const core::Address& listener : rank == 0 ? own_listeners() : std::vector<core::Address>())
      EXPECT_EQ(gets_in(keyless, listener.text()), listener.is_local());
    expect_working(other.get());
  });
}

TEST(Keys, AnotherUserIsRefusedAtLocalSocketsEvenWithTheKey) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const std::string hub = core::Address::random_local().text();
  spawn(Ranks::processes, 2, [&](int rank) {
    // A rank would not speak to another user's socket, so the stranger calls as one user and checks as the
    // other.
    const auto call_as = [](uid_t user, const std::string& address) {
      EXPECT_EQ(seteuid(user), 0);
      core::Fd socket = call_when_listening(address);
      EXPECT_EQ(seteuid(0), 0);
      return socket;
    };
    if (rank == 1) {
      EXPECT_FALSE(core::receive_exactly(call_as(nobody, hub), 1, core::Deadline(core::forever)));
    }
    OwnedComm comm;
    MUST(join_with(rank_settings(hub, rank, 2), comm));
    for (const uid_t user : rank == 1 ? std::vector<uid_t>{nobody, 0} : std::vector<uid_t>()) {
      const core::RecorderDump own = core::read_recorders(getpid()).at(0);
      core::Handshake visit(call_as(user, own.locations[0].addresses.at(0)));
      visit.ask({own.job, own.key}, 0, core::GreetingKind::query);
      while (visit.listen() == nullptr && !visit.broken()) usleep(1000);
      EXPECT_EQ(visit.broken(), user == nobody);
    }
    expect_working(comm.get());
  });
}

TEST(Keys, RanksOfDifferentUsersTalkOverTcp) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  const Store store;
  const std::string warnings = errors_of([&] {
    spawn(Ranks::processes, 3, [&](int rank) {
      // The build's folder may be closed to that user.
      core::crypto();
      if (rank == 2) {
        ASSERT_EQ(seteuid(nobody), 0);
      }
      const OwnedComm comm = join_in(store, rank, 3);
      EXPECT_EQ(tutti_hosts(comm.get()), 2);
      expect_working(comm.get());
    });
  });
  EXPECT_EQ(occurrences(warnings, "different users"), 1) << warnings;
}

TEST(Keys, AnIdThatIsNeverUsedStopsListening) {
  spawn(Ranks::processes, 1, [](int) {
    const tutti_config config{sizeof config, "interface=lo join_timeout=200ms"};
    tutti_id id{};
    MUST(tutti_make_id(&config, &id));
    const std::string address = std::string(id.bytes).substr(std::string(id.bytes).rfind(' ') + 1);
    const core::Deadline deadline(std::chrono::seconds(60));
    for (std::string attempts;
         core::connect_within(core::Address::resolve(address).front(), deadline, attempts);) {
      ASSERT_FALSE(deadline.passed());
      usleep(20'000);
    }
    tutti_comm* comm = nullptr;
    EXPECT_ERROR(tutti_join_id(&id, 0, 1, nullptr, &comm), TUTTI_ERROR_PEER, "expired");
  });
}

TEST(Keys, AJobOnOneHostLoadsOpenSslOnlyForTcp) {
  const auto loads = [](const std::string& variables) {
    const TemporaryFolder folder;
    EXPECT_TRUE(shell(fmt::format("{0} run -n 2 env LD_DEBUG=files {1} {0} bench barrier --calls 1 >{2} 2>&1",
                                  COMMAND_PATH, variables, folder.file("output"))));
    return content_of(folder.file("output")).find("libtutti_openssl") != std::string::npos;
  };
  EXPECT_FALSE(loads(""));
  EXPECT_FALSE(loads("TUTTI_ADDRESS=" + free_loopback_address()));
  EXPECT_TRUE(loads("TUTTI_TRANSPORT=tcp"));
}

class KeyFile : public ::testing::Test {
 protected:
  /// What reading gives, or else the error.
  [[nodiscard]] std::string read_after(const std::string& content, mode_t mode = 0600) const {
    std::filesystem::create_directories(folder.path() / "tutti");
    std::ofstream(path, std::ios::binary) << content;
    chmod(path.c_str(), mode);
    return read();
  }

  [[nodiscard]] std::string read() const {
    const Shared<std::array<char, 512>> outcome;
    spawn(Ranks::processes, 1, [&](int) {
      use_configuration_in(folder.path());
      try {
        core::read_key_file().secret.copy(outcome->data(), outcome->size() - 1);
      } catch (const core::Error& error) {
        std::string(error.what()).copy(outcome->data(), outcome->size() - 1);
      }
    });
    return outcome->data();
  }

  TemporaryFolder folder;
  std::string path = folder.file("tutti/job_key");
};

TEST_F(KeyFile, RanksThatStartTogetherMakeOneThatOnlyTheUserCanRead) {
  const Joiner joiner(Way::address, free_loopback_address());
  spawn(Ranks::processes, 8, [&](int rank) {
    umask(0);
    use_configuration_in(folder.path());
    OwnedComm comm;
    MUST(joiner.join(rank, 8, "", comm));
  });
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(path).permissions(), perms::owner_read | perms::owner_write);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path() / "tutti"), {}), 1);
  EXPECT_THAT(read(), ::testing::MatchesRegex("[0-9a-f]{64}"));
}

TEST_F(KeyFile, ReadsAlikeHoweverItWasSaved) {
  const std::string key = "Sixteen-letters!";
  for (const std::string& content :
       {key, key + "\n", "\xEF\xBB\xBF" + key + "\r\n\r\n", "  \"" + key + "\" \n"})
    EXPECT_EQ(read_after(content), key);
}

TEST_F(KeyFile, OneThatIsUnfitIsNamedAndKept) {
  const std::string key = "Sixteen-letters!";
  EXPECT_THAT(read_after(key, 0640), AllOf(HasSubstr(path), HasSubstr("chmod 600")));
  for (const std::string& content : {std::string(), key.substr(1), key + "\n" + key}) {
    EXPECT_THAT(read_after(content), AllOf(HasSubstr(path), HasSubstr("one line of at least 16")));
    EXPECT_EQ(content_of(path), content);
  }
  EXPECT_THAT(read_after(std::string(5000, 'k')), HasSubstr("limited to 4 KiB"));
  std::filesystem::remove_all(folder.path() / "tutti");
  std::ofstream(folder.file("tutti")) << "no folder";
  EXPECT_THAT(read(), AllOf(HasSubstr("cannot be made"), HasSubstr("TUTTI_JOB_KEY")));
}

}  // namespace
}  // namespace tutti::testing
