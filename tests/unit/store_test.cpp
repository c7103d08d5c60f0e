#include "store/store.hpp"

#include <fstream>

#include "core/files.hpp"
#include "scratch.hpp"

namespace cotenant {
namespace {

class StoreTest : public ScratchTest {
 protected:
  [[nodiscard]] std::filesystem::path file() const { return folder_ / "test.db"; }
  [[nodiscard]] Store open(Store::Limits limits = {}) const { return {file(), limits}; }
};

Profile profile_with(double speed) { return {.speed_at_sms = {{32, speed}, {64, 1}}, .usage = {.bandwidth = 0.5}}; }

TEST_F(StoreTest, JobsSurviveReopening) {
  JobRecord bare;
  JobRecord full{.name = "'); DROP TABLE jobs; --",
                 .program = "abc",
                 .card_uuid = "GPU-1",
                 .card_index = 3,
                 .need = SmNeed{16, 64},
                 .runner = {41, std::int64_t{1} << 59},
                 .pid = 42,
                 .state = JobState::cancelled,
                 .cancel_requested = true,
                 .exit_code = 0,
                 .sms = 24,
                 .counters = {std::uint64_t{1} << 40, 2, 3, 4, true}};
  open().save(bare);
  open().save(full);
  EXPECT_EQ(open().jobs(), (std::vector{bare, full}));
  EXPECT_EQ(open().latest_job_named(full.name), full);
  EXPECT_EQ(open().job(full.id + 1), std::nullopt);
}

TEST_F(StoreTest, DropsTheOldestEndedJobsAndNeverReusesAnId) {
  Store store = open({.ended_jobs = 2});
  std::vector<JobRecord> jobs(5);
  for (JobRecord& job : jobs) store.save(job);
  for (const int index : {2, 3, 4, 1}) {
    jobs[index].state = JobState::done;
    store.save(jobs[index]);
  }
  EXPECT_EQ(store.jobs(), (std::vector{jobs[0], jobs[1], jobs[4]}));
  JobRecord next;
  store.save(next);
  EXPECT_EQ(next.id, 6);
}

TEST_F(StoreTest, ProfilesBelongToAProgramOnOneModelOfCard) {
  open().save_profile("H100", "train", {.speed_at_sms = {{8, 0.1}}});
  open().save_profile("H100", "train", profile_with(0.4));
  EXPECT_EQ(open().profile("H100", "train"), profile_with(0.4));
  EXPECT_EQ(open().profile("H200", "train"), Profile{});
  EXPECT_EQ(open().profile("H100", "serve"), Profile{});
  open().forget_profiles();
  EXPECT_EQ(open().profile("H100", "train"), Profile{});
}

TEST_F(StoreTest, DropsTheProfileThatWasSavedLongestAgo) {
  Store store = open({.profiles = 2});
  for (const char* program : {"a", "b", "a", "c"}) store.save_profile("H100", program, profile_with(0.3));
  EXPECT_EQ(store.profile("H100", "a"), profile_with(0.3));
  EXPECT_EQ(store.profile("H100", "b"), Profile{});
}

TEST_F(StoreTest, LeavesADamagedFileAlone) {
  const std::string rubbish(4096, 'x');
  replace_file(file(), rubbish);
  EXPECT_REFUSED(open(), "move it away");
  EXPECT_EQ(read_file(file()), rubbish);
}

TEST_F(StoreTest, RefusesALaterSchema) {
  constexpr int kLastByteOfUserVersion = 63;  // in SQLite's file header
  (void)open();
  std::fstream(file(), std::ios::in | std::ios::out).seekp(kLastByteOfUserVersion).put(99);
  EXPECT_REFUSED(open(), "later cotenant");
}

}  // namespace
}  // namespace cotenant
