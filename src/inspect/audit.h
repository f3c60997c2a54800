#pragma once

#include "config/profile.h"
#include "inspect/walk.h"

namespace hutch::inspect {

struct Endpoint {
  std::string path;
  bool is_socket = true;  // Or a FIFO.
  bool granted = false;
  bool blocked = false;  // By Landlock.
};

struct ProfileAudit {
  std::string profile;
  std::string skipped;  // Why this base can't run here at all.
  std::vector<Endpoint> endpoints;
  Strings unlisted;
  Strings faults;  // Reasons not to trust this result.
  uint64_t entries = 0;
  double milliseconds = 0;

  [[nodiscard]] bool ok() const;
};

struct Audit {
  uint64_t baseline_entries = 0;
  double baseline_milliseconds = 0;
  std::vector<ProfileAudit> profiles;

  [[nodiscard]] bool ok() const;
};

// Audits each profile among the flags, or every base, with the other flags.
// The `saved` profiles are added to each.
Audit audit(const std::vector<config::Setting>& flags, const sys::Paths& saved, const config::Caller& caller,
            const std::function<void(const std::string&)>& show_progress);

// The part that runs inside a sandbox. It answers "table" or "search", whose input is on stdin.
std::string answer_inside(const std::string& question);

}  // namespace hutch::inspect
