#pragma once

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

#include "sys/error.h"
#include "sys/text.h"

namespace hutch::sys {

// posix_spawn's two option objects. The child leads a new session, with default signal handling.
class SpawnOptions {
 public:
  SpawnOptions() {
    check(::posix_spawn_file_actions_init(&actions_));
    check(::posix_spawnattr_init(&attributes_));
    sigset_t signals;
    sigemptyset(&signals);
    check(::posix_spawnattr_setsigmask(&attributes_, &signals));
    std::memset(&signals, 0xFF, sizeof signals);  // sigfillset omits two, which glibc would then leave ignored.
    check(::posix_spawnattr_setsigdefault(&attributes_, &signals));
    check(::posix_spawnattr_setflags(&attributes_, clean_signals | POSIX_SPAWN_SETSID));
  }
  SpawnOptions(const SpawnOptions&) = delete;
  SpawnOptions& operator=(const SpawnOptions&) = delete;
  ~SpawnOptions() {
    ::posix_spawn_file_actions_destroy(&actions_);
    ::posix_spawnattr_destroy(&attributes_);
  }

  void redirect(int source, int target) { check(::posix_spawn_file_actions_adddup2(&actions_, source, target)); }
  void open_null(int target) { check(::posix_spawn_file_actions_addopen(&actions_, target, "/dev/null", O_RDWR, 0)); }
  void close_from(int lowest) { check(::posix_spawn_file_actions_addclosefrom_np(&actions_, lowest)); }
  void change_directory(const std::string& path) {
    check(::posix_spawn_file_actions_addchdir_np(&actions_, path.c_str()));
  }

  // Stays in the caller's session instead, as the foreground group of its terminal.
  void run_in_foreground(int terminal) {
    check(::posix_spawnattr_setflags(&attributes_, clean_signals | POSIX_SPAWN_SETPGROUP));
    check(::posix_spawn_file_actions_addtcsetpgrp_np(&actions_, terminal));
  }

  // Returns 0 or an errno.
  int start(pid_t& pid, const std::string& path, const Strings& arguments, const Strings& environment) const {
    return ::posix_spawn(&pid, path.c_str(), &actions_, &attributes_, c_strings(arguments).data(),
                         c_strings(environment).data());
  }

 private:
  static constexpr short clean_signals = POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;

  static void check(int code) {
    if (code != 0) fail("prepare to start a program", code);
  }

  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
};

}  // namespace hutch::sys
