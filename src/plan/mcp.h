#pragma once

#include <map>

#include "sys/path.h"
#include "sys/text.h"

// The user's MCP servers, which run outside the agent's sandbox and keep their secrets there.
namespace hutch::plan {

// Inside, on the loopback address: the relay of all remote servers.
constexpr uint16_t mcp_port = 61076;

// A server's name as profiles and `--mcp` have it: all but letters, digits and dashes become underscores.
std::string server_name(std::string_view written);

// In Asking::folder.
inline std::string server_socket(const std::string& key) { return "mcp-" + key; }

struct TextPiece {
  std::string text;  // With a variable, what stands there if that is not set.
  std::string variable;
};

// A value of the user's settings. Its variables are read only when the server is used.
using Template = std::vector<TextPiece>;

struct OAuthClient {
  Template id;  // If empty, hutch registers itself.
  Template secret;
  std::string scope;
  std::string metadata_url;
  std::string redirect_url;
};

// What the settings say, in no agent's own spelling. It holds secrets, so it is never printed or sent.
struct ServerDefinition {
  std::vector<Template> command;
  std::map<std::string, Template> environment;
  Template directory;
  Template url;
  std::map<std::string, Template> headers;
  std::string headers_helper;  // A line for the shell, which prints more headers as JSON.
  OAuthClient client;
};

struct ToolLimit {
  std::vector<Strings> allowed;  // A tool must match a pattern in each list.
  Strings refused;

  [[nodiscard]] bool exists() const { return !allowed.empty() || !refused.empty(); }
  [[nodiscard]] bool permits(const std::string& tool) const;
  void fields(auto& each) { each(allowed, refused); }
};

// One that speaks on its standard streams, in a sandbox of its own.
struct LocalServer {
  std::string name;
  std::string key;  // The name, unless an earlier server has it too.
  ServerDefinition definition;
  std::string shown;  // The command without its secrets.
  ToolLimit tools;
  bool gets_secrets = true;
  bool is_private = false;  // It has something that the agent lacks, so the agent must have no say in what it runs.
  Strings own_variables;    // Patterns for those that were granted to it alone.
  Strings programs;
  sys::Paths code;      // Folders of the user's settings that hold its scripts.
  sys::Paths borrowed;  // Those of the agent's grants that its definition names.
  sys::Path directory;
  sys::Path state;
  std::string search_path;
};

// One that speaks HTTP, behind a relay.
struct RemoteServer {
  std::string name;
  std::string key;
  bool tls = true;
  std::string host;
  uint16_t port = 0;
  ToolLimit tools;
  sys::Path login;  // Where `hutch login --mcp` keeps its tokens.

  // Only the broker knows these.
  ServerDefinition definition;
  std::string search_path;

  void fields(auto& each) { each(name, key, tls, host, port, tools, login); }
};

// A mount of the agent's view that a server's sandbox gets too, with all that covers parts of it now or later.
struct SharedTree {
  sys::Path path;
  bool is_directory = true;

  void fields(auto& each) { each(path, is_directory); }
};

// What makes a run the sandbox of an MCP server.
struct ServerRole {
  std::string name;
  std::vector<SharedTree> trees;
  bool is_private = false;
  bool may_nest = false;

  void fields(auto& each) { each(name, trees, is_private, may_nest); }
};

}  // namespace hutch::plan
