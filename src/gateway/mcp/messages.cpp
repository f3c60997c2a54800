#include "gateway/mcp/messages.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "gateway/credentials/json_text.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// Null unless it is valid.
json::value parse_message(std::string_view text) {
  boost::system::error_code error;
  return json::parse(text, error, {}, {.max_depth = 200});
}

size_t count_keys(std::string_view text) {
  size_t keys = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') is_quoted = !is_quoted;
    if (text[at] == ':' && !is_quoted) ++keys;
    if (text[at] == '\\') ++at;
  }
  return keys;
}

// Servers differ in which of two equal keys they take, and some ignore a key's case.
bool reads_one_way(const json::value& message, std::string_view text) {
  if (!message.is_object() || count_keys(text) != count_keys(json::serialize(message))) return false;
  const json::object& members = message.get_object();
  const auto is_known = [](const auto& member) {
    return sys::is_one_of(member.key(), {"jsonrpc", "id", "method", "params", "result", "error"});
  };
  const auto disguises_name = [](const auto& member) {
    return member.key() != "name" && sys::lowercase(member.key()) == "name";
  };
  const json::value* parameters = members.if_contains("params");
  const std::string method = text_at(members, "method");
  const bool has_plain_method =
      !members.contains("method") ||
      (!method.empty() && sys::is_plain_text(method) &&
       (method == "tools/call" || sys::lowercase(method).find("tools/call") == std::string::npos));
  return has_plain_method && std::ranges::all_of(members, is_known) &&
         (parameters == nullptr || !parameters->is_object() ||
          std::ranges::none_of(parameters->get_object(), disguises_name));
}

// A tool's answer often has JSON in a string.
Strings with_escaped_forms(Strings secrets) {
  for (size_t i = 0, count = secrets.size(); i < count; ++i) {
    std::string form = secrets[i];
    for (int level = 0; level < 2; ++level) {
      form = json::serialize(json::string_view(form));
      secrets.push_back(form = form.substr(1, form.size() - 2));
    }
  }
  // A part of one must not be replaced first.
  std::ranges::stable_sort(secrets, std::greater(), &std::string::size);
  return secrets;
}

}  // namespace

McpFilter::McpFilter(std::string server, plan::ToolLimit tools, const Strings& secrets)
    : scrubber(with_escaped_forms(secrets)), server_(std::move(server)), tools_(std::move(tools)) {}

std::optional<std::string> McpFilter::refusal_of(std::string& message) const {
  if (!limits_tools()) return std::nullopt;
  const json::value parsed = parse_message(message);
  std::string why = "its tools are limited, so a message must be one JSON-RPC object that can be read in only one way";
  if (reads_one_way(parsed, message)) {
    const std::string tool = text_at(object_at(parsed.get_object(), "params"), "name");
    if (text_at(parsed.get_object(), "method") != "tools/call" || (!tool.empty() && tools_.permits(tool))) {
      // To some readers, a carriage return ends a line too.
      std::ranges::replace_if(message, [](char c) { return c == '\r' || c == '\n'; }, ' ');
      return std::nullopt;
    }
    why = sys::format("the tool {} is not among those that the user's settings, or `tools` in [mcp.{}], permit",
                      sys::printable(tool.substr(0, 100)), server_);
  }
  const json::value* id = parsed.is_object() ? parsed.get_object().if_contains("id") : nullptr;
  const json::object error{{"code", -32602}, {"message", sys::format("hutch: the MCP server {}: {}", server_, why)}};
  return json::serialize(
      json::object{{"jsonrpc", "2.0"}, {"id", id != nullptr ? *id : json::value()}, {"error", error}});
}

std::string McpFilter::shown(std::string message) const {
  const bool may_list_tools = limits_tools() && message.find("\"tools\"") != std::string::npos;
  if (!may_list_tools && message.find("\\u") == std::string::npos) return scrubber.scrubbed(std::move(message));
  json::value parsed = parse_message(message);
  json::value* result = parsed.is_object() ? parsed.get_object().if_contains("result") : nullptr;
  json::value* listed = result != nullptr && result->is_object() ? result->get_object().if_contains("tools") : nullptr;
  const bool lists_tools = limits_tools() && listed != nullptr && listed->is_array();
  if (lists_tools) {
    json::array kept;
    std::ranges::copy_if(listed->get_array(), std::back_inserter(kept), [&](const json::value& tool) {
      return tool.is_object() && tools_.permits(text_at(tool.get_object(), "name"));
    });
    *listed = std::move(kept);
  }
  // Written anew, a secret has no other escapes than those that are looked for. Numbers may change, so only if need be.
  const std::string plain = json::serialize(parsed);
  std::string scrubbed = scrubber.scrubbed(plain);
  return lists_tools || scrubbed != plain ? scrubbed : scrubber.scrubbed(std::move(message));
}

Strings LineSplitter::add(std::string_view bytes, bool is_last) {
  Strings lines;
  for (;;) {
    const size_t end = bytes.find('\n');
    unfinished_ += bytes.substr(0, end);
    if (unfinished_.size() > max_mcp_message_bytes) throw sys::Error("a message is over the limit of 64 MiB");
    if (end == std::string_view::npos) break;
    if (unfinished_.ends_with('\r')) unfinished_.pop_back();
    lines.push_back(std::exchange(unfinished_, {}));
    bytes.remove_prefix(end + 1);
  }
  if (is_last && !unfinished_.empty()) lines.push_back(std::exchange(unfinished_, {}));
  return lines;
}

std::string EventFilter::operator()(std::string_view bytes, bool is_last) {
  std::string output;
  for (const auto& line : lines_.add(bytes, is_last)) {
    const size_t colon = std::min(line.find(':'), line.size());
    const std::string_view name = std::string_view(line).substr(0, colon);
    std::string_view value = std::string_view(line).substr(std::min(colon + 1, line.size()));
    if (value.starts_with(' ')) value.remove_prefix(1);
    if (line.empty()) {
      output += finish_event();
    } else if (name == "data") {
      (data_ ? * data_ += '\n' : data_.emplace()) += value;
    } else {
      if (name == "event") type_ = value;
      (fields_ += line) += '\n';
    }
    if (fields_.size() + (data_ ? data_->size() : 0) > max_mcp_message_bytes)
      throw sys::Error("a message is over the limit of 64 MiB");
  }
  return is_last && (data_ || !fields_.empty()) ? output + finish_event() : output;
}

std::string EventFilter::finish_event() {
  std::string event = scrubber_.scrubbed(std::exchange(fields_, {}));
  if (data_) event += "data: " + sys::replace_all(rewrite_(type_, std::move(*data_)), "\n", "\ndata: ") + '\n';
  data_.reset();
  type_.clear();
  return event + '\n';
}

}  // namespace hutch::gateway
