#include "driver/context.hpp"

#include <algorithm>
#include <bit>

#include "driver/capture.hpp"
#include "driver/limits.hpp"
#include "driver/memory.hpp"
#include "driver/module.hpp"
#include "driver/stream.hpp"

namespace emulator {
namespace {

// Trivially destructible, because exit handlers still make calls after thread-local destructors have run.
struct ContextStack {
  std::array<Context*, 64> entries;
  std::size_t size;

  [[nodiscard]] Context* top() const { return size > 0 ? entries.at(size - 1) : nullptr; }
  void push(Context* context) {
    require(size < entries.size(), CUDA_ERROR_OUT_OF_MEMORY);
    entries.at(size++) = context;
  }
};
thread_local ContextStack stack;

constexpr std::uint64_t kContextBytes = 512 << 20;
constexpr std::uint64_t kGreenContextBytes = 11 << 19;
constexpr std::uint64_t kGreenContextLeakedBytes = 4 << 20;

void connect(Device& device) {
  const auto outcome = driver().state.join(driver().pid, device.card, driver().mps_server, driver().queues);
  if (const auto* refusal = std::get_if<Refusal>(&outcome)) {
    require(*refusal != Refusal::kTooManyMpsClients, CUDA_ERROR_MPS_MAX_CLIENTS_REACHED);
    require(*refusal != Refusal::kTooManyMpsQueues, CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED);
    require(*refusal != Refusal::kMpsServerFaulted, CUDA_ERROR_MPS_SERVER_NOT_READY);
    fail(CUDA_ERROR_OUT_OF_MEMORY);
  }
  device.client = std::get<Client*>(outcome);
  driver().timeline.add_client(*device.client);
}

void activate(Context& context) {
  Device& device = context.device();
  static long failures_left = number_variable("EMULATED_CONTEXT_FAILURES", 0);
  require(context.green || failures_left-- <= 0, CUDA_ERROR_UNKNOWN);
  if (!context.green) require_room(device.card, kContextBytes);
  if (device.client == nullptr) connect(device);
  device.client->memory_bytes += context.green ? kGreenContextBytes : kContextBytes;
  context.alive = true;
  context.id = ++driver().last_id;
  context.legacy_stream = &new_stream(context, CU_STREAM_DEFAULT, 0);
}

WorkPtr join_streams(const Context& context, WorkPtr (*last_of)(const Stream&)) {
  WorkList lasts;
  for (const Context* other : driver().contexts) {
    if (!context.covers(*other)) continue;
    for (const auto& stream : other->streams) lasts.push_back(last_of(*stream));
  }
  return driver().timeline.join(std::move(lasts));
}

bool is_valid(unsigned flags) { return flags <= CU_CTX_FLAGS_MASK && std::popcount(flags & CU_CTX_SCHED_MASK) <= 1; }

void synchronize(const Context& context) {
  forbid_captures_in(context);
  wait_for(visible_work_of(context));
}

}  // namespace

Context& live_context(CUcontext handle) {
  Context& context = Context::from(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(context.alive, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require_no_fault();
  return context;
}

Context& current_context() { return live_context(stack.top()); }

Context& context_or_current(CUcontext handle) { return handle != nullptr ? live_context(handle) : current_context(); }

Context& new_context(CUdevice ordinal, SmSet sms, unsigned flags, Context* primary) {
  Context& context = *driver().contexts.emplace_back(new Context);
  context.ordinal = ordinal;
  context.sms = sms;
  context.flags = flags;
  if (primary != nullptr) {
    context.root = primary;
    context.green = std::make_unique<CUgreenCtx_st>();
    context.green->context = &context;
  }
  activate(context);
  return context;
}

void destroy_context(Context& context) {
  wait_for(join_streams(context, [](const Stream& stream) { return stream.tail(); }));
  Device& device = context.device();
  for (const auto& capture : std::vector(driver().captures)) {
    if (context.covers(*capture->origin->context)) close_capture(capture);
  }
  free_allocations_of(context);
  unload_modules_of(context);
  reset_limits(context);
  bool device_in_use = false;
  for (Context* other : driver().contexts) {
    if (other->alive && context.covers(*other)) {
      other->alive = false;
      other->streams.clear();
      device.client->memory_bytes -= other->green ? kGreenContextBytes - kGreenContextLeakedBytes : kContextBytes;
    }
    device_in_use |= other->alive && other->ordinal == context.ordinal;
  }
  if (device_in_use || device.client == nullptr) return;
  driver().timeline.remove_client(*device.client);
  driver().state.leave(*device.client);
  device.client = nullptr;
}

Context& retain_primary(CUdevice ordinal) {
  Device& device = device_at(ordinal);
  if (device.primary == nullptr) device.primary = &new_context(ordinal, device.sms, device.primary_flags);
  if (!device.primary->alive) activate(*device.primary);
  ++device.primary_references;
  return *device.primary;
}

void release_primary(CUdevice ordinal) {
  Device& device = device_at(ordinal);
  require(device.primary_references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--device.primary_references > 0 || !device.primary->alive) return;
  destroy_context(*device.primary);
  device.primary->flags = device.primary_flags = 0;
}

WorkPtr visible_work_of(const Context& context) {
  return join_streams(context, [](const Stream& stream) { return stream.seen_by_context; });
}

}  // namespace emulator

using namespace emulator;

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return call([&] { required(context) = &retain_primary(device); });
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return call([&] { release_primary(device); });
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return call([&] {
    Context* primary = device_at(device).primary;
    if (primary != nullptr && primary->alive) destroy_context(*primary);
  });
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice ordinal, unsigned flags) {
  return call([&] {
    Device& device = device_at(ordinal);
    require((flags & CU_CTX_MAP_HOST) == 0 && is_valid(flags));
    device.primary_flags = flags;
    if (device.primary != nullptr) device.primary->flags = flags;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return cuDevicePrimaryCtxRelease_v2(device); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return cuDevicePrimaryCtxReset_v2(device); }

CUresult cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned* flags, int* active) {
  return call([&] {
    const Device& device = device_at(ordinal);
    required(flags) = device.primary_flags;
    required(active) = device.primary != nullptr && device.primary->alive ? 1 : 0;
  });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return call([&] {
    require(is_valid(flags));
    required(context) = &new_context(device, device_at(device).sms, flags);
    stack.push(*context);
  });
}

CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam* /*affinities*/, int count, unsigned flags,
                        CUdevice device) {
  return count == 0 ? cuCtxCreate_v2(context, flags, device) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams* parameters, unsigned flags, CUdevice device) {
  return cuCtxCreate_v3(context, nullptr, parameters != nullptr ? parameters->numExecAffinityParams : 0, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext handle) {
  return call([&] {
    Context& context = live_context(handle);
    require(context.root != context.device().primary, CUDA_ERROR_INVALID_CONTEXT);
    destroy_context(context);
    if (stack.top() == handle) --stack.size;
  });
}

CUresult cuCtxAttach(CUcontext* context, unsigned flags) {
  return call([&] {
    require(flags == 0);
    required(context) = &current_context();
    ++current_context().attachments;
  });
}

CUresult cuCtxDetach(CUcontext context) {
  bool is_last = false;
  const CUresult result = call([&] { is_last = live_context(context).attachments-- == 0; });
  return is_last ? cuCtxDestroy_v2(context) : result;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  return call([&] { stack.push(&Context::from(context, CUDA_ERROR_INVALID_CONTEXT)); });
}

CUresult cuCtxPopCurrent_v2(CUcontext* context) {
  return call([&] {
    require(stack.size > 0, CUDA_ERROR_INVALID_CONTEXT);
    set_if_asked(context, stack.top());
    --stack.size;
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&] {
    require(context == nullptr || Context::exists(context), CUDA_ERROR_INVALID_CONTEXT);
    if (stack.size > 0) --stack.size;
    if (context != nullptr) stack.push(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { required(context) = stack.top(); });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return call([&] { required(device) = context_or_current(context).ordinal; });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetFlags(unsigned* flags) {
  return call([&] { required(flags) = current_context().root->flags; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call([&] { required(id) = context_or_current(context).id; });
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  return call([&] {
    context_or_current(context);
    required(version) = 3020;
  });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return call([&] {
    current_context();
    set_if_asked(least, 0);
    set_if_asked(greatest, kHighestPriority);
  });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return call([&] { synchronize(context_or_current(context)); });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }
