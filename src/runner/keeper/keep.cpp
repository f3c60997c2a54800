#include "runner/keeper/keep.h"

#include "ipc/channel.h"
#include "sys/unix_socket.h"

namespace hutch::runner {

void keep_descriptors(const sys::Fd& listener) {
  sys::set_descriptor_limit();
  std::map<std::string, ipc::KeeperReceived> kept;
  Milliseconds patience = std::chrono::seconds(10);
  auto deadline = Clock::now() + patience;
  while (sys::wait_readable(listener.get(), std::chrono::ceil<Milliseconds>(deadline - Clock::now()))) {
    sys::Fd connection(sys::attempt(::accept4, listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection || !sys::is_trusted_peer(connection.get())) continue;
    const ipc::KeeperChannel runner(std::move(connection));
    for (const auto& [key, deposit] : kept) runner.send(deposit.message, sys::numbers_of(deposit.descriptors));
    runner.send(ipc::Done{});
    bool has_settled = false;
    while (auto news = runner.receive()) {
      if (const auto* wanted = news->as<ipc::Stop>()) patience = Milliseconds(wanted->grace_ms);
      has_settled = true;
      const auto* deposit = news->as<ipc::Deposit>();
      if (deposit == nullptr) continue;
      const std::string key = deposit->key;
      kept.erase(key);
      if (!news->descriptors.empty()) kept.emplace(key, std::move(*news));
    }
    if (kept.empty()) return;
    // A runner that fails as it starts gains the sandboxes no time.
    if (has_settled) deadline = Clock::now() + patience;
  }
}

}  // namespace hutch::runner
