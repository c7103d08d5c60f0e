#pragma once

#include <filesystem>

namespace cotenant::kubernetes {

// A runtime that ignores CDI devices starts a pod with a claim all the same, and NVIDIA's may then give it every card.
// This keeps in the file a verdict on the runtime that started this process. It needs the host's process ids, and the
// file's path is the host's.
[[noreturn]] void watch_runtime(const std::filesystem::path& file);

}  // namespace cotenant::kubernetes
