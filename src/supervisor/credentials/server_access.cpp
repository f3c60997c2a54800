#include "supervisor/credentials/server_access.h"

#include "plan/json.h"
#include "settings/document.h"
#include "settings/server_values.h"
#include "supervisor/credentials/secret_source.h"

namespace hutch::supervisor {
namespace {

void add_helpers_headers(const plan::RemoteServer& server, const ipc::AnswerChannel& asker,
                         settings::ServerValues& values) {
  Strings environment = outside_environment(server.search_path);
  environment.insert(environment.end(),
                     {"CLAUDE_CODE_MCP_SERVER_NAME=" + server.name, "CLAUDE_CODE_MCP_SERVER_URL=" + values.url});
  const sys::Output output = sys::run_program(
      {.arguments = {"/bin/sh", "-c", server.definition.headers_helper}, .environment = environment, .directory = "/"},
      std::chrono::seconds(30), asker.fd());
  const auto headers = settings::parse_document(output.text, settings::Format::json);
  if (output.wait_status != 0 || !headers || !headers->is_object())
    throw sys::Error("the command that makes its headers did not print a JSON object within 30 s; try it outside");
  for (const auto& header : headers->get_object()) values.add_header(header.key(), settings::as_text(header.value()));
}

}  // namespace

std::string fetch_server_access(const plan::RemoteServer& server, const ipc::AnswerChannel& asker) {
  settings::ServerValues values = settings::fill_in_server(server.definition, sys::get_env);
  if (!server.definition.headers_helper.empty()) add_helpers_headers(server, asker, values);
  boost::json::object headers;
  for (const auto& [name, value] : values.headers) {
    if (!sys::is_plain_text(name + value) || name.find_first_of(": ") != std::string::npos)
      throw sys::Error("one of its headers is not a name and one line of text; mend that in your settings");
    headers[name] = value;
  }
  return plan::json_line({{"url", values.url},
                          {"headers", headers},
                          {"secrets", boost::json::array(values.secrets.begin(), values.secrets.end())}});
}

}  // namespace hutch::supervisor
