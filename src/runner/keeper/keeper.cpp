#include "runner/keeper/keeper.h"

#include "plan/installation.h"
#include "runner/background.h"
#include "sys/files.h"
#include "sys/unix_socket.h"

namespace hutch::runner {
namespace {

constexpr const char* keeper_socket = "keeper.sock";

}  // namespace

Keeper::Keeper(const ipc::ServeOptions& options) : options_(options) {
  const sys::Fd directory = sys::open_file(options.runtime_directory, O_PATH);
  channel_ = ipc::KeeperChannel(sys::connect_unix(directory.get(), keeper_socket, SOCK_SEQPACKET));
  if (channel_) collect();
  if (!channel_) ::unlinkat(directory.get(), keeper_socket, 0);
}

void Keeper::collect() try {
  while (auto news = channel_.receive()) {
    auto* deposit = news->as<ipc::Deposit>();
    if (deposit == nullptr) return;
    left_[deposit->key] = {std::move(deposit->text), std::move(news->descriptors)};
  }
  channel_.close();  // Its time ran out just now.
  left_.clear();
} catch (const sys::Error& error) {
  throw sys::Error(
      sys::format("cannot take over the kept agents: {}; they run on until their --keep-agents time is up, and their "
                  "files stay; to end them sooner, start and stop the earlier runner without --keep-agents",
                  error.what()));
}

std::map<std::string, Keeper::Kept> Keeper::take(const std::string& prefix) {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Kept> taken;
  for (auto at = left_.lower_bound(prefix); at != left_.end() && at->first.starts_with(prefix);)
    taken.insert(left_.extract(at++));
  return taken;
}

void Keeper::settle() {
  for (const auto& entry : take("")) put(entry.first, "", {});
  revive();
  const std::scoped_lock lock(mutex_);
  channel_.send(ipc::Stop{static_cast<uint32_t>(options_.keep_agents.count())});
}

void Keeper::revive() {
  const std::scoped_lock lock(mutex_);
  if (options_.keep_agents.count() == 0 || (channel_ && !channel_.has_input())) return;
  if (channel_) sys::tell("the process that keeps the agents has died; starting another");
  start();
  channel_.send(ipc::Stop{static_cast<uint32_t>(options_.keep_agents.count())});
  for (const auto& [key, deposit] : deposits_) channel_.send(ipc::Deposit{key, deposit.first}, deposit.second);
}

void Keeper::start() {
  const sys::Fd directory = sys::open_file(options_.runtime_directory, O_PATH);
  ::unlinkat(directory.get(), keeper_socket, 0);
  const sys::Fd listener = sys::listen_unix(directory.get(), keeper_socket, SOCK_SEQPACKET);
  process_ = sys::spawn({.arguments = {plan::helper_directory(sys::Path(options_.executable)) / "hutch-runner", "keep"},
                         .descriptors = {-1, -1, -1, listener.get()},
                         .directory = "/"});
  channel_ = ipc::KeeperChannel(sys::connect_unix(directory.get(), keeper_socket, SOCK_SEQPACKET));
  if (!channel_ || !sys::wait_readable(channel_.fd(), std::chrono::seconds(10)) || !channel_.receive())
    throw sys::Error("cannot start the process that keeps the agents");
}

void Keeper::put(const std::string& key, std::string text, std::vector<int> descriptors) noexcept {
  log_failure_of([&] {
    const std::scoped_lock lock(mutex_);
    channel_.send(ipc::Deposit{key, text}, descriptors);
    deposits_.erase(key);
    if (!descriptors.empty() && options_.keep_agents.count() != 0)
      deposits_.try_emplace(key, std::move(text), std::move(descriptors));
  });
}

}  // namespace hutch::runner
