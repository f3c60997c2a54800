#pragma once

#include <sys/types.h>

#include <boost/json/fwd.hpp>
#include <optional>

#include "plan/grant.h"

namespace hutch::supervisor {

struct ProcessIdentity {
  pid_t pid = 0;
  uint64_t start_time = 0;
  std::string pid_namespace;  // As /proc spells it: "pid:[4026531836]".
};

// `none` is for a run that has no terminal to attach to.
enum class Presence : uint8_t { none, attached, detached };

// What a run leaves in the runtime directory, for `ps` and for recovery after a crash.
struct Record {
  // What keeps track of its changes.
  enum class History : uint8_t { none, checkpoints, draft };

  std::string name;
  pid_t pid = 0;  // The supervisor's.
  std::string project;
  Strings profiles;
  Strings command;
  std::string started;
  std::string pid_space;  // The boot and namespace in which these pids mean something.
  std::vector<ProcessIdentity> processes;
  std::string cgroup;
  Strings guards;
  Strings guarded_paths;  // What matched the guards at the start.
  Strings placeholders;
  std::string held_draft;  // The directory that it has if the run has changed a held file.
  std::string watch;       // Where its engines leave their notes if it crashes.
  std::vector<plan::Granted> granted;
  Presence terminal = Presence::none;
  History history = History::none;
  std::vector<plan::Published> ports;
};

boost::json::array ports_json(const std::vector<plan::Published>& ports);
std::string serialize(const Record& record);
std::optional<Record> parse_record(std::string_view text);
std::string current_pid_space();

}  // namespace hutch::supervisor
