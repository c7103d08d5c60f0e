#include "sweep_machine.hpp"

#include <algorithm>
#include <array>
#include <list>
#include <random>

#include "policy/memory/memory_account.hpp"
#include "policy/queue/launch_meter.hpp"
#include "policy/queue/wait_meter.hpp"
#include "support/world.hpp"

namespace cotenant {
namespace {

constexpr double kSweepTickS = 0.002;
constexpr int kTicksPerPlan = 100;
constexpr double kBytesPerGiB = 1 << 30;
constexpr double kHostGiB = 128;
constexpr double kLeftBehind = 0.1;
constexpr double kGivingUpS = 2000;

std::uint64_t bytes_in(double gib) { return static_cast<std::uint64_t>(gib * kBytesPerGiB); }

struct MadeUpJob {
  enum class Stage : std::uint8_t { importing, warming_up, on_host, on_gpu, ended };

  Script script;
  OrderJob view;
  Stage stage = Stage::importing;
  double left_s = 0;        // of its stage
  double gpu_credit_s = 0;  // what its last tick on the GPU gave beyond its need
  double queued_s = 0;      // of GPU work, while it is on the host
  int steps = 0;
  int pauses = 0;
  bool fills_gaps = false;
  std::uint64_t launches = 0;
  WaitMeter waits;
  LaunchMeter launch_meter;

  [[nodiscard]] bool is_held() const {
    return view.stopped || view.asked_bytes > 0 || (view.paused && stage == Stage::on_host);
  }
};

class SweepMachine {
 public:
  SweepMachine(const std::vector<Script>& scripts, unsigned seed, int slots, int cores)
      : slots_(slots), cores_(cores), count_(static_cast<double>(scripts.size())), random_(seed) {
    for (const Script& script : scripts) {
      const OrderJob view{.id = std::ssize(jobs_) + 1, .family = script.family, .on_host = true, .warming_up = true};
      jobs_.push_back({.script = script, .view = view, .left_s = varied(script.import_s, 0.1)});
    }
  }

  SweepResult run() {
    for (int tick = 0; !jobs_.empty() && now_s_ < kGivingUpS; ++tick) {
      if (slots_ == 0 && (std::exchange(has_news_, false) || tick % kTicksPerPlan == 0)) plan();
      advance();
    }
    result_.makespan_s = now_s_;
    return result_;
  }

 private:
  using Stage = MadeUpJob::Stage;

  double varied(double mean, double spread) {
    return mean * (1 + spread * (static_cast<double>(random_() % 2001) / 1000 - 1));
  }

  void plan() {
    OrderSnapshot snapshot{.now_s = now_s_, .devices = {{.card = h100()}}};
    snapshot.devices[0].card.memory_bytes = bytes_in(80);
    snapshot.devices[0].swap_room = bytes_in(kHostGiB / 2);
    snapshot.host = {cores_, bytes_in(kHostGiB), bytes_in(std::max(0.0, kHostGiB - host_gib_))};
    for (MadeUpJob& job : jobs_) {
      OrderJob& view = job.view;
      view.estimate = estimate_remaining({.work_s = view.work_s, .like_runs = runs_[view.family]});
      if (peaks_.contains(view.family)) view.peak_bytes = peaks_[view.family];
      view.peak_is_of_family = true;
      view.movable_bytes = job.script.can_move ? view.bytes - std::min(view.bytes, kContextBytes) : 0;
      view.launches = job.launch_meter.count();
      view.gpu_wait = job.waits.part();
      view.warming_up = !job.waits.is_warm();
      view.computes = !job.is_held();
      snapshot.jobs.push_back(view);
    }
    OrderPlan plan = plan_order(snapshot, std::move(ledger_));
    ledger_ = std::move(plan.ledger);
    auto verdict = plan.verdicts.begin();
    for (MadeUpJob& job : jobs_) {
      const bool pauses = verdict->action == Action::pause;
      if (pauses && !job.view.paused) result_.most_pauses = std::max(result_.most_pauses, ++job.pauses);
      result_.paused_a_start_up |= pauses && job.stage < Stage::on_host;
      job.view.paused = pauses;
      job.fills_gaps = verdict->fills_gaps;
      job.view.devices = verdict->devices;
      job.view.stopped = verdict->stops;
      job.view.allowance = verdict->allowance;
      if (job.view.asked_bytes <= verdict->allowance) job.view.asked_bytes = 0;
      ++verdict;
    }
  }

  void advance() {
    int place = 0;
    double computing = 0;
    std::array<double, 2> loads{};  // of those that go first, and of those that fill gaps
    for (MadeUpJob& job : jobs_) {
      if (place++ < slots_) std::tie(job.view.devices, job.view.allowance) = std::pair(DeviceSet(1), kNoLimit);
      if (!job.view.has_started() || job.is_held()) continue;
      computing += job.stage == Stage::on_gpu ? 0 : 1;
      const double wanted_s = job.stage == Stage::on_gpu ? kSweepTickS : job.queued_s;
      loads.at(job.fills_gaps ? 1 : 0) += std::min(1.0, wanted_s / kSweepTickS) / job.script.overlap;
    }
    // A kernel that has begun is not stopped, so those behind get a little even of a full card.
    const double ahead = std::min(1.0, 1 / std::max(1e-9, loads[0] + std::min(1.0, loads[1]) * kLeftBehind));
    const double behind = std::min(1.0, (1 - ahead * loads[0]) / std::max(1e-9, loads[1]));
    now_s_ += kSweepTickS;
    double gib = 0;
    host_gib_ = 0;
    for (MadeUpJob& job : jobs_) {
      job.launch_meter.add(kSweepTickS, job.launches);
      if (job.view.paused) result_.paused_s += kSweepTickS;
      if (job.view.has_started() && !job.is_held()) {
        const double on_gpu = job.fills_gaps ? behind : ahead;
        job.queued_s -= std::min(job.queued_s, kSweepTickS) * on_gpu;
        work(job, kSweepTickS * (job.stage == Stage::on_gpu ? on_gpu : 1 / std::max(1.0, computing / cores_)));
      }
      gib += static_cast<double>(job.view.bytes) / kBytesPerGiB;
      host_gib_ += static_cast<double>(job.view.host_bytes) / kBytesPerGiB;
    }
    result_.most_gib = std::max(result_.most_gib, gib);
    result_.most_host_gib = std::max(result_.most_host_gib, host_gib_);
    jobs_.remove_if([](const MadeUpJob& job) { return job.stage == Stage::ended; });
  }

  bool take(MadeUpJob& job, double gib) {
    const std::uint64_t bytes = kContextBytes + bytes_in(gib);
    const bool is_allowed = bytes <= job.view.allowance;
    (is_allowed ? job.view.bytes : job.view.asked_bytes) = bytes;
    job.view.on_host &= !is_allowed;
    has_news_ |= !is_allowed;
    return is_allowed;
  }

  void work(MadeUpJob& job, double seconds) {
    const Script& script = job.script;
    if (job.stage == Stage::warming_up &&
        !take(job, script.gib * std::clamp(1 - job.left_s / script.warm_up_s, 0., 1.)))
      return;
    if (job.stage == Stage::importing) {
      job.view.host_bytes = bytes_in(script.host_gib * std::min(1.0, job.view.work_s / script.import_s));
    }
    if (job.view.busy && !job.view.paused) job.waits.add(kSweepTickS, job.stage == Stage::on_gpu, true);
    job.view.work_s += seconds;
    job.left_s -= seconds;
    if (job.stage == Stage::on_host && script.launches_early) job.queued_s += seconds * script.gpu_s / script.host_s;
    if (job.left_s > 0) return;
    if (job.stage == Stage::on_host) {
      job.launches += 600;
      job.stage = Stage::on_gpu;
      job.left_s =
          (script.launches_early ? std::exchange(job.queued_s, 0) : varied(script.gpu_s, 0.2)) - job.gpu_credit_s;
    } else if (job.steps == script.steps) {
      end(job);
    } else if (job.stage == Stage::importing) {
      job.stage = Stage::warming_up;
      job.left_s = varied(script.warm_up_s, 0.1);
    } else {
      ++job.steps;
      job.gpu_credit_s = -job.left_s;
      job.view.busy = true;
      job.stage = Stage::on_host;
      job.left_s = varied(script.host_s, 0.5);
    }
  }

  void end(MadeUpJob& job) {
    job.stage = Stage::ended;
    result_.mean_s += now_s_ / count_;
    runs_[job.view.family].push_back(job.view.work_s);
    if (job.view.bytes > 0) peaks_[job.view.family] = std::max(peaks_[job.view.family], job.view.bytes);
    has_news_ = true;
  }

  int slots_;
  int cores_;
  double count_;
  std::mt19937 random_;
  std::list<MadeUpJob> jobs_;
  std::map<Family, std::vector<double>> runs_;
  std::map<Family, std::uint64_t> peaks_;
  OrderLedger ledger_;
  double now_s_ = 0;
  double host_gib_ = 0;
  bool has_news_ = false;
  SweepResult result_;
};

}  // namespace

SweepResult run_sweep(const std::vector<Script>& scripts, unsigned seed, int slots, int cores) {
  return SweepMachine(scripts, seed, slots, cores).run();
}

}  // namespace cotenant
