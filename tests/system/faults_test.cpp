// GPU faults and killed clients: who is told what, and where later jobs run.
#include "core/files.hpp"
#include "machine.hpp"

namespace {

class Faults : public Machine {
 protected:
  static constexpr int kIllegalAddress = 700;
  static constexpr int kFailedAssertion = 710;

  bool is_told(const std::string& name, const std::string& text, int notice = 0) {
    return eventually([&] { return job(name)["notices/" + std::to_string(notice)].find(text) != std::string::npos; });
  }

  static std::string mps_folder_of(const Workload& workload) {
    return cotenant::environment_of(workload.controls.pid)["CUDA_MPS_PIPE_DIRECTORY"];
  }
};

TEST_F(Faults, CulpritIsNamedAndFromThenOnHarmsNobody) {
  const Workload& bystander = run_job("bystander");
  Workload& culprit = submit_job("culprit");
  ASSERT_TRUE(culprit.makes_progress());
  culprit.controls.fault = kIllegalAddress;
  EXPECT_TRUE(is_told("culprit", "It caused a GPU fault"));
  EXPECT_TRUE(is_told("bystander", "in job 2 (culprit)"));

  // The faulted server takes no client while these two linger.
  const Workload& later = run_job("later");
  EXPECT_TRUE(later.makes_progress());
  bystander.controls.quit = culprit.controls.quit = true;
  EXPECT_THAT(bystander.run->wait().err, HasSubstr("job 2 (culprit)"));
  EXPECT_EQ(call({"wait", "culprit"}).code, 1);
  EXPECT_THAT(call({"logs", "culprit"}).out, HasSubstr("It caused a GPU fault"));
  EXPECT_EQ(job("culprit")["attempts"], "1");

  kill_daemon();
  culprit.name = "again";
  culprit.controls.quit = false;
  submit_job(culprit);
  EXPECT_TRUE(is_told("again", "It caused a GPU fault"));
  EXPECT_EQ(job("again")["isolated"], "true");
  EXPECT_EQ(job("later")["isolated"], "false");
  EXPECT_EQ(later.finish(), 0);
}

TEST_F(Faults, AFailedAssertionDoesNotHideALaterFault) {
  const Workload& first = prepare("first");
  const Workload& second = prepare("second");
  submit({"--name", "sweep"}, {"sh", "-c", first.shell_command() + "; " + second.shell_command()});
  ASSERT_TRUE(first.makes_progress());
  first.controls.fault = kFailedAssertion;
  EXPECT_TRUE(is_told("sweep", "An assertion failed"));
  first.controls.quit = true;
  ASSERT_TRUE(second.makes_progress());
  second.controls.fault = kIllegalAddress;
  EXPECT_TRUE(is_told("sweep", "It caused a GPU fault", 1));
}

TEST_F(Faults, EachOfAServersFaultsIsToldOnceAndLaidOnItsOwnCulprit) {
  const auto start_sweep = [this](const std::string& name) {
    const std::array steps{&prepare(name + "1"), &prepare(name + "2")};
    submit({"--name", name},
           {"sh", "-c",
            steps[0]->shell_command() + "; until [ -e go ]; do sleep 0.02; done; " + steps[1]->shell_command()});
    return steps;
  };
  const auto one = start_sweep("one");
  const auto other = start_sweep("other");
  ASSERT_TRUE(one[0]->makes_progress() && other[0]->makes_progress());
  one[0]->controls.fault = kIllegalAddress;
  EXPECT_TRUE(is_told("one", "It caused"));
  EXPECT_TRUE(is_told("other", "in job 1 (one)"));

  one[0]->controls.quit = other[0]->controls.quit = true;
  ASSERT_TRUE(eventually([this] { return processes("system_work").empty(); }));
  cotenant::replace_file(folder_ / "go", "");
  ASSERT_TRUE(one[1]->makes_progress() && other[1]->makes_progress());
  other[1]->controls.fault = kIllegalAddress;
  EXPECT_TRUE(is_told("other", "It caused", 1));
  EXPECT_TRUE(is_told("one", "in job 2 (other)", 1));

  one[1]->controls.quit = other[1]->controls.quit = true;
  EXPECT_EQ(call({"wait", "one", "other"}).code, 1);
  EXPECT_FALSE(job("one").has("notices/2") || job("other").has("notices/2"));
}

TEST_F(Faults, IsolatedJobIsAttachedAndOutlivesANeighboursFault) {
  const Workload& isolated = run_job("isolated", {"--isolate"});
  run_job("culprit").controls.fault = kIllegalAddress;
  EXPECT_TRUE(is_told("culprit", "It caused"));
  EXPECT_EQ(job("isolated")["attached"], "true");
  EXPECT_FALSE(job("isolated").has("notices/0"));
  EXPECT_EQ(isolated.finish(), 0);
}

TEST_F(Faults, KilledClientIsRecordedOnItsNeighboursAndLaterJobsGetAFreshServer) {
  const Workload& neighbour = run_job("neighbour");
  Workload& victim = prepare("victim");
  victim.controls.sm_seconds = 132 * 600;
  run_job(victim);
  kill(victim.controls.pid, SIGKILL);
  EXPECT_TRUE(is_told("neighbour", "of job 2 (victim) was killed"));

  kill_daemon();
  const Workload& later = run_job("later");
  EXPECT_NE(mps_folder_of(later), mps_folder_of(neighbour));
  EXPECT_FALSE(job("later").has("notices/0"));
  EXPECT_EQ(mps_processes().size(), 4);  // a control daemon and a server for each
  neighbour.controls.quit = true;
  EXPECT_TRUE(eventually([&] { return mps_processes().size() == 2; }));
  EXPECT_EQ(later.finish(), 0);
}

}  // namespace
