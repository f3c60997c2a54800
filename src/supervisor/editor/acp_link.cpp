#include "supervisor/editor/acp_link.h"

#include "plan/installation.h"
#include "sys/file_tree.h"
#include "sys/files.h"

namespace hutch::supervisor {

AcpLink::AcpLink(sys::EventLoop& loop, const plan::EditorScope& scope, OnServer on_server)
    : on_server_(std::move(on_server)) {
  sys::Pipe to_command = sys::make_pipe();
  sys::Pipe from_command = sys::make_pipe();
  sys::Pipe errors = sys::make_pipe();
  ipc::GatewayChannel theirs;
  std::tie(channel_, theirs) = ipc::GatewayChannel::pair();
  filter_ = sys::spawn({.arguments = {plan::helper_path("hutch-gateway"), "acp-filter"},
                        .descriptors = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, theirs.fd()},
                        .directory = "/"});
  channel_.send(scope, {to_command.write.get(), from_command.read.get(), errors.read.get()});
  input_ = std::move(to_command.read);
  output_ = std::move(from_command.write);
  errors_ = std::move(errors.write);
  watch_ = loop.on(channel_.fd(), [this] { hear_filter(); });
}

void AcpLink::close_streams() {
  input_.reset();
  output_.reset();
  errors_.reset();
}

void AcpLink::hear_filter() {
  auto news = channel_.receive();
  if (!news) watch_.reset();
  if (const auto* server = news ? news->as<ipc::PassServer>() : nullptr)
    channel_.send(ipc::PassServer{on_server_(server->json)});
  if (const auto* asked = news ? news->as<ipc::FollowLinks>() : nullptr) {
    const sys::Resolved file = sys::HostFiles().resolve(asked->path);
    channel_.send(ipc::FollowLinks{file.exists() || file.error == ENOENT ? file.path.text() : ""});
  }
}

void AcpLink::finish() {
  close_streams();
  watch_.reset();
  channel_.close();
  filter_.wait_for(std::chrono::seconds(5));
}

}  // namespace hutch::supervisor
