#include "protocol/messages.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/text.hpp"

template <class Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(json& out, const std::optional<Value>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<Value>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<Value>());
  }
};

namespace cotenant {

using nlohmann::json;

#define COTENANT_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE

static void to_json(json& out, const Profile& profile) {
  out = {{"speed_at_sms", json::object()},
         {"bandwidth", profile.usage.bandwidth},
         {"arithmetic", profile.usage.arithmetic},
         {"watts", profile.usage.watts}};
  for (const auto& [sms, speed] : profile.speed_at_sms) out["speed_at_sms"][std::to_string(sms)] = speed;
}

static void from_json(const json& in, Profile& profile) {
  for (const auto& point : in.at("speed_at_sms").items()) {
    point.value().get_to(profile.speed_at_sms[parse_number<int>(point.key()).value_or(0)]);
  }
  in.at("bandwidth").get_to(profile.usage.bandwidth);
  in.at("arithmetic").get_to(profile.usage.arithmetic);
  in.at("watts").get_to(profile.usage.watts);
}

COTENANT_FIELDS(Refusal, error)
COTENANT_FIELDS(DaemonStatus, pid, version)
COTENANT_FIELDS(JobTicket, id, card_uuid, notice)
COTENANT_FIELDS(JobStatus, id, name, user, state, exit_code, pid, gpu, gpu_index, sms, memory_bytes, launches,
                widened_launches, unmoved_graphs, attached, busy, speed, resize_ms, escapes)
COTENANT_FIELDS(JobList, jobs)
COTENANT_FIELDS(Explanation::Job, id, name, sms, reason, speed, profile)
COTENANT_FIELDS(Explanation::Trial, sms, speeds, chosen)
COTENANT_FIELDS(Explanation::Plan, gpu, gpu_index, settled, settle_s, busy_jobs, trials)
COTENANT_FIELDS(Explanation, jobs, cards)
COTENANT_FIELDS(Checkup::Check, name, status, detail)
COTENANT_FIELDS(Checkup, ok, checks)
COTENANT_FIELDS(Card, index, uuid, model, memory_bytes, power_limit_watts, group_sms)
COTENANT_FIELDS(FoundCard, card, cuda_ordinal, exclusive, problem)
COTENANT_FIELDS(Inventory, driver, cuda_version, cards)

COTENANT_FIELDS(ProcessId, pid, birth)
COTENANT_FIELDS(CardWish, gpu, visible, pci_order)
COTENANT_FIELDS(OpenRequest, name, program, sms, cards, runner)
COTENANT_FIELDS(ListRequest, all)
COTENANT_FIELDS(ExplainRequest, job)
COTENANT_FIELDS(ResizeRequest, job, sms)
COTENANT_FIELDS(CancelRequest, jobs)

namespace {

template <class Message>
using Kinds = std::array<std::string_view, std::variant_size_v<Message>>;

constexpr Kinds<Request> kRequestKinds = {"status", "stop", "forget", "open", "list", "explain", "resize", "cancel"};
constexpr Kinds<Reply> kReplyKinds = {"refusal", "status", "ticket", "jobs", "explanation", "checkup", "inventory"};

template <class Message>
json body_of(const Message& message) {
  return std::visit(
      []<class Body>(const Body& body) {
        if constexpr (std::is_empty_v<Body>) {
          return json::object();
        } else {
          return json(body);
        }
      },
      message);
}

std::string print(const json& value, int indent) {
  return value.dump(indent, ' ', true, json::error_handler_t::replace) + '\n';
}

template <class Message>
std::string encode(const Message& message, const Kinds<Message>& kinds) {
  return print({{"protocol", kProtocolVersion}, {"kind", kinds[message.index()]}, {"body", body_of(message)}}, -1);
}

template <class Message, std::size_t kIndex = 0>
Message read_body(std::size_t index, const json& body) {
  if constexpr (kIndex == std::variant_size_v<Message>) {
    throw UserError("a message between cotenant and its daemon is of an unknown kind; run cotenant daemon stop");
  } else {
    using Body = std::variant_alternative_t<kIndex, Message>;
    if (index != kIndex) return read_body<Message, kIndex + 1>(index, body);
    if constexpr (std::is_empty_v<Body>) {
      return Body{};
    } else {
      return body.get<Body>();
    }
  }
}

template <class Message>
Message decode(std::string_view line, const Kinds<Message>& kinds) {
  try {
    const json message = json::parse(line);
    const auto kind = message.at("kind").get<std::string>();
    if (message.at("protocol") != kProtocolVersion && kind != "status" && kind != "stop" && kind != "refusal") {
      throw UserError(
          "the running daemon is another version of cotenant; when its jobs have ended, run cotenant daemon stop");
    }
    return read_body<Message>(std::ranges::find(kinds, kind) - kinds.begin(), message.at("body"));
  } catch (const json::exception&) {
    throw UserError("a message between cotenant and its daemon is malformed; run cotenant daemon stop");
  }
}

}  // namespace

std::string encode_request(const Request& request) { return encode(request, kRequestKinds); }
std::string encode_reply(const Reply& reply) { return encode(reply, kReplyKinds); }
Request decode_request(std::string_view line) { return decode<Request>(line, kRequestKinds); }
Reply decode_reply(std::string_view line) { return decode<Reply>(line, kReplyKinds); }
std::string json_report(const Reply& reply) { return print(body_of(reply), 2); }

}  // namespace cotenant
