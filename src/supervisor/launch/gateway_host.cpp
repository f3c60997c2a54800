#include "supervisor/launch/gateway_host.h"

#include <algorithm>

#include "plan/installation.h"
#include "planner/live/limits_note.h"
#include "sandbox/network.h"
#include "supervisor/credentials/broker.h"
#include "supervisor/run.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/unix_socket.h"

namespace hutch::supervisor {
namespace {

constexpr size_t max_listed_denials = 1000;

void check_gateway_exists() {
  const std::string program = plan::helper_path("hutch-gateway");
  if (::access(program.c_str(), X_OK) != 0)
    throw sys::Error(sys::format("cannot grant network access: {} is missing; install all of hutch", program));
}

sys::Fd bind_on_host(const plan::Listener& listener) try {
  sys::Fd socket = sys::open_socket(AF_INET, SOCK_STREAM);
  sys::serve_on(socket.get(), listener.address, listener.port);
  return socket;
} catch (const sys::Error& error) {
  throw sys::Error(sys::format("{0}; choose another with --publish HOST_PORT:{1}, or any with --publish 0:{1}",
                               error.what(), listener.target),
                   error.code());
}

}  // namespace

uint16_t free_host_port(uint16_t wanted) {
  const auto bind_to = [](const char* address, uint16_t port) {
    const sys::Address place = sys::Address::parse(address).value();
    sys::Fd socket = sys::open_socket(place.family(), SOCK_STREAM);
    sys::serve_on(socket.get(), place, port);
    return socket;
  };
  const auto any = [&] { return sys::local_port(bind_to("127.0.0.1", 0).get()); };
  if (wanted == 0) return any();
  // A browser may try either for `localhost`.
  for (const char* address : {"127.0.0.1", "::1"}) {
    try {
      bind_to(address, wanted);
    } catch (const sys::Error& error) {
      if (error.code() == EADDRINUSE || error.code() == EACCES) return any();
    }
  }
  return wanted;
}

std::string describe_choice(const plan::Published& asked, uint16_t chosen) {
  const std::string place = plan::Published{asked.inside, chosen}.text();
  return asked.host == 0 || asked.host == chosen
             ? place
             : sys::format("the host's port {} is taken, so the sandbox's {}", asked.host, place);
}

Strings gateway_environment() {
  Strings environment;
  for (const std::string name : {"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy",
                                 "ALL_PROXY", "all_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    if (const auto value = sys::get_env(name)) environment.push_back(sys::format("{}={}", name, *value));
  }
  return environment;
}

GatewayHost::GatewayHost(sys::EventLoop& loop, const plan::Plan& plan, RunRequest& request)
    : command(request.command),
      loop_(loop),
      network_(plan.network),
      has_user_(request.mode != RunRequest::Mode::embedded || plan.role) {
  if (network_.isolated && network_.leads_out()) check_gateway_exists();
  publish(plan, request);
  if (!plan.trust_stores.empty()) launched_plan = with_authority(launched_plan.value_or(plan));
}

// A saved port is taken whenever the project has another run, or a worktree has one.
void GatewayHost::publish(const plan::Plan& plan, RunRequest& request) {
  auto& asked = request.policy.network.publish;
  std::vector<plan::Listener> to_choose;
  for (const auto& listener : plan.network.listeners) {
    if (!listener.on_host()) continue;
    const auto is_it = [&](const auto& one) {
      return one.value.host_port == listener.port && one.value.port == listener.target;
    };
    try {
      if (listener.port != 0) {
        listeners_.push_back(bind_on_host(listener));
        continue;
      }
    } catch (const sys::Error& error) {
      const auto is_its_flag = [&](const auto& one) { return is_it(one) && one.origin.is_flag(); };
      if (error.code() != EADDRINUSE || !has_user_ || std::ranges::any_of(asked, is_its_flag)) throw;
    }
    std::erase(network_.listeners, to_choose.emplace_back(listener));
  }
  if (to_choose.empty()) return;
  plan::Plan& launched = launched_plan.emplace(plan);
  for (const auto& listener : to_choose) {
    const plan::Published wanted{listener.target, listener.port};
    const auto others = network_.published();
    const auto other = std::ranges::find(others, wanted.inside, &plan::Published::inside);
    const uint16_t chosen = moved_ports[wanted] = other != others.end() ? other->host : publish_anywhere(listener);
    if (other == others.end()) launched.warnings.push_back(describe_choice(wanted, chosen));
    for (auto& one : asked) {
      if (one.value.host_port == wanted.host && one.value.port == wanted.inside) one.value.host_port = chosen;
    }
  }
  launched.network = network_;
  for (auto& step : launched.view.steps) {
    if (step.target.text() == plan::limits_file) step.content = planner::describe_limits(launched);
  }
}

uint16_t GatewayHost::publish_anywhere(plan::Listener listener) {
  listener.port = 0;
  listener.port = sys::local_port(listeners_.emplace_back(bind_on_host(listener)).get());
  return network_.listeners.emplace_back(listener).port;
}

void GatewayHost::spawn() {
  ipc::GatewayChannel theirs;
  std::tie(channel_, theirs) = ipc::GatewayChannel::pair();
  gateway_ = sys::spawn({.arguments = {plan::helper_path("hutch-gateway")},
                         .environment = gateway_environment(),
                         .descriptors = {-1, -1, -1, theirs.fd()},
                         .directory = "/"});
}

plan::Plan GatewayHost::with_authority(plan::Plan plan) {
  spawn();
  const auto step_of = [&](const plan::TrustStore& store) {
    return std::ranges::find_if(plan.view.steps, [&](const plan::MountStep& step) {
      return step.target == store.target && step.purpose == plan::Purpose::generated;
    });
  };
  ipc::Authority order{.is_for_registries = !network_.packages.registries.empty()};
  for (const auto& place : network_.intercepted()) order.names.push_back(place.host);
  for (const auto& store : plan.trust_stores) {
    if (const auto step = step_of(store); step != plan.view.steps.end())
      order.stores.push_back({store.target, store.is_for_java, step->content});
  }
  channel_.send(order);
  auto answer = channel_.receive();
  auto* made = answer ? answer->as<ipc::Authority>() : nullptr;
  const auto* complaint = answer ? answer->as<ipc::Warning>() : nullptr;
  if (made == nullptr) {
    throw sys::Error("cannot make the run's certificate authority: " +
                     (complaint != nullptr ? complaint->text : "the gateway ended"));
  }
  for (auto& store : made->stores) step_of(store)->content = std::move(store.content);
  return plan;
}

void GatewayHost::offer_agent(int root) {
  if (network_.lending.ssh_keys.empty()) return;
  const sys::Fd folder = sys::open_exact(sys::relative_path(plan::Asking::folder, "/"), O_PATH | O_DIRECTORY, 0, root);
  agent_socket_ = sys::listen_unix(folder.get(), std::string(plan::ssh_agent_socket), SOCK_STREAM);
}

void GatewayHost::stand_by(std::vector<sys::Fd> listeners_inside, sys::Fd log, const ipc::InitChannel& init,
                           const ipc::SpawnChannel& spawner, const sys::Fd& network_namespace) {
  listeners_.insert(listeners_.begin(), std::make_move_iterator(listeners_inside.begin()),
                    std::make_move_iterator(listeners_inside.end()));
  log_ = std::move(log);
  init_ = &init;
  spawner_ = &spawner;
  network_namespace_ = &network_namespace;
  for (const auto& listener : listeners_) watches_.push_back(loop_.on(listener.get(), [this] { wake(); }));
  if (agent_socket_) watches_.push_back(loop_.on(agent_socket_.get(), [this] { wake(); }));
  // A login may wait for its callback before it has sent anything.
  if (!network_.callback_ports.empty()) watches_.push_back(loop_.after(Milliseconds(250), [this] { wake(); }));
}

void GatewayHost::wake() {
  if (std::exchange(was_woken_, true)) return;
  watches_.clear();
  try {
    start();
  } catch (const sys::Error& error) {
    on_warning(sys::format("{}; the network is closed", error.what()));
  }
  listeners_.clear();  // So that they close if the gateway dies.
  agent_socket_.reset();
}

std::vector<sys::Fd> GatewayHost::prepare(const plan::NetworkPlan& next) {
  check_gateway_exists();
  wake();
  if (watches_.empty()) throw sys::Error("the network is closed for the rest of this run; start again");
  std::vector<plan::Listener> added;
  std::ranges::copy_if(next.listeners, std::back_inserter(added),
                       [&](const auto& listener) { return std::ranges::count(network_.listeners, listener) == 0; });
  std::vector<sys::Fd> sockets;
  try {
    sockets = sandbox::add_listeners(network_namespace_->get(), added);
  } catch (const sys::Error& error) {
    if (error.code() != EADDRINUSE) throw;
    throw sys::Error(sys::format("{}; end the server that has that port inside", error.what()));
  }
  for (const auto& listener : added) {
    if (listener.on_host()) sockets.push_back(bind_on_host(listener));
  }
  return sockets;
}

void GatewayHost::change_to(const plan::NetworkPlan& next, const std::vector<sys::Fd>& sockets) {
  order_and_wait(next, sys::numbers_of(sockets));
  network_ = next;
}

std::vector<plan::TrustStore> GatewayHost::certify(const ipc::Authority& order) {
  order_and_wait(order, {});
  return std::exchange(certified_, {});
}

void GatewayHost::lend_anew(const plan::NetworkPlan& next, const std::string& authorities) {
  order_and_wait(ipc::NewBroker{next.lending.git_ca_file, authorities}, {start_broker(next).get()});
}

// Returns the gateway's end of its channel.
sys::Fd GatewayHost::start_broker(const plan::NetworkPlan& network) {
  const auto secrets = ipc::BrokerChannel::pair();
  if (!network.relays.empty() || !network.servers.empty() || network.ide || !network.lending.remotes.empty() ||
      network.lending.has_helpers() || std::ranges::any_of(network.packages.registries, &plan::Registry::has_login))
    brokers_.push_back(sys::fork_child([&] { return serve_errands(network, secrets.first, *spawner_); }));
  return sys::duplicate(secrets.second.fd());
}

void GatewayHost::give_secret(const ipc::SetSecret& order, const sys::Fd& file) {
  const auto relay = std::ranges::find(network_.relays, order.relay, &plan::Relay::name);
  if (relay == network_.relays.end() || !relay->secret.exists() || !relay->secret.login.empty())
    throw sys::Error(sys::format("no relay named {} takes a secret; add it to the policy", order.relay), ENOENT);
  wake();
  order_and_wait(order, {file.get()});
}

void GatewayHost::check_is_commands(uint16_t port) const {
  if (!network_.isolated) throw sys::Error("the sandbox has the host's network, so its ports are the host's", EPERM);
  const auto has_it = [&](const plan::Listener& listener) {
    return !listener.on_host() && listener.port == port &&
           rules::scope_of(listener.address) == rules::AddressScope::loopback;
  };
  if (std::ranges::any_of(network_.listeners, has_it))
    throw sys::Error(sys::format("port {} is one of the sandbox's ways out, and no server of its own", port), EPERM);
}

void GatewayHost::order_and_wait(const ipc::GatewayMessage& order, const std::vector<int>& descriptors) {
  is_changing_ = true;
  bool is_there = channel_.send(order, descriptors);
  while (is_there && is_changing_) is_there = sys::wait_readable(channel_.fd(), Milliseconds(5000)) && hear_gateway();
  if (is_there) return;
  close_network();
  throw sys::Error("the network gateway did not answer, so the network is closed; start again");
}

void GatewayHost::close_network() {
  watches_.clear();
  gateway_.signal(SIGKILL);
  has_died = true;
  on_warning("the network gateway ended unexpectedly, so the network is closed for the rest of this run");
}

void GatewayHost::start() {
  const auto sockets = ipc::SocketChannel::pair();
  const sys::Fd secrets = start_broker(network_);
  if (!gateway_) spawn();
  if (has_user_ && find_unlent) network_.lending.unlent = find_unlent();
  init_->send(ipc::ServeSockets{}, {sockets.first.fd()});
  std::vector descriptors{sockets.second.fd(), secrets.get()};
  std::ranges::copy(sys::numbers_of(listeners_), std::back_inserter(descriptors));
  if (log_) descriptors.push_back(log_.get());
  if (agent_socket_) channel_.send(ipc::AgentSocket{}, {agent_socket_.get()});
  try {
    if (network_.asks())
      channel_.send(ipc::Tripwire{}, {sandbox::set_tripwire(network_namespace_->get(), network_).get()});
  } catch (const sys::Error& error) {
    on_warning(sys::format(
        "{}, so only connections through the proxy wait for your answer; for others, use `hutch grant`", error.what()));
  }
  channel_.send(network_, descriptors);
  watches_.push_back(loop_.on(channel_.fd(), [this] {
    // A change in the same turn of the loop may have read it all.
    if (channel_.has_input() && !hear_gateway()) close_network();
  }));
}

bool GatewayHost::hear_gateway() {
  auto news = channel_.receive();
  if (!news) return false;
  if (const auto* denial = news->as<plan::Denial>()) record(*denial);
  if (const auto* question = news->as<ipc::Question>(); question != nullptr && on_question)
    on_question(question->denial);
  if (const auto* warning = news->as<ipc::Warning>()) on_warning(warning->text);
  if (const auto* use = news->as<plan::CredentialUse>()) uses_[use->name] = use->count;
  if (auto* push = news->as<plan::Pushed>()) note_push(std::move(*push));
  if (const auto* renewing = news->as<ipc::Renewing>()) is_renewing_ = renewing->is_under_way;
  if (const auto* total = news->as<plan::Traffic>()) {
    traffic = *total;
    if (on_traffic) on_traffic();
  }
  if (auto* made = news->as<ipc::Authority>()) certified_ = std::move(made->stores);
  if (news->as<ipc::Ready>() != nullptr) is_changing_ = false;
  return true;
}

// Past a number, a push extends an earlier entry of its ref.
void GatewayHost::note_push(plan::Pushed push) {
  constexpr size_t most_apart = 1000;
  const auto same = std::ranges::find_if(
      pushed_, [&](const auto& known) { return known.remote == push.remote && known.ref == push.ref; });
  if (same != pushed_.end() && pushed_.size() >= most_apart) {
    same->to = std::move(push.to);
  } else {
    pushed_.push_back(std::move(push));
  }
}

void GatewayHost::record(const plan::Denial& denial) {
  const auto same = std::ranges::find_if(denied_, [&](const auto& known) {
    return known.host == denial.host && known.port == denial.port && known.refusal.reason == denial.refusal.reason &&
           known.expected == denial.expected;
  });
  if (same != denied_.end()) {
    ++same->count;
  } else if (denied_.size() < max_listed_denials) {
    denied_.push_back(denial);
  } else {
    ++unlisted_denials_;
  }
  if (on_denial) on_denial(denial);
}

bool GatewayHost::stop(plan::Report& report) {
  on_question = nullptr;
  watches_.clear();
  listeners_.clear();
  if (channel_) {
    ::shutdown(channel_.fd(), SHUT_WR);
    const auto time_left = [this, began = Clock::now()] {
      return std::chrono::ceil<Milliseconds>(began + Milliseconds(is_renewing_ ? 32'000 : 2000) - Clock::now());
    };
    while (time_left().count() > 0 && sys::wait_readable(channel_.fd(), time_left()) && hear_gateway()) {
    }
  }
  bool all_gone = true;
  std::vector helpers{&gateway_};
  for (auto& broker : brokers_) helpers.push_back(&broker);
  for (sys::Child* helper : helpers) {
    if (!*helper) continue;
    // The broker goes by itself once the gateway has, and takes its commands with it.
    if (helper != &gateway_ && helper->wait_for(Milliseconds(1000))) continue;
    helper->signal(SIGKILL);
    if (helper->wait_for(Milliseconds(3000))) continue;
    report.teardown.survivors.push_back({.pid = helper->pid(), .command = "[hutch's network helper]"});
    helper->abandon();
    all_gone = false;
  }
  if (has_user_ && improve_fix) std::ranges::for_each(denied_, improve_fix);
  report.denied = std::move(denied_);
  report.pushed = std::move(pushed_);
  for (const auto& [name, count] : uses_) report.credentials.push_back({name, count});
  if (unlisted_denials_ > 0) on_warning(sys::counted(unlisted_denials_, "further denial") + " went unlisted");
  return all_gone;
}

}  // namespace hutch::supervisor
