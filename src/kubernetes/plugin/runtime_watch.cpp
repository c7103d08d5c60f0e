#include "kubernetes/plugin/runtime_watch.hpp"

#include <grpcpp/create_channel.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "core/error.hpp"
#include "core/time.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "os/text.hpp"
#include "runtime.grpc.pb.h"

namespace cotenant::kubernetes {
namespace {

constexpr auto kAnswerLimit = 10s;
constexpr auto kAskAgainAfter = 1min;
constexpr auto kRetryAfter = 200ms;

std::string verdict_on_containerd(const std::shared_ptr<grpc::Channel>& channel) {
  grpc::ClientContext call;
  call.set_deadline(std::chrono::system_clock::now() + kAnswerLimit);
  runtime::v1::StatusRequest request;
  request.set_verbose(true);
  runtime::v1::StatusResponse status;
  if (const grpc::Status result = runtime::v1::RuntimeService::Stub(channel).Status(&call, request, &status);
      !result.ok()) {
    return "containerd does not say whether it has CDI turned on: " + result.error_message();
  }
  // Before 1.7 it has neither setting, and the switch is to be dropped.
  const auto settings = nlohmann::json::parse((*status.mutable_info())["config"]);
  if (settings.contains("cdiSpecDirs") && settings.value("enableCDI", nlohmann::json()) != false) return boot_id();
  return "this node's containerd has CDI turned off, so a pod would run unconfined; set enable_cdi = true";
}

}  // namespace

void watch_runtime(const std::filesystem::path& file) {
  const std::filesystem::path parent = "/proc/" + std::to_string(getppid());
  const std::vector<std::string> words = split(read_file(parent / "cmdline"), std::string_view("\0", 1));
  checked(chroot((parent / "root").c_str()), "enter the host's folders");
  std::filesystem::remove(file);
  const auto option = std::ranges::find(words, "-address");  // of containerd, as its shim is told
  if (words.end() - option < 2) {
    // CRI-O's monitor. That runtime has no switch for CDI.
    const bool is_crio = std::filesystem::path(words.at(0)).filename().string().find("conmon") != std::string::npos;
    replace_file(file, is_crio ? boot_id() : "this node's container runtime may ignore CDI; use containerd or CRI-O");
    while (true) pause();
  }
  // Its settings change only when it starts again, which breaks the connection.
  for (;; std::this_thread::sleep_for(kRetryAfter)) {
    const auto channel = grpc::CreateChannel("unix:" + *std::next(option), grpc::InsecureChannelCredentials());
    replace_file(file, verdict_on_containerd(channel));
    if (channel->WaitForStateChange(GRPC_CHANNEL_READY, std::chrono::system_clock::now() + kAskAgainAfter))
      replace_file(file, "this node's containerd is not running");
  }
}

}  // namespace cotenant::kubernetes
