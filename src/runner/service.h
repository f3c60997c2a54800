#pragma once

#include "runner/api/replays.h"

namespace hutch::runner {

// What every part of one runner shares.
struct Service {
  explicit Service(ipc::ServeOptions given)
      : options(std::move(given)), store(options.state_directory, options.retention) {}

  const ipc::ServeOptions options;
  Store store;
  http::Loop loop;
  Replays replays{store};
  const std::string name = store.read([](Database& database) { return database.text("SELECT name FROM runner"); });
  std::atomic<uint64_t> throttled_requests = 0;
  std::atomic<bool> broker_connected = false;
  std::atomic<int64_t> forwarded_seq = 0;
  std::atomic<size_t> running_jobs = 0;
};

}  // namespace hutch::runner
