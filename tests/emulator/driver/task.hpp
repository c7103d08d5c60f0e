// One operation, as a stream runs it or a graph node holds it.
#pragma once

#include "driver/driver.hpp"

namespace emulator {

struct Code;
using Attributes = std::map<CUlaunchAttributeID, CUlaunchAttributeValue>;

// A copy of a launch's arguments.
struct Arguments {
  std::vector<std::max_align_t> buffer;
  std::vector<void*> pointers;
};

struct Task {
  explicit Task(CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY) { parameters.type = type; }
  [[nodiscard]] CUgraphNodeType type() const { return parameters.type; }

  CUgraphNodeParams parameters{};  // its pointers lead into the members below
  std::shared_ptr<const Code> code;
  std::shared_ptr<Arguments> arguments;
  Attributes attributes;
  std::shared_ptr<std::vector<CUstreamBatchMemOpParams>> memory_operations;
  std::shared_ptr<std::vector<char>> staged;   // the source of a copy from pageable memory
  std::vector<std::shared_ptr<Graph>> graphs;  // a child graph, or a conditional's bodies
};

// Puts the task on the timeline, and gives the work that ends it.
WorkPtr schedule(const Task& task, WorkList after, int priority);

Task kernel_task(const CUDA_KERNEL_NODE_PARAMS_v3& parameters);
void check_fit(const Task& kernel);
Work kernel_work(const Task& task, int stream_priority);

void check_copy(const CUDA_MEMCPY3D& copy);
Work copy_work(const Task& task);
Work memset_work(const CUDA_MEMSET_NODE_PARAMS_v2& memset);

Task memory_operations_task(const CUstreamBatchMemOpParams* operations, unsigned count);
Work memory_operation_work(const CUstreamBatchMemOpParams& operation);

}  // namespace emulator
