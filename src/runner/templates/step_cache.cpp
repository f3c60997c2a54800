#include "runner/templates/step_cache.h"

#include "runner/background.h"

namespace hutch::runner::templates {
namespace {

constexpr size_t most_cached_steps = 2000;
constexpr uint64_t most_cached_bytes = uint64_t{20} << 30;

std::string step_key_of(const e2b::Snapshots::Record& snapshot) { return Fields(snapshot).part("extra").text("step"); }

}  // namespace

StepCache::Entry::~Entry() {
  if (is_dropped_) log_failure_of([this] { snapshots_.remove(id()); });
}

StepCache::StepCache(e2b::Snapshots& snapshots) : snapshots_(snapshots) {
  std::multimap<std::string, e2b::Snapshots::Record> by_age;
  for (auto& snapshot : snapshots.all()) {
    if (std::string time = Fields(snapshot).text("startedAt"); !step_key_of(snapshot).empty())
      by_age.emplace(std::move(time), std::move(snapshot));
  }
  for (auto& entry : by_age) add(std::move(entry.second), true);
}

e2b::SnapshotOptions StepCache::options_for(const Key& key, uint64_t bytes, const std::string& answer) {
  return {
      .is_listed = false,
      .is_for_fleet = false,
      .extra = {
          {"step", key.hash}, {"for", key.template_id}, {"bytes", static_cast<int64_t>(bytes)}, {"answer", answer}}};
}

StepCache::Step StepCache::find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key.hash);
  if (found == entries_.end()) return nullptr;
  found->second->used_ = e2b::iso_time(unix_milliseconds());
  found->second->templates_.insert(key.template_id);
  return found->second;
}

StepCache::Step StepCache::add(e2b::Snapshots::Record snapshot, bool replaces) {
  std::vector<Step> dropped;  // Removing them takes a while, so that is not done under the lock.
  const auto drop = [&](const std::shared_ptr<Entry>& entry) {
    entry->is_dropped_ = true;
    dropped.push_back(entry);
  };
  const std::string key = step_key_of(snapshot);
  auto added = std::make_shared<Entry>(snapshots_, std::move(snapshot));
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Entry>& place = entries_[key];
  if (place) {
    (replaces ? added : place)->templates_.merge((replaces ? place : added)->templates_);
    drop(replaces ? place : added);
  }
  if (!place || replaces) place = added;
  Step kept = place;

  uint64_t bytes = 0;
  for (const auto& entry : entries_) bytes += entry.second->bytes_;
  while (entries_.size() > most_cached_steps || bytes > most_cached_bytes) {
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second->used_; });
    bytes -= oldest->second->bytes_;
    drop(oldest->second);
    entries_.erase(oldest);
  }
  return kept;
}

void StepCache::forget(const std::string& template_id) {
  std::vector<Step> dropped;
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) {
    Entry& step = *entry.second;
    step.templates_.erase(template_id);
    step.is_dropped_ = step.templates_.empty();
    if (step.is_dropped_) dropped.push_back(entry.second);
    return step.is_dropped_;
  });
}

}  // namespace hutch::runner::templates
