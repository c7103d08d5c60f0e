#include "driver/memory.hpp"

#include <sys/mman.h>
#include <fstream>
#include <sstream>

#include <algorithm>

#include "driver/capture.hpp"
#include "driver/context.hpp"
#include "driver/stream.hpp"

namespace emulator {
namespace {

void free_when_idle(CUdeviceptr address, CUmemorytype type) {
  if (address == 0) return;
  forbid_while_capturing();
  const auto found = driver().allocations.find(address);
  require(found != driver().allocations.end() && found->second.type == type && !found->second.borrowed);
  wait_for(visible_work_of(*found->second.owner));
  release(address);
}

}  // namespace

void require_room(int card, std::size_t bytes) {
  const auto fits = [&] { return bytes <= kMemoryBytes - driver().state.used_bytes(card); };
  if (!fits()) driver().state.reap();
  require(fits(), CUDA_ERROR_OUT_OF_MEMORY);
}

void take_from_card(const Device& device, std::size_t bytes) {
  require(device.client != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require_room(device.card, bytes);
  device.client->memory_bytes += bytes;
  // Another process may have seen the same room.
  if (driver().state.claimed_bytes(device.card) <= kMemoryBytes) return;
  device.client->memory_bytes -= bytes;
  fail(CUDA_ERROR_OUT_OF_MEMORY);
}

// Pools and virtual memory outlive the process's last context, whose end gave back everything.
void give_back(const Device& device, std::size_t bytes) {
  if (device.client != nullptr)
    device.client->memory_bytes -= std::min<std::uint64_t>(bytes, device.client->memory_bytes);
}

// Pages that nothing touches cost the host nothing, so a program may fill the card.
CUdeviceptr allocate(Context& context, std::size_t bytes, CUmemorytype type) {
  require(bytes > 0);
  const Device& device = context.device();
  const bool on_card = type == CU_MEMORYTYPE_DEVICE;
  if (on_card) take_from_card(device, bytes);
  const void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED && on_card) give_back(device, bytes);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  driver().allocations[to_address(pages)] = {.bytes = bytes, .type = type, .owner = context.root};
  return to_address(pages);
}

void release(CUdeviceptr address) {
  const auto entry = driver().allocations.extract(address);
  if (!entry || entry.mapped().borrowed) return;
  const Allocation& allocation = entry.mapped();
  if (allocation.when_freed) {
    allocation.when_freed();
  } else if (allocation.type == CU_MEMORYTYPE_DEVICE) {
    give_back(allocation.owner->device(), allocation.bytes);
  }
  munmap(to_pointer(address), allocation.bytes);
}

void free_allocations_of(const Context& context) {
  for (const auto& [address, allocation] : std::map(driver().allocations)) {
    if (allocation.owner == &context) release(address);
  }
}

const std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address) {
  auto found = driver().allocations.upper_bound(address);
  if (found == driver().allocations.begin()) return nullptr;
  --found;
  return address < found->first + found->second.bytes ? &*found : nullptr;
}

void require_allocated(CUdeviceptr address, std::size_t bytes) {
  const auto& [base, allocation] = required(allocation_at(address));
  const std::size_t here = base + allocation.bytes - address;
  if (bytes <= here) return;
  require(allocation.borrowed && allocation.type == CU_MEMORYTYPE_DEVICE);
  require_allocated(address + here, bytes - here);
}

}  // namespace emulator

using namespace emulator;

CUresult cuMemGetInfo_v2(size_t* free, size_t* total) {
  return call([&] {
    driver().state.reap();
    set_if_asked(free, kMemoryBytes - driver().state.used_bytes(current_context().device().card));
    set_if_asked(total, kMemoryBytes);
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  return call([&] {
    forbid_while_capturing();
    required(address) = allocate(current_context(), bytes, CU_MEMORYTYPE_DEVICE);
  });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned /*flags*/) {
  return cuMemAlloc_v2(address, bytes);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned /*element*/) {
  constexpr std::size_t kAlignment = 512;
  if (pitch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *pitch = (width + kAlignment - 1) / kAlignment * kAlignment;
  return cuMemAlloc_v2(address, *pitch * height);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return call([&] { free_when_idle(address, CU_MEMORYTYPE_DEVICE); });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return call([&] {
    forbid_while_capturing();
    required(pointer) = to_pointer(allocate(current_context(), bytes, CU_MEMORYTYPE_HOST));
  });
}

CUresult cuMemAllocHost_v2(void** pointer, size_t bytes) { return cuMemHostAlloc(pointer, bytes, 0); }

CUresult cuMemFreeHost(void* pointer) {
  return call([&] { free_when_idle(to_address(pointer), CU_MEMORYTYPE_HOST); });
}

// If it is the start of a file in memory, which can outlive this process.
static void show_to_server(CUdeviceptr address, std::size_t bytes) {
  Client& client = *current_context().device().client;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; client.mps_server != 0 && std::getline(maps, line);) {
    unsigned long long start = 0;
    unsigned long long inode = 0;
    std::string skipped;
    std::istringstream(line) >> std::hex >> start >> skipped >> skipped >> skipped >> skipped >> std::dec >> inode;
    if (start != address || line.find("/memfd:") == std::string::npos) continue;
    driver().timeline.share_with_server(address, bytes);
    client.backlog.file_inode = inode;
  }
}

CUresult cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned /*flags*/) {
  return call([&] {
    require(pointer != nullptr && bytes > 0);
    require(allocation_at(to_address(pointer)) == nullptr, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    driver().allocations[to_address(pointer)] = {bytes, CU_MEMORYTYPE_HOST, current_context().root, true};
    show_to_server(to_address(pointer), bytes);
  });
}

CUresult cuMemHostUnregister(void* pointer) {
  return call([&] {
    const auto* found = allocation_at(to_address(pointer));
    require(found != nullptr && found->second.borrowed, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    release(to_address(pointer));
  });
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr* address, void* pointer, unsigned /*flags*/) {
  return call([&] {
    require_allocated(to_address(pointer), 1);
    required(address) = to_address(pointer);
  });
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return call([&] {
    const auto* found = allocation_at(address);
    if (found == nullptr) fail(CUDA_ERROR_NOT_FOUND);
    set_if_asked(base, found->first);
    set_if_asked(bytes, found->second.bytes);
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call([&] {
    const auto& [base, allocation] = required(allocation_at(address));
    switch (attribute) {
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *static_cast<CUdeviceptr*>(value) = base;
        break;
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *static_cast<std::size_t*>(value) = allocation.bytes;
        break;
      case CU_POINTER_ATTRIBUTE_CONTEXT:
        *static_cast<CUcontext*>(value) = allocation.owner;
        break;
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *static_cast<unsigned*>(value) = allocation.type;
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *static_cast<CUdeviceptr*>(value) = address;
        break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *static_cast<int*>(value) = allocation.owner != nullptr ? allocation.owner->ordinal : 0;
        break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *static_cast<bool*>(value) = false;
        break;
      default:
        fail(CUDA_ERROR_NOT_SUPPORTED);
    }
  });
}

// The preload library answers these itself for memory that it has mapped.
CUresult cuIpcGetMemHandle(CUipcMemHandle* /*handle*/, CUdeviceptr /*address*/) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* /*address*/, CUipcMemHandle /*handle*/, unsigned /*flags*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuIpcCloseMemHandle(CUdeviceptr /*address*/) { return CUDA_ERROR_NOT_SUPPORTED; }
