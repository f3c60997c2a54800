#pragma once

#include "settings/document.h"

namespace hutch::settings {

// The enabled servers in any table called mcpServers, mcp_servers or mcp, by the keys that lead to them.
std::vector<std::pair<Strings, Document>> server_definitions(const Document& document);

// An MCP server that an agent starts itself.
struct McpServer {
  std::string name;
  Strings command;  // Not empty.
};

std::vector<McpServer> find_servers(const Document& document);

// One that it connects to.
struct RemoteServer {
  std::string name;
  std::string host;
  uint16_t port = 0;
};

std::vector<RemoteServer> find_remote_servers(const Document& document);

}  // namespace hutch::settings
