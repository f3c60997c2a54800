#include "changes/sources/retention.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "changes/sources/draft.h"
#include "changes/sources/layers.h"
#include "plan/state_paths.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr size_t most_runs = 100;
// Collecting reads every folder of every checkpoint, so it waits until there is something to gain.
constexpr size_t runs_before_collecting = most_runs + 20;
constexpr size_t most_idle_layers = 10;
constexpr size_t runs_that_keep_their_start = 2;
constexpr Milliseconds patience = std::chrono::hours(24);

bool is_older_than(int64_t time, Milliseconds age) { return (sys::now_nanoseconds() - time) / 1'000'000 > age.count(); }

bool has_expired(const Timeline& run, Milliseconds grace = {}) {
  const auto record = sys::try_lstat(run.directory + "/checkpoints.json");
  return record && is_older_than(sys::nanoseconds(record->st_mtim), run.scope.bounds.keep + grace);
}

// The objects and layers that are kept.
class Marks {
 public:
  explicit Marks(const ContentStore& store) : store_(store) {}

  // All or none of them, so that the bytes stay within `target`. Files over `most_each` are passed over.
  bool add(const Strings& trees, uint64_t target = UINT64_MAX, int64_t most_each = INT64_MAX) {
    const uint64_t before = bytes;
    newest_.clear();
    most_each_ = most_each;
    for (const auto& tree : trees) add_tree(tree);
    if (bytes <= target || bytes == before) return true;
    for (const size_t key : newest_) keys_.erase(key);
    bytes = before;
    return false;
  }

  [[nodiscard]] bool has(const ObjectId& id) const { return keys_.contains(key_of(id)); }

  uint64_t bytes = 0;
  std::set<std::string> layers;

 private:
  // A clash only keeps a file longer. Trees, whose clash would hide what is in them, also go by their whole ids.
  static size_t key_of(const ObjectId& id) { return std::hash<std::string>()(id); }

  void mark(const ObjectId& id, int64_t size) {
    if (!keys_.insert(key_of(id)).second) return;
    newest_.push_back(key_of(id));
    bytes += store_.objects.room_of(id, size);
  }

  void add_tree(const ObjectId& id) {
    if (id.empty() || (trees_.contains(id) && has(id))) return;
    const auto size = store_.objects.size_of(id);
    if (!size) return;
    if (most_each_ == INT64_MAX) trees_.insert(id);
    mark(id, *size);
    Tree tree;
    try {
      tree = store_.trees.read(id);
    } catch (const sys::Error& error) {
      if (error.code() != EBADMSG) throw;
    }
    for (const auto& entry : tree) {
      if (!entry.has_object()) continue;
      if (entry.is_directory()) add_tree(entry.content);
      // A link takes no room of its own.
      if (!entry.is_directory() && entry.size <= most_each_)
        mark(entry.content, entry.gap == Gap::linked ? 0 : entry.size);
    }
  }

  const ContentStore& store_;
  std::unordered_set<size_t> keys_;
  std::unordered_set<ObjectId> trees_;
  std::vector<size_t> newest_;
  int64_t most_each_ = INT64_MAX;
};

Strings trees_of(const Timeline& timeline) {
  Strings trees = timeline.restored_trees;
  trees.insert(trees.end(), {timeline.settings_at_start, timeline.settings_at_end});
  for (const auto& one : timeline.checkpoints) trees.push_back(one.tree);
  return trees;
}

void mark_drafts(const ContentStore& store, Marks& marks) {
  for (const auto& entry : sys::list_directory(store.drafts())) {
    const auto forget = [&] { sys::remove_tree(store.drafts() + "/" + entry.name); };
    if (!has_draft(store.state_directory, entry.name)) {
      forget();
      continue;
    }
    Draft draft(store.state_directory, entry.name, Draft::Access::read);
    for (const char* record : {"/applied/draft.json", "/ready/draft.json", "/draft.json"}) {
      const auto text = sys::try_read_file(draft.directory + record, SIZE_MAX);
      if (!text) continue;
      draft.load_text(*text);
      marks.add({draft.tree, draft.bases, draft.layers.size() == 3 ? draft.layers[1] : ""});
      marks.layers.insert(draft.layers.begin(), draft.layers.end());
    }
    // One of version 1 names its start there.
    marks.add(sys::split(sys::try_read_file(draft.directory + "/start").value_or(""), ' '));
    if (Timeline timeline(draft.directory); timeline.exists()) {
      timeline.load();
      marks.add(trees_of(timeline));
    }
  }
}

// What a crash left before the first checkpoint.
void remove_unrecorded(const ContentStore& store) {
  for (const auto& entry : sys::list_directory(store.runs())) {
    if (const Timeline run(store.runs() + "/" + entry.name); !run.exists() && !run.is_live())
      sys::remove_tree(run.directory);
  }
}

// `runs` have ended, and the latest is first.
Strings evict(std::vector<Timeline>& runs, Marks& marks, uint64_t target) {
  constexpr int64_t most_bytes_when_trimmed = int64_t{1} << 20;
  std::erase_if(runs, [&, count = size_t{0}](const Timeline& run) mutable {
    const bool is_due = has_expired(run) || ++count > most_runs;
    if (is_due) forget_run(run.directory);
    return is_due;
  });
  // The way back from a run that wrecked the project is worth more than any other checkpoint.
  const size_t favoured = target == 0 ? 0 : std::min(runs.size(), runs_that_keep_their_start);
  for (size_t i = 0; i < favoured; ++i) marks.add({runs[i].checkpoints[0].tree});
  Strings evicted;
  Strings trimmed;
  for (size_t i = 0; i < runs.size(); ++i) {
    Timeline& run = runs[i];
    if (evicted.empty() && target != 0 && marks.add(trees_of(run), target)) continue;
    if (i >= favoured) {
      evicted.push_back(run.name);
      forget_run(run.directory);
      continue;
    }
    marks.add(trees_of(run), UINT64_MAX, most_bytes_when_trimmed);
    if (std::exchange(run.is_trimmed, true)) continue;
    trimmed.push_back(run.name);
    run.save();
  }
  Strings notes;
  if (!trimmed.empty())
    notes.push_back(sys::format("removed the large files of all but `start` of {}", sys::listed(trimmed)));
  if (!evicted.empty()) notes.push_back(sys::format("removed the checkpoints of {}", sys::listed(evicted)));
  return notes;
}

}  // namespace

void forget_run(const std::string& directory) {
  sys::remove_tree(directory + "/checkpoints.json");
  sys::remove_tree(directory);
}

Strings collect(ContentStore& store, uint64_t target) {
  if (sys::try_lstat(store.journal()) || !store.try_alone()) return {};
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
  notes = evict(runs, marks, target);
  // These two only save time. One that adds nothing stays, however old.
  const ContentStore::Cached cache = store.cached();
  const uint64_t spare = is_older_than(cache.written, patience) ? 0 : target;
  if (!marks.add({cache.tree}, spare)) store.set_cached("");
  if (const std::string layer = latest_whole_layer(store); spare != 0 && marks.add({layer}, spare))
    marks.layers.insert(layer);
  for (const auto& entry : sys::list_directory(store.layers())) {
    if (marks.layers.contains(entry.name)) continue;
    // Renamed first, so that nothing takes what is left of it for a layer.
    const std::string spent = store.layers() + "/spent";
    sys::remove_tree(spent);
    ::rename((store.layers() + "/" + entry.name).c_str(), spent.c_str());
    sys::remove_tree(spent);
  }
  // With no target, the user has asked for it, and nothing may stay behind.
  const uint64_t tolerance = target == UINT64_MAX ? 0 : target - std::min(target, marks.bytes);
  const uint64_t waste = store.objects.keep_only([&](const ObjectId& id) { return marks.has(id); }, tolerance);
  if (marks.bytes == 0) ::unlink((store.directory + "/spare").c_str());
  store.reset_usage(marks.bytes + waste);
  store.share();
  return notes;
}

Strings make_room(ContentStore& store, uint64_t size) {
  Strings ignored;
  const std::vector<Timeline> runs = runs_in(store.directory, ignored);
  const auto is_overdue = [](const Timeline& run) {
    return has_expired(run, std::min(patience, run.scope.bounds.keep / 10)) && !run.is_live();
  };
  const uint64_t target = size / 5 * 4;
  const size_t layers = sys::list_directory(store.layers()).size();
  if (store.usage() <= target && runs.size() <= runs_before_collecting && std::ranges::none_of(runs, is_overdue) &&
      (layers <= most_idle_layers ||
       layers <= most_idle_layers + (3 * drafts_of(store.state_directory, store.project).size())))
    return {};
  Strings notes = collect(store, target);
  if (ignored.empty() && !notes.empty()) notes.back() += " to make room; --undo-size keeps more";
  return notes;
}

}  // namespace hutch::changes
