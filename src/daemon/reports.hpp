// Jobs and cards as `ps` and `explain` show them.
#pragma once

#include "daemon/job_table.hpp"
#include "protocol/messages.hpp"

namespace cotenant {

// Looked up once, before the daemon serves: the user database may be on the network.
const std::string& user_name();

JobStatus status_of(const JobRecord& ended);
JobStatus status_of(const Job& job);  // its memory is left unknown, since asking may be slow

Explanation::Job explanation_of(const JobRecord& ended, Profile profile);
Explanation::Job explanation_of(const Job& running);
Explanation::Plan plan_of(const ManagedCard& card);

}  // namespace cotenant
