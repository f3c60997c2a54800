#include "settings/servers.h"

namespace hutch::settings {
namespace {

Strings command_in(const boost::json::object& server) {
  const Document* enabled = server.if_contains("enabled");
  if (!server.contains("command") || (enabled != nullptr && *enabled == false)) return {};
  Strings words;
  for (const char* key : {"command", "args"}) {
    const Document value = server.contains(key) ? server.at(key) : Document();
    for (const auto& word : value.is_array() ? value.get_array() : boost::json::array(1, value)) {
      if (word.is_string()) words.emplace_back(word.get_string());
    }
  }
  return words;
}

void collect_servers(const Document& value, bool lists_servers, std::vector<McpServer>& found) {
  if (!value.is_object()) return;
  for (const auto& member : value.get_object()) {
    Strings command = lists_servers && member.value().is_object() ? command_in(member.value().get_object()) : Strings{};
    if (!command.empty()) found.push_back({.name = std::string(member.key()), .command = std::move(command)});
    collect_servers(member.value(), sys::is_one_of(member.key(), {"mcpServers", "mcp_servers", "mcp"}), found);
  }
}

}  // namespace

std::vector<McpServer> find_servers(const Document& document) {
  std::vector<McpServer> found;
  collect_servers(document, false, found);
  return found;
}

}  // namespace hutch::settings
