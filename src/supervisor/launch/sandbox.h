#pragma once

#include "supervisor/launch/first_process.h"

namespace hutch::supervisor {

// The host's hold on one set of namespaces. Destroying it kills everything inside.
class Sandbox {
 public:
  // Returns while init sets up. The calling process must have one thread.
  explicit Sandbox(const plan::Plan& plan, HeadStart head_start = {});

  // Our part of the set-up. `before_proceeding` gets the network namespace, or -1, while init still waits.
  void provide_network(const std::function<void(int)>& before_proceeding = {});
  // Waits for init's part. Both throw with cause and remedy.
  void await_view();
  // Then until init is confined, and takes commands. Returns the listener of its traps, if it has one.
  sys::Fd await_ready();

  // Reads one message from init. Returns false once init has ended.
  bool hear_init();

  // Ends whatever still runs, and checks that it is gone.
  plan::Teardown tear_down();

  [[nodiscard]] pid_t init_pid() const { return init_.pid(); }
  [[nodiscard]] int init_handle() const { return init_.pidfd(); }
  sys::Child release_init() { return std::move(init_); }
  void kill() const { init_.signal(SIGKILL); }

  ipc::InitChannel channel;
  ipc::SpawnChannel spawner;
  sys::Fd pid_namespace;
  sys::Fd network_namespace;  // Unless it is the host's.
  sys::Fd mount_namespace;
  sys::Fd mount_table;
  sys::Fd root;    // Of the view.
  sys::Fd copies;  // The folder that has what the `copy` steps mount.
  std::vector<sys::Fd> listeners;
  std::optional<ipc::Ended> ended;
  Strings warnings;

 private:
  ipc::InitReceived expect_from_init() const;

  const plan::Plan& plan_;
  sys::Child init_;
  std::optional<sys::SideBySide> side_by_side_;
  bool init_makes_network_ = false;
};

}  // namespace hutch::supervisor
