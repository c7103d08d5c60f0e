// Memory, faults and deaths among several processes, each a puppet on the emulated card.
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <random>
#include <support/eventually.hpp>

#include "daemon/gpu/memory_keeper.hpp"
#include "harness/gpu.hpp"
#include "harness/puppet.hpp"

namespace harness {
namespace {

using namespace std::chrono_literals;
using cotenant::MemoryKeeper;
using cotenant::MemoryUse;
using support::eventually;

class PreloadedNeighbours : public testing::Test {
 protected:
  void SetUp() override { ONLY_EMULATED("these fill the card, fault, and kill processes with work in flight"); }

  OtherJob older;
  OtherJob younger;
};

class PreloadedSiblings : public PreloadedNeighbours {
 protected:
  PreloadedSiblings() { older.block().memory.quota = 1000 * kMiB; }
};

TEST_F(PreloadedSiblings, ShareOneQuotaAndOnePeak) {
  Puppet first(older);
  Puppet second(older);
  first.obey({"start", "allocate 600"});
  second.obey({"start", "allocate 300"});
  EXPECT_EQ(first.ask("room"), 100);
  EXPECT_EQ(second.ask("allocate 101"), CUDA_ERROR_OUT_OF_MEMORY);
  first.obey({"free"});
  second.obey({"allocate 101"});
  EXPECT_EQ(older.block().peak_bytes, 900 * kMiB);
}

TEST_F(PreloadedSiblings, SeeTheirFreeMemoryStandStillWhileAnotherJobAllocates) {
  Puppet limited(older);
  Puppet other(younger);
  limited.obey({"start", "allocate 100"});
  other.obey({"start", "fill"});
  EXPECT_EQ(limited.ask("room"), 900);
  EXPECT_EQ(other.ask("room"), 0);
}

TEST_F(PreloadedSiblings, KeepTheirCountThroughAForkAndLoseItInAnExec) {
  Puppet first(older);
  Puppet second(older);
  second.obey({"start"});
  first.obey({"start", "allocate 600", "fork"});
  EXPECT_EQ(second.ask("room"), 400);
  first.obey({"exec"});
  EXPECT_EQ(second.ask("room"), 1000);
  first.obey({"start", "allocate 1000"});
}

TEST_F(PreloadedSiblings, GetBackAtOnceWhatAKilledOneHeld) {
  Puppet survivor(older);
  survivor.obey({"start"});
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    Puppet victim(older);
    victim.obey({"start", "allocate 600"});
    victim.tell("churn");
    std::this_thread::sleep_for(random() % 2000 * 1us);
    victim.end(SIGKILL);
    survivor.obey({"allocate 1000", "free"});
  }
  EXPECT_EQ(older.block().peak_bytes, 1000 * kMiB);
}

// The test plays the daemon, with the real keeper. The jobs are queued, and nothing may move.
class PreloadedWaiting : public PreloadedNeighbours {
 protected:
  PreloadedWaiting() {
    keeper.add(1, older.block(), std::nullopt, {.is_queued = true}, cotenant::Clock::now());
    keeper.add(2, younger.block(), std::nullopt, {.is_queued = true}, cotenant::Clock::now());
  }

  void SetUp() override {
    PreloadedNeighbours::SetUp();
    if (!IsSkipped()) holder.emplace(older).obey({"start", "allocate 50000"});
  }

  bool tick_until(const std::function<bool()>& condition) {
    return eventually([&] {
      keeper.tick(cotenant::Clock::now(), 0);
      return condition();
    });
  }

  long answer_of(const Puppet& puppet) {
    return tick_until([&] { return puppet.has_answered(); }) ? puppet.answer() : -2;
  }

  void make_wait(const Puppet& puppet, const std::string& command = "allocate 40000") {
    puppet.tell(command);
    ASSERT_TRUE(tick_until([&] { return keeper.status(2).wanted > 0; }));
  }

  MemoryKeeper keeper{81920 * kMiB};
  std::optional<Puppet> holder;
};

TEST_F(PreloadedWaiting, AnAllocationSaysThatItWaitsAndSucceedsOnceThereIsRoom) {
  keeper.set_quota(2, 40000 * kMiB);
  Puppet waiter(younger);
  waiter.obey({"start"});
  make_wait(waiter);
  EXPECT_TRUE(tick_until([&] { return younger.errors().find("waiting for 40000 MiB") != std::string::npos; }));
  EXPECT_TRUE(keeper.status(2).reason.starts_with("It waits for 40000 MiB of GPU memory; job 1 holds 50512 MiB"));
  EXPECT_TRUE(keeper.status(1).must_run);
  EXPECT_FALSE(waiter.has_answered());
  holder->obey({"free"});
  EXPECT_EQ(answer_of(waiter), CUDA_SUCCESS);
  EXPECT_EQ(younger.total(&MemoryUse::wanted), 0);
}

TEST_F(PreloadedWaiting, SoDoesTheMakingOfAContext) {
  holder->obey({"fill"});
  Puppet waiter(younger);
  make_wait(waiter, "start");
  holder->end(SIGKILL);
  EXPECT_EQ(answer_of(waiter), CUDA_SUCCESS);
}

TEST_F(PreloadedWaiting, SoDoesOneThatTheDriverRefusesWithoutAReason) {
  holder->obey({"fill"});
  setenv("EMULATED_CONTEXT_FAILURES", "2", 1);  // NOLINT(concurrency-mt-unsafe)
  Puppet waiter(younger);
  unsetenv("EMULATED_CONTEXT_FAILURES");  // NOLINT(concurrency-mt-unsafe)
  make_wait(waiter, "start");
  holder->obey({"free"});
  EXPECT_EQ(answer_of(waiter), CUDA_SUCCESS);
}

TEST_F(PreloadedWaiting, SoDoesALaunchWhichIsCountedOnce) {
  Puppet waiter(younger);
  waiter.obey({"start"});
  holder->obey({"fill"});
  make_wait(waiter, "launch deep");
  holder->obey({"free"});
  EXPECT_EQ(answer_of(waiter), CUDA_SUCCESS);
  EXPECT_EQ(younger.block().slots[0].launches, 1);
}

TEST_F(PreloadedWaiting, WhatCouldNotFitAloneFailsWithoutAskingTheDaemon) {
  Puppet greedy(younger);
  greedy.obey({"start", "allocate 20000"});
  younger.block().memory.wait_until_ns = INT64_MAX;
  EXPECT_EQ(greedy.ask("allocate 70000"), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(younger.errors().find("waiting"), std::string::npos);
}

TEST_F(PreloadedWaiting, AJobThatIsAloneIsRefusedWhatItsOwnContextLeavesNoRoomFor) {
  holder->tell("allocate 31900");
  EXPECT_EQ(answer_of(*holder), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(keeper.status(1).refusal, "");
}

TEST_F(PreloadedWaiting, EndsWhenTheDaemonsLeaseDoes) {
  Puppet waiter(younger);
  waiter.obey({"start"});
  make_wait(waiter);
  keeper.tick(cotenant::Clock::now() - 5s, 0);
  EXPECT_EQ(waiter.answer(), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(PreloadedWaiting, EndsWithTheProcessAtAFatalSignal) {
  Puppet waiter(younger);
  waiter.obey({"start"});
  make_wait(waiter);
  younger.block().memory.wait_until_ns = INT64_MAX;
  EXPECT_TRUE(testing::KilledBySignal(SIGTERM)(waiter.end(SIGTERM)));
}

TEST_F(PreloadedWaiting, EndsAtACtrlCThatTheProgramHandlesButAtNoOtherSignal) {
  Puppet waiter(younger);
  waiter.obey({"handle " + std::to_string(SIGINT), "start", "handle " + std::to_string(SIGUSR1)});
  make_wait(waiter);
  kill(waiter.pid(), SIGUSR1);
  EXPECT_TRUE(tick_until([&] { return younger.errors().find("waiting for") != std::string::npos; }));
  EXPECT_FALSE(waiter.has_answered());
  waiter.tell("allocate 40000");  // as a caching allocator would
  kill(waiter.pid(), SIGINT);
  EXPECT_EQ(answer_of(waiter), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(answer_of(waiter), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(PreloadedWaiting, InADeadlockTheYoungerJobGivesWay) {
  Puppet waiter(younger);
  waiter.obey({"start", "allocate 20000"});
  make_wait(waiter);
  holder->tell("allocate 20000");
  EXPECT_EQ(answer_of(waiter), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_NE(keeper.status(2).refusal, "");
  EXPECT_FALSE(holder->has_answered());
  waiter.end();
  EXPECT_EQ(answer_of(*holder), CUDA_SUCCESS);
}

class PreloadedFaults : public PreloadedNeighbours {
 protected:
  void SetUp() override {
    PreloadedNeighbours::SetUp();
    if (IsSkipped()) return;
    ASSERT_EQ(shell("nvidia-cuda-mps-control -d"), 0);
  }
  void TearDown() override {
    if (IsSkipped()) return;
    EXPECT_EQ(shell("nvidia-cuda-mps-control <<E\nquit\nE"), 0);
  }

  // The next process to take a slot clears it, as the daemon would.
  std::uint32_t busy_deaths_after(const std::vector<std::string>& commands, int signal) {
    const std::uint32_t before = older.block().busy_deaths;
    Puppet victim(older, mps);
    victim.obey(commands);
    victim.end(signal);
    Puppet next(older, mps);
    next.obey({"start"});
    return older.block().busy_deaths - before;
  }

  std::string mps =
      "CUDA_MPS_PIPE_DIRECTORY=" + older.folder().string() + " CUDA_MPS_LOG_DIRECTORY=" + older.folder().string();

 private:
  [[nodiscard]] int shell(const std::string& command) const {
    const char* preload = std::getenv("LD_PRELOAD");
    const std::string kept = preload != nullptr ? preload : "";
    unsetenv("LD_PRELOAD");  // a shell cannot load a sanitized library
    const int status = std::system((mps + " " + command).c_str());
    setenv("LD_PRELOAD", kept.c_str(), 1);
    return status;
  }
};

TEST_F(PreloadedFaults, ReachEveryClientAndOnlyTheServersLogNamesTheCulprit) {
  const OtherJob idle_job;
  Puppet culprit(older, mps);
  Puppet busy(younger, mps);
  Puppet idle(idle_job, mps);
  busy.obey({"start", "launch endless"});
  idle.obey({"start", "launch brief", "wait"});
  culprit.obey({"start", "launch crash"});
  EXPECT_EQ(culprit.ask("wait"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(busy.ask("wait"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(idle.ask("launch brief"), CUDA_ERROR_ILLEGAL_ADDRESS);

  const auto record_of = [](const OtherJob& job) {
    const cotenant::FaultRecord& fault = job.block().fault;
    return std::tuple(fault.error.load(), fault.client == job.block().slots[0].client, fault.was_in_mps != 0);
  };
  EXPECT_EQ(record_of(older), std::tuple(700, true, true));
  EXPECT_EQ(record_of(younger), std::tuple(700, true, true));
  EXPECT_EQ(record_of(idle_job), std::tuple(700, true, true));
  std::string logged;
  std::getline(std::ifstream(older.folder() / "server.log"), logged, '\0');
  EXPECT_NE(logged.find("PID: " + std::to_string(culprit.pid())), std::string::npos);

  Puppet newcomer(younger, mps);
  newcomer.tell("start");
  EXPECT_TRUE(support::eventually([&] { return younger.errors().find("to recover") != std::string::npos; }));
  EXPECT_FALSE(newcomer.has_answered());
  for (Puppet* client : {&culprit, &busy, &idle}) client->end();
  EXPECT_EQ(newcomer.answer(), CUDA_SUCCESS);
}

TEST_F(PreloadedFaults, SpareOthersIfTheyAreAssertionsOrOutsideMps) {
  Puppet bystander(younger, mps);
  bystander.obey({"start"});
  Puppet asserting(older, mps);
  asserting.obey({"start", "launch fail_assertion"});
  EXPECT_EQ(asserting.ask("wait"), CUDA_ERROR_ASSERT);
  Puppet outside(older);
  outside.obey({"start", "launch crash"});
  EXPECT_EQ(outside.ask("wait"), CUDA_ERROR_ILLEGAL_ADDRESS);
  bystander.obey({"launch brief", "wait"});
  EXPECT_EQ(younger.block().fault.error, 0);
}

TEST_F(PreloadedFaults, AreRecordedThoughTheProgramNeverLooks) {
  Puppet careless(older, mps);
  careless.obey({"start", "launch crash"});
  EXPECT_EQ(careless.end(), 0);
  EXPECT_EQ(older.block().fault.error, CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(PreloadedFaults, OnlyAKillWithWorkInFlightCountsAsABusyDeath) {
  EXPECT_EQ(busy_deaths_after({"start", "launch endless"}, SIGKILL), 1);
  EXPECT_EQ(busy_deaths_after({"start", "launch brief", "wait"}, SIGKILL), 0);
  EXPECT_EQ(busy_deaths_after({"start", "launch brief"}, SIGTERM), 0);
  EXPECT_EQ(busy_deaths_after({"start", "launch brief"}, 0), 0);
}

TEST_F(PreloadedFaults, AnEmptyStreamSaysNothingOfAnothersWork) {
  EXPECT_EQ(busy_deaths_after({"start", "launch endless", "ask_other"}, SIGKILL), 1);
}

TEST_F(PreloadedFaults, AProfiledProcessStillDrains) {
  EXPECT_EQ(busy_deaths_after({"start", "profile", "launch brief", "launch brief"}, SIGTERM), 0);
}

TEST_F(PreloadedNeighbours, AnIsolatedJobNeitherMissesMpsNorWaitsToBeTerminated) {
  older.block().isolated = 1;
  older.block().grace_ms = 10;
  Puppet isolated(older);
  isolated.obey({"start", "launch endless"});
  EXPECT_TRUE(testing::KilledBySignal(SIGTERM)(isolated.end(SIGTERM)));
  EXPECT_EQ(older.block().escapes, 0);
  EXPECT_EQ(older.errors(), "");
}

}  // namespace
}  // namespace harness
