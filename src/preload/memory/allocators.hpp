// The hooks of the calls that take, free or report the card's memory.
#pragma once

#include <functional>

#include "preload/exit/drainer.hpp"
#include "preload/memory/graph_memory.hpp"
#include "preload/memory/ipc.hpp"
#include "preload/memory/mover.hpp"
#include "preload/memory/pool_caches.hpp"
#include "preload/memory/temporaries.hpp"

namespace cotenant::preload {

class Allocators {
 public:
  // Makes the program's call with its place in stream order kept.
  using Run = std::function<CUresult()>;

  Allocators(const JobLink& link, PartitionPool& partitions, Drainer& drainer, CUdevice device)
      : regions(link, partitions, device),
        pool_blocks(regions, device),
        pool_caches(link, ledger, pool_blocks, device),
        mover(regions, link.slot().swap, device),
        link_(link),
        partitions_(partitions),
        drainer_(drainer),
        device_(device) {}

  // For Kind::memory.
  CUresult account_for(const Call& call, const Run& run);
  // For Kind::stream_memory.
  CUresult account_in_stream(const Call& call, const Run& run, const PoolBlocks::InOrder& in_order);
  CUresult launch_graph(const GraphFootprint& footprint, const Run& run);
  // For Kind::shares_memory.
  CUresult share(const Call& call);
  // Their context has ended.
  void forget(const std::vector<Ledger::Line>& lines);

  Ledger ledger;
  Regions regions;
  PoolBlocks pool_blocks;
  PoolCaches pool_caches;
  Mover mover;
  Ipc ipc{regions};

 private:
  struct Request;
  std::pair<CUresult, std::shared_ptr<Charge>> run_charged(const Request& request, const Run& run);
  CUresult allocate(const Call& call, const Request& request, const Run& run);
  CUresult allocate_in_context(const Call& call, Request request);
  [[nodiscard]] bool can_map(const Call& call, std::uint64_t bytes, CUcontext context);
  CUresult allocate_array(const Call& call);
  CUresult find_pool(const Call& call);
  CUresult create_physical(const Call& call);
  CUresult share_physical(const Call& call);
  CUresult free_pointer(CUdeviceptr address, const Run& run);

  const JobLink& link_;
  PartitionPool& partitions_;
  Drainer& drainer_;
  CUdevice device_;
  Temporaries temporaries_;
  std::atomic<CUcontext> primary_;  // as last seen
};

// For Kind::reports_memory, which must not attach a process that is only looking.
CUresult report_memory(const Call& call);

}  // namespace cotenant::preload
