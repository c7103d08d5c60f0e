// What a command sees of `run`, and what `ps` then says of it.
#include "machine.hpp"
#include "os/files.hpp"
#include "os/text.hpp"

namespace {

using Running = Machine;

TEST_F(Running, OutputAndExitCodeAreTheCommandsOwn) {
  const Outcome outcome = call({"run", "--", "sh", "-c", "echo out; echo err >&2; exit 7"});
  EXPECT_EQ(outcome.code, 7);
  EXPECT_EQ(outcome.out, "out\n");
  EXPECT_EQ(outcome.err, "err\n");
  EXPECT_EQ(job("sh")["state"], "failed");
  EXPECT_EQ(job("sh")["exit_code"], "7");
  EXPECT_EQ(job("sh")["attached"], "false");
  EXPECT_FALSE(report({"ps"}).has("/jobs/0/id"));
  EXPECT_EQ(call({"run", "sh", "-c", "kill -KILL $$"}).code, 128 + SIGKILL);
}

TEST_F(Running, ArgumentsArriveUntouched) {
  const Outcome outcome = call({"run", "--", "printf", "<%s>", "", "[a,b]", "--sms", "--", "\xff", "$HOME *"});
  EXPECT_EQ(outcome.out, "<><[a,b]><--sms><--><\xff><$HOME *>");
}

TEST_F(Running, NameStaysText) {
  ASSERT_EQ(call({"run", "--name", "\x1b[2J\n'\xff", "--", "true"}).code, 0);
  EXPECT_THAT(call({"ps", "--all"}).out, HasSubstr("\\x1b[2J\\x0a'"));
  EXPECT_THAT(call({"explain", "1"}).out, Not(HasSubstr("\x1b")));
  EXPECT_EQ(report({"ps", "--all"})["/jobs/0/name"], "\x1b[2J\n'\uFFFD");
}

TEST_F(Running, EnvironmentLeadsToTheJobAndKeepsTheUsersOwn) {
  environment_["LD_PRELOAD"] += " libm.so.6";
  environment_["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = "10";
  const std::string seen = call({"run", "env"}).out;
  EXPECT_THAT(seen, HasSubstr("libm.so.6:" BUILD_FOLDER "/lib/libcotenant_preload.so\n"));
  EXPECT_THAT(seen, HasSubstr("CUDA_VISIBLE_DEVICES=0\n"));
  EXPECT_THAT(seen, HasSubstr("COTENANT_JOB_GPUS=" + job("env")["gpu"] + "\n"));
  EXPECT_THAT(seen, HasSubstr("CUDA_DEVICE_MAX_CONNECTIONS=8\n"));
  EXPECT_THAT(seen, HasSubstr("CUDA_DEVICE_MAX_COPY_CONNECTIONS=4\n"));
  EXPECT_THAT(seen, Not(HasSubstr("PERCENTAGE")));

  environment_["CUDA_DEVICE_MAX_CONNECTIONS"] = "1";
  EXPECT_THAT(call({"run", "env"}).out,
              AllOf(HasSubstr("CUDA_DEVICE_MAX_CONNECTIONS=1\n"), Not(HasSubstr("COPY_CONN"))));
}

TEST_F(Running, CommandInheritsTheSameFilesAsWhenRunDirectly) {
  const auto files = [&](const std::string& runner) {
    return spawn({"sh", "-c", "exec 7</dev/null; " + runner + " ls /proc/self/fd"}).wait().out;
  };
  EXPECT_THAT(files(""), HasSubstr("7\n"));
  EXPECT_EQ(files(kCotenant + " run --"), files(""));
}

TEST_F(Running, PsShowsAnAttachedJobOnTheMpsServer) {
  const Workload& workload = run_job("train");
  ASSERT_TRUE(eventually([&] { return job("train")["busy"] == "true"; }));
  const Report row = job("train");
  EXPECT_EQ(row["state"], "running");
  EXPECT_EQ(row["exit_code"], "null");
  EXPECT_EQ(row.number("pid"), workload.controls.pid);
  EXPECT_EQ(row["sms"], "132");
  EXPECT_EQ(row["attached"], "true");
  EXPECT_EQ(row["user"] + "\n", spawn({"id", "-un"}).wait().out);
  EXPECT_GE(row.number("memory_bytes"), 1 << 20);
  EXPECT_THAT(emulator("clients"), HasSubstr(row["pid"] + " 0 mps"));

  EXPECT_EQ(workload.finish(), 0);
  EXPECT_THAT(workload.run->err(), IsEmpty());
  EXPECT_EQ(job("train")["state"], "done");
  EXPECT_EQ(job("train").number("launches"), workload.controls.launched);
}

TEST_F(Running, ChildrenShareOneJob) {
  const Workload& first = prepare("first");
  const Workload& second = prepare("second");
  Command& run =
      start({"run", "--sms", "32", "--", "sh", "-c", first.shell_command() + " & exec " + second.shell_command()});
  EXPECT_TRUE(first.comes_to_run_on(32));
  EXPECT_TRUE(second.comes_to_run_on(32));
  first.controls.quit = true;
  ASSERT_TRUE(eventually([&] { return !first.alive(); }));
  EXPECT_EQ(job("sh")["attached"], "true");

  second.controls.quit = true;
  EXPECT_EQ(run.wait().code, 0);
  EXPECT_EQ(job("sh").number("launches"), first.controls.launched + second.controls.launched);
}

TEST_F(Running, ChildWithAnEmptiedEnvironmentIsFlaggedOnce) {
  const Workload& attached = prepare("attached");
  const Workload& escaped = prepare("escaped");
  Command& run = start(
      {"run", "--", "sh", "-c",
       attached.shell_command() + " & env -i EMULATED_STATE=$EMULATED_STATE " + escaped.shell_command() + "; wait"});
  ASSERT_TRUE(attached.makes_progress());
  ASSERT_TRUE(eventually([&] { return job("sh")["escapes/0"] == "not_preloaded"; }));
  EXPECT_EQ(job("sh")["attached"], "false");

  attached.controls.quit = escaped.controls.quit = true;
  const auto lines = cotenant::split(run.wait().err, "\n");
  ASSERT_EQ(lines.size(), 1);
  EXPECT_THAT(lines[0], HasSubstr(std::to_string(escaped.controls.pid) + " (system_workload) uses CUDA outside"));
}

TEST_F(Running, JobOutlivesAKilledRun) {
  const Workload& workload = run_job("orphan", {"--sms", "32"});
  kill(workload.run->pid(), SIGKILL);
  workload.run->wait();
  EXPECT_EQ(call({"resize", "orphan", "--sms", "64"}).code, 0);
  EXPECT_TRUE(workload.comes_to_run_on(64));

  workload.controls.quit = true;
  EXPECT_TRUE(reaches("orphan", "failed"));
  EXPECT_EQ(job("orphan")["exit_code"], "null");
}

TEST_F(Running, ProcessLeftBehindIsPartOfTheJobEvenIfItStartsCudaLater) {
  const Workload& late = prepare("late");
  const std::string script = "(until [ -e go ]; do sleep 0.02; done; exec " + late.shell_command() + ") &";
  ASSERT_EQ(call({"run", "--sms", "24", "--", "sh", "-c", script}).code, 0);
  EXPECT_EQ(job("sh")["state"], "done");

  cotenant::replace_file(folder_ / "go", "");
  EXPECT_TRUE(late.comes_to_run_on(24));
  EXPECT_TRUE(reaches("sh", "running"));
  late.controls.quit = true;
  EXPECT_TRUE(reaches("sh", "done"));
}

}  // namespace
