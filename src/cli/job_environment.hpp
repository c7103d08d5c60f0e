#pragma once

#include <filesystem>

#include "core/process.hpp"
#include "protocol/folders.hpp"
#include "protocol/messages.hpp"

namespace cotenant::cli {

// Found from this program's own place. Throws UserError if it is missing or cannot be preloaded from there.
std::filesystem::path preload_library();

// `environment`, changed so that CUDA sees only the job's card, through that card's MPS server.
Environment on_card(Environment environment, const Folders& folders, const std::string& card_uuid);

// This process's environment, changed so that a program started with it is part of the job.
Environment job_environment(const Folders& folders, const JobTicket& ticket);

}  // namespace cotenant::cli
