#include "runner/templates/builds.h"

#include "runner/background.h"
#include "runner/templates/start.h"

namespace hutch::runner::templates {
namespace {

constexpr size_t most_builds = 1000;
constexpr std::chrono::hours most_wait_for_recipe{2};

}  // namespace

Builds::Builds(e2b::Sandboxes& sandboxes, e2b::Snapshots& snapshots, Catalog& catalog, const Uploads& uploads)
    : workshop_(sandboxes, snapshots, catalog, uploads), folder_(sandboxes.service.real_state_directory / "builds") {
  for (const auto& record : sandboxes.agents.records()) {
    if (record.spec.e2b.contains(build_key))
      log_failure_of([&] { sandboxes.agents.remove(record.spec.id, Milliseconds(0)); });
  }
}

Builds::~Builds() {
  for (auto& [id, job] : jobs_) job.build->fail("the runner stopped during the build; build again");
}

// The mutex must be held.
void Builds::forget_old() {
  std::erase_if(jobs_, [](const auto& entry) {
    const auto& [build, work] = entry.second;
    if (!build->has_begun() && Clock::now() > build->created + most_wait_for_recipe)
      build->fail("the build was never started; build again");
    return build->has_ended() && (!work.valid() || work.wait_for(Milliseconds(0)) == std::future_status::ready);
  });
  const auto files = sys::list_directory(folder_);
  if (files.size() < most_builds) return;
  std::multimap<int64_t, std::string> by_age;
  for (const auto& file : files)
    by_age.emplace(sys::nanoseconds(sys::try_lstat(folder_ / file.name).value_or(sys::Stat{}).st_mtim), file.name);
  for (; by_age.size() >= most_builds; by_age.erase(by_age.begin()))
    ::unlink((folder_ / by_age.begin()->second).c_str());
}

std::shared_ptr<const Build> Builds::add(Order order) {
  if (workshop_.sandboxes.service.is_draining) throw ApiError(503, "shutting_down", "the runner is shutting down");
  const std::scoped_lock lock(mutex_);
  forget_old();
  if (jobs_.size() >= most_builds)
    throw ApiError(429, "too_many", sys::format("this runner has {} builds going; wait for some", most_builds));
  auto build = std::make_shared<Build>(folder_, std::move(order));
  jobs_[build->id].build = build;
  return build;
}

std::shared_ptr<Build> Builds::find(const std::string& id) const {
  const std::scoped_lock lock(mutex_);
  return jobs_.contains(id) ? jobs_.at(id).build : nullptr;
}

void Builds::start(const std::string& id, const Fields& recipe) {
  const auto build = find(id);
  if (!build || !build->begin())
    throw ApiError(409, "conflict", "this build has been started before, or has ended; ask for a new one");
  try {
    Recipe checked = Recipe::parse(recipe);
    Source source = source_for(workshop_, checked, *build);
    const std::scoped_lock lock(mutex_);
    if (!jobs_.contains(id)) return;  // It has been cancelled.
    jobs_.at(id).work = std::async(std::launch::async, carry_out, std::ref(workshop_), std::ref(*build),
                                   std::move(checked), std::move(source));
  } catch (const std::exception& error) {
    build->fail(error.what());
    throw;
  }
}

boost::json::object Builds::progress(const std::string& id) const {
  const auto build = find(id);
  return build ? build->progress() : Build::stored_progress(folder_, id);
}

bool Builds::forget(const std::string& template_id) {
  std::unique_lock lock(mutex_);
  bool has_cancelled = false;
  for (const auto& [id, job] : jobs_) {
    if (job.build->template_id != template_id || job.build->has_ended()) continue;
    job.build->fail("the template was deleted during the build");
    has_cancelled = true;
  }
  lock.unlock();
  workshop_.cache.forget(template_id);
  return has_cancelled;
}

}  // namespace hutch::runner::templates
