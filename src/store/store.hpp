#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job_record.hpp"

namespace SQLite {
class Database;
}

namespace cotenant {

// The job records and learned profiles that outlive a daemon. Beyond the limits the oldest go; running jobs never do.
class Store {
 public:
  struct Limits {
    int ended_jobs = 1000;
    int profiles = 1000;
  };

  // Throws UserError if the file is damaged or from a later version, and leaves it as it is.
  Store(const std::filesystem::path& file, Limits limits);
  ~Store();

  // Gives a new job its id, which no other job has had.
  void save(JobRecord& job);
  [[nodiscard]] std::vector<JobRecord> jobs() const;  // by id
  [[nodiscard]] std::optional<JobRecord> job(JobId id) const;
  [[nodiscard]] std::optional<JobRecord> latest_job_named(const std::string& name) const;

  void save_profile(const std::string& card_model, const std::string& program, const Profile& profile);
  [[nodiscard]] Profile profile(const std::string& card_model, const std::string& program) const;
  void forget_profiles();

 private:
  std::unique_ptr<SQLite::Database> database_;
  Limits limits_;
};

}  // namespace cotenant
