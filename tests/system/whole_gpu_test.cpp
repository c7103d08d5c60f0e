// Launches that cannot keep to a share, and the hardware queues that keep streams from blocking each other.
#include "machine.hpp"

namespace {

using WholeGpu = Machine;

TEST_F(WholeGpu, LaunchesOfAJobWithAStatedShareLeaveMostOfTheTimeToABusyNeighbour) {
  Workload& wide = prepare("wide");
  wide.controls.style = Controls::Style::grid_barrier;
  run_job(wide, {"--sms", "32"});
  const Workload& neighbour = run_job("neighbour", {"--sms", "100"});
  ASSERT_TRUE(neighbour.comes_to_run_on(100));
  EXPECT_EQ(wide.controls.sms, 132);
  double part = 0;
  EXPECT_TRUE(eventually([&] { return (part = part_of_the_work({&wide, &neighbour})) < 0.25; })) << part;
  EXPECT_GT(part, 0.05);
  EXPECT_EQ(wide.finish(), 0);
  EXPECT_EQ(neighbour.finish(), 0);
}

using HardwareQueues = Machine;

TEST_F(HardwareQueues, AreAsManyAsWithoutMpsUntilTheServerIsCrowded) {
  const auto queues_of_next = [&](int index) {
    Workload& workload = prepare("job" + std::to_string(index));
    workload.controls.last_batch = 1;
    return run_job(workload).controls.queues.load();
  };
  for (int index = 0; index < 4; ++index) EXPECT_EQ(queues_of_next(index), 8);
  EXPECT_EQ(queues_of_next(4), 4);
  environment_["CUDA_DEVICE_MAX_CONNECTIONS"] = "8";
  EXPECT_EQ(queues_of_next(5), 8) << "the user's own number";
}

TEST_F(HardwareQueues, MayBeNamedInMemoryThatCannotBeWritten) {
  Workload& workload = prepare("literal");
  workload.controls.names_queues_by_a_literal = true;
  EXPECT_EQ(run_job(workload).finish(), 0);
}

TEST_F(HardwareQueues, ForCopiesAreAsManyAsWithoutCotenant) {
  EXPECT_TRUE(run_job("usual").controls.limits_copy_queues);
  Workload& own = prepare("own");
  own.command.insert(own.command.begin(), {"env", "CUDA_DEVICE_MAX_CONNECTIONS=16"});
  EXPECT_FALSE(run_job(own).controls.limits_copy_queues);
}

}  // namespace
