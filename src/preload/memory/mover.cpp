#include "preload/memory/mover.hpp"

#include <algorithm>
#include <deque>
#include <thread>

#include "preload/link/job_link.hpp"

namespace cotenant::preload {
namespace {

// Queued behind the copy that is waited for, so that the link stays busy while memory is unmapped. That can wait for a
// neighbour's allocation of the memory just freed, and with a quarter of this the two took the link in turn.
constexpr std::uint64_t kBytesAhead = 1024 * kMiB;
// A neighbour that is on its way out frees a piece every few milliseconds.
constexpr auto kRoomPoll = 250us;
constexpr auto kRoomPatience = 20ms;

}  // namespace

std::optional<Region> Mover::describe_mapping(const Movable& mapping) const {
  Region region{mapping, true, {}, mapping.name, mapping.references, {{mapping}}};
  const CUmemLocation here{CU_MEM_LOCATION_TYPE_DEVICE, device_};
  unsigned long long access = 0;
  CUmemGenericAllocationHandle handle = 0;
  void* start = reinterpret_cast<void*>(mapping.address);  // NOLINT(performance-no-int-to-ptr)
  if (DRIVER(cuMemGetAccess)(&access, &here, mapping.address) != CUDA_SUCCESS ||
      access != CU_MEM_ACCESS_FLAGS_PROT_READWRITE ||
      DRIVER(cuMemRetainAllocationHandle)(&handle, start) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  const CUresult result = DRIVER(cuMemGetAllocationPropertiesFromHandle)(&region.properties, handle);
  DRIVER(cuMemRelease)(handle);
  const bool is_ordinary = region.properties.location.id == device_ && region.properties.allocFlags.usage == 0;
  return result == CUDA_SUCCESS && is_ordinary ? std::optional(region) : std::nullopt;
}

std::vector<Mover::Load> Mover::list_loads(const std::vector<Movable>& movable) {
  std::vector<Load> loads;
  for (const Movable& each : movable) {
    if (each.is_mapping && !regions_.all().contains(each.address)) {
      const std::optional<Region> found = describe_mapping(each);
      if (found) regions_.add(*found);
      if (!found) each.charge->obstacle = Obstacle::mapping;
    }
    const auto region = regions_.all().find(each.address);
    if (region == regions_.all().end()) continue;
    for (Piece& piece : region->second.pieces) {
      if (!piece.is_out) loads.push_back({&region->second, &piece, piece.bytes});
    }
  }
  return loads;
}

// The smallest load that is enough, or else the largest, and so on. One that the host has no room for is passed over.
std::vector<Mover::Load> Mover::choose(std::vector<Load> loads, std::uint64_t bytes, std::uint64_t host_pages) {
  std::ranges::stable_sort(loads, {}, &Load::bytes);
  std::vector<Load> chosen;
  while (bytes > 0 && !loads.empty()) {
    std::vector<Load> batch;
    std::vector<Extent> extents;
    for (std::uint64_t left = bytes; left > 0 && !loads.empty(); left = left_of(left, batch.back().bytes)) {
      const auto next = std::min(std::ranges::lower_bound(loads, left, {}, &Load::bytes), loads.end() - 1);
      extents.push_back(*next->piece);
      batch.push_back(std::move(*next));
      loads.erase(next);
    }
    const std::vector<bool> has_data = scan.find_data(extents);
    auto flag = has_data.begin();
    for (Load& load : batch) {
      const auto end = flag + static_cast<std::ptrdiff_t>(pages_in(load.bytes));
      load.has_data.assign(std::exchange(flag, end), end);
      const auto pages = static_cast<std::uint64_t>(std::ranges::count(load.has_data, true));
      if (pages > host_pages) continue;
      host_pages -= pages;
      bytes = left_of(bytes, load.bytes);
      chosen.push_back(std::move(load));
    }
  }
  return chosen;
}

// Each run of pages that lie together on the host is one call. New memory of the card may hold anything.
CUresult Mover::copy(const Piece& piece, bool is_to_host) {
  const std::vector<std::byte*>& pages = piece.copies;
  const auto continues = [&](std::size_t page) {
    if (pages[page] == nullptr || pages[page - 1] == nullptr) return pages[page] == pages[page - 1];
    return pages[page] == pages[page - 1] + kPageBytes && !regions_.store.starts_slab(pages[page]);
  };
  CUresult result = CUDA_SUCCESS;
  for (std::size_t first = 0, end = 0; first < pages.size() && result == CUDA_SUCCESS; first = end) {
    for (++end; end < pages.size() && continues(end);) ++end;
    const CUdeviceptr address = piece.address + first * kPageBytes;
    const std::uint64_t bytes = std::min(end * kPageBytes, piece.bytes) - first * kPageBytes;
    if (pages[first] != nullptr) {
      result = is_to_host ? DRIVER(cuMemcpyDtoHAsync)(pages[first], address, bytes, CU_STREAM_LEGACY)
                          : DRIVER(cuMemcpyHtoDAsync)(address, pages[first], bytes, CU_STREAM_LEGACY);
    } else if (!is_to_host) {
      result = DRIVER(cuMemsetD8Async)(address, 0, bytes, CU_STREAM_LEGACY);
    }
  }
  return result;
}

bool Mover::start_copy(Load& load) {
  Piece& piece = *load.piece;
  piece.copies.assign(load.has_data.size(), nullptr);
  for (auto has_data = load.has_data.begin(); std::byte * &page : piece.copies) {
    if (!*has_data++) continue;
    page = regions_.store.take();
    if (page == nullptr) return false;
    report_.show_life();
  }
  if (copy(piece, true) != CUDA_SUCCESS) return false;
  if (DRIVER(cuEventCreate)(&load.copied, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
    load.copied = nullptr;  // a full card may refuse even that, and then the whole stream is waited for
  } else if (DRIVER(cuEventRecord)(load.copied, CU_STREAM_LEGACY) != CUDA_SUCCESS) {
    DRIVER(cuEventDestroy)(std::exchange(load.copied, nullptr));
  }
  return true;
}

// The memory leaves the card only once its copy is known to be whole.
void Mover::finish(Load& load) {
  const CUresult copied =
      load.copied != nullptr ? DRIVER(cuEventSynchronize)(load.copied) : DRIVER(cuStreamSynchronize)(CU_STREAM_LEGACY);
  if (load.copied != nullptr) DRIVER(cuEventDestroy)(load.copied);
  const bool is_out = load.piece->is_out =
      copied == CUDA_SUCCESS && regions_.strip(*load.region, *load.piece) == CUDA_SUCCESS;
  if (!is_out) regions_.store.give_back(load.piece->copies);
  report_.swapped += is_out ? load.bytes : 0;
  report_.moved += is_out ? load.bytes : 0;
  report_.show_life();
}

Obstacle Mover::move_out(const std::vector<Movable>& movable, const std::function<std::uint64_t()>& target,
                         std::uint64_t host_limit) {
  regions_.finish_frees();
  std::vector<Load> loads = list_loads(movable);
  std::uint64_t due = 0;
  for (const Load& load : loads) due += load.bytes;
  due = std::min(due, left_of(target(), report_.swapped));
  loads = choose(std::move(loads), due, regions_.store.capacity(host_limit));
  std::uint64_t pages = 0;
  for (const Load& load : loads) {
    pages += std::ranges::count(load.has_data, true);
    due = left_of(due, load.bytes);
  }
  bool lacks_host = due > 0;
  regions_.store.prepare(pages, current_context());

  std::deque<Load*> in_flight;
  std::uint64_t bytes_in_flight = 0;
  const auto finish_oldest = [&] {
    finish(*in_flight.front());
    bytes_in_flight -= in_flight.front()->bytes;
    in_flight.pop_front();
  };
  for (Load& load : loads) {
    if (report_.swapped + bytes_in_flight >= target()) break;
    if (!start_copy(load)) {
      DRIVER(cuStreamSynchronize)(CU_STREAM_LEGACY);
      regions_.store.give_back(load.piece->copies);
      lacks_host = true;
      break;
    }
    in_flight.push_back(&load);
    bytes_in_flight += load.bytes;
    while (!in_flight.empty() && (bytes_in_flight - in_flight.front()->bytes >= kBytesAhead ||
                                  DRIVER(cuEventQuery)(in_flight.front()->copied) != CUDA_ERROR_NOT_READY)) {
      finish_oldest();
    }
  }
  while (!in_flight.empty()) finish_oldest();
  regions_.store.stop_preparing();
  regions_.remove_mappings_on_card();
  return lacks_host ? Obstacle::host_full : Obstacle::none;
}

CUresult Mover::move_in(const std::function<bool()>& may_go_on) {
  std::vector<std::pair<Region*, Piece*>> arrivals;
  bool are_whole = true;
  const auto bring = [&](Region& region, Piece& piece) {
    CUresult result = regions_.back(region, piece);
    for (const Moment until = Clock::now() + kRoomPatience;
         result == CUDA_ERROR_OUT_OF_MEMORY && Clock::now() < until;) {
      std::this_thread::sleep_for(kRoomPoll);
      result = regions_.back(region, piece);
    }
    if (result != CUDA_SUCCESS) return result;
    arrivals.emplace_back(&region, &piece);
    report_.swapped -= piece.bytes;
    result = copy(piece, false);
    are_whole = result == CUDA_SUCCESS;
    return result;
  };
  CUresult result = CUDA_SUCCESS;
  for (auto& [address, region] : regions_.all()) {
    for (Piece& piece : region.pieces) {
      if (piece.is_out && result == CUDA_SUCCESS && may_go_on()) result = bring(region, piece);
    }
  }

  // The host's copy is given up only once the card's is known to be whole.
  const CUresult copied = DRIVER(cuStreamSynchronize)(CU_STREAM_LEGACY);
  if (copied != CUDA_SUCCESS) result = copied;
  are_whole &= copied == CUDA_SUCCESS;
  for (const auto& [region, piece] : arrivals) {
    if (are_whole) {
      piece->is_out = false;
      regions_.store.give_back(piece->copies);
    } else {
      regions_.strip(*region, *piece);
      report_.swapped += piece->bytes;
    }
  }
  regions_.remove_mappings_on_card();
  return result;
}

}  // namespace cotenant::preload
