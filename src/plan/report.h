#pragma once

#include <cstdint>
#include <optional>

#include "plan/grant.h"
#include "sys/text.h"

namespace hutch::plan {

constexpr int status_timed_out = 124;
constexpr int status_refused = 125;
constexpr int status_not_executable = 126;
constexpr int status_not_found = 127;

// A protection that this run goes without.
struct Unenforced {
  std::string id;
  std::string reason;
  std::string fix;
  void fields(auto& each) { each(id, reason, fix); }
};

struct Denial {
  std::string host;
  uint16_t port = 0;  // 0 for a lookup, which names none.
  uint64_t count = 1;
  rules::Refusal refusal;
  bool expected = false;  // A profile knows it as the command's own background traffic.
  std::string server;     // The MCP server whose connection it was, if any's.

  void fields(auto& each) { each(host, port, count, refusal, expected, server); }
};

// How often a credential went out.
struct CredentialUse {
  std::string name;
  uint64_t count = 0;

  void fields(auto& each) { each(name, count); }
};

// A ref that a server has moved for the command.
struct Pushed {
  std::string remote;
  std::string ref;
  std::string from;  // Empty for a new ref.
  std::string to;

  void fields(auto& each) { each(remote, ref, from, to); }
};

struct Survivor {
  int pid = 0;
  std::string command;
  void fields(auto& each) { each(pid, command); }
};

struct Teardown {
  bool verified = false;
  uint32_t killed = 0;
  std::vector<Survivor> survivors;
  void fields(auto& each) { each(verified, killed, survivors); }
};

enum class Limit : uint8_t { none, timeout, memory, pids };

// As in the report, and as its flag is called. Empty for none.
inline std::string name_of(Limit limit) {
  return std::array{"", "timeout", "memory", "pids"}.at(static_cast<size_t>(limit));
}

struct Report {
  std::string name;
  int exit_code = 0;  // hutch's own exit status.
  std::optional<int> signal;
  bool timed_out = false;
  Limit limit = Limit::none;  // The limit that ended the command, if one did.
  double setup_ms = 0;
  Teardown teardown;
  std::vector<Denial> denied;
  Strings protected_changed;
  std::vector<Unenforced> unenforced;
  Strings warnings;
  Strings lost;  // What the command left where nothing is kept, caches aside.
  std::vector<Granted> granted;
  std::vector<CredentialUse> credentials;
  std::vector<Pushed> pushed;  // Other processes get these in the JSON.

  void fields(auto& each) {
    each(name, exit_code, signal, timed_out, limit, setup_ms, teardown, denied, protected_changed, unenforced, warnings,
         lost, granted, credentials);
  }
};

}  // namespace hutch::plan
