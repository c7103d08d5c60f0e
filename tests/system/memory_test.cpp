// Quotas, swapping and waiting for room, through the real daemon.
#include <fstream>
#include <random>
#include <thread>

#include "machine.hpp"

namespace {

class Memory : public Machine {
 protected:
  static constexpr int kOutOfMemory = 2;
  static constexpr double kMebibyte = 1 << 20;
  static constexpr const char* kPuppet = BUILD_FOLDER "/bin/preload_tests_puppet";

  // The steps are those of tests/preload/libraries/puppet.cpp.
  static Words scripted(Words arguments, const std::string& name, const Words& steps) {
    arguments.insert(arguments.end(), {"--name", name, "--", kPuppet, "start"});
    arguments.insert(arguments.end(), steps.begin(), steps.end());
    return arguments;
  }

  [[nodiscard]] std::string until(const std::string& event) const { return "until " + (folder_ / event).string(); }
  [[nodiscard]] std::string rest(const std::string& event) const { return "rest " + (folder_ / event).string(); }
  void announce(const std::string& event) const { std::ofstream(folder_ / event).close(); }

  bool comes_to_show(const std::string& name, const std::string& field, double mebibytes) {
    return eventually([&] { return job(name)[field] == std::to_string(static_cast<long>(mebibytes * kMebibyte)); });
  }

  // It has data in 160 MiB of its 50,000.
  Command& start_holder(const Words& then, Words options = {}) {
    Words steps{"allocate 25000", "write 40", "allocate 25000", "write 40"};
    steps.insert(steps.end(), then.begin(), then.end());
    options.insert(options.begin(), "run");
    Command& holder = start(scripted(options, "holder", steps));
    EXPECT_TRUE(comes_to_show("holder", "memory_bytes", 50000));
    return holder;
  }

  Command& start_rival(const Words& then = {}, const Words& options = {"run"}) {
    Words steps{"allocate 40000", "write 40"};
    steps.insert(steps.end(), then.begin(), then.end());
    return start(scripted(options, "rival", steps));
  }

  double figure(const std::string& name, const std::string& field) { return std::stod(job(name)[field]); }
  bool comes_to_move(const std::string& name) {
    const double before = figure(name, "moved_bytes");
    return eventually([&] { return figure(name, "moved_bytes") > before; });
  }
};

TEST_F(Memory, AQuotaRefusesWhatIsBeyondItAndThePeakIsKept) {
  EXPECT_EQ(call(scripted({"run", "--memory", "1GiB"}, "greedy", {"allocate 1024", "free", "allocate 1025"})).code,
            kOutOfMemory);
  EXPECT_TRUE(comes_to_show("greedy", "peak_memory_bytes", 1024));
}

TEST_F(Memory, APeakShowsAtOnce) {
  const std::string script = R"("$0" start "allocate 1024" && : > "$1" && exec "$0" start "$2")";
  const std::filesystem::path freed = folder_ / "freed";
  Command& run = start({"run", "--name", "brief", "--", "sh", "-c", script, kPuppet, freed.string(), until("seen")});
  EXPECT_TRUE(eventually([&] { return std::filesystem::exists(freed); }));
  EXPECT_EQ(job("brief")["peak_memory_bytes"], std::to_string(1 << 30));
  announce("seen");
  EXPECT_EQ(run.wait().code, 0);
}

TEST_F(Memory, LikeJobsThatGrowTogetherAndThenEachNeedMostOfTheCardAllFinish) {
  const Words names{"a", "b", "c", "d"};
  Words steps{"allocate 250", rest("started"), "allocate 250", "allocate 250", "allocate 250"};
  // The last fits only once the others' memory has moved.
  steps.insert(steps.end(), {"write 4", rest("together"), "allocate 76000", "write 4", "check"});
  for (const std::string& name : names) ASSERT_EQ(call(scripted({"submit"}, name, steps)).code, 0);
  for (const std::string& name : names) ASSERT_TRUE(comes_to_show(name, "memory_bytes", 250)) << name;
  announce("started");
  for (const std::string& name : names) ASSERT_TRUE(comes_to_show(name, "memory_bytes", 1000)) << name;
  announce("together");
  for (const std::string& name : names) EXPECT_EQ(call({"wait", name}).code, 0) << call({"logs", name}).out;
  EXPECT_TRUE(std::ranges::any_of(names, [&](const std::string& name) { return figure(name, "moved_bytes") > 0; }));
}

TEST_F(Memory, AQuotaCanBeRaisedWhileTheJobRuns) {
  Command& run =
      start(scripted({"run", "--memory", "1GiB"}, "growing", {"allocate 1024", until("raised"), "allocate 1024"}));
  EXPECT_TRUE(comes_to_show("growing", "memory_bytes", 1024));
  EXPECT_EQ(call({"resize", "growing", "--memory", "2GiB"}).code, 0);
  announce("raised");
  EXPECT_EQ(run.wait().code, 0);
}

TEST_F(Memory, AnIdleJobMovesOutVisiblyAndComesBackAtItsNextCall) {
  Command& holder = start_holder({rest("over"), "check"});
  EXPECT_EQ(start_rival({"check"}).wait().code, 0);
  EXPECT_TRUE(eventually([&] { return figure("holder", "swapped_bytes") > 9000 * kMebibyte; }));
  EXPECT_LT(figure("holder", "swapped_bytes"), 9500 * kMebibyte);
  EXPECT_THAT(call({"ps"}).out, HasSubstr("SWAPPED"));
  EXPECT_THAT(call({"explain", "holder"}).out, HasSubstr("MiB of its memory is on the host"));
  announce("over");
  EXPECT_EQ(holder.wait().code, 0);
  EXPECT_GT(figure("holder", "moved_bytes"), 9000 * kMebibyte);
  EXPECT_THAT(call({"report", "--json"}).out, HasSubstr("moved to the host"));
}

TEST_F(Memory, APausedJobMovesOut) {
  Command& holder = start_holder({until("over"), "check"});
  EXPECT_EQ(call({"pause", "holder"}).code, 0);
  EXPECT_EQ(start_rival().wait().code, 0);
  EXPECT_TRUE(eventually([&] { return figure("holder", "swapped_bytes") > 9000 * kMebibyte; }));
  EXPECT_LT(figure("holder", "swapped_bytes"), 9500 * kMebibyte);
  EXPECT_EQ(call({"resume", "holder"}).code, 0);
  EXPECT_TRUE(comes_to_show("holder", "swapped_bytes", 0));
  announce("over");
  EXPECT_EQ(holder.wait().code, 0);
}

TEST_F(Memory, AtCtrlZAJobGivesBackTheRoomThatItTook) {
  Command& holder = start_holder({rest("stopped"), "check"});
  Command& shell = spawn({"bash", "--norc", "-i"}, Command::Terminal::yes);
  shell.type(kCotenant + " run --name rival -- " + kPuppet + " start 'allocate 40000' 'write 9' '" + until("over") +
             "' check\n");
  EXPECT_TRUE(comes_to_show("rival", "memory_bytes", 40000));
  EXPECT_TRUE(eventually([&] { return figure("rival", "launches") > 100; }));
  shell.type("\x1a");
  ASSERT_TRUE(shell.shows("Stopped"));
  announce("stopped");
  EXPECT_EQ(holder.wait().code, 0);
  announce("over");
  shell.type("fg; exit $?\n");
  EXPECT_EQ(shell.wait().code, 0);
}

TEST_F(Memory, AJobThatMustStayIsNamedWithTheFix) {
  Command& holder = start_holder({rest("over"), "check"}, {"--resident"});
  const Outcome refused = start_rival().wait();
  EXPECT_EQ(refused.code, kOutOfMemory);
  EXPECT_THAT(refused.err,
              HasSubstr("job 1 holds 50512 MiB, which stays because the job is resident; cancel that job"));
  EXPECT_THAT(call({"explain", "holder"}).out, HasSubstr("50000 MiB cannot move to the host"));
  announce("over");
  EXPECT_EQ(holder.wait().code, 0);
}

TEST_F(Memory, NoMoreMovesThanTheBudgetAllows) {
  environment_["COTENANT_SWAP"] = "64MiB";
  start(scripted({"run", "--resident"}, "ballast", {"allocate 80200", rest("over")}));
  Command& holder = start(scripted({"run"}, "holder", {"allocate 100", "write 50", rest("over"), "check"}));
  EXPECT_TRUE(comes_to_show("ballast", "memory_bytes", 80200));
  EXPECT_TRUE(eventually([&] { return job("holder")["launches"] == "50"; }));
  const Outcome refused = call(scripted({"run"}, "rival", {"allocate 100"}));
  EXPECT_EQ(refused.code, kOutOfMemory);
  EXPECT_EQ(job("holder")["moved_bytes"], "0");
  announce("over");
  EXPECT_EQ(holder.wait().code, 0);
}

TEST_F(Memory, AQueuedJobWaitsForAHolderThatCannotMoveButMakesProgress) {
  Command& holder = start_holder({until("over")}, {"--resident"});
  EXPECT_EQ(start_rival({}, {"submit"}).wait().code, 0);
  EXPECT_TRUE(comes_to_show("rival", "awaited_memory_bytes", 40000));
  kill_daemon();
  EXPECT_EQ(call({"daemon", "start"}).code, 0);
  EXPECT_TRUE(
      eventually([&] { return call({"logs", "rival"}).out.find("waiting for 40000 MiB") != std::string::npos; }));
  announce("over");
  EXPECT_EQ(holder.wait().code, 0);
  EXPECT_EQ(call({"wait", "rival"}).code, 0);
}

// Two busy jobs that pass the card back and forth as fast as the policy lets them.
class Turns : public Memory {
 protected:
  void SetUp() override {
    Memory::SetUp();
    const Words steps{"allocate 100", "write 50", until("over"), "check"};
    ballast = &start(scripted({"run", "--resident"}, "ballast", {"allocate 80200", rest("over")}));
    ASSERT_TRUE(comes_to_show("ballast", "memory_bytes", 80200));
    first = &start(scripted({"run", "--trust"}, "first", steps));
    ASSERT_TRUE(comes_to_show("first", "memory_bytes", 100));
    second = &start(scripted({"run", "--trust"}, "second", steps));
    ASSERT_TRUE(comes_to_show("second", "memory_bytes", 100));
  }

  // A move begins about then, but each seed is a little earlier or later.
  void await_a_move() {
    EXPECT_TRUE(comes_to_move("first"));
    std::this_thread::sleep_for(std::chrono::milliseconds(450 + random_() % 150));
  }

  void expect_the_second_to_finish() {
    announce("over");
    EXPECT_EQ(second->wait().code, 0);
    EXPECT_EQ(emulator("incidents"), "");
  }

  Command* ballast = nullptr;
  Command* first = nullptr;
  Command* second = nullptr;

 private:
  std::mt19937 random_{1};
};

TEST_F(Turns, OutlastDeathsOfTheDaemonAndStops) {
  const pid_t pid = std::stoi(job("first")["pid"]);
  for (int round = 0; round < 3; ++round) {
    await_a_move();
    kill_daemon();
    EXPECT_EQ(call({"daemon", "start"}).code, 0);
    await_a_move();
    kill(pid, SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    kill(pid, SIGCONT);
  }
  EXPECT_TRUE(comes_to_move("second"));
  expect_the_second_to_finish();
  EXPECT_EQ(first->wait().code, 0);
}

TEST_F(Turns, OutlastACancel) {
  await_a_move();
  EXPECT_EQ(call({"cancel", "first"}).code, 0);
  EXPECT_EQ(first->wait().code, 128 + SIGTERM);
  expect_the_second_to_finish();
}

TEST_F(Turns, OutlastSigkill) {
  const pid_t pid = std::stoi(job("first")["pid"]);
  await_a_move();
  kill(pid, SIGKILL);
  EXPECT_EQ(first->wait().code, 128 + SIGKILL);
  expect_the_second_to_finish();
}

}  // namespace
