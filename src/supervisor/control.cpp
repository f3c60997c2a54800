#include "supervisor/control.h"

#include "protocol/json.h"
#include "sys/error.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {

ControlServer::ControlServer(sys::EventLoop& loop, sys::Fd listener, std::string name, const protocol::Channel& door,
                             StopHandler stop)
    : loop_(loop), listener_(std::move(listener)), name_(std::move(name)), door_(door), stop_(std::move(stop)) {
  accepting_ = loop_.on(listener_.get(), [this] {
    sys::Fd connection(sys::attempt(::accept4, listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (connection && sys::is_trusted_peer(connection.get())) add(protocol::Channel(std::move(connection)), false);
  });
}

void ControlServer::adopt_owner(protocol::Channel owner, const std::string& project) {
  owner.send(protocol::Attached{.name = name_, .project = project}, {door_.fd()});
  add(std::move(owner), true);
}

void ControlServer::add(protocol::Channel channel, bool is_owner) {
  const auto client = clients_.insert(clients_.end(), {.channel = std::move(channel), .is_owner = is_owner});
  client->watch = loop_.on(client->channel.fd(), [this, client] { hear(client); });
}

void ControlServer::hear(std::list<Client>::iterator client) {
  std::optional<protocol::Received> request;
  try {
    request = client->channel.receive();
  } catch (const sys::Error& error) {
    client->channel.offer(protocol::Failure{.message = error.what()});
  }
  if (!request) {
    if (client->is_owner) stop_(Milliseconds(0));
    clients_.erase(client);
  } else if (request->as<protocol::Attach>() != nullptr) {
    client->channel.offer(protocol::Attached{name_}, {door_.fd()});
  } else if (const auto* wanted = request->as<protocol::Stop>()) {
    stop_(Milliseconds(wanted->grace_ms));
  }
}

void ControlServer::tell_owner(const protocol::Message& message) const {
  // The socket's buffer must keep room for the final report.
  constexpr int most_unread_bytes = 64 * 1024;
  for (const auto& client : clients_) {
    int unread = 0;
    if (client.is_owner && ::ioctl(client.channel.fd(), TIOCOUTQ, &unread) == 0 && unread < most_unread_bytes)
      client.channel.offer(message);
  }
}

void ControlServer::announce(const protocol::Report& report) const {
  for (const auto& client : clients_)
    client.channel.offer(protocol::Finished{.report = report, .json = protocol::to_json(report)});
}

}  // namespace hutch::supervisor
