#include "gateway/editor/json_rpc.h"

#include <boost/json/serialize.hpp>

namespace hutch::gateway {

std::optional<RpcMessage> RpcMessage::parse(std::string_view text) {
  boost::system::error_code error;
  json::value whole = json::parse(text, error, {}, {.max_depth = 200});
  json::object* members = whole.if_object();
  if (members == nullptr) return std::nullopt;
  RpcMessage message{.method = text_at(*members, "method"), .is_error = members->contains("error")};
  if (const json::value* id = members->if_contains("id")) message.id = *id;
  const char* part = !message.is_response() ? "params" : message.is_error ? "error" : "result";
  if (json::value* body = members->if_contains(part)) message.body = std::move(*body);
  const bool is_whole = !message.is_response() || (message.id && !members->contains("method"));
  return is_whole && !(message.id && message.id->is_structured()) ? std::optional(std::move(message)) : std::nullopt;
}

std::string RpcMessage::id_text() const { return json::serialize(id.value_or(nullptr)); }

std::string RpcMessage::text() const {
  json::object whole;
  whole["jsonrpc"] = "2.0";
  if (id) whole["id"] = *id;
  if (!is_response()) whole["method"] = method;
  if (is_response() || !body.is_null()) whole[!is_response() ? "params" : is_error ? "error" : "result"] = body;
  return json::serialize(whole);
}

std::string RpcMessage::refusal(const std::string& why) const {
  if (!id || is_response()) return "";
  constexpr int no_such_method = -32601;
  return RpcMessage{id, "", true, json::object{{"code", no_such_method}, {"message", "hutch: " + why}}}.text();
}

}  // namespace hutch::gateway
