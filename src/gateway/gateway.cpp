#include "gateway/gateway.h"

#include "gateway/confine.h"
#include "gateway/credentials/authority.h"
#include "gateway/credentials/interception.h"
#include "gateway/credentials/relay.h"
#include "gateway/dns/stub.h"
#include "gateway/git/helpers.h"
#include "gateway/proxy/callback.h"
#include "gateway/proxy/proxy.h"
#include "gateway/proxy/tunnel.h"
#include "gateway/ssh/agent.h"
// After asio.h.
#include <boost/asio/posix/stream_descriptor.hpp>

#include "gateway/editor/ide.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::gateway {
namespace {

using plan::Listener;

Task<> serve_connection(Context& context, Stub& stub, Lender& lender, Listener listener, Socket client) {
  if (listener.role == Listener::Role::host_port || listener.role == Listener::Role::registry) {
    if (const auto server = lender.registries.server_at(listener.address.text(), listener.port))
      return context.intercept(std::move(client), {server->host, server->port}, "");
  }
  switch (listener.role) {
    case Listener::Role::proxy:
      return serve_proxy(context, std::move(client), listener.port == plan::git_proxy_port);
    case Listener::Role::direct:
    case Listener::Role::registry:
      return serve_direct(context, std::move(client), listener.address.text(), listener.port);
    case Listener::Role::host_port:
      return serve_host_port(context, std::move(client), listener.port);
    case Listener::Role::publish:
      return serve_published(context, std::move(client), listener.target);
    case Listener::Role::relay:
      return serve_relay(context, lender.vault, std::move(client), listener.target);
    case Listener::Role::helper:
      return serve_helper(context, lender.vault, std::move(client));
    case Listener::Role::mcp:
      return lender.servers.serve(std::move(client));
    case Listener::Role::ide:
      return serve_ide(context, lender.vault, std::move(client));
    case Listener::Role::lfs:
      return lender.lfs.serve_port(std::move(client));
    default:
      return stub.serve_tcp(std::move(client));
  }
}

// A command may write and exit at once; what it wrote should still arrive.
void finish_sending(Context& context) {
  const auto deadline = Clock::now() + Milliseconds(1000);
  context.io.restart();
  while (Clock::now() < deadline && context.io.poll_one() > 0) {
  }
  while (context.connections.is_sending() && context.io.run_one_until(deadline) > 0) {
  }
  while (context.connections.is_renewing() && context.io.run_one() > 0) {
  }
}

Task<> report_traffic_regularly(Context& context) {
  for (asio::steady_timer pause(context.io);;) {
    pause.expires_after(Milliseconds(500));
    co_await pause.async_wait(asio::use_awaitable);
    context.connections.report_traffic();
  }
}

// True if the new plan takes away what a connection relies on.
bool is_revoked(const ConnectionLog::Entry& entry, const plan::NetworkPlan& before, const plan::NetworkPlan& after) {
  const auto is_open_in = [&](const plan::NetworkPlan& plan) {
    const auto is_its_listener = [&](const Listener& listener) {
      return entry.via == Via::publish ? listener.on_host() && listener.port == entry.listening_port
                                       : listener.role == Listener::Role::host_port && listener.port == entry.port;
    };
    const auto is_permitted = [&](const sys::Address& address) {
      return !plan.rules.check_address(address, entry.port);
    };
    if (entry.via == Via::publish || entry.via == Via::host_port)
      return std::ranges::any_of(plan.listeners, is_its_listener);
    return (!entry.needs_host_rule || !plan.rules.check_host(entry.host, entry.port)) &&
           std::ranges::all_of(entry.addresses, is_permitted);
  };
  return is_open_in(before) && !is_open_in(after);
}

// The plan's listeners, and the changes that the supervisor makes to it.
class Services {
 public:
  Services(Context& context, plan::NetworkPlan& plan, ipc::BrokerChannel secrets)
      : context_(context), plan_(plan), stub_(context), lender_(context, std::move(secrets)) {
    context_.intercept = [this](Socket client, rules::HostPort place, std::string early_bytes) {
      const auto registry = lender_.registries.server_at(place.host, place.port);
      asio::ssl::context* identity = !registry || registry->tls ? &identity_for(place, registry.has_value()) : nullptr;
      const auto is_there = [&](const plan::GitRemote& remote) {
        return !remote.uses_ssh && remote.host == place.host && remote.port == place.port;
      };
      const bool is_shared =
          plan_.intercepts(place.host, place.port) || std::ranges::any_of(plan_.lending.remotes, is_there);
      if (registry && (identity == nullptr || !is_shared)) {
        return lender_.registries.serve_connection(identity, std::move(client), std::move(place),
                                                   std::move(early_bytes));
      }
      return serve_intercepted(lender_, *identity, std::move(client), std::move(place), std::move(early_bytes));
    };
    context_.registries = &lender_.registries;
  }

  void intercept_as(Authority authority) { authorities_.push_back(std::move(authority)); }

  void serve_agent(sys::Fd listener) {
    context_.listen(std::move(listener), AF_UNIX,
                    [this](Socket client) { return serve_ssh_agent(context_, lender_.vault, std::move(client)); });
  }

  void set_tripwire(sys::Fd tripwire) { stub_.set_tripwire(std::move(tripwire)); }

  void serve(const Listener& listener, sys::Fd socket) {
    if (listener.role == Listener::Role::dns_udp) {
      context_.start(stub_.serve_udp(std::move(socket)));
      return;
    }
    acceptors_.emplace_back(
        listener, context_.listen(std::move(socket), listener.address.family(), [this, listener](Socket client) {
          return serve_connection(context_, stub_, lender_, listener, std::move(client));
        }));
  }

  // Until the supervisor hangs up. An exception ends the gateway, which must not go on with old rules.
  void follow(const ipc::GatewayChannel& supervisor, asio::posix::stream_descriptor& lifeline) {
    lifeline.async_wait(asio::posix::descriptor_base::wait_read, [this, &supervisor, &lifeline](const ErrorCode&) {
      while (supervisor.has_input()) {
        auto order = supervisor.receive();
        if (!order) {
          context_.io.stop();
          return;
        }
        obey(*order, supervisor);
      }
      follow(supervisor, lifeline);
    });
    // Asio made the shared socket non-blocking, which would drop denials when the supervisor is busy.
    lifeline.native_non_blocking(false);
  }

 private:
  void obey(ipc::ReceivedOf<ipc::GatewayMessage>& order, const ipc::GatewayChannel& supervisor) {
    if (const auto* answer = order.as<ipc::Declined>()) {
      context_.questions.hear(*answer);
      return;
    }
    if (const auto* secret = order.as<ipc::SetSecret>()) take_secret(secret->relay, order.descriptors.at(0));
    if (auto* authority = order.as<ipc::Authority>()) {
      authorities_.emplace_front(*authority);
      supervisor.send(*authority);
    }
    if (const auto* broker = order.as<ipc::NewBroker>()) {
      lender_.vault.take_broker(ipc::BrokerChannel(std::move(order.descriptors.at(0))), *broker);
      lends_anew_ = true;
    }
    if (const auto* next = order.as<plan::NetworkPlan>()) change_to(*next, std::move(order.descriptors));
    supervisor.send(ipc::Ready{});
  }

  // Every program trusts the launch's authority, and only git one that was made for its remotes.
  asio::ssl::context& identity_for(const rules::HostPort& place, bool is_registry) {
    const bool is_launchs = !authorities_.empty() && plan_.intercepts(place.host, place.port);
    if (auto* identity = is_launchs ? authorities_.back().named_identity(place.host) : nullptr) return *identity;
    for (auto& authority : authorities_) {
      if (auto* identity = is_registry ? authority.new_identity(place.host) : authority.named_identity(place.host))
        return *identity;
    }
    throw sys::Error("there is no certificate for " + place.host);
  }

  void take_secret(const std::string& relay, const sys::Fd& file) {
    const auto index = std::ranges::find(plan_.relays, relay, &plan::Relay::name) - plan_.relays.begin();
    lender_.vault.give_secret(index, sys::read_all(file.get(), ipc::max_secret_bytes, "a secret"));
  }

  void change_to(const plan::NetworkPlan& next, std::vector<sys::Fd> sockets) {
    context_.connections.close_where([&](const auto& entry) { return is_revoked(entry, plan_, next); });
    std::erase_if(acceptors_, [&](const auto& served) {
      if (std::ranges::count(next.listeners, served.first) == 0) served.second->close();
      return !served.second->is_open();
    });
    size_t used = 0;
    for (const auto& listener : next.listeners) {
      if (std::ranges::count(plan_.listeners, listener) == 0) serve(listener, std::move(sockets.at(used++)));
    }
    // Tasks refer to the relays, so those stay where they are.
    for (size_t i = 0; i < plan_.relays.size(); ++i) plan_.relays[i].own_credential = next.relays.at(i).own_credential;
    if (!plan_.packages.is_on) plan_.packages = next.packages;
    const bool is_anew = std::exchange(lends_anew_, false);
    if (is_anew) plan_.servers = next.servers;
    if (is_anew && !next.lending.remotes.empty()) {
      // Likewise to the remotes, whose memory a move keeps.
      earlier_remotes_.push_back(std::move(plan_.lending.remotes));
      plan_.lending = next.lending;
      context_.connections.unlent.clear();
    }
    plan_.rules = next.rules;
    plan_.listeners = next.listeners;
    lender_.registries.hear_new_rules();
    stub_.hear_new_rules();
    context_.questions.hear_new_rules();
  }

  Context& context_;
  plan::NetworkPlan& plan_;
  Stub stub_;
  Lender lender_;
  std::vector<std::pair<Listener, std::shared_ptr<http::Acceptor>>> acceptors_;
  std::list<Authority> authorities_;  // The newest first.
  std::list<std::vector<plan::GitRemote>> earlier_remotes_;
  bool lends_anew_ = false;
};

}  // namespace

void run_gateway(const ipc::GatewayChannel& supervisor) {
  auto order = supervisor.receive();
  sys::Fd tripwire;
  sys::Fd agent_socket;
  std::optional<Authority> first_authority;
  for (; order && order->as<plan::NetworkPlan>() == nullptr; order = supervisor.receive()) {
    if (order->as<ipc::Tripwire>() != nullptr) tripwire = std::move(order->descriptors.at(0));
    if (order->as<ipc::AgentSocket>() != nullptr) agent_socket = std::move(order->descriptors.at(0));
    if (auto* authority = order->as<ipc::Authority>()) {
      first_authority.emplace(*authority);
      supervisor.send(*authority);
    }
  }
  if (!order && first_authority) ::_exit(0);  // The command never used the network.
  auto* plan = order ? order->as<plan::NetworkPlan>() : nullptr;
  if (plan == nullptr) throw sys::Error("the gateway got no plan");
  auto& descriptors = order->descriptors;
  constexpr size_t first_listener = 2;
  descriptors.resize(first_listener + plan->listeners.size() + 1);

  asio::io_context io(1);
  ConnectionLog connections(supervisor, std::move(descriptors.back()));
  connections.quiet = plan->quiet;
  connections.unlent = plan->lending.unlent;
  Questions questions(io, *plan, supervisor, connections);
  Context context{.io = io,
                  .plan = *plan,
                  .connections = connections,
                  .questions = questions,
                  .init = ipc::SocketChannel(std::move(descriptors[0]))};
  Services services(context, *plan, ipc::BrokerChannel(std::move(descriptors[1])));
  if (has_tls_proxy()) context.proxy_trust.emplace(asio::ssl::context::tls_client).set_default_verify_paths();
  sys::set_descriptor_limit();
  asio::posix::stream_descriptor lifeline(io, sys::duplicate(supervisor.fd()).release());
  confine_gateway();

  if (first_authority) services.intercept_as(std::move(*first_authority));
  if (agent_socket) services.serve_agent(std::move(agent_socket));
  if (tripwire) services.set_tripwire(std::move(tripwire));
  for (size_t i = 0; i < plan->listeners.size(); ++i)
    services.serve(plan->listeners[i], std::move(descriptors[first_listener + i]));
  for (const uint16_t port : plan->callback_ports) context.start(publish_while_served(context, port));
  context.start(report_traffic_regularly(context));
  services.follow(supervisor, lifeline);
  io.run();
  questions.give_up();
  finish_sending(context);
  connections.finish();
  ::_exit(0);  // Without waiting for a thread that is stuck in a lookup.
}

}  // namespace hutch::gateway
