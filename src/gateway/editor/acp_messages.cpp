#include "gateway/editor/acp_messages.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/url/pct_string_view.hpp>

namespace hutch::gateway {
namespace {

constexpr size_t most_awaited = 10'000;

// Only what shows things to the user, or asks them. Not even files that pass a check: the editor would follow a link
// that the agent swaps in afterwards.
void withhold_services(json::object& capabilities) {
  json::object kept;
  for (const char* key : {"session", "subagents", "plan"}) {
    if (const json::value* value = capabilities.if_contains(key)) kept[key] = *value;
  }
  if (const json::object asking = object_at(capabilities, "elicitation"); asking.contains("form"))
    kept["elicitation"].emplace_object()["form"] = asking.at("form");
  // With this, an editor shows the output of a command that the agent runs itself.
  if (const json::object more = object_at(capabilities, "_meta"); more.contains("terminal_output"))
    kept["_meta"].emplace_object()["terminal_output"] = more.at("terminal_output");
  capabilities = std::move(kept);
}

bool only_shows(const RpcMessage& message) {
  if (!message.id) {
    return sys::is_one_of(message.method, {"session/update", "$/cancel_request", "elicitation/complete",
                                           "auth/status_update", "_auth/status_update", "quota/status_update"});
  }
  const bool is_form = message.method == "elicitation/create" && message.body.is_object() &&
                       text_at(message.body.get_object(), "mode") == "form";
  return is_form || message.method == "session/request_permission";
}

// For the other kinds, the editor runs a command on the host, with words and variables that the agent chooses.
bool is_agents_own_login(const json::value& method) {
  if (!method.is_object()) return false;
  const json::object& members = method.get_object();
  return (!members.contains("type") || members.at("type") == "agent") &&
         !object_at(members, "_meta").contains("terminal-auth");
}

json::object plain_login(const json::object& method) {
  json::object plain;
  for (const char* key : {"id", "methodId", "type", "name", "description"}) {
    if (const json::value* value = method.if_contains(key); value != nullptr && value->is_string()) plain[key] = *value;
  }
  return plain;
}

}  // namespace

// An editor attaches files unasked, such as the open one. For any but the project's visible ones the agent gets a link,
// which it can follow as far as its plan allows.
void AcpFilter::link_attachments(json::value& prompt) const {
  if (!prompt.is_array()) return;
  for (auto& block : prompt.get_array()) {
    const std::string uri = block.is_object() ? text_at(object_at(block.get_object(), "resource"), "uri") : "";
    if (!uri.starts_with("file:")) continue;
    const std::string whole = uri.substr(uri.starts_with("file://") ? 7 : 5);
    const std::string path = whole.substr(0, whole.find_first_of("?#"));
    const auto escaped = boost::urls::make_pct_string_view(path);
    if (!shows(whole) || !shows(path) || (escaped && !shows(escaped->decode())))
      block = json::object{{"type", "resource_link"}, {"uri", uri}, {"name", sys::base_name(path)}};
  }
}

Passage AcpFilter::from_editor(std::string line) {
  auto message = RpcMessage::parse(line);
  if (!message) return {.note = "a line of the editor's was dropped, since it is not one JSON-RPC message"};
  if (message->id && !message->is_response()) {
    if (awaited_.size() == most_awaited) return {.back = message->refusal("too many requests wait for the agent")};
    awaited_.insert(message->id_text());
  }
  json::object* parameters = message->is_response() ? nullptr : message->body.if_object();
  if (parameters == nullptr ||
      (message->method != "initialize" && !parameters->contains("mcpServers") && !parameters->contains("prompt")))
    return {.onward = std::move(line)};
  if (json::value* prompt = parameters->if_contains("prompt")) link_attachments(*prompt);
  if (json::value* servers = parameters->if_contains("mcpServers")) pass_servers(*servers);
  for (const char* key : {"clientCapabilities", "capabilities"}) {
    if (json::value* offered = parameters->if_contains(key); offered != nullptr && offered->is_object())
      withhold_services(offered->get_object());
  }
  return {.onward = message->text()};
}

void AcpFilter::pass_servers(json::value& servers) const {
  json::array passed;
  for (const auto& server : servers.is_array() ? servers.get_array() : json::array()) {
    if (json::object instead = object_in(pass_server_(json::serialize(server))); !instead.empty())
      passed.push_back(std::move(instead));
  }
  servers = std::move(passed);
}

Passage AcpFilter::from_agent(std::string_view line) {
  auto message = RpcMessage::parse(line);
  if (!message) return {.note = "the agent wrote what is no message: " + std::string(line.substr(0, 200))};
  if (message->is_response()) {
    const auto request = awaited_.find(message->id_text());
    if (request == awaited_.end()) return {.note = "an answer of the agent's was dropped, since nothing was asked"};
    awaited_.erase(request);
  } else if (!only_shows(*message)) {
    const std::string what = sys::printable(message->method.substr(0, 100));
    return {
        .back = message->refusal(sys::format("the editor does no {} for a sandboxed agent; use your own tools", what)),
        .note = sys::format("the agent's {} was kept from the editor", what)};
  }
  disarm(message->body);
  return {.onward = message->text()};
}

// An editor opens the file of a location or a diff, and may save a diff that the user accepts.
bool AcpFilter::points_outside(const json::value& item) const {
  if (!item.is_object()) return false;
  const auto is_outside = [&](const char* key) {
    return item.get_object().contains(key) && !shows(text_at(item.get_object(), key));
  };
  return is_outside("path") || is_outside("oldPath");
}

void AcpFilter::disarm(json::value& value) const {
  if (value.is_array()) {
    for (auto& item : value.get_array()) disarm(item);
  }
  if (!value.is_object()) return;
  for (auto& member : value.get_object()) {
    const std::string key = sys::lowercase(member.key());
    json::array* list = member.value().if_array();
    json::array kept;
    if (list != nullptr && key == "authmethods") {
      for (const auto& method : *list) {
        if (is_agents_own_login(method)) kept.push_back(plain_login(method.get_object()));
      }
      *list = std::move(kept);
    } else if (list != nullptr && sys::is_one_of(key, {"locations", "content", "changes"})) {
      std::ranges::copy_if(*list, std::back_inserter(kept),
                           [&](const json::value& item) { return !points_outside(item); });
      *list = std::move(kept);
    }
    // These two are only shown, as they are.
    if (key != "rawinput" && key != "rawoutput") disarm(member.value());
  }
}

}  // namespace hutch::gateway
