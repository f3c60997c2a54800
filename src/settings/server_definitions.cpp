#include "settings/server_definitions.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "settings/shapes.h"
#include "sys/error.h"

namespace hutch::settings {
namespace {

using plan::Template;

bool is_name_character(char c) { return is_alphanumeric(c) || c == '_'; }

class ServerReader {
 public:
  ServerReader(const Document& server, Dialect dialect, const std::map<std::string, std::string>& known)
      : server_(server), dialect_(dialect), known_(known) {}

  [[nodiscard]] plan::ServerDefinition read() const {
    const std::string type = text({"type"});
    if (!sys::is_one_of(type, {"", "stdio", "local", "http", "streamable-http", "sse", "remote"}))
      throw sys::Error("its transport is neither stdio nor HTTP");
    if (!sys::is_one_of(text({"authProviderType"}), {"", "dynamic_discovery"}) ||
        !sys::is_one_of(text({"auth"}), {"", "oauth"}))
      throw sys::Error("it logs in with the agent's own account");
    plan::ServerDefinition definition;
    value_at(server_, {"command"}).is_null() ? read_remote(definition) : read_local(definition);
    return definition;
  }

 private:
  [[nodiscard]] std::string text(std::initializer_list<std::string_view> keys) const {
    return as_text(value_at(server_, keys));
  }

  void add_variable(Template& pieces, const std::string& name, std::string fallback) const {
    if (const auto found = known_.find(name); found != known_.end()) {
      pieces.push_back({found->second});
    } else if (name.empty() || !std::ranges::all_of(name, is_name_character) || name.ends_with("PLUGIN_DATA")) {
      throw sys::Error(sys::format("only the agent knows its ${{{}}}", name.substr(0, 60)));
    } else {
      pieces.push_back({std::move(fallback), name});
    }
  }

  [[nodiscard]] Template variable(const std::string& name) const {
    Template pieces;
    add_variable(pieces, name, "");
    return pieces;
  }

  // Returns how much of `rest` is a reference, or 0.
  size_t add_reference(Template& pieces, std::string_view rest) const {
    const std::string_view opening = dialect_ == Dialect::opencode ? "{env:" : "${";
    if (dialect_ == Dialect::opencode && rest.starts_with("{file:")) throw sys::Error("it takes a value from a file");
    if (const size_t end = rest.starts_with(opening) ? rest.find('}') : std::string_view::npos;
        end != std::string_view::npos) {
      const std::string_view inner = rest.substr(opening.size(), end - opening.size());
      const size_t cut = std::min(inner.find(":-"), inner.size());
      add_variable(pieces, std::string(inner.substr(0, cut)),
                   std::string(inner.substr(std::min(cut + 2, inner.size()))));
      return end + 1;
    }
    if (dialect_ != Dialect::gemini || !rest.starts_with('$')) return 0;
    const size_t end = std::ranges::find_if_not(rest.substr(1), is_name_character) - rest.begin();
    if (end == 1) return 0;
    add_variable(pieces, std::string(rest.substr(1, end - 1)), "");
    return end;
  }

  [[nodiscard]] Template parse(const Document& value) const {
    const std::string written = value.is_string() || value.is_null() ? as_text(value) : boost::json::serialize(value);
    if (holds(written, std::string_view("\0", 1))) throw sys::Error("it holds a NUL character");
    Template pieces;
    for (size_t at = 0; at < written.size();) {
      const size_t length =
          dialect_ == Dialect::codex ? 0 : add_reference(pieces, std::string_view(written).substr(at));
      if (length == 0 && (pieces.empty() || !pieces.back().variable.empty())) pieces.emplace_back();
      if (length == 0) pieces.back().text += written[at];
      at += std::max<size_t>(length, 1);
    }
    return pieces;
  }

  void add_table(std::map<std::string, Template>& table, std::string_view key) const {
    for (const auto& entry : as_table(value_at(server_, {key}))) table[entry.key()] = parse(entry.value());
  }

  void read_local(plan::ServerDefinition& definition) const {
    for (const char* key : {"command", "args"}) {
      const Document value = value_at(server_, {key});
      for (const auto& word : value.is_string() ? boost::json::array(1, value) : as_list(value))
        definition.command.push_back(parse(word));
    }
    if (definition.command.empty() || definition.command[0].empty()) throw sys::Error("its command is empty");
    for (const auto& entry : as_list(value_at(server_, {"env_vars"}))) {
      const std::string name = as_text(entry.is_object() ? value_at(entry, {"name"}) : entry);
      definition.environment[name] = variable(name);
    }
    add_table(definition.environment, "env");
    add_table(definition.environment, "environment");
    definition.directory = parse(value_at(server_, {"cwd"}));
  }

  void read_remote(plan::ServerDefinition& definition) const {
    definition.url = parse(value_at(server_, {text({"httpUrl"}).empty() ? "url" : "httpUrl"}));
    add_table(definition.headers, "headers");
    add_table(definition.headers, "http_headers");
    for (const auto& entry : as_table(value_at(server_, {"env_http_headers"})))
      definition.headers[entry.key()] = variable(as_text(entry.value()));
    if (const std::string name = text({"bearer_token_env_var"}); !name.empty())
      add_variable(definition.headers["Authorization"] = Template{{"Bearer "}}, name, "");
    definition.headers_helper = text({"headersHelper"}) + text({"http_headers_helper"});
    read_client(definition.client);
  }

  void read_client(plan::OAuthClient& client) const {
    const auto either = [&](std::string_view one, std::string_view other) {
      const Document first = value_at(server_, {"oauth", one});
      return first.is_null() ? value_at(server_, {"oauth", other}) : first;
    };
    client.id = parse(either("clientId", "client_id"));
    client.secret = parse(either("clientSecret", "client_secret"));
    Strings scopes;
    for (const Document& given : {either("scopes", "scope"), value_at(server_, {"scopes"})}) {
      for (const auto& scope : given.is_string() ? boost::json::array(1, given) : as_list(given))
        scopes.push_back(as_text(scope));
    }
    client.scope = sys::join(scopes, " ");
    client.metadata_url = text({"oauth", "authServerMetadataUrl"});
    client.redirect_url = as_text(either("redirectUri", "callback_url"));
    if (const Document port = either("callbackPort", "callback_port"); port.is_int64() && client.redirect_url.empty())
      client.redirect_url = sys::format("http://localhost:{}/callback", port.get_int64());
  }

  const Document& server_;
  Dialect dialect_;
  const std::map<std::string, std::string>& known_;
};

boost::json::object& without_connection(Document& server) {
  for (const char* key : {"command", "args", "env", "environment", "env_vars", "cwd", "headers", "http_headers",
                          "env_http_headers", "bearer_token_env_var", "headersHelper", "http_headers_helper",
                          "http_headers_helper_env_vars", "oauth", "oauth_resource", "scopes"})
    erase_at(server, {key});
  return server.as_object();
}

}  // namespace

Dialect dialect_of(const sys::Path& file, const Strings& keys) {
  if (format_of(file) == Format::toml) return Dialect::codex;
  if (keys.front() == "mcp") return Dialect::opencode;
  const Strings folders = sys::split(file, '/');
  return sys::contains(folders, ".gemini") || sys::contains(folders, ".qwen") ||
                 file.name().ends_with("-extension.json")
             ? Dialect::gemini
             : Dialect::claude;
}

plan::ServerDefinition read_server(const Document& server, Dialect dialect,
                                   const std::map<std::string, std::string>& known) {
  return ServerReader(server, dialect, known).read();
}

plan::ToolLimit tools_of(const Document& server) {
  const auto names_in = [](const Document& list) {
    Strings names;
    // Gemini lets a name go on with its arguments in brackets.
    for (const auto& name : as_list(list)) names.push_back(as_text(name).substr(0, as_text(name).find('(')));
    return names;
  };
  plan::ToolLimit limit;
  for (const char* key : {"enabled_tools", "includeTools"}) {
    if (const Document list = value_at(server, {key}); list.is_array()) limit.allowed.push_back(names_in(list));
  }
  for (const char* key : {"disabled_tools", "excludeTools"})
    std::ranges::move(names_in(value_at(server, {key})), std::back_inserter(limit.refused));
  return limit;
}

void point_at_command(Document& server, Dialect dialect, const Strings& command) {
  boost::json::object& table = without_connection(server);
  if (dialect == Dialect::opencode) {
    table["command"] = boost::json::array(command.begin(), command.end());
    return;
  }
  table["command"] = command.front();
  table["args"] = boost::json::array(command.begin() + 1, command.end());
}

void point_at_url(Document& server, Dialect dialect, const std::string& url) {
  boost::json::object& table = without_connection(server);
  for (const char* key : {"url", "httpUrl"}) {
    if (table.contains(key)) table[key] = url;
  }
  if (dialect == Dialect::opencode) table["oauth"] = false;
}

bool judges_servers_by_definition(const Document& document) {
  for (const char* key : {"allowedMcpServers", "deniedMcpServers"}) {
    for (const auto& rule : as_list(value_at(document, {key}))) {
      if (value_at(rule, {"serverName"}).is_null()) return true;
    }
  }
  return std::ranges::any_of(as_table(value_at(document, {"mcp_servers"})),
                             [](const auto& entry) { return !value_at(entry.value(), {"identity"}).is_null(); });
}

}  // namespace hutch::settings
