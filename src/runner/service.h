#pragma once

#include "runner/replays.h"

namespace hutch::runner {

// What every part of one runner shares.
struct Service {
  explicit Service(protocol::ServeOptions given)
      : options(std::move(given)), store(options.state_directory, options.retention) {}

  const protocol::ServeOptions options;
  Store store;
  Replays replays{store};
  const std::string name = store.read([](Database& database) { return database.text("SELECT name FROM runner"); });
  std::atomic<uint64_t> throttled_requests = 0;
  std::atomic<bool> broker_connected = false;
  std::atomic<int64_t> forwarded_seq = 0;
  std::atomic<size_t> running_jobs = 0;
};

}  // namespace hutch::runner
