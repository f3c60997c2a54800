#pragma once

#include "config/merge.h"
#include "hutch/hutch.h"
#include "runner/api/replays.h"
#include "runner/api/token.h"
#include "runner/keeper/keeper.h"
#include "sys/files.h"

namespace hutch::runner {

// What the operator's files say. They are read before anything is created.
struct Settings {
  explicit Settings(ipc::ServeOptions given);

  ipc::ServeOptions options;
  config::Caller caller = config::Caller::current();
  config::MergedSettings ceiling;
  sys::Paths profile_files;  // Of the ceiling and the templates.
  std::optional<Token> token;
  std::unique_ptr<http::Identity> identity;
};

// What every part of one runner shares.
struct Service : Settings {
  explicit Service(Settings settings)
      : Settings(std::move(settings)), store(options.state_directory, options.retention) {}

  Store store;
  http::Loop loop;
  Replays replays{store};
  Keeper keeper{options};
  const Host host{.executable = options.executable};
  const sys::Path real_state_directory{sys::real_path(options.state_directory).value_or(options.state_directory)};
  const std::string name = store.read([](Database& database) { return database.text("SELECT name FROM runner"); });

  std::atomic<uint64_t> throttled_requests = 0;
  std::atomic<bool> broker_connected = false;
  std::atomic<int64_t> forwarded_seq = 0;
  std::atomic<size_t> running_jobs = 0;
  std::atomic<size_t> running_execs = 0;
  std::atomic<bool> is_unfit = false;  // For jobs that other runners can run.
  std::atomic<bool> is_draining = false;
};

}  // namespace hutch::runner
