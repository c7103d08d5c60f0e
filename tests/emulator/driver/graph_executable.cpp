// Executable graphs: private copies of their source, which updates to either leave apart.
#include <algorithm>

#include "driver/capture.hpp"
#include "driver/context.hpp"
#include "driver/graph.hpp"
#include "driver/stream.hpp"

struct CUgraphExec_st : emulator::Handle<CUgraphExec_st> {
  std::shared_ptr<CUgraph_st> graph;
  cuuint64_t flags = 0;
  emulator::WorkPtr last_launch;
};

namespace emulator {

WorkPtr schedule_graph(const Graph& graph, WorkList after, int priority) {
  Timeline& timeline = driver().timeline;
  const WorkPtr start = timeline.submit({.after = std::move(after), .effect = [conditions = graph.conditions] {
                                           for (const auto& condition : conditions) {
                                             if (condition->reset_at_launch) condition->value = condition->initial;
                                           }
                                         }});
  std::map<const Node*, WorkPtr> scheduled;
  WorkList all{start};
  for (const Node* node : graph.in_order()) {
    WorkList before{start};
    for (const Node* other : node->after) before.push_back(scheduled[other]);
    scheduled[node] =
        node->enabled ? schedule(node->task, std::move(before), priority) : timeline.join(std::move(before));
    all.push_back(scheduled[node]);
  }
  return timeline.submit({.after = std::move(all), .effect = [keep_until_the_end = graph.conditions] {}});
}

}  // namespace emulator

using namespace emulator;

namespace {

CUgraphExec_st& executable_from(CUgraphExec handle) { return CUgraphExec_st::from(handle, CUDA_ERROR_INVALID_VALUE); }

Node& node_in(CUgraphExec executable, CUgraphNode original) {
  return required(executable_from(executable).graph->copy_of(node_from(original)));
}

void check_kernels(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    for (const auto& child : node->task.graphs) check_kernels(*child);
    if (node->task.type() != CU_GRAPH_NODE_TYPE_KERNEL) continue;
    live_context(node->task.parameters.kernel.ctx);
    check_fit(node->task);
  }
}

CUgraphExecUpdateResultInfo compare(const Graph& old, const Graph& next);

CUgraphExecUpdateResult compare(const Task& old, const Task& next) {
  if (old.type() != next.type()) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  if (old.type() == CU_GRAPH_NODE_TYPE_KERNEL && old.parameters.kernel.ctx != next.parameters.kernel.ctx) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE;
  }
  if (old.graphs.size() != next.graphs.size()) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  for (std::size_t index = 0; index < old.graphs.size(); ++index) {
    const CUgraphExecUpdateResult result = compare(*old.graphs[index], *next.graphs[index]).result;
    if (result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return result;
  }
  return CU_GRAPH_EXEC_UPDATE_SUCCESS;
}

// Nodes pair up in the order of their making.
CUgraphExecUpdateResultInfo compare(const Graph& old, const Graph& next) {
  if (old.nodes.size() != next.nodes.size()) return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
  std::map<const Node*, const Node*> partner;
  for (std::size_t index = 0; index < old.nodes.size(); ++index)
    partner[next.nodes[index].get()] = old.nodes[index].get();
  for (const auto& node : next.nodes) {
    const Node& was = *partner[node.get()];
    const bool same_edges = std::equal(was.after.begin(), was.after.end(), node->after.begin(), node->after.end(),
                                       [&](const Node* a, const Node* b) { return a == partner[b]; });
    const CUgraphExecUpdateResult result =
        same_edges ? compare(was.task, node->task) : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    if (result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return {result, node.get()};
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS};
}

void update(Graph& old, const Graph& next);

// Nodes stay known by those of the graph that was instantiated, and stay disabled.
void update(Task& old, Task next) {
  for (std::size_t index = 0; index < old.graphs.size(); ++index) update(*old.graphs[index], *next.graphs[index]);
  next.graphs = old.graphs;
  old = std::move(next);
}

void update(Graph& old, const Graph& next) {
  old.conditions = next.conditions;
  for (std::size_t index = 0; index < old.nodes.size(); ++index)
    update(old.nodes[index]->task, next.nodes[index]->task);
}

Node& switchable_node_in(CUgraphExec executable, CUgraphNode original) {
  Node& node = node_in(executable, original);
  const CUgraphNodeType type = node.task.type();
  require(type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET);
  return node;
}

}  // namespace

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph source, unsigned long long flags) {
  return call([&] {
    Graph& graph = graph_from(source);
    require(graph.can_be_copied() || graph.executable.expired(), CUDA_ERROR_NOT_SUPPORTED);
    require(graph.in_order().size() == graph.nodes.size());
    check_kernels(graph);
    auto executable = std::make_shared<CUgraphExec_st>();
    executable->graph = graph.copy();
    executable->flags = flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
    graph.executable = executable;
    required(handle) = hand_out(executable);
  });
}

CUresult cuGraphInstantiateWithParams(CUgraphExec* executable, CUgraph graph,
                                      CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  const CUresult result = cuGraphInstantiateWithFlags(executable, graph, parameters->flags);
  parameters->hErrNode_out = nullptr;
  parameters->result_out = result == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
  return result;
}

CUresult cuGraphInstantiate_v2(CUgraphExec* executable, CUgraph graph, CUgraphNode* /*bad_node*/, char* /*log*/,
                               size_t /*log_bytes*/) {
  return cuGraphInstantiateWithFlags(executable, graph, 0);
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, CUgraphNode* bad_node, char* log,
                            size_t log_bytes) {
  return cuGraphInstantiate_v2(executable, graph, bad_node, log, log_bytes);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call([&] { driver().owned.erase(&executable_from(executable)); });
}

CUresult cuGraphExecGetFlags(CUgraphExec executable, cuuint64_t* flags) {
  return call([&] { required(flags) = executable_from(executable).flags; });
}

// The stream gives the launch its place in line and nothing else: each kernel runs in its node's context.
CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return call([&] {
    Stream& stream = stream_for_work(stream_handle);
    CUgraphExec_st& executable = executable_from(handle);
    if (stream.capture) stream.capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    check_kernels(*executable.graph);
    WorkList after = predecessors(stream);
    after.push_back(executable.last_launch);
    executable.last_launch = schedule_graph(*executable.graph, std::move(after), stream.priority);
    append(stream, executable.last_launch, CU_GRAPH_NODE_TYPE_GRAPH);
  });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream stream) {
  return call([&] { submit(stream_for_work(stream), Work{.after = {executable_from(executable).last_launch}}); });
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode original, CUgraphNodeParams* parameters) {
  return call([&] {
    Node& node = node_in(executable, original);
    Task task = task_from(required(parameters));
    task.attributes = node.task.attributes;
    require(compare(node.task, task) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
    if (task.type() == CU_GRAPH_NODE_TYPE_KERNEL) check_fit(task);
    update(node.task, std::move(task));
  });
}

CUresult cuGraphExecUpdate_v2(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  return call([&] {
    required(info) = compare(*executable_from(executable).graph, graph_from(graph));
    require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    update(*executable->graph, *graph);
  });
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphNode* bad_node,
                           CUgraphExecUpdateResult* outcome) {
  CUgraphExecUpdateResultInfo info{CU_GRAPH_EXEC_UPDATE_ERROR};
  const CUresult result = cuGraphExecUpdate_v2(executable, graph, &info);
  set_if_asked(bad_node, info.errorNode);
  set_if_asked(outcome, info.result);
  return result;
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned enabled) {
  return call([&] { switchable_node_in(executable, node).enabled = enabled != 0; });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec executable, CUgraphNode node, unsigned* enabled) {
  return call([&] { required(enabled) = switchable_node_in(executable, node).enabled ? 1 : 0; });
}
