// Several processes: MPS, contention and NVML.
#include <gtest/gtest.h>
#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <fstream>

#include "gpu.hpp"
#include "process.hpp"

namespace contract {
namespace {

// The value on the line of the "describe" role that starts with `key`.
std::string described(const std::string& key, const std::string& variables = "") {
  Neighbour neighbour("describe", variables);
  for (std::string line = neighbour.read_line(); !line.empty(); line = neighbour.read_line()) {
    if (line.starts_with(key + ' ')) return line.substr(key.size() + 1);
  }
  return "missing";
}

double speed_beside(const std::string& measured, const std::string& other, const std::string& measured_variables = "",
                    const std::string& other_variables = "") {
  Neighbour load("load " + other, other_variables);
  EXPECT_EQ(load.read_line(), "busy");
  return Neighbour("measure " + measured, measured_variables).read_number();
}

double throughput(const std::string& first, const std::string& second) {
  return speed_beside(first, second) + speed_beside(second, first);
}

nvmlDevice_t first_card() {
  nvmlDevice_t card = nullptr;
  OK(nvmlInit());
  OK(nvmlDeviceGetHandleByIndex(0, &card));
  return card;
}

TEST(Mps, AClientThatFindsNoDaemonRunsWithout) {
  EXPECT_EQ(described("mps", "CUDA_MPS_PIPE_DIRECTORY=/nonexistent"), "0");
}

TEST(Mps, TheDaemonListsAndTerminatesItsClients) {
  const Mps mps;
  int daemon = 0;
  std::ifstream(mps.folder() + "/nvidia-cuda-mps-control.pid") >> daemon;
  EXPECT_TRUE(daemon > 0 && kill(daemon, 0) == 0);
  EXPECT_EQ(Mps::ask("get_server_list"), "");
  Neighbour client("work");
  ASSERT_EQ(client.read_line(), "busy");
  EXPECT_EQ(described("mps"), "1");
  const std::string server = std::to_string(std::stoi(Mps::ask("get_server_list")));
  const std::string pid = std::to_string(client.pid());
  EXPECT_NE(Mps::ask("get_client_list " + server).find(pid + '\n'), std::string::npos);
  EXPECT_NE(Mps::ask("ps").find('\n' + pid + ' '), std::string::npos);
  EXPECT_EQ(Mps::ask("terminate_client " + server + ' ' + pid), "0\n");
  EXPECT_EQ(client.read_number(), CUDA_ERROR_MPS_CLIENT_TERMINATED);
  if (is_emulated()) {
    EXPECT_TRUE(has_incident("terminated", client.pid()));
    EXPECT_FALSE(has_incident("died_busy", client.pid()));
  }
}

TEST(Mps, AKilledBusyClientIsRecordedAndLeavesTheCardFree) {
  SKIP_ON_A_CARD();
  const Mps mps;
  int pid = 0;
  {
    Neighbour victim("load compute 1 0 0");
    ASSERT_EQ(victim.read_line(), "busy");
    pid = victim.pid();
  }
  EXPECT_NEAR(Neighbour("measure compute 1 0 0").read_number(), 1, 0.01);
  EXPECT_TRUE(has_incident("died_busy", pid));
}

TEST(Mps, AServerHasRoomForFortyEightClientsOrAHundredAndTwentyQueues) {
  SKIP_ON_A_CARD();
  const Mps mps;
  const auto refusal_after = [](int admitted, const std::string& variables) {
    std::deque<Neighbour> clients;
    while (std::ssize(clients) < admitted) clients.emplace_back("occupy", variables);
    for (Neighbour& client : clients) EXPECT_EQ(client.read_number(), CUDA_SUCCESS);
    return Neighbour("occupy", variables).read_number();
  };
  EXPECT_EQ(refusal_after(48, ""), CUDA_ERROR_MPS_MAX_CLIENTS_REACHED);
  EXPECT_EQ(refusal_after(15, "CUDA_DEVICE_MAX_CONNECTIONS=8"), CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED);
}

TEST(Machine, VariablesChooseTheCardsDriverAndMps) {
  SKIP_ON_A_CARD();
  EXPECT_EQ(described("error", "EMULATED_GPUS=0"), "100");
  EXPECT_EQ(described("cards", "EMULATED_GPUS=3"), "3");
  EXPECT_EQ(described("cards", "EMULATED_GPUS=3 CUDA_VISIBLE_DEVICES=2,7,0"), "1");
  EXPECT_EQ(described("uuid", "EMULATED_GPUS=3 CUDA_VISIBLE_DEVICES=2,0"), "e2");
  EXPECT_EQ(described("uuid", "EMULATED_GPUS=3 CUDA_VISIBLE_DEVICES=GPU-e1"), "e1");
  EXPECT_EQ(Neighbour("green", "EMULATED_DRIVER_VERSION=12020").read_number(), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_NE(output_of("EMULATED_MPS=0 nvidia-cuda-mps-control -d").find("not supported"), std::string::npos);
  const Mps renumbering("EMULATED_GPUS=3 CUDA_VISIBLE_DEVICES=1");
  EXPECT_EQ(described("uuid", "CUDA_VISIBLE_DEVICES=0"), "e1");
}

TEST(Contention, AQuarterOfTheSmsSaturatesMemoryButNotArithmetic) {
  SKIP_ON_A_CARD();
  EXPECT_NEAR(Neighbour("measure memory 1 0 4").read_number(), 1, 0.01);
  EXPECT_NEAR(Neighbour("measure compute 1 0 4").read_number(), 32.0 / kCardSms, 0.01);
}

TEST(Contention, ProcessesWithoutMpsTakeTurnsWhateverTheirSms) {
  SKIP_ON_A_CARD();
  EXPECT_NEAR(throughput("memory 1 0 4", "compute 1 0 0"), 0.9, 0.02);
}

TEST(Contention, UnderMpsASplitHelpsUnlikeProgramsOnly) {
  SKIP_ON_A_CARD();
  const Mps mps;
  EXPECT_NEAR(throughput("memory 1 0 0", "compute 1 0 0"), 1.05, 0.02);
  EXPECT_GT(throughput("memory 1 0 3", "compute 1 3 13"), 1.4);
  EXPECT_LT(throughput("compute 1 0 8", "compute 1 8 8"), 1.01);
  EXPECT_LT(throughput("memory 1 0 8", "memory 1 8 8"), 1.01);
}

TEST(Contention, UnderMpsLongKernelsStarveShortOnes) {
  SKIP_ON_A_CARD();
  const Mps mps;
  EXPECT_LT(speed_beside("memory 1 0 0", "compute 5 0 0"), 0.2);
}

TEST(Contention, PercentagesDivideTheSms) {
  SKIP_ON_A_CARD();
  const Mps mps;
  const std::string percentage = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=";
  EXPECT_EQ(described("sms", percentage + "25"), "32");
  EXPECT_NEAR(speed_beside("compute 1 0 0", "memory 1 0 0", percentage + "75", percentage + "25"), 0.75, 0.02);
}

TEST(Nvml, KnowsTheCardThatTheDriverDoes) {
  const Gpu gpu;
  CUuuid uuid{};
  OK(cuDeviceGetUuid(&uuid, 0));
  std::string text = "GPU";
  for (int index = 0; index < 16; ++index) {
    if (index == 0 || index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    for (const int shift : {4, 0}) text += "0123456789abcdef"[uuid.bytes[index] >> shift & 15];
  }
  nvmlDevice_t card = first_card();
  OK(nvmlDeviceGetHandleByUUID(text.c_str(), &card));
  nvmlMemory_t before{};
  nvmlMemory_t after{};
  CUdeviceptr memory = 0;
  OK(nvmlDeviceGetMemoryInfo(card, &before));
  OK(cuMemAlloc(&memory, 1 << 30));
  OK(nvmlDeviceGetMemoryInfo(card, &after));
  OK(cuMemFree(memory));
  EXPECT_NEAR(static_cast<double>(after.used) - static_cast<double>(before.used), 1 << 30, 64 << 20);
  unsigned power = 0;
  unsigned limit = 0;
  OK(nvmlDeviceGetPowerUsage(card, &power));
  OK(nvmlDeviceGetEnforcedPowerLimit(card, &limit));
  EXPECT_TRUE(power > 0 && power < limit) << power << " of " << limit;
}

TEST(Nvml, CountersShowWhatANeighbourUses) {
  SKIP_ON_A_CARD();
  nvmlDevice_t card = first_card();
  Neighbour load("load memory 1 0 0");
  ASSERT_EQ(load.read_line(), "busy");
  nvmlGpmMetricsGet_t request{.version = NVML_GPM_METRICS_GET_VERSION, .numMetrics = 2};
  request.metrics[0].metricId = NVML_GPM_METRIC_DRAM_BW_UTIL;
  request.metrics[1].metricId = NVML_GPM_METRIC_FP32_UTIL;
  for (nvmlGpmSample_t* sample : {&request.sample1, &request.sample2}) {
    OK(nvmlGpmSampleAlloc(sample));
    OK(nvmlGpmSampleGet(card, *sample));
    if (sample == &request.sample1) usleep(300'000);  // the window
  }
  OK(nvmlGpmMetricsGet(&request));
  OK(nvmlGpmSampleFree(request.sample1));
  OK(nvmlGpmSampleFree(request.sample2));
  EXPECT_GT(request.metrics[0].value, 60);
  EXPECT_EQ(request.metrics[1].value, 0);

  std::array<nvmlProcessInfo_t, 8> processes{};
  unsigned count = processes.size();
  OK(nvmlDeviceGetComputeRunningProcesses(card, &count, processes.data()));
  EXPECT_EQ(std::count_if(processes.begin(), processes.end(),
                          [&](const auto& process) { return static_cast<int>(process.pid) == load.pid(); }),
            1);
}

}  // namespace
}  // namespace contract
