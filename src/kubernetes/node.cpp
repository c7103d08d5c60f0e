#include "kubernetes/node.hpp"

#include "core/error.hpp"
#include "kubernetes/api_server.hpp"
#include "os/files.hpp"
#include "os/process.hpp"
#include "rpc/messages.hpp"

namespace cotenant::kubernetes {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kResources = "/apis/resource.k8s.io/v1/";

std::string found_on_host(const Node& node, const char* file) {
  // The driver and the cards may have changed since an earlier boot.
  if (read_file(node.programs / "boot_id") != boot_id())
    throw UserError("cotenant's daemon has yet to find this node's cards; see its pod's log");
  return read_file(node.programs / file);
}

Inventory cards_of(const Node& node) {
  if (const std::string verdict = found_on_host(node, kRuntimeVerdictFile); verdict != boot_id()) {
    const bool is_problem = verdict.find(' ') != std::string::npos;
    throw UserError(is_problem ? verdict : "the container runtime has yet to be checked; see the log of runtime-watch");
  }
  return std::get<Inventory>(decode_reply(found_on_host(node, "cards.json")));
}

fs::path file_of(const Node& node, const std::string& uid, const char* extension) {
  return node.cdi_folder / ("cotenant-" + uid + extension);
}

}  // namespace

void Node::publish() const {
  const auto slice = slice_of(get_object("/api/v1/nodes/" + node_name), cards_of(*this), memory_factor);
  apply_object(std::string(kResources) + "resourceslices/" + slice.at("metadata").at("name").get<std::string>(), slice);
}

Allocation Node::prepare(const std::string& namespace_name, const std::string& name, const std::string& uid) const {
  const auto claim = get_object(std::string(kResources) + "namespaces/" + namespace_name + "/resourceclaims/" + name);
  if (claim.at("metadata").at("uid") != uid) throw UserError("the claim has been replaced; make the pod again");
  Allocation allocation = allocation_of(claim, cards_of(*this));
  allocation.cdi_device.options.push_back("--claim=" + file_of(*this, uid, ".container").string());
  replace_file(file_of(*this, uid, ".json"),
               cdi_spec(found_on_host(*this, "nvidia.json"), {allocation.cdi_device}, programs / "bin/cotenant"));
  return allocation;
}

void Node::unprepare(const std::string& uid) const {
  for (const char* extension : {".json", ".container"}) fs::remove(file_of(*this, uid, extension));
}

}  // namespace cotenant::kubernetes
