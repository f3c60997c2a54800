#include "planner/mcp/passed_server.h"

#include <boost/json/serialize.hpp>

#include "plan/json.h"
#include "planner/files/project.h"
#include "settings/secrets.h"

namespace hutch::planner {
namespace {

using settings::as_text;
using settings::Document;
using settings::value_at;

// The protocol has lists of names and values where settings have tables.
Document as_in_settings(const Document& passed) {
  boost::json::object server;
  for (const char* key : {"type", "command", "args", "url"}) {
    if (const Document value = value_at(passed, {key}); !value.is_null()) server[key] = value;
  }
  for (const char* key : {"env", "headers"}) {
    boost::json::object table;
    for (const auto& pair : settings::as_list(value_at(passed, {key})))
      table[as_text(value_at(pair, {"name"}))] = as_text(value_at(pair, {"value"}));
    server[key] = table;
  }
  return server;
}

std::string as_passed(const std::string& name, const Document& server) {
  boost::json::object passed = settings::as_table(server);
  passed["name"] = name;
  const char* key = passed.contains("command") ? "env" : "headers";
  boost::json::array pairs;
  for (const auto& entry : settings::as_table(value_at(server, {key})))
    pairs.push_back(boost::json::object{{"name", entry.key()}, {"value", entry.value()}});
  passed.erase("env");
  passed.erase("headers");
  passed[key] = pairs;
  return boost::json::serialize(passed);
}

}  // namespace

PassedServer plan_passed_server(std::string_view written, Policy policy, const plan::Plan& live, const Strings& taken,
                                const Facts& facts) {
  const Document passed = settings::parse_document(written, settings::Format::json).value_or(Document());
  const std::string name = as_text(value_at(passed, {"name"}));
  const Document original = boost::json::object{{"mcp_servers", boost::json::object{{name, as_in_settings(passed)}}}};
  if (value_at(passed, {"command"}).is_null() && value_at(passed, {"url"}).is_null()) {
    return {
        .warnings = {sys::format("the editor's MCP server {} was left out, since it has neither a command nor a URL",
                                 plan::server_name(name))}};
  }
  // As if from a file of Codex's, whose values are literal too.
  const Path file("/editor/servers.toml");
  const auto format = settings::Format::toml;
  Imports imports{.imports = live.imports};
  plan::ImportedFile& copy = imports.imports.emplace_back(plan::Import{.target = file}).files.emplace_back();
  copy.target = file;
  copy.content = settings::without_secrets(settings::document_text(original, format), format).content.value_or("");
  imports.settings.push_back({.owner = "the editor's", .file = file, .document = original});
  policy.servers.are_judged |= live.judges_servers;

  Notes notes;
  PassedServer result{.added = plan_servers(policy, make_site(policy, facts, live.project), Layout(live.view.steps),
                                            live.network, imports, notes, taken)};
  result.warnings = std::move(notes.warnings);
  for (const auto& skipped : notes.skipped) {
    if (skipped.origin.kind == Origin::Kind::hutch)
      result.warnings.push_back(sys::format("the editor's {}: {}", skipped.path, skipped.reason));
  }
  const Document inside =
      value_at(settings::parse_document(*copy.content, format).value_or(Document()), {"mcp_servers", name});
  if (inside.is_object() && std::ranges::none_of(notes.lacks, &plan::Lack::stops_launch))
    result.for_agent = as_passed(name, inside);
  return result;
}

}  // namespace hutch::planner
