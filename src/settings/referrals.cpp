#include "settings/referrals.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "settings/servers.h"
#include "settings/shapes.h"

namespace hutch::settings {
namespace {

std::string without_code(std::string_view note) {
  std::string prose;
  for (size_t at = 0; at < note.size();) {
    const size_t open = std::min(note.find('`', at), note.size());
    prose += note.substr(at, open - at);
    const std::string_view ticks = note.substr(open, note.find_first_not_of('`', open) - open);
    const size_t close = ticks.size() > 8 ? std::string_view::npos : note.find(ticks, open + ticks.size());
    at = (close == std::string_view::npos ? open : close) + ticks.size();
    prose += ' ';
  }
  return prose;
}

void add_variables_in(const Document& value, Strings& found) {
  const std::string text = boost::json::serialize(value);
  for (const std::string_view start : {"${", "{env:"}) {
    for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at + 1)) {
      const size_t begin = at + start.size();
      const size_t end = end_of_token(text, begin);
      if (text[end] == '}') found.push_back(text.substr(begin, end - begin));
    }
  }
}

}  // namespace

Strings includes_in(std::string_view note) {
  constexpr size_t most_includes = 1000;
  if (!holds(note, "@")) return {};
  const std::string prose = " " + without_code(note);
  Strings found;
  for (size_t at = prose.find('@'); at != std::string::npos && found.size() < most_includes;
       at = prose.find('@', at + 1)) {
    if (!holds(" \t\r\n*_([", prose.substr(at - 1, 1))) continue;
    std::string path;
    for (++at; at < prose.size() && !holds(" \t\r\n#", prose.substr(at, 1)); ++at) {
      if (prose.compare(at, 2, "\\ ") == 0) ++at;
      path += prose[at];
    }
    if (path.empty() || !sys::is_plain_text(path)) continue;
    found.push_back(path);
    // It may end a sentence, or be in bold.
    path.erase(path.find_last_not_of(".,:;!?*_)]") + 1);
    if (!path.empty() && path != found.back()) found.push_back(std::move(path));
  }
  return found;
}

Strings files_named_in(const Document& document) {
  Strings found{as_text(value_at(document, {"model_instructions_file"})),
                as_text(value_at(document, {"experimental_compact_prompt_file"})),
                as_text(value_at(document, {"model_catalog_json"}))};
  for (const auto& role : as_table(value_at(document, {"agents"})))
    found.push_back(as_text(value_at(role.value(), {"config_file"})));
  for (const auto& file : as_list(value_at(document, {"instructions"}))) found.push_back(as_text(file));
  std::erase(found, "");
  return found;
}

Strings enabled_plugins(const Document& document) {
  Strings found;
  for (const auto& plugin : as_table(value_at(document, {"enabledPlugins"}))) {
    if (plugin.value() != false) found.emplace_back(plugin.key());
  }
  for (const auto& plugin : as_table(value_at(document, {"plugins"}))) {
    if (plugin.value().is_object() && value_at(plugin.value(), {"enabled"}) != false) found.emplace_back(plugin.key());
  }
  std::erase_if(found, [](const std::string& id) { return sys::split(id, '@').size() != 2 || holds(id, "/"); });
  return found;
}

Document with_plugin_root(Document document, const std::string& root) {
  if (auto* object = document.if_object()) {
    for (auto& member : *object) member.value() = with_plugin_root(std::move(member.value()), root);
  } else if (auto* array = document.if_array()) {
    for (auto& item : *array) item = with_plugin_root(std::move(item), root);
  } else if (document.is_string()) {
    std::string text = with_value_of(as_text(document), "/", "/");
    for (const char* name : {"CLAUDE_PLUGIN_ROOT", "PLUGIN_ROOT", "extensionPath"})
      text = with_value_of(std::move(text), name, root);
    document = text;
  }
  return document;
}

Strings variables_wanted_by(const Document& document) {
  Strings found;
  for (const auto& [keys, server] : server_definitions(document)) {
    add_variables_in(server, found);
    found.push_back(as_text(value_at(server, {"bearer_token_env_var"})));
    for (const auto& variable : as_list(value_at(server, {"env_vars"}))) found.push_back(as_text(variable));
    for (const auto& header : as_table(value_at(server, {"env_http_headers"})))
      found.push_back(as_text(header.value()));
  }
  std::erase_if(found, [](const std::string& name) { return !is_variable_name(name); });
  return found;
}

std::string way_to_pass(std::string_view file, std::string_view place) {
  const Strings keys = sys::split(place, '.');
  if (!is_structured(format_of(file)) || keys.size() < 2) return "";
  const std::string& table = keys[keys.size() - 2];
  const std::string name = is_variable_name(keys.back()) ? keys.back() : "NAME";
  std::string passing = sys::format("export {0}, and add --env {0}", name);
  // These set variables for the agent and its tools, which get what is passed anyway.
  if ((keys.size() == 2 && table == "env") || keys[0] == "shell_environment_policy") return passing;
  if (keys[0] == "mcp") return sys::format("write {{env:{}}} there, {}", name, passing);
  if (sys::contains(keys, "mcpServers")) return sys::format("write ${{{}}} there, {}", name, passing);
  if (keys[0] != "mcp_servers") return "";
  if (table == "env") return sys::format("give that server env_vars = [\"{}\"], {}", name, passing);
  if (table != "http_headers") return "";
  return sys::format(R"(give that server env_http_headers = {{ "{}" = "{}" }}, {})", keys.back(), name, passing);
}

}  // namespace hutch::settings
