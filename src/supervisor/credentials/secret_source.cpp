#include "supervisor/credentials/secret_source.h"

#include "settings/guarded_io.h"
#include "settings/provider_settings.h"
#include "supervisor/credentials/cloud_source.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

using ipc::max_secret_bytes;
constexpr Milliseconds secret_deadline{30'000};

}  // namespace

Strings outside_environment(const std::string& search_path) {
  Strings environment = sys::whole_environment();
  std::erase_if(environment, [](const std::string& entry) {
    return sys::is_one_of(entry.substr(0, entry.find('=')), {"PATH", "PWD", "GIT_DIR", "GIT_COMMON_DIR",
                                                             "GIT_WORK_TREE", "GIT_PROTOCOL", "GIT_TERMINAL_PROMPT"});
  });
  environment.insert(environment.end(), {"PATH=" + search_path, "GIT_TERMINAL_PROMPT=0"});
  return environment;
}

std::string fetch_secret(const plan::Secret& secret, const ipc::AnswerChannel& asker) {
  if (secret.is_given) throw sys::Error("its secret has not been set; the runner takes it at /v1/agents/ID/secrets");
  if (secret.form != plan::Secret::Form::line) return fetch_cloud_credentials(secret, asker);
  std::string text;
  if (!secret.variable.empty()) text = sys::get_env(secret.variable).value_or("");
  if (!secret.setting.empty() && secret.command.empty()) {
    const auto document = settings::parse_settings(settings::read_exactly(secret.file).value_or(""), secret.file_name);
    text = settings::as_text(settings::setting_at(document, secret.setting));
  } else if (!secret.file.empty() && secret.command.empty()) {
    text = sys::read_all(sys::open_exact(secret.file, O_RDONLY | O_NONBLOCK).get(), max_secret_bytes, secret.file);
  }
  if (!secret.command.empty()) {
    Strings words = secret.command;
    if (!secret.script.empty()) words.push_back(secret.script);
    const sys::Output output =
        sys::run_program({.arguments = words, .environment = outside_environment(secret.search_path), .directory = "/"},
                         secret_deadline, asker.fd());
    if (!output.wait_status) throw sys::Error("the secret command did not finish within 30 s");
    if (*output.wait_status != 0)
      throw sys::Error(sys::format("the secret command failed with status {}", sys::shell_status(*output.wait_status)));
    text = output.text;
  }
  if (!secret.header.empty()) {
    const auto headers = settings::split_headers(text, secret.separator);
    const auto found = headers.find(secret.header);
    text = found == headers.end() ? "" : std::string(found->second);
  }
  text = sys::trim(sys::without_byte_order_mark(text));
  if (text.empty() || text.size() > max_secret_bytes || !sys::is_plain_text(text))
    throw sys::Error("the secret must be one line of text, of at most 16 KiB");
  return text;
}

}  // namespace hutch::supervisor
