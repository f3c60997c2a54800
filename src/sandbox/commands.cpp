#include "sandbox/commands.h"

#include <sys/wait.h>

#include <algorithm>

#include "sandbox/file_service.h"
#include "sandbox/session_leader.h"
#include "sandbox/start_command.h"
#include "sys/error.h"

namespace hutch::sandbox {

using ipc::SessionReceived;

void Commands::start(const ipc::Spawn& request, std::vector<sys::Fd> descriptors) {
  if (descriptors.size() != 4 + request.inherited.size()) return;
  const auto command = commands_.insert(
      commands_.end(),
      {.id = ++last_id_, .is_main = request.is_main, .client = ipc::SessionChannel(std::move(descriptors[0]))});
  descriptors.erase(descriptors.begin());
  try {
    files_.interpose(command->id, descriptors);
    const std::vector<int> streams = sys::numbers_of(descriptors);
    const bool may_change_user =
        process_.guest == plan::Guest::machine || (!request.user.empty() && request.user != plan::guest_name);
    if (request.terminal || request.contained || request.takes_terminal || may_change_user) {
      start_leader(command, request, streams);
    } else {
      std::visit([&](auto result) { on_news(command, SessionReceived{std::move(result)}); },
                 start_command(process_, request, streams));
    }
  } catch (const sys::Error& error) {
    on_news(command, SessionReceived{ipc::NotStarted{.status = plan::status_refused, .message = error.what()}});
  }
}

void Commands::start(const ipc::FileCall& call, const ipc::AnswerChannel& asker) try {
  sys::Child helper = sys::fork_child([&] { return answer_file_call(process_, call, asker); });
  leaders_.push_back(helper.pid());  // Like those, it is hutch's own.
  helper.abandon();
} catch (const sys::Error& error) {
  asker.try_send(ipc::Failure::of(error));
}

void Commands::start_leader(Handle command, const ipc::Spawn& request, const std::vector<int>& streams) {
  auto ends = ipc::SessionChannel::pair();
  sys::Child leader = sys::fork_child([&] { return lead_session(process_, request, streams, ends.second); });
  leaders_.push_back(leader.pid());
  leader.abandon();  // Reaped with all other children.
  command->leader = std::move(ends.first);
  command->leader_watch = loop_.on(command->leader.fd(), [this, command] { hear_leader(command); });
}

void Commands::on_news(Handle command, const SessionReceived& news) {
  if (const auto* started = std::get_if<ipc::Started>(&news.message)) {
    command->pid = started->pid;
    command->client_watch = loop_.on(command->client.fd(), [this, command] { hear_client(command); });
  }
  if (std::holds_alternative<ipc::Exited>(news.message) || std::holds_alternative<ipc::NotStarted>(news.message)) {
    end(command, news.message);
  } else {
    command->client.try_send(news.message, sys::numbers_of(news.descriptors));
  }
}

void Commands::end(Handle command, ipc::SessionMessage news) {
  auto* exited = std::get_if<ipc::Exited>(&news);
  if (exited != nullptr) *exited = {exited->wait_status, ending_.was_stopping, ending_.is_timed_out};
  if (const int error = files_.settle(command->id)) {
    const ipc::Warning warning{"a file that is the command's input or output is cut short: " +
                               sys::describe_errno(error)};
    command->is_main ? supervisor_.try_send(warning) : command->client.try_send(warning);
    // The command could not see that its last write failed.
    if (exited != nullptr && exited->wait_status == 0) exited->wait_status = W_EXITCODE(plan::status_refused, 0);
  }
  command->client.try_send(news);
  main_ended_ |= command->is_main;
  commands_.erase(command);
}

void Commands::hear_leader(Handle command) {
  if (const auto news = command->leader.receive()) {
    on_news(command, *news);
  } else if (command->pid == 0) {
    on_news(command,
            SessionReceived{ipc::NotStarted{.status = plan::status_refused,
                                            .message = "cannot create a terminal or session for the command"}});
  } else {
    // The leader was killed. Without it the command has no terminal and no container, so it goes too.
    ::kill(-command->pid, SIGKILL);
    on_news(command, SessionReceived{ipc::Exited{SIGKILL}});
  }
}

void Commands::hear_client(Handle command) {
  auto request = command->client.receive();
  if (!request) {
    command->client_watch.reset();
    signal(*command, SIGKILL);
  } else if (const auto* wanted = request->as<ipc::Signal>()) {
    signal(*command, wanted->number);
  }
}

void Commands::signal(const Command& command, int number) {
  if (command.pid == 0) return;
  canceller_.signal(command.pid, number, [this, id = command.id](const std::string& text) {
    supervisor_.try_send(ipc::Warning{text});
    const auto asker = std::ranges::find(commands_, id, &Command::id);
    if (asker != commands_.end()) asker->client.try_send(ipc::Warning{text});
  });
}

void Commands::signal_all(int number) {
  for (const auto& command : commands_) signal(command, number);
}

bool Commands::reap() {
  for (;;) {
    int status = 0;
    const pid_t pid = sys::attempt(::waitpid, -1, &status, WNOHANG | WUNTRACED);
    if (pid == -1 && errno != ECHILD) sys::fail("wait for the commands");
    if (pid <= 0) return pid == 0;
    if (WIFSTOPPED(status)) {
      if (is_leader(pid)) ::kill(pid, SIGCONT);  // Or the command could keep its own exit from being reported.
      continue;
    }
    std::erase(leaders_, pid);
    canceller_.on_child_exit(pid, status);
    const auto command = std::ranges::find(commands_, pid, &Command::pid);
    if (command != commands_.end()) on_news(command, SessionReceived{ipc::Exited{status}});
  }
}

bool Commands::is_leader(pid_t pid) const { return std::ranges::count(leaders_, pid) > 0; }

bool Commands::has_started(pid_t pid) const {
  return is_leader(pid) || std::ranges::count(commands_, pid, &Command::pid) > 0;
}

}  // namespace hutch::sandbox
