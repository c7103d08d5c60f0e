// How the fault domains on one card share its time.
//
// The driver gives every domain that has work an equal turn. Where users' shares, stated shares, the queue's order or
// the number of jobs call for other parts, the launches of a domain that is ahead are held. Urgent jobs are left out of
// that, and are held only while they take more than their user's part.
#pragma once

#include <set>
#include <span>

#include "policy/partition/tenant.hpp"

namespace cotenant {

using ByDomain = std::map<Domain, double>;

// What a busy job asks of the card's time. Its bounds are parts of the card.
struct TimeClaim {
  UserId user = 0;
  Domain domain = kNoDomain;
  double least = 0;
  double most = 1;
  double weight = 1;  // in what its user has beyond the jobs' minimums
};

// Throws UserError unless `need` can be promised beside the user's other shares. Other users' do not count, since
// users get their parts first. `id` is that of the tenant that is to have it, or 0 for a new job.
void check_share(const Card& card, const Tenants& tenants, UserId user, SmNeed need, JobId id);

// Of the tenants that are neither idle nor urgent.
[[nodiscard]] std::vector<TimeClaim> time_claims(const Card& card, const Tenants& tenants);

// The part of the card's time of each user who has a tenant. One who is not listed has an equal part.
[[nodiscard]] ByUser parts_of_users(const Tenants& tenants, const ByUser& listed);

// Sets how much of each tenant's time other users' urgent jobs may take.
void limit_other_users(Tenants& tenants, const ByUser& user_parts);

// Users get their parts first, and each one's jobs divide that. `user_parts` has every user; the result sums to 1.
[[nodiscard]] ByDomain divide_between_domains(std::span<const TimeClaim> claims, const ByUser& user_parts);

// Whether the driver's turns come close enough.
[[nodiscard]] bool are_about_equal(const ByDomain& parts);

class DomainPacer {
 public:
  struct Sample {
    std::set<Domain> pressing;  // a job of each waits for the GPU, or at a held launch
    std::set<Domain> draining;  // each has work in flight
  };

  // Returns the domains to hold until the next call. Time counts only while several are pressing, and nobody is held
  // for a domain that is not, so the card is never left idle for a share's sake.
  const std::set<Domain>& advance(const ByDomain& parts, const Sample& sample, double elapsed_s);
  // The same from what the tenants were last seen to do, and for users too. It sets Tenant::yields_turn.
  void pace(Tenants& tenants, const ByDomain& parts, const ByUser& user_parts, double elapsed_s);

 private:
  void pace_users(const Tenants& tenants, const ByUser& user_parts, std::size_t running_domains, double elapsed_s);

  ByDomain served_s_;  // each one's contended time on the card, over its part
  std::set<Domain> held_;
  ByUser excess_s_;  // of the card's time that each one's urgent jobs have lately taken beyond that user's part
  std::set<UserId> held_users_;
};

}  // namespace cotenant
