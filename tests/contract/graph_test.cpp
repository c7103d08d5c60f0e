// Capture and graphs.
#include <gtest/gtest.h>

#include <functional>
#include <thread>

#include "gpu.hpp"

namespace contract {
namespace {

CUgraphExec instantiate(CUgraph graph) {
  CUgraphExec executable = nullptr;
  OK(cuGraphInstantiate(&executable, graph, 0));
  return executable;
}

CUgraphNode first_node(CUgraph graph) {
  CUgraphNode node = nullptr;
  std::size_t count = 1;
  OK(cuGraphGetRootNodes(graph, &node, &count));
  return node;
}

CUDA_KERNEL_NODE_PARAMS parameters_of(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS parameters{};
  OK(cuGraphKernelNodeGetParams(node, &parameters));
  return parameters;
}

// The result of a call made during a capture, and whether the capture survives it.
using Outcome = std::pair<CUresult, bool>;
Outcome during_capture(const Gpu& gpu, CUstream stream, const std::function<CUresult()>& call) {
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  gpu.append(stream, 1);
  const CUresult result = call();
  CUgraph graph = nullptr;
  return {result, cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS};
}

TEST(Capture, ASynchronizingCallBreaksIt) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUstream other = gpu.stream();
  CUdeviceptr memory = 0;
  const Outcome broken{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, false};
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuStreamSynchronize(stream); }), broken);
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuStreamSynchronize(other); }), broken);
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuCtxSynchronize(); }), broken);
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuMemAlloc(&memory, 256); }), broken);
}

TEST(Capture, AskingForItsStreamsFlagsOrIdBreaksIt) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  unsigned flags = 0;
  unsigned long long id = 0;
  const Outcome broken{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, false};
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuStreamGetFlags(stream, &flags); }), broken);
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuStreamGetId(stream, &id); }), broken);
}

TEST(Capture, AnotherThreadMayQueryAnEventOnlyInRelaxedMode) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUevent event = gpu.event();
  OK(cuEventRecord(event, gpu.stream()));
  OK(cuCtxSynchronize());
  const auto query_in = [&](CUstreamCaptureMode mode) {
    CUresult result = CUDA_SUCCESS;
    std::thread([&] {
      cuCtxSetCurrent(gpu.primary);
      cuThreadExchangeStreamCaptureMode(&mode);
      result = cuEventQuery(event);
    }).join();
    return result;
  };
  EXPECT_EQ(during_capture(gpu, stream, [&] { return query_in(CU_STREAM_CAPTURE_MODE_RELAXED); }),
            Outcome(CUDA_SUCCESS, true));
  EXPECT_EQ(during_capture(gpu, stream, [&] { return query_in(CU_STREAM_CAPTURE_MODE_GLOBAL); }),
            Outcome(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, false));
}

TEST(Capture, TheLegacyStreamBreaksThatOfABlockingStreamOnly) {
  Gpu gpu;
  const auto use_legacy = [&] { return gpu.launch("store_after", nullptr, gpu.words_address, 1U, 0U); };
  EXPECT_EQ(during_capture(gpu, gpu.stream(), use_legacy), Outcome(CUDA_SUCCESS, true));
  EXPECT_EQ(during_capture(gpu, gpu.stream(CU_STREAM_DEFAULT), use_legacy),
            Outcome(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, false));
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

TEST(Capture, ItCannotWaitForWorkOutsideIt) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUstream other = gpu.stream();
  CUevent event = gpu.event();
  gpu.append(other, 1, kSlowMicroseconds);
  OK(cuEventRecord(event, other));
  EXPECT_EQ(during_capture(gpu, stream, [&] { return cuStreamWaitEvent(stream, event, 0); }),
            Outcome(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, false));
}

TEST(Capture, ForksThroughAnEventAndMustJoinAgain) {
  Gpu gpu;
  CUstream origin = gpu.stream();
  CUstream side = gpu.stream();
  CUevent event = gpu.event();
  const auto fork = [&] {
    OK(cuEventRecord(event, origin));
    OK(cuStreamWaitEvent(side, event, 0));
    gpu.append(side, 2, 2000);
    return CUDA_SUCCESS;
  };
  CUgraph graph = capture(origin, [&] {
    gpu.append(origin, 1, 4000);
    fork();
    OK(cuEventRecord(event, side));
    OK(cuStreamWaitEvent(origin, event, 0));
    gpu.append(origin, 3);
  });
  EXPECT_EQ(gpu.settled_number(), 0U);
  OK(cuGraphLaunch(instantiate(graph), origin));
  EXPECT_EQ(gpu.settled_number(), 123U);
  EXPECT_EQ(during_capture(gpu, origin, fork), Outcome(CUDA_SUCCESS, false));
}

TEST(Graphs, NodesKeepTheContextOfTheirCapture) {
  Gpu gpu;
  CUstream plain = gpu.stream();
  CUstream green = gpu.partition(0, 2).stream;
  OK(cuGraphLaunch(instantiate(capture(plain, [&] { gpu.mark_sms(plain); })), green));
  OK(cuStreamSynchronize(green));
  EXPECT_EQ(gpu.take_marked_sms(), kCardSms);
  OK(cuGraphLaunch(instantiate(capture(green, [&] { gpu.mark_sms(green); })), plain));
  EXPECT_EQ(gpu.take_marked_sms(), 16);
}

TEST(Graphs, OneLaunchedOnAGreenStreamCanEscapeAContextSynchronize) {
  Gpu gpu;
  CUstream plain = gpu.stream();
  CUstream green = gpu.partition(0, 2).stream;
  CUevent event = gpu.event();
  CUgraphExec executable = instantiate(capture(green, [&] { gpu.append(green, 1, 10 * kSlowMicroseconds); }));
  OK(cuGraphLaunch(executable, plain));
  EXPECT_EQ(gpu.settled_number(), 1U);

  OK(cuGraphLaunch(executable, green));
  OK(cuEventRecord(event, green));
  OK(cuStreamWaitEvent(plain, event, 0));
  const unsigned after_context_wait = gpu.settled_number();
  EXPECT_TRUE(after_context_wait == 1 || !is_emulated());  // a card misses it only at times, the emulator always
  OK(cuStreamSynchronize(plain));
  EXPECT_EQ(gpu.words[0], 11U);
}

TEST(Graphs, ANodeMovesToItsCtxIfFuncIsNullAndElseToTheCurrentContext) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUcontext green = gpu.partition(0, 2).context;
  CUgraph original = capture(stream, [&] { gpu.mark_sms(stream); });
  const auto sms_of_moved_clone = [&](bool keep_func, CUcontext current) {
    CUgraph clone = nullptr;
    CUgraphNode node = nullptr;
    OK(cuGraphClone(&clone, original));
    OK(cuGraphNodeFindInClone(&node, first_node(original), clone));
    CUDA_KERNEL_NODE_PARAMS parameters = parameters_of(node);
    parameters.ctx = green;
    if (!keep_func) parameters.func = nullptr;
    OK(cuCtxSetCurrent(current));
    OK(cuGraphKernelNodeSetParams(node, &parameters));
    OK(cuCtxSetCurrent(gpu.primary));
    OK(cuGraphLaunch(instantiate(clone), stream));
    return gpu.take_marked_sms();
  };
  EXPECT_EQ(sms_of_moved_clone(true, gpu.primary), kCardSms);
  EXPECT_EQ(sms_of_moved_clone(false, gpu.primary), 16);
  EXPECT_EQ(sms_of_moved_clone(true, green), 16);
}

TEST(Graphs, UpdatesChangeLaterLaunchesAndNeverTheSource) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  const auto appending = [&](unsigned digit) { return capture(stream, [&] { gpu.append(stream, digit, 1000); }); };
  CUgraph source = appending(1);
  CUgraphExec executable = instantiate(source);
  OK(cuGraphLaunch(executable, stream));

  const CUDA_KERNEL_NODE_PARAMS second = parameters_of(first_node(appending(2)));
  OK(cuGraphExecKernelNodeSetParams(executable, first_node(source), &second));
  OK(cuGraphLaunch(executable, stream));
  CUgraphExecUpdateResultInfo info{};
  OK(cuGraphExecUpdate(executable, appending(3), &info));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphNodeSetEnabled(executable, first_node(source), 0));
  OK(cuGraphLaunch(executable, stream));
  OK(cuGraphLaunch(instantiate(source), stream));
  EXPECT_EQ(gpu.settled_number(), 1231U);

  CUgraph longer = capture(stream, [&] {
    gpu.append(stream, 1);
    gpu.append(stream, 2);
  });
  EXPECT_EQ(cuGraphExecUpdate(executable, longer, &info), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  EXPECT_EQ(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
}

TEST(Graphs, LaunchesOfOneExecutableAreOrderedAcrossStreams) {
  Gpu gpu;
  CUstream first = gpu.stream();
  CUstream second = gpu.stream();
  CUgraphExec executable = instantiate(capture(first, [&] { gpu.append(first, 2); }));
  gpu.append(first, 1, kSlowMicroseconds);
  OK(cuGraphLaunch(executable, first));
  OK(cuGraphLaunch(executable, second));
  OK(cuStreamSynchronize(second));
  EXPECT_EQ(gpu.words[0], 122U);
}

TEST(Graphs, AChildIsACopyThatRunsInItsNodesPlace) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUgraph parent = capture(stream, [&] { gpu.append(stream, 1, 2000); });
  CUgraph child = capture(stream, [&] { gpu.append(stream, 2); });
  CUgraphNode before = first_node(parent);
  CUgraphNode node = nullptr;
  OK(cuGraphAddChildGraphNode(&node, parent, &before, 1, child));
  OK(cuGraphDestroy(child));
  OK(cuGraphLaunch(instantiate(parent), stream));
  EXPECT_EQ(gpu.settled_number(), 12U);
}

TEST(Graphs, OneThatAllocatesRunsButCannotBeCloned) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  CUgraph graph = capture(stream, [&] {
    CUdeviceptr memory = 0;
    OK(cuMemAllocAsync(&memory, 256, stream));
    OK(cuMemsetD32Async(memory, 6, 1, stream));
    OK(cuMemcpyDtoHAsync(gpu.words, memory, sizeof(unsigned), stream));
    OK(cuMemFreeAsync(memory, stream));
  });
  CUgraph clone = nullptr;
  EXPECT_EQ(cuGraphClone(&clone, graph), CUDA_ERROR_NOT_SUPPORTED);
  OK(cuGraphLaunch(instantiate(graph), stream));
  EXPECT_EQ(gpu.settled_number(), 6U);
}

TEST(Graphs, OneWithAConditionRunsButCannotBeCloned) {
  Gpu gpu;
  CUstream stream = gpu.stream();
  for (const unsigned value : {0U, 1U}) {
    CUgraph graph = nullptr;
    CUgraphNode node = nullptr;
    CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    parameters.conditional = {.type = CU_GRAPH_COND_TYPE_IF, .size = 1, .ctx = gpu.primary};
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphConditionalHandleCreate(&parameters.conditional.handle, graph, gpu.primary, value,
                                      CU_GRAPH_COND_ASSIGN_DEFAULT));
    OK(cuGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
    CUgraph body = parameters.conditional.phGraph_out[0];
    OK(cuStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
    gpu.append(stream, 1);
    OK(cuStreamEndCapture(stream, &body));
    CUgraph clone = nullptr;
    EXPECT_EQ(cuGraphClone(&clone, graph), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuGraphLaunch(instantiate(graph), stream));
    EXPECT_EQ(gpu.settled_number(), value);
  }
}

}  // namespace
}  // namespace contract
