#pragma once

#include <boost/json/value.hpp>

#include "cli/status_overview.h"

// An overview as people and programs read it.
namespace hutch::cli {

// One sandbox, draft or ended run. All of its text is printable.
struct StatusEntry {
  std::string name;
  std::string kind;  // A sandbox's state, or "draft", "held" or "ended".
  std::string about;
  Strings details;
  bool is_live = false;
  bool can_attach = false;
  bool has_requests = false;

  // The first has its name and kind, and the rest are indented.
  [[nodiscard]] Strings lines() const;
};

std::vector<StatusEntry> entries_of(const Overview& overview, const config::Caller& caller);
// What is to be said after those.
Strings remarks_on(const Overview& overview, const config::Caller& caller);
boost::json::value overview_json(const Overview& overview, const config::Caller& caller);

// In `hutch requests --json`.
boost::json::value request_json(const std::string& sandbox, const plan::Request& request);

}  // namespace hutch::cli
