#include "preload/memory/allocators.hpp"

#include <algorithm>
#include <limits>

#include "preload/memory/allowance_wait.hpp"
#include "preload/memory/array_size.hpp"
#include "preload/memory/back_off.hpp"
#include "preload/memory/room_wait.hpp"

namespace cotenant::preload {
namespace {

using Reference = Ledger::Reference;

constexpr std::uint64_t kPitchAlignment = 512;  // on every card so far

std::uint64_t pitched_bytes(std::uint64_t width, std::uint64_t height) {
  const std::uint64_t pitch = std::max(width, (width + kPitchAlignment - 1) / kPitchAlignment * kPitchAlignment);
  std::uint64_t bytes = 0;
  return __builtin_mul_overflow(pitch, height, &bytes) ? std::numeric_limits<std::uint64_t>::max() : bytes;
}

CUmemoryPool current_pool(CUdevice device) {
  CUmemoryPool pool = nullptr;
  DRIVER(cuDeviceGetMemPool)(&pool, device);
  return pool;
}

}  // namespace

struct Allocators::Request {
  std::uint64_t bytes = 0;
  Reference reference = Reference::pointer;
  Ledger::Owner owner = Ledger::kProcess;
  Residence residence = Residence::card;
  Entry allocator = Entry::count;
};

// The charge is null unless it succeeded.
std::pair<CUresult, std::shared_ptr<Charge>> Allocators::run_charged(const Request& request, const Run& run) {
  if (request.residence == Residence::card && !await_allowance(link_, drainer_, request.bytes))
    return {Pass::refusal(), nullptr};
  RoomWait wait(link_, drainer_, device_, request.bytes > 0 ? std::optional(request.bytes) : std::nullopt,
                partitions_.has_captures() ? Entry::count : request.allocator);  // PyTorch keeps its cache in a capture
  CUresult result = CUDA_SUCCESS;
  do {
    std::shared_ptr<Charge> charge = Charge::reserve(link_, request.bytes, request.residence);
    if (!charge) {
      result = CUDA_ERROR_OUT_OF_MEMORY;
      break;
    }
    result = run();
    if (result == CUDA_ERROR_OUT_OF_MEMORY && pool_blocks.release_all()) result = run();
    if (result == CUDA_SUCCESS) {
      charge->confirm();
      return {result, std::move(charge)};
    }
  } while (result == CUDA_ERROR_OUT_OF_MEMORY && request.residence == Residence::card && wait.should_retry());
  note_refused(request.bytes);
  return {result, nullptr};
}

// Every allocator writes its answer, one word, through its first argument.
CUresult Allocators::allocate(const Call& call, const Request& request, const Run& run) {
  if (call.words[0] == 0) return run();
  auto [result, charge] = run_charged(request, run);
  if (charge) ledger.add({request.reference, *call.argument<const Word*>(0), std::move(charge), request.owner});
  return result;
}

// Not in a green context, which may end before its memory does, nor for a call that the driver would refuse.
bool Allocators::can_map(const Call& call, std::uint64_t bytes, CUcontext context) {
  const auto element = call.argument<unsigned>(4);
  const bool is_pitched = call.entry == Entry::id_cuMemAllocPitch_v2 && call.words[1] != 0 &&
                          call.words[2] < INT32_MAX && (element == 4 || element == 8 || element == 16);
  if ((call.entry != Entry::id_cuMemAlloc_v2 && !is_pitched) || call.words[0] == 0 || bytes < kPageBytes ||
      !regions.is_wanted()) {
    return false;
  }
  return context == primary_ || drainer_.has_context(context) ||
         context == (primary_ = active_primary_context(device_));
}

CUresult Allocators::allocate_in_context(const Call& call, Request request) {
  CUdevice device = 0;
  if (DRIVER(cuCtxGetDevice)(&device) != CUDA_SUCCESS) return call.run();
  CUcontext context = current_context();
  request.owner = drainer_.has_context(context) ? to_word(context) : Ledger::primary_context_of(device);
  request.allocator = call.entry;
  const bool is_mappable = can_map(call, request.bytes, context);
  const bool is_temporary = is_mappable && temporaries_.expects(request.bytes);
  const CUresult result = allocate(call, request, [&] {
    if (!is_mappable || is_temporary) return call.run();
    const CUresult mapped = regions.allocate(*call.argument<CUdeviceptr*>(0), request.bytes, context);
    if (mapped == CUDA_SUCCESS && call.entry == Entry::id_cuMemAllocPitch_v2)
      *call.argument<std::size_t*>(1) = request.bytes / call.words[3];
    return mapped == CUDA_SUCCESS || mapped == CUDA_ERROR_OUT_OF_MEMORY ? mapped : call.run();
  });
  if (result != CUDA_SUCCESS) return result;
  if (is_temporary) temporaries_.note_left_to_driver(ledger.find(Reference::pointer, *call.argument<const Word*>(0)));
  note_request_met();
  return result;
}

CUresult Allocators::allocate_array(const Call& call) {
  if (call.words[1] == 0) return call.run();
  CUDA_ARRAY3D_DESCRIPTOR array{};
  if (call.entry == Entry::id_cuArrayCreate_v2) {
    const auto& flat = *call.argument<const CUDA_ARRAY_DESCRIPTOR*>(1);
    array = {.Width = flat.Width, .Height = flat.Height, .Format = flat.Format, .NumChannels = flat.NumChannels};
  } else {
    array = *call.argument<const CUDA_ARRAY3D_DESCRIPTOR*>(1);
  }
  const unsigned levels = call.entry == Entry::id_cuMipmappedArrayCreate ? call.argument<unsigned>(2) : 1;
  return allocate_in_context(call, {array_bytes(array, levels), Reference::array});
}

CUresult Allocators::find_pool(const Call& call) {
  const CUresult result = call.run();
  if (result != CUDA_SUCCESS) return result;
  CUmemoryPool pool = *call.argument<CUmemoryPool*>(0);
  const bool is_new = call.entry == Entry::id_cuMemPoolCreate;
  if (is_new) pool_blocks.add_pool(pool, *call.argument<const CUmemPoolProps*>(1));
  const CUmemLocation& location =
      is_new ? call.argument<const CUmemPoolProps*>(1)->location : *call.argument<const CUmemLocation*>(1);
  if (location.type >= CU_MEM_LOCATION_TYPE_HOST) pool_caches.add_host_pool(pool);
  return result;
}

CUresult Allocators::account_in_stream(const Call& call, const Run& run, const PoolBlocks::InOrder& in_order) {
  // In a capture it only adds a node to the graph.
  if (partitions_.is_capturing(call.stream())) return run();
  const Word first = call.words[0];
  if (call.entry == Entry::id_cuMemFreeAsync || call.entry == Entry::id_cuMemFreeAsync_ptsz) {
    return free_pointer(first, [&] {
      const std::optional<CUresult> result = pool_blocks.free(first, call.stream(), in_order);
      return result ? *result : run();
    });
  }
  const bool names_pool =
      call.entry == Entry::id_cuMemAllocFromPoolAsync || call.entry == Entry::id_cuMemAllocFromPoolAsync_ptsz;
  CUmemoryPool pool = names_pool ? call.argument<CUmemoryPool>(2) : current_pool(device_);
  if (pool_caches.is_on_host(pool)) return run();
  const std::uint64_t bytes = call.words[1];
  const CUresult result = allocate(call, {bytes}, [&] {
    if (first == 0 || !pool_blocks.serves(pool, bytes)) return run();
    const CUresult served = pool_blocks.allocate(*call.argument<CUdeviceptr*>(0), bytes, pool, call.stream(), in_order);
    if (served == CUDA_ERROR_OUT_OF_MEMORY) DRIVER(cuMemPoolTrimTo)(pool, 0);
    return served == CUDA_SUCCESS || served == CUDA_ERROR_OUT_OF_MEMORY ? served : run();
  });
  // A pool that could not grow enough may keep what it did get.
  if (pool != nullptr && (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY)) pool_caches.add(pool);
  return result;
}

CUresult Allocators::create_physical(const Call& call) {
  const auto* properties = call.argument<const CUmemAllocationProp*>(2);
  if (properties == nullptr || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return regions.run(call);
  return allocate(call, {.bytes = call.words[1], .reference = Reference::handle, .allocator = call.entry},
                  [&] { return regions.run(call); });
}

CUresult Allocators::share_physical(const Call& call) {
  const CUresult result = regions.run(call);
  if (result != CUDA_SUCCESS) return result;
  if (call.entry == Entry::id_cuMemRetainAllocationHandle) {
    ledger.add({Reference::handle, *call.argument<const Word*>(0), ledger.covering(Reference::mapping, call.words[1])});
    return result;
  }
  std::shared_ptr<Charge> charge = ledger.find(Reference::handle, call.words[3]);
  if (charge && charge->bytes() != call.words[1]) charge->obstacle = Obstacle::mapping;
  ledger.add({Reference::mapping, call.words[0], std::move(charge)});
  note_request_met();
  return result;
}

CUresult Allocators::free_pointer(CUdeviceptr address, const Run& run) {
  std::vector<Ledger::Line> lines = ledger.take(Reference::pointer, address);
  if (!lines.empty() && RARELY(lines.front().charge->obstacle == Obstacle::shared)) ipc.forget(address);
  if (!lines.empty() && lines.front().owner > Ledger::kGraphs) temporaries_.note_freed(*lines.front().charge);
  return ledger.free(std::move(lines), run);
}

CUresult Allocators::share(const Call& call) {
  note_sharing(ledger, call);
  return call.entry == Entry::id_cuIpcGetMemHandle ? ipc.get_handle(call) : regions.run(call);
}

void Allocators::forget(const std::vector<Ledger::Line>& lines) {
  for (const Ledger::Line& line : lines) {
    if (line.reference != Reference::pointer) continue;
    ipc.forget(line.name);
    regions.discard(line.name);
  }
}

CUresult Allocators::account_for(const Call& call, const Run& run) {
  const Word first = call.words[0];
  switch (call.entry) {
    case Entry::id_cuMemAlloc_v2:
      return allocate_in_context(call, {call.words[1]});
    case Entry::id_cuMemAllocManaged:
      return allocate_in_context(call, {.bytes = call.words[1], .residence = Residence::managed});
    case Entry::id_cuMemAllocPitch_v2:
      return allocate_in_context(call, {pitched_bytes(call.words[2], call.words[3])});
    case Entry::id_cuMemFree_v2:
      pool_blocks.forget(first);
      return free_pointer(first, run);

    case Entry::id_cuArrayCreate_v2:
    case Entry::id_cuArray3DCreate_v2:
    case Entry::id_cuMipmappedArrayCreate:
      return allocate_array(call);
    case Entry::id_cuArrayDestroy:
    case Entry::id_cuMipmappedArrayDestroy:
      return ledger.free(ledger.take(Reference::array, first), run);

    case Entry::id_cuMemPoolCreate:
    case Entry::id_cuMemGetDefaultMemPool:
    case Entry::id_cuMemGetMemPool:
      return find_pool(call);
    case Entry::id_cuMemPoolGetAttribute:
    case Entry::id_cuMemPoolSetAttribute:
    case Entry::id_cuMemPoolTrimTo:
      return pool_blocks.run_on_pool(call);
    case Entry::id_cuMemPoolDestroy:
      pool_blocks.remove_pool(call.argument<CUmemoryPool>(0));
      pool_caches.remove(call.argument<CUmemoryPool>(0));
      return run();

    case Entry::id_cuMemCreate:
      return create_physical(call);
    case Entry::id_cuMemMap:
    case Entry::id_cuMemRetainAllocationHandle:
      return share_physical(call);
    case Entry::id_cuMemRelease:
      return ledger.free(ledger.take(Reference::handle, first), run);
    case Entry::id_cuMemUnmap:
      return ledger.free(ledger.take_mappings(first, call.words[1]), run);
    default:
      return run();
  }
}

CUresult Allocators::launch_graph(const GraphFootprint& footprint, const Run& run) {
  // What an earlier launch left is freed by this one, or else the driver refuses it.
  std::map<CUdeviceptr, std::uint64_t> fresh = footprint.leaves;
  std::uint64_t bytes = footprint.peak;
  for (const auto& [address, size] : footprint.leaves) {
    if (!ledger.find(Reference::pointer, address)) continue;
    fresh.erase(address);
    bytes -= size;
  }
  pool_caches.add_graphs();
  const auto [result, charge] = run_charged({bytes}, run);
  if (!charge) return result;
  for (const CUdeviceptr address : footprint.frees) ledger.take(Reference::pointer, address);
  for (const auto& [address, size] : fresh)
    ledger.add({Reference::pointer, address, charge->split(size), Ledger::kGraphs});
  return result;
}

CUresult report_memory(const Call& call) {
  const bool has_free = call.entry == Entry::id_cuMemGetInfo_v2;
  const CUresult result = call.run();
  auto* free = has_free ? call.argument<std::size_t*>(0) : nullptr;
  auto* total = call.argument<std::size_t*>(has_free ? 1 : 0);
  if (result != CUDA_SUCCESS) return result;
  if (const auto shown = shown_memory(total != nullptr ? *total : std::numeric_limits<std::size_t>::max())) {
    if (free != nullptr) *free = shown->free;
    if (total != nullptr) *total = shown->total;
  } else if (free != nullptr && total != nullptr) {
    *free = free_with_swapping(*free, *total);
  }
  return result;
}

}  // namespace cotenant::preload
