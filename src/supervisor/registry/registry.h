#pragma once

#include "ipc/channel.h"
#include "supervisor/registry/record.h"

namespace hutch::supervisor {

// The caller's sandboxes: NAME.json and NAME.sock in the runtime directory. A record is live for as
// long as its supervisor holds a lock on it, so no pid is needed to tell.
class Registry {
 public:
  // Without `create`, a missing directory is an empty registry.
  Registry(std::string runtime_directory, bool create);

  [[nodiscard]] std::vector<Record> live() const;
  [[nodiscard]] bool is_live(const std::string& name) const;
  [[nodiscard]] ipc::ControlChannel connect(const std::string& name) const;
  // One that never blocks. It is closed if there is no such sandbox, or too many wait for its supervisor.
  [[nodiscard]] ipc::ControlChannel try_connect(const std::string& name) const;
  [[nodiscard]] std::string log_path(const std::string& name) const {
    return sys::format("{}/logs/{}.log", path_, name);
  }

  struct Sweep {
    Strings removed;
    Strings warnings;
    Strings unreadable;
  };

  // Cleans up after crashed runs, looking at no more than `most` records.
  [[nodiscard]] Sweep sweep(size_t most) const;

  // Removes the logs of sandboxes that have ended, but for those, and returns their names.
  [[nodiscard]] Strings remove_old_logs(const Strings& unread) const;

 private:
  friend class Registration;

  [[nodiscard]] Strings names() const;
  void remove_files(const std::string& name) const;

  // For a record that we have locked. False if it can't be read, and so must stay.
  static bool recover(const std::string& name, int record, Strings& warnings);

  std::string path_;
  sys::Fd directory_;
};

// One live sandbox's claim on its name. Its files go when this does.
class Registration {
 public:
  Registration(const Registry& registry, std::string name, Strings& warnings);
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  // If set, the record stays when this goes, so that the next run treats this one as crashed.
  bool leaves_record = false;

  void write(const Record& record) const;
  [[nodiscard]] sys::Fd listen() const;

 private:
  const Registry& registry_;
  std::string name_;
  sys::Fd file_;
};

}  // namespace hutch::supervisor
