#include "supervisor/launch/gateway_host.h"

#include <algorithm>

#include "plan/installation.h"
#include "supervisor/launch/secret_fetcher.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

constexpr size_t max_listed_denials = 1000;

// No LD_ variable, whose directories the command might write, and none of the caller's secrets.
Strings gateway_environment() {
  Strings environment;
  for (const std::string name : {"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy",
                                 "ALL_PROXY", "all_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"}) {
    if (const auto value = sys::get_env(name)) environment.push_back(sys::format("{}={}", name, *value));
  }
  return environment;
}

}  // namespace

GatewayHost::GatewayHost(sys::EventLoop& loop, const plan::NetworkPlan& network) : loop_(loop), network_(network) {
  if (network.isolated && network.leads_out()) {
    const std::string program = plan::helper_path("hutch-gateway");
    if (::access(program.c_str(), X_OK) != 0)
      throw sys::Error(sys::format("cannot grant network access: {} is missing; install all of hutch", program));
  }
  for (const auto& listener : network.listeners) {
    if (!listener.on_host()) continue;
    try {
      sys::serve_on(listeners_.emplace_back(sys::open_socket(AF_INET, SOCK_STREAM)).get(), listener.address,
                    listener.port);
    } catch (const sys::Error& error) {
      throw sys::Error(sys::format("{}; choose another with --publish HOST_PORT:{}", error.what(), listener.target),
                       error.code());
    }
  }
}

void GatewayHost::stand_by(std::vector<sys::Fd> listeners_inside, sys::Fd log, const ipc::Channel& init) {
  listeners_.insert(listeners_.begin(), std::make_move_iterator(listeners_inside.begin()),
                    std::make_move_iterator(listeners_inside.end()));
  log_ = std::move(log);
  const auto wake = [this, &init] {
    watches_.clear();
    try {
      start(init);
    } catch (const sys::Error& error) {
      on_warning(sys::format("{}; the network is closed", error.what()));
    }
    listeners_.clear();  // So that they close if the gateway dies.
  };
  for (const auto& listener : listeners_) watches_.push_back(loop_.on(listener.get(), wake));
  // A login may wait for its callback before it has sent anything.
  if (!network_.callback_ports.empty()) watches_.push_back(loop_.after(Milliseconds(250), wake));
}

void GatewayHost::start(const ipc::Channel& init) {
  auto [ours, theirs] = ipc::Channel::pair();
  const auto sockets = ipc::Channel::pair();
  const auto secrets = ipc::Channel::pair();
  if (!network_.relays.empty())
    secret_fetcher_ = sys::fork_child([&] { return serve_secrets(network_.relays, secrets.first); });
  gateway_ = sys::spawn({.arguments = {plan::helper_path("hutch-gateway")},
                         .environment = gateway_environment(),
                         .descriptors = {-1, -1, -1, theirs.fd()},
                         .directory = "/"});
  init.send(ipc::ServeSockets{}, {sockets.first.fd()});
  std::vector descriptors{sockets.second.fd(), secrets.second.fd()};
  std::ranges::copy(sys::numbers_of(listeners_), std::back_inserter(descriptors));
  if (log_) descriptors.push_back(log_.get());
  channel_ = std::move(ours);
  channel_.send(network_, descriptors);
  watches_.push_back(loop_.on(channel_.fd(), [this] {
    if (hear_gateway()) return;
    watches_.clear();
    on_warning("the network gateway ended unexpectedly, so the network is closed for the rest of this run");
  }));
}

bool GatewayHost::hear_gateway() {
  auto news = channel_.receive();
  if (!news) return false;
  if (const auto* denial = news->as<plan::Denial>()) record(*denial);
  if (const auto* warning = news->as<ipc::Warning>()) on_warning(warning->text);
  return true;
}

bool GatewayHost::is_expected(const plan::Denial& denial) {
  for (size_t i = 0; i < network_.quiet.size(); ++i) {
    const auto& [rule, count] = network_.quiet[i];
    // A lookup names no port.
    if (rule.denies(denial.host, denial.port == 0 ? rule.port : denial.port) && (count == 0 || ++quieted_[i] <= count))
      return true;
  }
  return false;
}

void GatewayHost::record(plan::Denial denial) {
  denial.expected = is_expected(denial);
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
  watches_.clear();
  listeners_.clear();
  if (channel_) {
    ::shutdown(channel_.fd(), SHUT_WR);
    const auto deadline = Clock::now() + Milliseconds(2000);
    while (sys::wait_readable(channel_.fd(), std::chrono::ceil<Milliseconds>(deadline - Clock::now())) &&
           Clock::now() < deadline && hear_gateway()) {
    }
  }
  bool all_gone = true;
  for (sys::Child* helper : {&gateway_, &secret_fetcher_}) {
    if (!*helper) continue;
    // The fetcher goes by itself once the gateway has, and takes a running secret command with it.
    if (helper == &secret_fetcher_ && helper->wait_for(Milliseconds(1000))) continue;
    helper->signal(SIGKILL);
    if (helper->wait_for(Milliseconds(3000))) continue;
    report.teardown.survivors.push_back({.pid = helper->pid(), .command = "[hutch's network helper]"});
    helper->abandon();
    all_gone = false;
  }
  report.denied = std::move(denied_);
  if (unlisted_denials_ > 0) on_warning(sys::counted(unlisted_denials_, "further denial") + " went unlisted");
  return all_gone;
}

}  // namespace hutch::supervisor
