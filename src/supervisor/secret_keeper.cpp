#include "supervisor/secret_keeper.h"

#include <sys/prctl.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::supervisor {
namespace {

constexpr size_t max_secret_bytes = 16384;
constexpr Milliseconds command_deadline{30'000};

std::string run_secret_command(const protocol::Secret& secret, const protocol::Channel& gateway) {
  Strings environment = sys::whole_environment();
  std::erase_if(environment, [](const auto& entry) { return entry.starts_with("PATH=") || entry.starts_with("PWD="); });
  environment.push_back("PATH=" + secret.search_path);
  // The gateway sends nothing while it waits, so input from it means that it is gone.
  const sys::Output output = sys::run_program(
      {.arguments = secret.command, .environment = environment, .directory = "/"}, command_deadline, gateway.fd());
  if (!output.wait_status) throw sys::Error("the secret command did not finish within 30 s");
  if (*output.wait_status != 0)
    throw sys::Error("the secret command failed with status " + std::to_string(sys::shell_status(*output.wait_status)));
  return output.text;
}

std::string fetch(const protocol::Secret& secret, const protocol::Channel& gateway) {
  std::string text;
  if (!secret.variable.empty()) text = sys::get_env(secret.variable).value_or("");
  if (!secret.file.empty())
    text = sys::read_all(sys::open_exact(secret.file, O_RDONLY | O_NONBLOCK).get(), max_secret_bytes, secret.file);
  if (!secret.command.empty()) text = run_secret_command(secret, gateway);
  text = sys::trim(std::string_view(text).substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  if (text.empty() || text.size() > max_secret_bytes || !sys::is_plain_text(text))
    throw sys::Error("the secret must be one line of text, of at most 16 KiB");
  return text;
}

}  // namespace

int keep_secrets(const std::vector<protocol::Relay>& relays, const protocol::Channel& gateway) {
  sys::close_others({gateway.fd()});
  for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
  ::setsid();
  ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  while (auto request = gateway.receive()) {
    const auto* wanted = request->as<protocol::GetSecret>();
    if (wanted == nullptr) return 1;
    try {
      gateway.send(protocol::SecretValue{fetch(relays.at(wanted->relay).secret, gateway)});
    } catch (const sys::Error& error) {
      gateway.send(protocol::Failure{.message = error.what()});
    }
  }
  return 0;
}

}  // namespace hutch::supervisor
