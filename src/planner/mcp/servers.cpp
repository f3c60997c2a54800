#include "planner/mcp/servers.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "planner/mcp/local_server.h"
#include "settings/provider_settings.h"
#include "settings/refresh.h"
#include "settings/server_definitions.h"
#include "settings/servers.h"
#include "settings/shapes.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using settings::Document;

constexpr size_t most_servers = 100;

Document* table_at(Document& document, const Strings& keys) {
  Document* value = &document;
  for (const auto& key : keys)
    value = value != nullptr && value->is_object() ? value->get_object().if_contains(key) : nullptr;
  return value != nullptr && value->is_object() ? value : nullptr;
}

const Document& as_on_host(const AgentSettings& read) {
  return read.original.is_null() ? read.document : read.original;
}

class ServerPlanner {
 public:
  ServerPlanner(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                Imports& imports, Notes& notes)
      : policy_(policy), site_(site), layout_(layout), network_(network), imports_(imports), notes_(notes) {}

  Servers run(Strings taken_keys) {
    keys_ = std::move(taken_keys);
    servers_.are_judged =
        policy_.servers.are_judged ||
        std::ranges::any_of(imports_.settings, settings::judges_servers_by_definition, &AgentSettings::document);
    for (auto& read : imports_.settings) add_file(read);
    for (const auto& [name, own] : policy_.servers.by_name) {
      // An editor may yet pass it in.
      if (sys::contains(seen_, name) || policy_.process.speaks_acp) continue;
      const std::string reason = "the agent has no MCP server of that name";
      notes_.skipped.push_back({"mcp." + name, reason, own.origin});
      if (own.tools)
        notes_.warnings.push_back(sys::format("the tools of mcp.{} limit nothing, since {}", name, reason));
    }
    return std::move(servers_);
  }

 private:
  [[nodiscard]] const Policy::Server& own_of(const std::string& name) const {
    static const Policy::Server none;
    const auto found = policy_.servers.by_name.find(name);
    return found == policy_.servers.by_name.end() ? none : found->second;
  }

  [[nodiscard]] plan::ImportedFile* copy_of(const Path& file) const {
    for (auto& import : imports_.imports) {
      const auto found = std::ranges::find(import.files, file, &plan::ImportedFile::target);
      if (found != import.files.end()) return &*found;
    }
    return nullptr;
  }

  // Empty if the file's servers can be taken out.
  [[nodiscard]] std::string obstacle_for(const AgentSettings& read, const plan::ImportedFile* copy) const {
    if (!read.is_untouched) return "a sandboxed command could have written its definition";
    if (copy == nullptr) return sys::format("the agent reads the host's own {}", site_.caller.shown(read.file));
    if (policy_.servers.stay_inside) return "a program owns this sandbox";
    if (layout_.cover(Path(plan::Asking::folder)).kind != MountStep::Kind::tmpfs) return "a grant covers /run/hutch";
    if (servers_.are_judged) return "a rule of the agent's judges servers by their commands or URLs";
    return "";
  }

  void add_file(AgentSettings& read) {
    const auto found = settings::server_definitions(as_on_host(read));
    if (found.empty()) return;
    plan::ImportedFile* copy = copy_of(read.file);
    const std::string obstacle = obstacle_for(read, copy);
    const settings::Format format = settings::format_of(read.file);
    const settings::Filtered filtered = obstacle.empty() ? settings::imported_content(*copy) : settings::Filtered{};
    Document inside = settings::parse_document(filtered.content.value_or(""), format).value_or(Document());
    Strings places;
    for (const auto& [keys, server] : found) {
      const std::string name = plan::server_name(keys.back());
      // A plugin's file may have no table around its servers.
      const Strings written = table_at(inside, keys) != nullptr ? keys : Strings{keys.back()};
      try {
        seen_.push_back(name);
        if (!obstacle.empty()) throw sys::Error(obstacle);
        if (table_at(inside, written) == nullptr) continue;
        take_out(read, keys, server, *table_at(inside, written));
        settings::erase_at(read.document, keys);
        places.push_back(sys::join(written, ".") + ".");
      } catch (const sys::Error& reason) {
        note_inside(name, reason.what());
      }
    }
    if (places.empty()) return;
    copy->content = settings::document_text(inside, format);
    copy->withheld = filtered.withheld;
    std::erase_if(copy->withheld, [&](const std::string& secret) {
      return std::ranges::any_of(places, [&](const std::string& place) { return secret.starts_with(place); });
    });
  }

  void note_inside(const std::string& name, const std::string& reason) {
    const Policy::Server& own = own_of(name);
    const std::string text = sys::format("it stays with the agent and gets no secret, since {}", reason);
    notes_.skipped.push_back({"MCP server " + name, text, Origin::hutch()});
    if (own.tools) {
      notes_.add_lack({.problem = sys::format("the tools of the MCP server {} can't be limited: {}; mend that, or drop "
                                              "its tools from {}",
                                              name, text, own.origin.text),
                       .stops_launch = true},
                      site_.caller);
    } else if (!own.settings.empty()) {
      notes_.warnings.push_back(sys::format("the grants of the MCP server {} have no effect: {}", name, text));
    }
  }

  // Those of the user's settings beat the environment.
  [[nodiscard]] std::map<std::string, std::string> variables_for(const AgentSettings& read,
                                                                 settings::Dialect dialect) const {
    std::map<std::string, std::string> known{
        {"CLAUDE_PROJECT_DIR", site_.project}, {"workspacePath", site_.project}, {"pathSeparator", "/"}};
    const auto add = [&](const Document& table, bool yields) {
      for (const auto& entry : settings::as_table(table)) {
        if (entry.value().is_string() && !(yields && site_.caller.environment.get(entry.key())))
          known.emplace(entry.key(), settings::as_text(entry.value()));
      }
    };
    for (const auto& other : imports_.settings) {
      if (other.is_untouched && dialect == settings::Dialect::claude)
        add(settings::value_at(as_on_host(other), {"env"}), false);
    }
    const Resolved dotenv = site_.files.resolve(original_of(read.file.parent() / ".env", policy_, site_));
    if (dialect == settings::Dialect::gemini && dotenv.is_file() && site_.is_untouched(dotenv))
      add(settings::parse_settings(site_.files.read(dotenv.path, sys::mebibyte).value_or(""), ".env"), true);
    return known;
  }

  [[nodiscard]] std::string key_for(const std::string& name) const {
    std::string key = name;
    for (size_t number = 2; sys::contains(keys_, key); ++number) key = sys::format("{}.{}", name, number);
    return key;
  }

  // Throws the reason if it must stay inside.
  void take_out(const AgentSettings& read, const Strings& keys, const Document& server, Document& inside) {
    const std::string name = plan::server_name(keys.back());
    const Policy::Server& own = own_of(name);
    if (own.stays_inside) throw sys::Error(own.origin.text + " says so");
    if (keys_.size() >= most_servers) throw sys::Error(sys::format("there are over {} servers", most_servers));
    const settings::Dialect dialect = settings::dialect_of(read.file, keys);
    plan::ServerDefinition definition = settings::read_server(server, dialect, variables_for(read, dialect));
    plan::ToolLimit tools = settings::tools_of(server);
    if (own.tools) tools.allowed.push_back(*own.tools);
    const std::string key = keys_.emplace_back(key_for(name));
    if (definition.command.empty()) {
      add_remote({.name = name, .key = key, .tools = std::move(tools), .definition = std::move(definition)});
      settings::point_at_url(inside, dialect, sys::format("http://127.0.0.1:{}/{}", plan::mcp_port, key));
      return;
    }
    plan::LocalServer local{.name = name, .key = key, .definition = std::move(definition), .tools = std::move(tools)};
    local.state = plan::base_state_directory(site_.kept, policy_.base) / "@mcp" /
                  plan::encode_as_path(sys::format("{} {}", key, read.file));
    if (!read.plugin_root.empty()) local.code.push_back(read.plugin_root);
    complete_local_server(local, own, {policy_, site_, layout_, imports_}, notes_);
    servers_.local.push_back(std::move(local));
    settings::point_at_command(inside, dialect, {sys::format("{}/hutch", plan::Asking::programs), "__mcp", key});
  }

  void add_remote(plan::RemoteServer server) {
    const std::string shown = settings::fill_in_harmless(server.definition, harmless_lookup(site_.caller)).url;
    server.tls = shown.starts_with("https://");
    const size_t start = server.tls ? 8 : 7;
    if (!server.tls && !shown.starts_with("http://")) throw sys::Error("its URL is not one of HTTP");
    const size_t end = std::min(shown.find_first_of("/?#", start), shown.size());
    const std::string authority = shown.substr(start, end - start);
    const auto place = rules::split_host_port(authority.substr(authority.rfind('@') + 1));
    const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
    if (!host || settings::holds(*host, settings::mask)) throw sys::Error("its URL names no host");
    server.host = *host;
    server.port = place->port != 0 ? place->port : server.tls ? 443 : 80;
    check_reachable(server);
    if (const auto file = first_writable(paths_named_in({server.definition.headers_helper}, site_), site_)) {
      throw sys::Error(
          sys::format("a sandboxed command could write {}, which makes its headers", site_.caller.shown(*file)));
    }
    server.search_path = sys::join(site_.trusted_search_path(), ":");
    server.login = plan::login_directory(site_.state_directory, "@mcp") /
                   plan::encode_as_path(rules::host_port_text(server.host, server.port) + shown.substr(end));
    servers_.remote.push_back(std::move(server));
  }

  void check_reachable(const plan::RemoteServer& server) const {
    if (!network_.isolated) throw sys::Error("the run has the host's network, and so no relay");
    if (const Origin* forbidder = policy_.forbidder_of(config::Feature::network))
      throw sys::Error(forbidder->text + " forbids network");
    const bool is_local = sys::is_one_of(server.host, {"localhost", "127.0.0.1", "::1"});
    for (const auto& host : is_local ? Strings{"localhost", "127.0.0.1", "::1"} : Strings{server.host}) {
      if (const auto* deny = network_.rules.denying_rule(host, server.port))
        throw sys::Error(sys::format("the rule {} (from {}) denies its host", deny->text(), deny->origin));
    }
  }

  const Policy& policy_;
  const Site& site_;
  const Layout& layout_;
  const plan::NetworkPlan& network_;
  Imports& imports_;
  Notes& notes_;
  Servers servers_;
  Strings seen_;
  Strings keys_;
};

}  // namespace

Servers plan_servers(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                     Imports& imports, Notes& notes, Strings taken_keys) {
  if (imports.settings.empty()) return {};
  return ServerPlanner(policy, site, layout, network, imports, notes).run(std::move(taken_keys));
}

}  // namespace hutch::planner
