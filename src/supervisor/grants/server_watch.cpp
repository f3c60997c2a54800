#include "supervisor/grants/server_watch.h"

#include <arpa/inet.h>

#include "plan/network_plan.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process_table.h"

namespace hutch::supervisor {
namespace {

constexpr std::chrono::seconds server_watch_interval{1};
constexpr std::chrono::seconds longest_between_looks{15};
constexpr Milliseconds least_server_age{2500};
// From here up, a new network namespace hands ports to whoever asks for any, as tests do.
constexpr uint16_t first_ephemeral_port = 32768;

// How many TCP sockets that network has in use.
std::string socket_counts_of(pid_t process) {
  std::string counts;
  for (const char* table : {"net/sockstat", "net/sockstat6"}) {
    for (const auto& line : sys::split(sys::try_read_file(sys::process_file(process, table)).value_or(""), '\n')) {
      if (line.starts_with("TCP")) counts += line.substr(0, line.find(" orphan"));  // The rest is the whole machine's.
    }
  }
  return counts;
}

// The columns of each. They come first in the table, before what may be thousands of connections.
std::vector<Strings> listeners_in(const std::string& table) {
  constexpr size_t most_listeners = 4096;
  const sys::Fd file = sys::try_open(AT_FDCWD, table, O_RDONLY);
  std::vector<Strings> listeners;
  std::array<char, 4096> block{};
  for (std::string text; file && listeners.size() < most_listeners;) {
    const ssize_t size = sys::attempt(::read, file.get(), block.data(), block.size());
    if (size <= 0) break;
    text.append(block.data(), size);
    const size_t whole = text.rfind('\n') + 1;
    for (const auto& line : sys::split(text.substr(0, whole), '\n')) {
      Strings columns = sys::split(line, ' ');
      if (columns.size() < 10 || columns[0] == "sl") continue;
      if (columns[3] != "0A") return listeners;
      listeners.push_back(std::move(columns));
    }
    text.erase(0, whole);
  }
  return listeners;
}

}  // namespace

std::map<uint16_t, std::string> local_ports_of(pid_t process) {
  const std::string loopback = sys::format("{:08X}", htonl(plan::loopback_address));
  const std::string loopback6 = sys::format("{:032X}", htonl(1));
  const std::string mapped = sys::format("{:024X}{}", htonl(0xFFFF), loopback);  // As Java binds it.
  std::map<uint16_t, std::string> ports;
  for (const char* table : {"net/tcp", "net/tcp6"}) {
    for (const auto& columns : listeners_in(sys::process_file(process, table))) {
      const Strings place = sys::split(columns[1], ':');
      if (place.size() == 2 && (sys::is_one_of(place[0], {loopback, loopback6, mapped}) ||
                                place[0].find_first_not_of('0') == std::string::npos))
        ports.emplace(sys::parse_number<uint16_t>(place[1], 16).value_or(0), columns[9]);
    }
  }
  return ports;
}

ServerWatch::ServerWatch(sys::EventLoop& loop, pid_t init, std::function<void()> on_change)
    : loop_(loop),
      init_(init),
      on_change_(std::move(on_change)),
      timer_(loop.after(server_watch_interval, [this] { tick(); })) {}

// To list one network's sockets the kernel walks a table of the whole machine's, which takes milliseconds. The counts
// cost nothing, and miss only a socket that came just as another went.
void ServerWatch::tick() {
  timer_ = loop_.after(server_watch_interval, [this] { tick(); });
  const std::string before = std::exchange(counts_, socket_counts_of(init_));
  if (before != counts_ || !newcomers_.empty() || Clock::now() - looked_ > longest_between_looks) look();
}

void ServerWatch::look() {
  looked_ = Clock::now();
  std::set<uint16_t> lasting;
  std::map<uint16_t, Newcomer> newcomers;
  for (const auto& [port, socket] : local_ports_of(init_)) {
    if (port >= first_ephemeral_port) continue;
    const auto known = newcomers_.find(port);
    const auto seen = known != newcomers_.end() && known->second.socket == socket ? known->second.seen : looked_;
    if (lasting_.contains(port) || looked_ - seen > least_server_age) {
      lasting.insert(port);
    } else {
      newcomers[port] = {socket, seen};
    }
  }
  newcomers_ = std::move(newcomers);
  if (std::exchange(lasting_, lasting) != lasting) on_change_();
}

}  // namespace hutch::supervisor
