// The shape of graphs.
#include "driver/graph.hpp"

#include <algorithm>

using namespace emulator;

Node& CUgraph_st::add(Task task, std::span<const CUgraphNode> after) {
  for (Node* before : after) require(node_from(before).graph == this);
  Node& node = *nodes.emplace_back(std::make_unique<Node>());
  node.graph = this;
  node.task = std::move(task);
  node.after.assign(after.begin(), after.end());
  node.id = ++driver().last_id;
  return node;
}

std::shared_ptr<Graph> CUgraph_st::copy() const {
  auto result = std::make_shared<Graph>();
  result->conditions = conditions;
  std::map<const Node*, Node*> copies;
  for (const auto& node : nodes) {
    Node& added = result->add(node->task, {});
    added.original_id = node->id;
    for (auto& child : added.task.graphs) child = child->copy();
    copies[node.get()] = &added;
  }
  for (const auto& node : nodes) {
    for (const Node* before : node->after) copies[node.get()]->after.push_back(copies[before]);
  }
  return result;
}

CUgraphNode CUgraph_st::copy_of(const Node& original) const {
  for (const auto& node : nodes) {
    if (node->original_id == original.id) return node.get();
    for (const auto& child : node->task.graphs) {
      if (Node* found = child->copy_of(original)) return found;
    }
  }
  return nullptr;
}

bool CUgraph_st::can_be_copied() const {
  return std::none_of(nodes.begin(), nodes.end(), [](const auto& node) {
    const CUgraphNodeType type = node->task.type();
    return type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE ||
           type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  });
}

std::vector<CUgraphNode> CUgraph_st::in_order() const {
  std::vector<CUgraphNode> order;
  std::set<const Node*> placed;
  const auto is_placed = [&](const Node* node) { return placed.contains(node); };
  while (order.size() < nodes.size()) {
    const std::size_t before = order.size();
    for (const auto& node : nodes) {
      if (is_placed(node.get()) || !std::all_of(node->after.begin(), node->after.end(), is_placed)) continue;
      placed.insert(order.emplace_back(node.get()));
    }
    require(order.size() > before);
  }
  return order;
}

namespace emulator {

Graph& graph_from(CUgraph handle) { return Graph::from(handle, CUDA_ERROR_INVALID_VALUE); }
Node& node_from(CUgraphNode handle) { return Node::from(handle, CUDA_ERROR_INVALID_VALUE); }

Node& node_from(CUgraphNode handle, CUgraphNodeType type) {
  require(node_from(handle).task.type() == type);
  return *handle;
}

}  // namespace emulator

namespace {

// Gives the count alone when `output` is null; otherwise fills it, with nulls after the last.
void list(const std::vector<CUgraphNode>& nodes, CUgraphNode* output, std::size_t* count,
          CUgraphEdgeData* edges = nullptr) {
  const std::size_t room = required(count);
  *count = output != nullptr ? std::min(room, nodes.size()) : nodes.size();
  if (output == nullptr) return;
  std::fill(std::copy_n(nodes.begin(), *count, output), output + room, nullptr);
  if (edges != nullptr) std::fill_n(edges, room, CUgraphEdgeData{});
}

template <class Predicate>
std::vector<CUgraphNode> nodes_where(const Graph& graph, Predicate wanted) {
  std::vector<CUgraphNode> found;
  for (const auto& node : graph.nodes) {
    if (wanted(*node)) found.push_back(node.get());
  }
  return found;
}

bool follows(const Node& node, const Node* before) {
  return std::find(node.after.begin(), node.after.end(), before) != node.after.end();
}

}  // namespace

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  return call([&] { required(graph) = hand_out(std::make_shared<Graph>()); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call([&] { require(driver().owned.erase(&graph_from(graph)) > 0); });
}

CUresult cuGraphClone(CUgraph* clone, CUgraph original) {
  return call([&] {
    require(graph_from(original).can_be_copied(), CUDA_ERROR_NOT_SUPPORTED);
    required(clone) = hand_out(original->copy());
  });
}

CUresult cuGraphNodeFindInClone(CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  return call([&] { required(node) = &required(graph_from(clone).copy_of(node_from(original))); });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return call([&] { required(type) = node_from(node).task.type(); });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return call([&] { list(nodes_where(graph_from(graph), [](const Node&) { return true; }), nodes, count); });
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return call(
      [&] { list(nodes_where(graph_from(graph), [](const Node& node) { return node.after.empty(); }), nodes, count); });
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* edges, size_t* count) {
  return call([&] {
    std::vector<CUgraphNode> starts;
    std::vector<CUgraphNode> ends;
    for (const auto& node : graph_from(graph).nodes) {
      starts.insert(starts.end(), node->after.begin(), node->after.end());
      ends.resize(starts.size(), node.get());
    }
    std::size_t room = required(count);
    list(starts, from, &room);
    list(ends, to, count, edges);
  });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* edges, size_t* count) {
  return call([&] { list(node_from(node).after, nodes, count, edges); });
}

CUresult cuGraphNodeGetDependentNodes_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* edges, size_t* count) {
  return call([&] {
    list(nodes_where(*node_from(node).graph, [&](const Node& other) { return follows(other, node); }), nodes, count,
         edges);
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* /*edges*/, size_t count) {
  return call([&] {
    for (std::size_t index = 0; index < count; ++index) {
      Node& node = node_from(to[index]);
      require(node.graph == graph && node_from(from[index]).graph == graph && !follows(node, from[index]));
      node.after.push_back(from[index]);
    }
  });
}

CUresult cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                      const CUgraphEdgeData* /*edges*/, size_t count) {
  return call([&] {
    for (std::size_t index = 0; index < count; ++index) {
      require(node_from(to[index]).graph == graph && std::erase(to[index]->after, from[index]) > 0);
    }
  });
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
  return call([&] {
    Graph& graph = *node_from(node).graph;
    for (const auto& other : graph.nodes) std::erase(other->after, node);
    std::erase_if(graph.nodes, [&](const auto& other) { return other.get() == node; });
  });
}
