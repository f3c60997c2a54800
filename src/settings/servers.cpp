#include "settings/servers.h"

#include "rules/host_rules.h"

namespace hutch::settings {
namespace {

Strings command_in(const Document& server) {
  if (value_at(server, {"command"}).is_null()) return {};
  Strings words;
  for (const char* key : {"command", "args"}) {
    const Document value = value_at(server, {key});
    for (const auto& word : value.is_array() ? value.get_array() : boost::json::array(1, value)) {
      if (word.is_string()) words.emplace_back(word.get_string());
    }
  }
  return words;
}

void collect_servers(const Document& value, Strings& keys, std::vector<std::pair<Strings, Document>>& found) {
  const bool lists_servers = !keys.empty() && sys::is_one_of(keys.back(), {"mcpServers", "mcp_servers", "mcp"});
  for (const auto& member : value.get_object()) {
    const auto* table = member.value().if_object();
    if (table == nullptr) continue;
    keys.emplace_back(member.key());
    if (!lists_servers) {
      collect_servers(member.value(), keys, found);
    } else if (table->contains("command") || table->contains("url") || table->contains("httpUrl")) {
      if (value_at(member.value(), {"enabled"}) != false) found.emplace_back(keys, member.value());
    }
    keys.pop_back();
  }
}

}  // namespace

std::vector<std::pair<Strings, Document>> server_definitions(const Document& document) {
  std::vector<std::pair<Strings, Document>> found;
  Strings keys;
  if (document.is_object()) collect_servers(document, keys, found);
  return found;
}

std::vector<McpServer> find_servers(const Document& document) {
  std::vector<McpServer> found;
  for (const auto& [keys, server] : server_definitions(document)) {
    if (Strings command = command_in(server); !command.empty()) found.push_back({keys.back(), std::move(command)});
  }
  return found;
}

std::vector<RemoteServer> find_remote_servers(const Document& document) {
  std::vector<RemoteServer> found;
  for (const auto& [keys, server] : server_definitions(document)) {
    std::string url = as_text(value_at(server, {"httpUrl"}));
    if (url.empty()) url = as_text(value_at(server, {"url"}));
    const bool is_plain = url.starts_with("http://");
    if (!is_plain && !url.starts_with("https://")) continue;
    url.erase(0, url.find("://") + 3);
    url.resize(std::min(url.find_first_of("/?#"), url.size()));
    const auto place = rules::split_host_port(url.substr(url.rfind('@') + 1));
    if (!place || place->host.find_first_of("$*{") != std::string::npos) continue;
    const uint16_t usual = is_plain ? 80 : 443;
    found.push_back({keys.back(), sys::lowercase(place->host), place->port != 0 ? place->port : usual});
  }
  return found;
}

}  // namespace hutch::settings
