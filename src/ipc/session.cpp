#include "ipc/session.h"

#include <sys/wait.h>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::ipc {

Session::Session(const SpawnChannel& spawner, const Spawn& request, const std::array<int, 3>& streams) {
  auto [ours, theirs] = SessionChannel::pair();
  channel_ = std::move(ours);
  start(spawner, request, streams, theirs.fd());
}

void Session::start(const SpawnChannel& spawner, const Spawn& request, const std::array<int, 3>& streams,
                    int other_end) {
  // If the sandbox has ended, the first `advance` says so.
  std::vector descriptors{other_end, streams[0], streams[1], streams[2]};
  descriptors.insert(descriptors.end(), request.inherited.begin(), request.inherited.end());
  spawner.send(request, descriptors);
}

bool Session::advance() {
  auto news = is_shared_ ? channel_.peek() : channel_.receive();
  if (is_shared_ && news && news->as<Exited>() == nullptr && news->as<NotStarted>() == nullptr)
    news = channel_.receive();
  if (!news && pid == 0) {
    news = SessionReceived{
        NotStarted{.status = plan::status_refused, .message = "the sandbox ended or took no more commands"}};
  }
  if (!news) {
    wait_status = SIGKILL;  // What the kernel sent the command when init died.
  } else if (const auto* started = news->as<Started>()) {
    pid = started->pid;
    if (!news->descriptors.empty()) terminal = std::move(news->descriptors[0]);
  } else if (const auto* refused = news->as<NotStarted>()) {
    wait_status = W_EXITCODE(refused->status, 0);
    start_error = refused->message;
  } else if (const auto* exited = news->as<Exited>()) {
    wait_status = exited->wait_status;
    is_timed_out = exited->is_timed_out;
  } else if (const auto* warning = news->as<Warning>()) {
    warnings.push_back(warning->text);
  }
  return news && news->as<Suspended>() != nullptr;
}

void Session::await_start() {
  while (pid == 0 && !finished()) advance();
}

}  // namespace hutch::ipc
