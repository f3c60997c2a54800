#pragma once

#include "settings/document.h"

namespace hutch::settings {

// An MCP server that an agent starts itself.
struct McpServer {
  std::string name;
  Strings command;  // Not empty.
};

// The enabled servers in any table called mcpServers, mcp_servers or mcp.
std::vector<McpServer> find_servers(const Document& document);

}  // namespace hutch::settings
