#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/descriptor.hpp"

namespace cotenant {

std::string read_to_end(const Descriptor& file);
// Throws std::system_error, whose message begins "cannot `action`".
void write_all(int file, std::string_view bytes, const std::string& action);

// Both are empty if the file cannot be read. They throw for want of a descriptor, which says nothing of the file.
Descriptor open_to_read(const std::filesystem::path& path, int flags = 0);
std::string read_file(const std::filesystem::path& path);

// A reader sees the old text or the new, never a part.
void replace_file(const std::filesystem::path& path, std::string_view text);

// Waits for an exclusive lock, which lasts as long as the descriptor.
Descriptor lock_file(const std::filesystem::path& path);

// Makes the folder if need be. Throws UserError unless it is this user's, so that nobody else can have planted it.
void make_private_folder(const std::filesystem::path& path);

}  // namespace cotenant
