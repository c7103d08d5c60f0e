#include "policy/domains/time_shares.hpp"

#include <fmt/format.h>

#include "core/error.hpp"
#include "policy/partition/shares.hpp"

namespace cotenant {
namespace {

// How far a domain may get ahead. A hold then lasts about 50 ms, which is long beside a tick and short for a user.
constexpr double kLeadS = 0.1;
// How far urgent jobs may get beyond their user's part, so that a burst is served in full. Past that they are held
// until they have repaid the second amount.
constexpr double kMostExcessS = 0.5;
constexpr double kRepaidS = 0.025;
constexpr double kEqualWithin = 1.05;

// Each gets its minimum, and then all grow by their weights up to their maximums, until `total` is used.
std::vector<double> fill(std::span<const TimeClaim> claims, double total) {
  std::vector<double> parts(claims.size());
  const auto sum_at = [&](double level) {
    double sum = 0;
    for (std::size_t i = 0; i < claims.size(); ++i) {
      sum += parts[i] = std::min(claims[i].most, claims[i].least + level * claims[i].weight);
    }
    return sum;
  };
  constexpr int kHalvings = 40;
  double low = 0;
  double high = 1e4;
  for (int step = 0; step < kHalvings; ++step) {
    const double middle = (low + high) / 2;
    (sum_at(middle) < total ? low : high) = middle;
  }
  const double scale = std::min(1.0, total / sum_at(high));
  for (double& part : parts) part *= scale;
  return parts;
}

}  // namespace

void check_share(const Card& card, const Tenants& tenants, UserId user, SmNeed need, JobId id) {
  const Domain domain = id != 0 ? tenants.at(id).domain : kNoDomain;
  std::vector of_user{need};
  std::vector of_domain{need};
  int promised = 0;
  for (const auto& [other, job] : tenants) {
    if (other == id || job.user != user || !job.need) continue;
    of_user.push_back(*job.need);
    if (domain != kNoDomain && job.domain == domain) of_domain.push_back(*job.need);
    promised += job.need->min;
  }
  if (shares_add_up(card, of_user) && shares_fit(card, of_domain)) return;
  throw UserError(
      fmt::format("GPU {} cannot give {} SMs: other jobs of the same user were promised {} of its {}, and shares in "
                  "one fault domain round up to groups of {}; "
                  "ask for fewer, or resize one of those jobs",
                  card.index, need.min, promised, card.sms(), card.group_sms.front()));
}

std::vector<TimeClaim> time_claims(const Card& card, const Tenants& tenants) {
  const auto part_of = [&card](int sms) { return std::min(1.0, static_cast<double>(sms) / card.sms()); };
  // As within a domain, a job that states nothing has a little even when every SM is promised.
  constexpr double kLeastUnstated = 0.01;
  // The time that a job gives up must go to the one ahead of it, and not to another user.
  const bool may_order = std::ranges::all_of(tenants, [&](const auto& entry) {
    return !entry.second.is_urgent && entry.second.user == tenants.begin()->second.user;
  });
  std::vector<TimeClaim> claims;
  for (const auto& [id, job] : tenants) {
    if (job.is_urgent || job.activity == Activity::idle) continue;
    const double least = job.need ? part_of(job.need->min) : kLeastUnstated;
    const double most = job.need ? part_of(job.need->max) : 1;
    const double weight = may_order && job.queue.fills_gaps ? kGapsPart : 1;
    claims.push_back({job.user, job.domain, least, most, job.need && job.need->in_proportion ? least : weight});
  }
  return claims;
}

ByUser parts_of_users(const Tenants& tenants, const ByUser& listed) {
  ByUser parts;
  for (const auto& [id, job] : tenants) parts[job.user] = 0;
  for (auto& [user, part] : parts)
    part = listed.contains(user) ? listed.at(user) : 1 / static_cast<double>(parts.size());
  return parts;
}

void limit_other_users(Tenants& tenants, const ByUser& user_parts) {
  // Zero would mean that there is no other user, whose demands would need a limit.
  constexpr double kLeastPart = 1e-6;
  ByUser urgent;
  for (const auto& [id, job] : tenants) {
    // One that is held has had its part, so others owe it nothing for that time.
    if (job.is_urgent) urgent[job.user] = job.yields_turn ? 0 : user_parts.at(job.user);
  }
  for (auto& [id, job] : tenants) {
    double others = user_parts.size() > 1 ? kLeastPart : 0;
    for (const auto& [user, part] : urgent) others += user != job.user ? part : 0;
    job.foreign_part = others / (others + user_parts.at(job.user));
    job.has_own_urgent = urgent.contains(job.user);
  }
}

ByDomain divide_between_domains(std::span<const TimeClaim> claims, const ByUser& user_parts) {
  std::map<UserId, std::vector<TimeClaim>> of_user;
  for (const TimeClaim& claim : claims) of_user[claim.user].push_back(claim);
  std::vector<TimeClaim> users;
  for (const auto& [user, jobs] : of_user) {
    users.push_back({.user = user, .most = 0, .weight = user_parts.at(user)});
    for (const TimeClaim& job : jobs) users.back().most += job.most;
  }

  ByDomain parts;
  double sum = 0;
  const std::vector<double> totals = fill(users, 1);
  for (std::size_t i = 0; i < users.size(); ++i) {
    const std::vector<TimeClaim>& jobs = of_user[users[i].user];
    const std::vector<double> of_job = fill(jobs, totals[i]);
    for (std::size_t job = 0; job < jobs.size(); ++job) parts[jobs[job].domain] += of_job[job];
    sum += totals[i];
  }
  for (auto& [domain, part] : parts) part /= sum;
  return parts;
}

bool are_about_equal(const ByDomain& parts) {
  if (parts.empty()) return true;
  const auto [least, most] = std::ranges::minmax_element(parts, {}, &ByDomain::value_type::second);
  return most->second <= kEqualWithin * least->second;
}

const std::set<Domain>& DomainPacer::advance(const ByDomain& parts, const Sample& sample, double elapsed_s) {
  std::erase_if(served_s_, [&](const auto& entry) { return !parts.contains(entry.first); });
  std::vector<Domain> pressing;
  std::vector<Domain> running;
  for (const auto& [domain, part] : parts) {
    if (!sample.pressing.contains(domain)) continue;
    pressing.push_back(domain);
    if (!held_.contains(domain) || sample.draining.contains(domain)) running.push_back(domain);
  }
  if (pressing.size() < 2 || are_about_equal(parts)) {
    held_.clear();
    return held_;
  }

  for (const Domain domain : running) {
    served_s_[domain] += elapsed_s / static_cast<double>(running.size()) / parts.at(domain);
  }
  const double least_s = served_s_[std::ranges::min(pressing, {}, [this](Domain each) { return served_s_[each]; })];
  std::set<Domain> held;
  for (const auto& [domain, part] : parts) {
    // Counted from the neediest, so that a newcomer starts level with it, and a pause saves up little.
    double& ahead_s = served_s_[domain] = std::max(served_s_[domain] - least_s, -kLeadS);
    if (ahead_s > (held_.contains(domain) ? 0 : kLeadS)) held.insert(domain);
  }
  return held_ = std::move(held);
}

// The driver gives each domain a turn, so a user with urgent jobs in many domains would take most of the card.
void DomainPacer::pace_users(const Tenants& tenants, const ByUser& user_parts, std::size_t running_domains,
                             double elapsed_s) {
  std::set<UserId> pressing;
  std::map<UserId, std::set<Domain>> of_user;
  std::set<UserId> urgent;
  for (const auto& [id, job] : tenants) {
    if (job.is_pressing && !job.grant.held) pressing.insert(job.user);
    if (!job.takes_turns()) continue;
    of_user[job.user].insert(job.domain);
    if (job.is_urgent) urgent.insert(job.user);
  }
  std::set<UserId> held;
  for (const auto& [user, part] : user_parts) {
    double rivals = 0;
    for (const UserId other : pressing) rivals += other != user ? user_parts.at(other) : 0;
    // While a user's urgent jobs run, they also take the turns of that user's other jobs, which make way for them.
    const double taken = urgent.contains(user) ? 1.0 * of_user[user].size() / running_domains : 0;
    double& excess_s = excess_s_[user];
    excess_s = std::clamp(excess_s + elapsed_s * (taken - part / (part + rivals)), 0.0, 2 * kMostExcessS);
    if (excess_s >= kMostExcessS - (held_users_.contains(user) ? kRepaidS : 0)) held.insert(user);
  }
  // Nobody is held unless someone else would use the time.
  held_users_ = std::ranges::includes(held, pressing) ? std::set<UserId>() : held;
}

void DomainPacer::pace(Tenants& tenants, const ByDomain& parts, const ByUser& user_parts, double elapsed_s) {
  std::set<Domain> running;
  for (const auto& [id, job] : tenants) {
    if (job.takes_turns()) running.insert(job.domain);
  }
  pace_users(tenants, user_parts, running.size(), elapsed_s);
  Sample sample;
  for (const auto& [id, job] : tenants) {
    if (job.is_urgent || job.grant.held || held_users_.contains(job.user)) continue;
    if (job.is_pressing) sample.pressing.insert(job.domain);
    if (!job.is_drained) sample.draining.insert(job.domain);
  }
  advance(parts, sample, elapsed_s);
  for (auto& [id, job] : tenants) {
    job.note_turns(running.size());
    // A held user's other jobs wait too, or they would take the time that is owed.
    job.yields_turn = held_users_.contains(job.user) || (!job.is_urgent && held_.contains(job.domain));
  }
}

}  // namespace cotenant
