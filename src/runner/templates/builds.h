#pragma once

#include "runner/templates/builder.h"

namespace hutch::runner::templates {

// One runner's builds, each on a thread of its own. Safe among threads.
class Builds {
 public:
  // Removes the sandboxes of builds that an earlier runner left.
  Builds(e2b::Sandboxes& sandboxes, e2b::Snapshots& snapshots, Catalog& catalog, const Uploads& uploads);
  Builds(const Builds&) = delete;
  Builds& operator=(const Builds&) = delete;
  ~Builds();

  // It waits for its recipe.
  std::shared_ptr<const Build> add(Order order);
  void start(const std::string& id, const Fields& recipe);
  // Empty if it is not this runner's.
  [[nodiscard]] boost::json::object progress(const std::string& id) const;
  // Ends a template's builds, and drops its cached steps. False if none was still going.
  bool forget(const std::string& template_id);

 private:
  struct Job {
    std::shared_ptr<Build> build;
    std::future<void> work;
  };

  [[nodiscard]] std::shared_ptr<Build> find(const std::string& id) const;
  void forget_old();

  Workshop workshop_;
  sys::Path folder_;
  mutable std::mutex mutex_;
  std::map<std::string, Job> jobs_;
};

}  // namespace hutch::runner::templates
