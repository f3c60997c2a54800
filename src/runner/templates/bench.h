#pragma once

#include "runner/e2b/guest_commands.h"
#include "runner/templates/catalog.h"
#include "runner/templates/step_cache.h"
#include "runner/templates/uploads.h"

namespace hutch::runner::templates {

// What all builds of one runner work with.
struct Workshop {
  Workshop(e2b::Sandboxes& all, e2b::Snapshots& saved, Catalog& named, const Uploads& archives)
      : sandboxes(all), snapshots(saved), catalog(named), uploads(archives), cache(saved) {}

  e2b::Sandboxes& sandboxes;
  e2b::Snapshots& snapshots;
  Catalog& catalog;
  const Uploads& uploads;
  StepCache cache;
  std::atomic<size_t> benches = 0;
};

// The sandbox of one step. No process outlives it, so a step finds the same whether the last one ran or was cached.
class Bench {
 public:
  // Waits for its turn, and for room under --max-agents.
  Bench(Workshop& workshop, Build& build, const Source& source);
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  ~Bench();

  // Both throw unless the command succeeds. The first logs its output, and the second returns it.
  void run(const e2b::GuestCommand& command);
  // `input` is a file, or -1.
  std::string ask(const e2b::GuestCommand& command, int input = -1);
  // Ends the sandbox.
  e2b::Snapshots::Record save(const StepCache::Key& key, const std::string& answer);

  [[nodiscard]] const e2b::Inside& inside() const { return inside_; }

 private:
  void run_checked(const e2b::GuestCommand& command, const e2b::Sink& output, int input);
  [[nodiscard]] AgentSpec create(const Source& source);
  // Ends the sandbox. Returns what to say of the connections that it was refused.
  std::string remove();

  Workshop& workshop_;
  Build& build_;
  std::shared_ptr<void> turn_;
  e2b::Inside inside_;
};

}  // namespace hutch::runner::templates
