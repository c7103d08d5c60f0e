#include "preload/memory/host_store.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "os/host_memory.hpp"
#include "preload/driver/quiet_thread.hpp"

namespace cotenant::preload {
namespace {

constexpr std::uint64_t kSlabPages = HostStore::kSlabBytes / kPageBytes;
constexpr int kPreparers = 8;

// Null if the addresses cannot be had.
std::byte* map_huge_pages(std::uint64_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kPageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const std::uint64_t skipped = in_whole_pages(address) - address;
  std::byte* start = static_cast<std::byte*>(mapping) + skipped;
  if (skipped > 0) munmap(mapping, skipped);
  munmap(start + bytes, kPageBytes - skipped);
  madvise(start, bytes, MADV_HUGEPAGE);
  madvise(start, bytes, MADV_DONTFORK);
  return start;
}

}  // namespace

std::uint64_t HostStore::capacity(std::uint64_t limit) {
  const std::uint64_t growth = std::min(left_of(limit, bytes_), read_host_memory().pinnable_bytes);
  const std::lock_guard lock(mutex_);
  return free_pages_.size() + growth / kSlabBytes * kSlabPages;
}

void HostStore::prepare(std::uint64_t pages, CUcontext context) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t slabs = (left_of(pages, free_pages_.size()) + kSlabPages - 1) / kSlabPages;
  std::byte* start = slabs > 0 ? map_huge_pages(slabs * kSlabBytes) : nullptr;
  if (start == nullptr) return;
  bytes_ += slabs * kSlabBytes;
  for (std::uint64_t slab = 0; slab < slabs; ++slab) {
    unprepared_.push_back(start + slab * kSlabBytes);
    if (preparers_ < kPreparers && start_quiet_thread([this, context] { prepare_slabs(context); })) ++preparers_;
  }
}

void HostStore::prepare_slabs(CUcontext context) {
  const auto step = static_cast<std::uint64_t>(getpagesize());
  std::unique_lock lock(mutex_);
  while (!unprepared_.empty()) {
    std::byte* slab = unprepared_.front();
    unprepared_.pop_front();
    lock.unlock();
    // Others may be taking the same room, so it is looked at again for each slab.
    const bool has_room = read_host_memory().pinnable_bytes >= kSlabBytes;
    bool is_registered = false;
    if (has_room) {
      for (std::uint64_t at = 0; at < kSlabBytes; at += step) slab[at] = std::byte{1};
      const ContextScope scope(context);
      is_registered = DRIVER(cuMemHostRegister)(slab, kSlabBytes, 0) == CUDA_SUCCESS;
    }
    lock.lock();
    if (!has_room) {
      release(slab);
      break;
    }
    slabs_[slab] = {.is_registered = is_registered};
    for (std::uint64_t page = 0; page < kSlabPages; ++page) free_pages_.insert(slab + page * kPageBytes);
    changed_.notify_all();
  }
  --preparers_;
  changed_.notify_all();
}

void HostStore::release(std::byte* slab) {
  munmap(slab, kSlabBytes);
  bytes_ -= kSlabBytes;
}

std::byte* HostStore::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !free_pages_.empty() || preparers_ == 0; });
  if (free_pages_.empty()) return nullptr;
  std::byte* page = free_pages_.extract(free_pages_.begin()).value();
  ++slab_of(page).used_pages;
  return page;
}

void HostStore::stop_preparing() {
  std::unique_lock lock(mutex_);
  for (std::byte* slab : std::exchange(unprepared_, {})) release(slab);
  changed_.wait(lock, [this] { return preparers_ == 0; });
}

void HostStore::give_back(std::span<std::byte*> pages) {
  const std::lock_guard lock(mutex_);
  for (std::byte*& page : pages) {
    if (page == nullptr) continue;
    --slab_of(page).used_pages;
    free_pages_.insert(std::exchange(page, nullptr));
  }
}

bool HostStore::starts_slab(std::byte* page) {
  const std::lock_guard lock(mutex_);
  return slabs_.contains(page);
}

bool HostStore::has_spare() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(slabs_, [](const auto& slab) { return slab.second.used_pages == 0; });
}

bool HostStore::shrink_to(std::uint64_t limit, Moment deadline) {
  std::unique_lock lock(mutex_);
  while (bytes_ > limit) {
    const auto spare = std::ranges::find_if(slabs_, [](const auto& slab) { return slab.second.used_pages == 0; });
    if (spare == slabs_.end()) break;
    if (Clock::now() > deadline) return false;
    const auto slab = slabs_.extract(spare);
    free_pages_.erase(free_pages_.find(slab.key()), free_pages_.lower_bound(slab.key() + kSlabBytes));
    lock.unlock();
    if (slab.mapped().is_registered) DRIVER(cuMemHostUnregister)(slab.key());
    release(slab.key());
    lock.lock();
  }
  return true;
}

void HostStore::unregister_all() {
  shrink_to(0);
  const std::lock_guard lock(mutex_);
  for (auto& [start, slab] : slabs_) {
    if (std::exchange(slab.is_registered, false)) DRIVER(cuMemHostUnregister)(start);
  }
}

}  // namespace cotenant::preload
