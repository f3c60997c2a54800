#include "supervisor/launch/secret_fetcher.h"

#include <sys/prctl.h>

#include <algorithm>
#include <list>
#include <map>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::supervisor {
namespace {

constexpr size_t max_secret_bytes = 16384;
constexpr Milliseconds command_deadline{30'000};

std::string run_secret_command(const plan::Secret& secret, const ipc::Channel& gateway) {
  Strings environment = sys::whole_environment();
  std::erase_if(environment, [](const auto& entry) { return entry.starts_with("PATH=") || entry.starts_with("PWD="); });
  environment.push_back("PATH=" + secret.search_path);
  // The gateway sends nothing while it waits, so input from it means that it is gone.
  const sys::Output output = sys::run_program(
      {.arguments = secret.command, .environment = environment, .directory = "/"}, command_deadline, gateway.fd());
  if (!output.wait_status) throw sys::Error("the secret command did not finish within 30 s");
  if (*output.wait_status != 0)
    throw sys::Error(sys::format("the secret command failed with status {}", sys::shell_status(*output.wait_status)));
  return output.text;
}

std::string fetch(const plan::Secret& secret, const ipc::Channel& gateway) {
  std::string text;
  if (!secret.variable.empty()) text = sys::get_env(secret.variable).value_or("");
  if (!secret.file.empty())
    text = sys::read_all(sys::open_exact(secret.file, O_RDONLY | O_NONBLOCK).get(), max_secret_bytes, secret.file);
  if (!secret.command.empty()) text = run_secret_command(secret, gateway);
  text = sys::trim(sys::without_byte_order_mark(text));
  if (text.empty() || text.size() > max_secret_bytes || !sys::is_plain_text(text))
    throw sys::Error("the secret must be one line of text, of at most 16 KiB");
  return text;
}

int answer(const plan::Secret& secret, const ipc::Channel& asker) {
  try {
    asker.send(ipc::SecretValue{fetch(secret, asker)});
  } catch (const sys::Error& error) {
    asker.send(ipc::Failure::of(error));
  }
  return 0;
}

// A command gets a process of its own, so that a slow one holds up only the request that needs it.
void answer_apart(const plan::Secret& secret, const ipc::Channel& asker, std::list<sys::Child>& running) try {
  constexpr size_t most_commands = 64;
  running.remove_if([](sys::Child& child) { return child.wait_for(Milliseconds(0)).has_value(); });
  if (running.size() == most_commands)
    throw sys::Error(sys::format("over {} secret commands are running; make it quicker", most_commands));
  running.push_back(sys::fork_child([&] {
    sys::close_others({asker.fd()});
    return answer(secret, asker);
  }));
} catch (const sys::Error& error) {
  asker.send(ipc::Failure::of(error));
}

}  // namespace

int serve_secrets(const std::vector<plan::Relay>& relays, const ipc::Channel& gateway) {
  sys::close_others({gateway.fd()});
  for (const int stream : {0, 1, 2}) sys::point_at_null(stream);
  ::setsid();
  ::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
  std::map<uint32_t, std::list<sys::Child>> running;  // By relay.
  while (auto request = gateway.receive()) {
    const auto* wanted = request->as<ipc::GetSecret>();
    if (wanted == nullptr || request->descriptors.size() != 1) return 1;
    const plan::Secret& secret = relays.at(wanted->relay).secret;
    const ipc::Channel asker(std::move(request->descriptors[0]));
    if (secret.command.empty()) {
      answer(secret, asker);
    } else {
      answer_apart(secret, asker, running[wanted->relay]);
    }
  }
  // Each sees that the gateway is gone, and ends its command.
  for (auto& [relay, children] : running) {
    for (auto& child : children) child.wait_for(Milliseconds(500));
  }
  return 0;
}

}  // namespace hutch::supervisor
