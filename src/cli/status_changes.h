#pragma once

#include <list>
#include <map>

#include "ipc/engine.h"
#include "sys/event_loop.h"

namespace hutch::cli {

// What `hutch diff --stat` would say, in short.
struct Changes {
  static constexpr size_t most_paths = 100;

  uint64_t files = 0;
  uint64_t insertions = 0;
  uint64_t deletions = 0;
  Strings paths;           // The first of them.
  bool has_notes = false;  // Of commits, or of files that a diff leaves out.
  std::string problem;     // If set, they could not be counted.
};

// Has the engine count the changes of runs and drafts, a few at a time, while the loop goes on.
class ChangeCounter {
 public:
  struct Subject {
    std::string name;
    std::string project;
    bool is_held = false;  // Only the held changes, without those of the run that has the same name.
    auto operator<=>(const Subject&) const = default;
  };

  explicit ChangeCounter(sys::EventLoop& loop) : loop_(loop) {}

  // Counts again if `version` is not that of the last count. Returns the latest count, if one is done.
  std::optional<Changes> count(const Subject& subject, const std::string& version);
  [[nodiscard]] bool is_busy() const { return !jobs_.empty(); }

  std::function<void()> on_counted;

 private:
  struct Count {
    std::optional<std::string> version;
    std::optional<Changes> changes;
  };
  struct Job {
    Subject subject;
    Changes changes;
    std::optional<ipc::Engine> engine;
    sys::Watch watch;
  };
  using Handle = std::list<Job>::iterator;

  void start_jobs();
  void hear(Handle job);
  void finish(Handle job);

  sys::EventLoop& loop_;
  std::map<Subject, Count> counts_;
  std::list<Job> jobs_;
};

}  // namespace hutch::cli
