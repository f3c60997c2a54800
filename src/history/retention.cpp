#include "history/retention.h"

#include <algorithm>
#include <unordered_set>

#include "history/drafts/bases.h"
#include "plan/state_paths.h"

namespace hutch::history {
namespace {

constexpr size_t most_runs = 100;
// Collecting reads every folder of every checkpoint, so it waits until there is something to gain.
constexpr size_t runs_before_collecting = most_runs + 20;
constexpr Milliseconds patience = std::chrono::hours(24);

bool is_older_than(int64_t time, Milliseconds age) { return (sys::now_nanoseconds() - time) / 1'000'000 > age.count(); }

bool has_expired(const Timeline& run, Milliseconds grace = {}) {
  const auto written = sys::try_lstat(run.directory + "/checkpoints.json").value_or(sys::Stat{}).st_mtim;
  return is_older_than(sys::nanoseconds(written), run.setting.bounds.keep + grace);
}

// The objects that are kept.
class Marks {
 public:
  explicit Marks(const Store& store) : store_(store) {}

  // All or none of them, so that the bytes stay within `target`.
  bool add(const Strings& trees, uint64_t target = UINT64_MAX) {
    const uint64_t before = bytes;
    newest_.clear();
    for (const auto& tree : trees) add_tree(tree);
    if (bytes <= target || bytes == before) return true;
    for (const size_t key : newest_) keys_.erase(key);
    bytes = before;
    return false;
  }

  [[nodiscard]] bool has(const ObjectId& id) const { return keys_.contains(key_of(id)); }

  uint64_t bytes = 0;

 private:
  // A clash only keeps a file longer. Trees, whose clash would hide what is in them, also go by their whole ids.
  static size_t key_of(const ObjectId& id) { return std::hash<std::string>()(id); }

  void mark(const ObjectId& id, int64_t size) {
    if (!keys_.insert(key_of(id)).second) return;
    newest_.push_back(key_of(id));
    bytes += on_disk(size);
  }

  void add_tree(const ObjectId& id) {
    if (id.empty() || (!trees_.insert(id).second && has(id))) return;
    mark(id, sys::try_lstat(store_.objects.path_of(id)).value_or(sys::Stat{}).st_size);
    Tree tree;
    try {
      tree = store_.trees.read(id);
    } catch (const sys::Error& error) {
      if (error.code() != ENOENT && error.code() != EBADMSG) throw;
    }
    for (const auto& entry : tree) {
      if (entry.has_object()) entry.is_directory() ? add_tree(entry.content) : mark(entry.content, entry.size);
    }
  }

  const Store& store_;
  std::unordered_set<size_t> keys_;
  std::unordered_set<ObjectId> trees_;
  std::vector<size_t> newest_;
};

Strings trees_of(const Timeline& timeline) {
  Strings trees = timeline.restored_trees;
  for (const auto& one : timeline.checkpoints) trees.push_back(one.tree);
  return trees;
}

void mark_drafts(const Store& store, Marks& marks) {
  for (const auto& entry : sys::list_directory(store.drafts())) {
    Timeline draft(plan::drafts_directory(store.state_directory) / entry.name);
    if (!sys::try_lstat(draft.directory)) sys::remove_tree(store.drafts() + "/" + entry.name);
    if (draft.exists()) draft.load();
    marks.add(trees_of(draft));
    marks.add({read_start(draft.directory).tree});
  }
}

// What a crash left before the first checkpoint.
void remove_unrecorded(const Store& store) {
  for (const auto& entry : sys::list_directory(store.runs())) {
    if (const Timeline run(store.runs() + "/" + entry.name); !run.exists() && !run.is_live())
      sys::remove_tree(run.directory);
  }
}

}  // namespace

void forget_run(const std::string& directory) {
  sys::remove_tree(directory + "/checkpoints.json");
  sys::remove_tree(directory);
}

Strings collect(Store& store, uint64_t target) {
  if (!store.try_alone()) return {};
  Strings notes;
  std::vector<Timeline> runs = runs_in(store.directory, notes);
  Marks marks(store);
  try {
    mark_drafts(store, marks);
  } catch (const sys::Error& error) {
    notes.emplace_back(error.what());
  }
  // A record that can't be read may need any object.
  if (!notes.empty()) {
    store.share();
    return notes;
  }
  remove_unrecorded(store);
  std::erase_if(runs, [&](const Timeline& run) { return run.is_live() && marks.add(trees_of(run)); });
  Strings evicted;
  size_t kept = 0;
  for (const auto& run : runs) {
    const bool is_due = has_expired(run) || ++kept > most_runs;
    if (!is_due && evicted.empty() && target != 0 && marks.add(trees_of(run), target)) continue;
    if (!is_due) evicted.push_back(run.name);
    forget_run(run.directory);
  }
  for (const auto kind : {Store::Cache::checkpoint, Store::Cache::base}) {
    const Store::Cached cache = store.cached(kind);
    // One that adds nothing stays, however old.
    if (!marks.add({cache.tree}, is_older_than(cache.written, patience) ? 0 : target)) store.set_cached(kind, "");
  }
  for (const auto& entry : sys::list_directory(store.objects.directory())) {
    if (!marks.has(entry.name)) ::unlink(store.objects.path_of(entry.name).c_str());
  }
  sys::remove_tree(store.objects.unnamed());
  if (marks.bytes == 0) ::unlink((store.directory + "/spare").c_str());
  store.reset_usage(marks.bytes);
  store.share();
  if (evicted.empty()) return {};
  return {sys::format("removed the checkpoints of {}", sys::listed(evicted))};
}

Strings make_room(Store& store, uint64_t size) {
  Strings ignored;
  const std::vector<Timeline> runs = runs_in(store.directory, ignored);
  const auto is_overdue = [](const Timeline& run) {
    return has_expired(run, std::min(patience, run.setting.bounds.keep / 10)) && !run.is_live();
  };
  const uint64_t target = size / 5 * 4;
  if (store.usage() <= target && runs.size() <= runs_before_collecting && std::ranges::none_of(runs, is_overdue))
    return {};
  Strings notes = collect(store, target);
  if (ignored.empty() && !notes.empty()) notes.back() += " to make room; --undo-size keeps more";
  return notes;
}

}  // namespace hutch::history
