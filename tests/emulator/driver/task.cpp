#include "driver/task.hpp"

#include "driver/event.hpp"
#include "driver/graph.hpp"

namespace emulator {
namespace {

// A conditional handle is the address of its value, so that an emulated kernel can set it.
Work conditional_work(const Task& task, int priority) {
  return {.condition = [task, priority, body = WorkPtr()]() mutable {
    const CUDA_CONDITIONAL_NODE_PARAMS& conditional = task.parameters.conditional;
    if (!driver().timeline.is_done(body)) return false;
    if (body && conditional.type != CU_GRAPH_COND_TYPE_WHILE) return true;
    const unsigned value = *static_cast<unsigned*>(to_pointer(conditional.handle));
    const unsigned branch = conditional.type == CU_GRAPH_COND_TYPE_SWITCH ? value : value == 0 ? 1 : 0;
    if (branch >= task.graphs.size()) return true;
    body = schedule_graph(*task.graphs[branch], {}, priority);
    return false;
  }};
}

}  // namespace

WorkPtr schedule(const Task& task, WorkList after, int priority) {
  const CUgraphNodeParams& parameters = task.parameters;
  Timeline& timeline = driver().timeline;
  Work work;
  switch (task.type()) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
      work = kernel_work(task, priority);
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      work = copy_work(task);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      work = memset_work(parameters.memset);
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      work.host_function = [host = parameters.host] { host.fn(host.userData); };
      break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      work = conditional_work(task, priority);
      break;
    case CU_GRAPH_NODE_TYPE_GRAPH:
      return schedule_graph(*task.graphs.front(), std::move(after), priority);
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      after.push_back(Event::from(parameters.eventWait.event).work);
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      return Event::from(parameters.eventRecord.event).record(timeline.join(std::move(after)));
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP:
      for (const CUstreamBatchMemOpParams& operation : *task.memory_operations) {
        Work step = memory_operation_work(operation);
        step.after = std::move(after);
        after = {timeline.submit(std::move(step))};
      }
      break;
    default:
      break;  // a graph's allocations keep their pages from one launch to the next
  }
  work.after = std::move(after);
  return timeline.submit(std::move(work));
}

}  // namespace emulator
