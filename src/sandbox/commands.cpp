#include "sandbox/commands.h"

#include <sys/wait.h>

#include <algorithm>

#include "sandbox/keeper.h"
#include "sandbox/start_command.h"
#include "sys/error.h"

namespace hutch::sandbox {

using protocol::Received;

void Commands::start(const protocol::Spawn& request, std::vector<sys::Fd> descriptors) {
  if (descriptors.size() != 4) return;
  const auto command = commands_.insert(
      commands_.end(),
      {.id = ++last_id_, .is_main = request.is_main, .client = protocol::Channel(std::move(descriptors[0]))});
  const std::array streams{descriptors[1].get(), descriptors[2].get(), descriptors[3].get()};
  try {
    if (request.terminal || request.contained) {
      start_keeper(command, request, streams);
    } else {
      std::visit([&](auto result) { on_news(command, Received{std::move(result)}); },
                 start_command(process_, request, streams));
    }
  } catch (const sys::Error& error) {
    on_news(command, Received{protocol::NotStarted{.status = protocol::status_refused, .message = error.what()}});
  }
}

void Commands::start_keeper(Handle command, const protocol::Spawn& request, const std::array<int, 3>& streams) {
  auto ends = protocol::Channel::pair();
  sys::Child keeper = sys::fork_child([&] { return keep_command(process_, request, streams, ends.second); });
  keepers_.push_back(keeper.pid());
  keeper.abandon();  // Reaped with all other children.
  command->keeper = std::move(ends.first);
  command->keeper_watch = loop_.on(command->keeper.fd(), [this, command] { hear_keeper(command); });
}

void Commands::on_news(Handle command, const Received& news) {
  if (const auto* started = std::get_if<protocol::Started>(&news.message)) {
    command->pid = started->pid;
    command->client_watch = loop_.on(command->client.fd(), [this, command] { hear_client(command); });
  }
  command->client.offer(news.message, sys::numbers_of(news.descriptors));
  if (std::holds_alternative<protocol::Exited>(news.message) ||
      std::holds_alternative<protocol::NotStarted>(news.message)) {
    main_ended_ |= command->is_main;
    commands_.erase(command);
  }
}

void Commands::hear_keeper(Handle command) {
  if (const auto news = command->keeper.receive()) {
    on_news(command, *news);
  } else if (command->pid == 0) {
    on_news(command, Received{protocol::NotStarted{.status = protocol::status_refused,
                                                   .message = "cannot create a terminal or session for the command"}});
  } else {
    // The keeper was killed. Without it the command has no terminal and no container, so it goes too.
    ::kill(-command->pid, SIGKILL);
    on_news(command, Received{protocol::Exited{SIGKILL}});
  }
}

void Commands::hear_client(Handle command) {
  auto request = command->client.receive();
  if (!request) {
    command->client_watch.reset();
    signal(*command, SIGKILL);
  } else if (const auto* wanted = request->as<protocol::Signal>()) {
    signal(*command, wanted->number);
  }
}

void Commands::signal(const Command& command, int number) {
  if (command.pid == 0) return;
  canceller_.signal(command.pid, number, [this, id = command.id](const std::string& text) {
    supervisor_.offer(protocol::Warning{text});
    const auto asker = std::ranges::find(commands_, id, &Command::id);
    if (asker != commands_.end()) asker->client.offer(protocol::Warning{text});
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
      if (is_keeper(pid)) ::kill(pid, SIGCONT);  // Or the command could keep its own exit from being reported.
      continue;
    }
    std::erase(keepers_, pid);
    canceller_.on_child_exit(pid, status);
    const auto command = std::ranges::find(commands_, pid, &Command::pid);
    if (command != commands_.end()) on_news(command, Received{protocol::Exited{status}});
  }
}

bool Commands::is_keeper(pid_t pid) const { return std::ranges::count(keepers_, pid) > 0; }

}  // namespace hutch::sandbox
