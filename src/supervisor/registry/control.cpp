#include "supervisor/registry/control.h"

#include "plan/json.h"
#include "sys/error.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {

ControlServer::ControlServer(sys::EventLoop& loop, sys::Fd listener, std::string name, const ipc::SpawnChannel& spawner,
                             StopHandler stop)
    : loop_(loop), listener_(std::move(listener)), name_(std::move(name)), spawner_(spawner), stop_(std::move(stop)) {
  accepting_ = loop_.on(listener_.get(), [this] {
    sys::Fd connection(sys::attempt(::accept4, listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection && sys::is_trusted_peer(connection.get())) add(ipc::ControlChannel(std::move(connection)), false);
  });
}

void ControlServer::adopt_owner(ipc::ControlChannel owner, const ipc::Attached& greeting) {
  owner.send(greeting, {spawner_.fd()});
  add(std::move(owner), true);
}

void ControlServer::add(ipc::ControlChannel channel, bool is_owner) {
  const auto client = clients_.insert(clients_.end(), {.channel = std::move(channel), .is_owner = is_owner});
  client->watch = loop_.on(client->channel.fd(), [this, client] { hear(client); });
}

void ControlServer::hear(std::list<Client>::iterator client) {
  std::optional<ipc::ControlReceived> request;
  try {
    request = client->channel.receive();
  } catch (const sys::Error& error) {
    client->channel.try_send(ipc::Failure{.message = error.what()});
  }
  if (!request) {
    if (client->is_owner) stop_(Milliseconds(0));
    clients_.erase(client);
  } else if (request->as<ipc::Attach>() != nullptr) {
    client->channel.try_send(ipc::Attached{name_}, {spawner_.fd()});
  } else if (const auto* wanted = request->as<ipc::Stop>()) {
    stop_(Milliseconds(wanted->grace_ms));
  } else {
    try {
      if (const auto answer = on_message(*request))
        client->channel.try_send(answer->message, sys::numbers_of(answer->descriptors));
    } catch (const sys::Error& error) {
      client->channel.try_send(ipc::Failure::of(error));
    }
  }
}

void ControlServer::tell_owner(const ipc::ControlMessage& message) const {
  // The socket's buffer must keep room for the final report.
  constexpr int most_unread_bytes = 64 * 1024;
  for (const auto& client : clients_) {
    int unread = 0;
    if (client.is_owner && ::ioctl(client.channel.fd(), TIOCOUTQ, &unread) == 0 && unread < most_unread_bytes)
      client.channel.try_send(message);
  }
}

void ControlServer::announce(const plan::Report& report) const {
  for (const auto& client : clients_)
    client.channel.try_send(ipc::Finished{.report = report, .json = plan::to_json(report)});
}

}  // namespace hutch::supervisor
