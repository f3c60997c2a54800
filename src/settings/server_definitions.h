#pragma once

#include "plan/mcp.h"
#include "settings/document.h"

// Each agent spells an MCP server in its own way. These read all of them, and write what takes a server's place inside.
namespace hutch::settings {

enum class Dialect : uint8_t { claude, codex, gemini, opencode };

// `keys` lead to the server in `file`.
Dialect dialect_of(const sys::Path& file, const Strings& keys);

// `known` has the variables that the agent itself would supply. Throws, with the reason, if only the agent can start
// it.
plan::ServerDefinition read_server(const Document& server, Dialect dialect,
                                   const std::map<std::string, std::string>& known);

// The lists of tools that the definition itself has.
plan::ToolLimit tools_of(const Document& server);

// These keep what is the agent's own business, such as timeouts.
void point_at_command(Document& server, Dialect dialect, const Strings& command);
void point_at_url(Document& server, Dialect dialect, const std::string& url);

// True if the settings allow or deny servers by their commands or URLs, which the agent must therefore see.
bool judges_servers_by_definition(const Document& document);

}  // namespace hutch::settings
