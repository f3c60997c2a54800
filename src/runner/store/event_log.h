#pragma once

#include <map>
#include <set>

#include "ipc/runner_options.h"
#include "runner/store/database.h"

namespace hutch::runner {

struct Event {
  std::string agent;  // Empty for the runner's own.
  std::string job;
  std::string type;
  std::string data;  // JSON.
};

int64_t unix_milliseconds();

// The writer's side of the table of events: it numbers them, and keeps them within the limits.
class EventLog {
 public:
  EventLog(Database& database, ipc::Retention retention);

  int64_t insert(const Event& event);
  // While the store is full, agents that are over their share lose their oldest events; then the oldest of all go.
  void prune();
  // One of these follows each transaction.
  void keep();
  void take_back();

  [[nodiscard]] int64_t last_seq() const { return now_.last_seq; }

 private:
  struct Load {
    int64_t events = 0;
    int64_t bytes = 0;
    int64_t marker = 0;  // The agent has no event before this one.
  };
  struct Totals {
    int64_t last_seq = 0;
    Load load;
  };

  void count(const std::string& agent, int64_t events, int64_t bytes);
  [[nodiscard]] bool is_full() const;
  [[nodiscard]] bool is_over_share(const Load& load) const;
  void trim(const std::string& agent);

  Database& database_;
  ipc::Retention retention_;
  Totals now_;
  Totals committed_;
  std::map<std::string, Load> loads_;
  std::map<std::string, Load> committed_loads_;  // Of those that the open transaction has changed.
  std::set<std::string> noisy_;
};

}  // namespace hutch::runner
