#include "store/store.hpp"

#include <SQLiteCpp/SQLiteCpp.h>

#include "core/error.hpp"

namespace cotenant {
namespace {

constexpr int kSchemaVersion = 1;
constexpr const char* kSchema = R"(
  CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, program TEXT, card_uuid TEXT, card_index INTEGER,
    min_sms INTEGER, max_sms INTEGER, runner_pid INTEGER, runner_birth INTEGER, pid INTEGER, state INTEGER,
    cancel_requested INTEGER, exit_code INTEGER, sms INTEGER, launches INTEGER, widened_launches INTEGER,
    unmoved_graphs INTEGER, escapes INTEGER, claimed_slot INTEGER);
  CREATE TABLE profiles (
    id INTEGER PRIMARY KEY AUTOINCREMENT, card_model TEXT, program TEXT, bandwidth REAL, arithmetic REAL, watts REAL,
    UNIQUE (card_model, program));
  CREATE TABLE speeds (
    profile INTEGER REFERENCES profiles ON DELETE CASCADE, sms INTEGER, speed REAL, PRIMARY KEY (profile, sms));
)";

template <class Value>
void bind_value(SQLite::Statement& statement, int index, const Value& value) {
  statement.bind(index, value);
}

template <class Value>
void bind_value(SQLite::Statement& statement, int index, const std::optional<Value>& value) {
  if (value) statement.bind(index, *value);  // unbound is NULL
}

template <class... Values>
SQLite::Statement prepare(const SQLite::Database& database, const char* sql, const Values&... values) {
  SQLite::Statement statement(database, sql);
  [[maybe_unused]] int index = 0;
  (bind_value(statement, ++index, values), ...);
  return statement;
}

template <class Value>
std::optional<Value> nullable(const SQLite::Column& column) {
  if (column.isNull()) return std::nullopt;
  return static_cast<Value>(column);
}

JobRecord read_job(const SQLite::Statement& row) {
  const auto column = [&row](const char* name) { return row.getColumn(name); };
  const auto count = [&](const char* name) { return static_cast<std::uint64_t>(column(name).getInt64()); };
  JobRecord job{.id = column("id"),
                .name = column("name").getString(),
                .program = column("program").getString(),
                .card_uuid = column("card_uuid").getString(),
                .card_index = column("card_index"),
                .runner = {column("runner_pid"), column("runner_birth")},
                .pid = column("pid"),
                .state = static_cast<JobState>(column("state").getInt()),
                .cancel_requested = count("cancel_requested") != 0,
                .exit_code = nullable<int>(column("exit_code")),
                .sms = column("sms"),
                .counters = {count("launches"), count("widened_launches"), count("unmoved_graphs"), column("escapes"),
                             count("claimed_slot") != 0}};
  if (!column("min_sms").isNull()) job.need = SmNeed{column("min_sms"), column("max_sms")};
  return job;
}

std::optional<JobRecord> first_job(SQLite::Statement query) {
  if (!query.executeStep()) return std::nullopt;
  return read_job(query);
}

}  // namespace

Store::Store(const std::filesystem::path& file, Limits limits) : limits_(limits) {
  try {
    database_ = std::make_unique<SQLite::Database>(file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    const int version = database_->execAndGet("PRAGMA user_version");
    if (version > kSchemaVersion) {
      throw UserError(file.string() + " was written by a later cotenant; upgrade, or move the file away");
    }
    // With a write-ahead log a commit does not wait for the disk, and so does not hold up the daemon.
    database_->exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON");
    if (version == 0) {
      SQLite::Transaction transaction(*database_);
      database_->exec(kSchema);
      database_->exec("PRAGMA user_version = " + std::to_string(kSchemaVersion));
      transaction.commit();
    }
  } catch (const SQLite::Exception& error) {
    throw UserError("cannot use " + file.string() + " (" + error.what() + "); move it away to start with no history");
  }
}

Store::~Store() = default;

void Store::save(JobRecord& job) {
  const auto count = [](std::uint64_t value) { return static_cast<std::int64_t>(value); };
  const SmNeed need = job.need.value_or(SmNeed{});
  prepare(*database_,
          "REPLACE INTO jobs VALUES (nullif(?, 0), ?, ?, ?, ?, nullif(?, 0), nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, "
          "?, ?, ?)",
          job.id, job.name, job.program, job.card_uuid, job.card_index, need.min, need.max, job.runner.pid,
          job.runner.birth, job.pid, static_cast<int>(job.state), static_cast<int>(job.cancel_requested), job.exit_code,
          job.sms, count(job.counters.launches), count(job.counters.widened_launches),
          count(job.counters.unmoved_graphs), job.counters.escapes, static_cast<int>(job.counters.claimed_slot))
      .exec();
  job.id = database_->getLastInsertRowid();
  if (job.state == JobState::running) return;
  // The job that has just ended stays even if it is the oldest: its owner is about to ask how it went.
  prepare(*database_,
          "DELETE FROM jobs WHERE id IN "
          "(SELECT id FROM jobs WHERE state != ? AND id != ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
          static_cast<int>(JobState::running), job.id, limits_.ended_jobs - 1)
      .exec();
}

std::vector<JobRecord> Store::jobs() const {
  std::vector<JobRecord> jobs;
  for (auto rows = prepare(*database_, "SELECT * FROM jobs ORDER BY id"); rows.executeStep();) {
    jobs.push_back(read_job(rows));
  }
  return jobs;
}

std::optional<JobRecord> Store::job(JobId id) const {
  return first_job(prepare(*database_, "SELECT * FROM jobs WHERE id = ?", id));
}

std::optional<JobRecord> Store::latest_job_named(const std::string& name) const {
  return first_job(prepare(*database_, "SELECT * FROM jobs WHERE name = ? ORDER BY id DESC", name));
}

void Store::save_profile(const std::string& card_model, const std::string& program, const Profile& profile) {
  SQLite::Transaction transaction(*database_);
  prepare(*database_, "REPLACE INTO profiles VALUES (NULL, ?, ?, ?, ?, ?)", card_model, program,
          profile.usage.bandwidth, profile.usage.arithmetic, profile.usage.watts)
      .exec();
  const std::int64_t id = database_->getLastInsertRowid();
  for (const auto& [sms, speed] : profile.speed_at_sms) {
    prepare(*database_, "INSERT INTO speeds VALUES (?, ?, ?)", id, sms, speed).exec();
  }
  prepare(*database_, "DELETE FROM profiles WHERE id IN (SELECT id FROM profiles ORDER BY id DESC LIMIT -1 OFFSET ?)",
          limits_.profiles)
      .exec();
  transaction.commit();
}

Profile Store::profile(const std::string& card_model, const std::string& program) const {
  auto row = prepare(*database_, "SELECT * FROM profiles WHERE card_model = ? AND program = ?", card_model, program);
  if (!row.executeStep()) return {};
  Profile profile{.usage = {nullable<double>(row.getColumn("bandwidth")), nullable<double>(row.getColumn("arithmetic")),
                            nullable<double>(row.getColumn("watts"))}};
  auto speeds = prepare(*database_, "SELECT sms, speed FROM speeds WHERE profile = ?", row.getColumn("id").getInt64());
  while (speeds.executeStep()) profile.speed_at_sms[speeds.getColumn(0)] = speeds.getColumn(1);
  return profile;
}

void Store::forget_profiles() { database_->exec("DELETE FROM profiles"); }

}  // namespace cotenant
