#pragma once

#include "driver/task.hpp"

struct CUgraphNode_st : emulator::Handle<CUgraphNode_st> {
  CUgraph graph = nullptr;
  emulator::Task task;
  std::vector<CUgraphNode> after;
  unsigned long long id = 0;
  unsigned long long original_id = 0;  // of the node that it is a copy of
  bool enabled = true;
  std::vector<CUgraph> bodies;  // what a conditional node's phGraph_out points to
};

struct CUgraph_st : emulator::Handle<CUgraph_st> {
  struct Condition {
    unsigned value = 0;
    unsigned initial = 0;
    bool reset_at_launch = false;
  };

  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
  std::vector<std::shared_ptr<Condition>> conditions;
  std::weak_ptr<void> executable;  // the last one made from it

  CUgraphNode_st& add(emulator::Task task, std::span<const CUgraphNode> after);
  [[nodiscard]] std::shared_ptr<CUgraph_st> copy() const;
  // Null if there is none. Looks in child graphs too.
  [[nodiscard]] CUgraphNode copy_of(const CUgraphNode_st& original) const;
  // Allocation and conditional nodes forbid a clone, a parent graph and a second executable.
  [[nodiscard]] bool can_be_copied() const;
  // Each node after those that it depends on. Fails on a cycle.
  [[nodiscard]] std::vector<CUgraphNode> in_order() const;
};

namespace emulator {

Graph& graph_from(CUgraph handle);
Node& node_from(CUgraphNode handle);
Node& node_from(CUgraphNode handle, CUgraphNodeType type);

// For every type of node whose parameters can be set again.
Task task_from(const CUgraphNodeParams& parameters);
WorkPtr schedule_graph(const Graph& graph, WorkList after, int priority);

}  // namespace emulator
