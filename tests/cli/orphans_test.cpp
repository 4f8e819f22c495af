// Every process here inherits the script's output, so `finish` returns only if none is left.
#include <gmock/gmock.h>

#include <csignal>

#include "cli/shell.hpp"

namespace tutti::testing {
namespace {

using ::testing::HasSubstr;

/// Each rank says its parent, and has a child and a grandchild that has left the session. All ignore SIGTERM.
constexpr const char* stubborn_job = R"(trap '' TERM; exec tutti run -n 2 sh -c '
    sleep 300 & (setsid sh -c "echo $PPID ready; exec sleep 300" &); wait')";

TEST(Orphans, NoneAfterAFailure) {
  EXPECT_EQ(run("tutti run -n 2 sh -c 'sleep 300 & (setsid sleep 300 &); exit 3'").status, 3);
}

TEST(Orphans, MayOutliveTheLauncherAfterSuccess) {
  for (const std::string detach : {"setsid", ""}) {
    const Result result = run("export LAUNCHER=$$; exec tutti run -n 2 sh -c '" + detach + R"( sh -c "
        while grep -qs \"^State:.[^Z]\" /proc/$LAUNCHER/status; do sleep 0.05; done; echo saved" &')");
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.output, "saved\nsaved\n");
  }
}

TEST(Orphans, KeepTheirLabelsAfterSuccess) {
  EXPECT_EQ(run("tutti run -n 1 --label sh -c '(sleep 0.8; echo saved) &'").output, "[0] saved\n");
}

TEST(Orphans, NoneAfterTheLauncherIsKilled) {
  Shell shell(stubborn_job);
  shell.await("ready", 2);
  kill(shell.process(), SIGKILL);
  EXPECT_EQ(shell.finish().status, -SIGKILL);
}

TEST(Orphans, NoneAfterTheProcessGroupIsKilled) {
  Shell shell(stubborn_job);
  const pid_t supervisor = std::stoi(shell.await("ready", 2));
  // It leaves the group just after starting the last rank.
  while (getpgid(supervisor) == shell.process()) usleep(1000);
  kill(-shell.process(), SIGKILL);
  EXPECT_EQ(shell.finish().status, -SIGKILL);
}

TEST(Orphans, NoneAfterTheSupervisorIsKilled) {
  Shell shell(stubborn_job);
  kill(std::stoi(shell.await("ready", 2)), SIGKILL);
  const Result result = shell.finish();
  EXPECT_EQ(result.status, 128 + SIGKILL);
  EXPECT_THAT(result.errors, HasSubstr("keeper died of signal 9"));
}

TEST(Orphans, AStoppedProcessOfTheCallersIsNotHungUpOn) {
  EXPECT_EQ(run(R"(sleep 300 & kill -STOP $!; until grep -qs '^State:.T' /proc/$!/status; do sleep 0.01; done
      tutti run -n 2 sleep 0.2; grep State /proc/$!/status; kill -KILL $!)")
                .output,
            "State:\tT (stopped)\n");
}

TEST(Orphans, TheCallersOwnChildrenAreSpared) {
  EXPECT_EQ(run("exec tutti run -n 1 sh -c 'echo a; kill -KILL $PPID' > >(cat; echo spared)").output,
            "a\nspared\n");
}

}  // namespace
}  // namespace tutti::testing
