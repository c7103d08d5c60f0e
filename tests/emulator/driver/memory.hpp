#pragma once

#include "driver/driver.hpp"

namespace emulator {

void require_room(int card, std::size_t bytes);
void take_from_card(const Device& device, std::size_t bytes);
void give_back(const Device& device, std::size_t bytes);

CUdeviceptr allocate(Context& context, std::size_t bytes, CUmemorytype type);
void release(CUdeviceptr address);
void free_allocations_of(const Context& context);

// Null for pageable memory.
const std::pair<const CUdeviceptr, Allocation>* allocation_at(CUdeviceptr address);
// The range may run on from one mapping into the next.
void require_allocated(CUdeviceptr address, std::size_t bytes);

// Whether it is reserved, and has nothing behind it that the card may use.
bool is_unmapped(CUdeviceptr address);
// Whether it is memory of the card that no other process has.
bool is_private_to_card(CUdeviceptr address);

}  // namespace emulator
