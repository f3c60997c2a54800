#include "gateway/editor/ide_messages.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/url/pct_string_view.hpp>

namespace hutch::gateway {
namespace {

constexpr size_t most_open_calls = 1000;

struct IdeTool {
  std::string_view name;
  Strings shown;    // Arguments that name a file.
  Strings changed;  // Those that name one which the user is asked to change.
  Strings plain;
};

// None of these runs code or saves a file.
const IdeTool* find_ide_tool(std::string_view name) {
  static const std::vector<IdeTool> tools{
      {"getDiagnostics", {"uri"}},
      {"getCurrentSelection"},
      {"getLatestSelection"},
      {"openDiff", {}, {"old_file_path", "new_file_path"}, {"new_file_contents", "tab_name"}},
      // A protected file may act as soon as it is open.
      {"openFile", {}, {"filePath"}, {"preview", "startText", "endText", "selectToEndOfLine", "makeFrontmost"}},
      {"close_tab", {}, {}, {"tab_name"}},
      {"closeAllDiffTabs"}};
  const auto found = std::ranges::find(tools, name, &IdeTool::name);
  return found == tools.end() ? nullptr : &*found;
}

// Some editors answer a number with a string.
std::string unquoted_id(const RpcMessage& message) {
  return message.id->is_string() ? std::string(message.id->get_string()) : message.id_text();
}

// Editors differ in whether they escape a URI, and have schemes of their own for the two sides of a diff.
Strings readings_of(const std::string& uri) {
  std::string path = uri;
  for (const std::string_view scheme : {"file://", "_claude_fs_right:", "_claude_fs_left:"}) {
    if (uri.starts_with(scheme)) path = uri.substr(scheme.size());
  }
  const auto escaped = path != uri ? boost::urls::make_pct_string_view(path) : boost::urls::pct_string_view();
  return escaped && !escaped->empty() && escaped->decode() != path ? Strings{path, escaped->decode()} : Strings{path};
}

}  // namespace

std::string IdeFilter::judge_call(json::object& parameters) {
  const std::string name = text_at(parameters, "name");
  const IdeTool* tool = find_ide_tool(name);
  if (tool == nullptr)
    return sys::format("the editor does no {} for a sandboxed agent", sys::printable(name.substr(0, 100)));
  const json::object given = object_at(parameters, "arguments");
  json::object arguments;
  for (const auto& key : tool->plain) {
    if (const json::value* value = given.if_contains(key); value != nullptr && value->is_primitive())
      arguments[key] = *value;
  }
  for (const auto& key : tool->shown) {
    if (!given.contains(key)) continue;
    arguments[key] = text_at(given, key);
    if (!may_show(arguments)) return "the editor speaks only of the project's files that are not hidden";
  }
  bool may_change = true;
  for (const auto& key : tool->changed) {
    const std::string path = judge_path_(text_at(given, key), true);
    may_change &= !path.empty();
    arguments[key] = path;
  }
  if (!may_change && name != "openDiff")
    return "the editor opens only files of the project that the sandbox could change on the host";
  // Claude Code shows no diff of its own even if this one fails, so the new text is shown apart from any file.
  for (const auto& key : may_change ? Strings{} : tool->changed) arguments[key] = "/dev/null";
  const std::string tab = text_at(arguments, "tab_name");
  if (name == "close_tab" && !own_tabs_.contains(tab)) return "only the tab of a diff of the agent's own can be closed";
  if (name == "openDiff" && own_tabs_.size() == most_open_calls) own_tabs_.clear();
  if (name == "openDiff" && tab.size() < 1000) own_tabs_.insert(tab);
  parameters = {{"name", name}, {"arguments", arguments}};
  return "";
}

Passage IdeFilter::from_agent(std::string_view text) {
  auto message = RpcMessage::parse(text);
  if (!message) return {};
  if (message->is_response())
    return {.onward = RpcMessage{message->id, "", false, json::object()}.text()};  // To a ping.
  const bool is_call = message->id && message->method == "tools/call" && message->body.is_object();
  const bool is_known = message->id
                            ? sys::is_one_of(message->method, {"initialize", "ping", "tools/list"})
                            : sys::is_one_of(message->method, {"notifications/initialized", "notifications/cancelled"});
  if (!is_call && !is_known) return {.back = message->refusal("the editor does not take that from a sandboxed agent")};
  if (const std::string why = is_call ? judge_call(message->body.get_object()) : ""; !why.empty())
    return {.back = message->refusal(why)};
  if (!message->id) return {.onward = message->text()};
  const std::string tool = is_call ? text_at(message->body.get_object(), "name") : "";
  const Asked asked = message->method == "tools/list" ? Asked::tools
                      : tool == "getDiagnostics"      ? Asked::diagnostics
                      : tool.ends_with("Selection")   ? Asked::selection
                                                      : Asked::other;
  // With an id used twice, one answer would be judged as the other's.
  const bool has_plain_id = message->id->is_int64() || message->id->is_string();
  if (!has_plain_id || message->id_text().size() > 200 || awaited_.size() == most_open_calls ||
      !awaited_.emplace(unquoted_id(*message), asked).second)
    return {.back = message->refusal("a request needs a short id of its own, and at most 1,000 can wait")};
  return {.onward = message->text()};
}

bool IdeFilter::may_show(const json::value& item) const {
  if (!item.is_object()) return false;
  const std::string path = text_at(item.get_object(), "filePath");
  const std::string uri = text_at(item.get_object(), "uri");
  return std::ranges::none_of(path.empty() ? readings_of(uri) : Strings{path},
                              [&](const std::string& reading) { return judge_path_(reading, false).empty(); });
}

void IdeFilter::filter_result(Asked asked, json::object& result) const {
  const auto take_list = [&](const char* key) {
    json::value list = std::move(result[key]);
    result = {};
    return list.is_array() ? std::move(list.get_array()) : json::array();
  };
  json::array kept;
  if (asked == Asked::tools) {
    std::ranges::copy_if(take_list("tools"), std::back_inserter(kept), [](const json::value& tool) {
      return tool.is_object() && find_ide_tool(text_at(tool.get_object(), "name")) != nullptr;
    });
    result["tools"] = std::move(kept);
    return;
  }
  // Each block's text is JSON: one item about a file, or a list of them.
  for (const auto& block : take_list("content")) {
    boost::system::error_code error;
    const json::value told = json::parse(block.is_object() ? text_at(block.get_object(), "text") : "", error);
    for (const auto& item : told.is_array() ? told.get_array() : json::array(1, told)) {
      if (may_show(item)) kept.push_back(item);
    }
  }
  const json::value shown = asked == Asked::diagnostics ? kept
                            : kept.empty()              ? json::value(json::object{{"success", false}})
                                                        : kept[0];
  result["content"].emplace_array().push_back(json::object{{"type", "text"}, {"text", json::serialize(shown)}});
}

Passage IdeFilter::from_editor(std::string_view text) {
  auto message = RpcMessage::parse(text);
  if (!message) return {};
  if (message->is_response()) {
    const auto request = awaited_.extract(unquoted_id(*message));
    if (!request) return {};
    if (request.mapped() != Asked::other && !message->is_error) {
      filter_result(request.mapped(),
                    message->body.is_object() ? message->body.get_object() : message->body.emplace_object());
    }
    return {.onward = message->text()};
  }
  const bool names_file = sys::is_one_of(message->method, {"selection_changed", "at_mentioned"});
  if (names_file ? may_show(message->body)
                 : sys::is_one_of(message->method, {"ping", "notifications/tools/list_changed"}))
    return {.onward = message->text()};
  if (message->method != "selection_changed")
    return {.back = message->refusal("that does not reach a sandboxed agent")};
  // The earlier selection must not pass for this one.
  const json::object start{{"line", 0}, {"character", 0}};
  message->body =
      json::object{{"text", ""}, {"selection", json::object{{"start", start}, {"end", start}, {"isEmpty", true}}}};
  return {.onward = message->text()};
}

}  // namespace hutch::gateway
