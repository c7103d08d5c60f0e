#include "kubernetes/plugin/plugin.hpp"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "core/error.hpp"
#include "dra.grpc.pb.h"
#include "kubernetes/node.hpp"
#include "kubernetes/plugin/runtime_watch.hpp"
#include "os/process.hpp"
#include "os/text.hpp"
#include "registration.grpc.pb.h"

namespace cotenant::kubernetes {
namespace {

namespace dra = k8s::io::kubelet::pkg::apis::dra::v1;
namespace registration = pluginregistration;

constexpr auto kPublishEvery = 1min;

void report(const std::string& text) { std::fprintf(stderr, "cotenant: %s\n", printable(text).c_str()); }

// Returns why it failed, or nothing.
template <class Action>
std::string failure_of(const Action& action) try {
  action();
  return "";
} catch (const std::exception& error) {
  report(error.what());
  return error.what();
}

class Registration final : public registration::Registration::Service {
 public:
  grpc::Status GetInfo(grpc::ServerContext*, const registration::InfoRequest*,
                       registration::PluginInfo* info) override {
    info->set_type("DRAPlugin");
    info->set_name(kDriverName);
    info->add_supported_versions("v1.DRAPlugin");
    return grpc::Status::OK;
  }

  grpc::Status NotifyRegistrationStatus(grpc::ServerContext*, const registration::RegistrationStatus* status,
                                        registration::RegistrationStatusResponse*) override {
    if (!status->plugin_registered()) report("the kubelet refuses this driver: " + status->error());
    has_news = status->plugin_registered();
    return grpc::Status::OK;
  }

  std::atomic<bool> has_news = false;  // a kubelet that starts deletes its node's ResourceSlices
};

class Plugin final : public dra::DRAPlugin::Service {
 public:
  explicit Plugin(const Node& node) : node_(node) {}

  grpc::Status NodePrepareResources(grpc::ServerContext*, const dra::Claims* request,
                                    dra::PreparedClaims* answer) override {
    for (const auto& claim : request->claims()) {
      auto& result = (*answer->mutable_by_uid())[claim.uid()];
      result.set_error(failure_of([&] {
        const auto began = Clock::now();
        const Allocation allocation = node_.prepare(claim.namespace_name(), claim.name(), claim.uid());
        auto& device = *result.add_devices();
        device.add_request_names(allocation.request);
        device.set_pool_name(allocation.pool);
        device.set_device_name(allocation.device);
        device.add_cdi_device_ids(std::string(kCdiKind) + "=" + allocation.cdi_device.name);
        report("prepared " + claim.namespace_name() + "/" + claim.name() + " in " +
               std::to_string((Clock::now() - began) / 1ms) + " ms");
      }));
    }
    return grpc::Status::OK;
  }

  grpc::Status NodeUnprepareResources(grpc::ServerContext*, const dra::Claims* request,
                                      dra::UnpreparedClaims* answer) override {
    for (const auto& claim : request->claims())
      (*answer->mutable_by_uid())[claim.uid()].set_error(failure_of([&] { node_.unprepare(claim.uid()); }));
    return grpc::Status::OK;
  }

 private:
  const Node& node_;
};

std::string setting(const char* name) {
  if (auto value = variable(name)) return *std::move(value);
  throw UserError(std::string(name) + " is not set; install cotenant's Helm chart, which runs this program");
}

// Returns a new path. A kubelet that finds a new driver behind an old path drops it again for a moment, and a pod that
// comes meanwhile waits a minute.
std::string replace_sockets(const std::filesystem::path& registry) {
  const std::string prefix = std::string(kDriverName) + ".";
  for (const auto& file : std::filesystem::directory_iterator(registry)) {
    if (file.path().filename().string().starts_with(prefix)) std::filesystem::remove(file);
  }
  return registry / (prefix + std::to_string(time_now().count()) + ".sock");
}

void serve() {
  const Node node{.node_name = setting("NODE_NAME"),
                  .memory_factor = parse_number<double>(setting("MEMORY_FACTOR")).value_or(0),
                  .programs = setting("PROGRAMS")};
  if (!(node.memory_factor >= 1)) throw UserError("memoryFactor is not allowed; give a number from 1 up");

  // Before gRPC starts its threads.
  sigset_t endings;
  sigemptyset(&endings);
  for (const int number : {SIGTERM, SIGINT}) sigaddset(&endings, number);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);

  Registration registration;
  Plugin plugin(node);
  const std::string socket = replace_sockets(setting("PLUGINS_REGISTRY"));
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials())
                          .RegisterService(&registration)
                          .RegisterService(&plugin)
                          .BuildAndStart();
  if (!server) throw UserError("cannot listen on " + socket + "; check the chart's kubeletFolder");

  const timespec pause{.tv_sec = 1};
  for (auto due = Clock::time_point::max(); sigtimedwait(&endings, nullptr, &pause) < 0;) {
    if (!registration.has_news.exchange(false) && Clock::now() < due) continue;
    due = Clock::now() + (failure_of([&node] { node.publish(); }).empty() ? kPublishEvery : 2s);
  }
  server->Shutdown();
}

}  // namespace

int run_plugin() { return failure_of(serve).empty() ? 0 : 1; }

int run_runtime_watch() {
  failure_of([] { watch_runtime(std::filesystem::path(setting("PROGRAMS")) / kRuntimeVerdictFile); });
  return 1;
}

}  // namespace cotenant::kubernetes
