// The driver's variables that cotenant sets.
#pragma once

namespace cotenant {

// A job starts with kNoMps here, where no server can ever listen. Only the preload library points a process at a
// server, so one that has lost the library shares nobody's faults.
inline constexpr const char* kMpsPipeVariable = "CUDA_MPS_PIPE_DIRECTORY";
inline constexpr const char* kNoMps = "/dev/null/no-mps";

// A job never has this, since it lets work spill out of a share.
inline constexpr const char* kThreadLimitVariable = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";

// The hardware queues that a job's processes ask MPS for: as many as a process has without it. Each costs 8 MiB of host
// memory. While the second variable has the same value, that is ours and not the user's, and the preload library may
// lower both when the server is crowded.
inline constexpr const char* kQueuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS";
inline constexpr const char* kOwnQueuesVariable = "COTENANT_QUEUES";
inline constexpr const char* kPreferredQueues = "8";
// Unless it is set, the first variable also multiplies the queues of each copy engine, and each takes 6 ms to make.
inline constexpr const char* kCopyQueuesVariable = "CUDA_DEVICE_MAX_COPY_CONNECTIONS";
inline constexpr const char* kUsualCopyQueues = "4";  // with MPS and without

}  // namespace cotenant
