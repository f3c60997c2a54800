#pragma once

#include <functional>
#include <optional>

#include "plan/mcp.h"

// An MCP server's definition with its variables filled in, and the secrets that this makes.
namespace hutch::settings {

using VariableLookup = std::function<std::optional<std::string>(const std::string& name)>;

struct ServerValues {
  Strings command;
  std::map<std::string, std::string> environment;
  std::string directory;
  std::string url;
  std::map<std::string, std::string> headers;
  bool has_private = false;  // Something in it is not plainly harmless.
  Strings secrets;           // Those parts of that which are worth replacing where they are echoed.

  void add_header(const std::string& name, const std::string& value);
};

ServerValues fill_in_server(const plan::ServerDefinition& definition, const VariableLookup& lookup);
// With only what is plainly harmless.
ServerValues fill_in_harmless(const plan::ServerDefinition& definition, const VariableLookup& lookup);

// For a variable that the server gets in another way.
void note_secrets_of(std::string_view name, std::string_view value, ServerValues& values);

std::string filled_in(const plan::Template& pieces, const VariableLookup& lookup);

}  // namespace hutch::settings
