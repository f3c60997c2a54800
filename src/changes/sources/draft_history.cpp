#include "changes/sources/draft_history.h"

#include <set>

#include "changes/sources/layers.h"
#include "changes/sources/migration.h"
#include "changes/sources/run.h"
#include "images/at_rest.h"
#include "plan/json.h"
#include "sys/copy.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

// The record is written last, so that a draft is whole or nothing.
void make_draft(ContentStore& store, const std::string& name, const std::function<void(Draft&)>& fill) {
  Draft draft(store.state_directory, name, Draft::Access::create);
  if (draft.has_record())
    throw sys::Error(sys::format("a draft is named {}; discard it, or choose another name", name));
  try {
    for (const auto& entry : sys::list_directory(draft.directory)) sys::remove_tree(draft.directory + "/" + entry.name);
    store.note_draft(name);
    fill(draft);
    draft.is_applied = false;
    draft.began = sys::now_nanoseconds();
    draft.created = plan::timestamp();
    draft.save(false);
  } catch (const sys::Error&) {
    draft.discard();
    throw;
  }
}

void check_can_be_copied(const Draft& draft) {
  if (draft.is_held) {
    throw sys::Error(
        sys::format("the draft {} only holds protected files for review; diff, apply or discard it", draft.name));
  }
}

// Gives `draft` the files and the record that it, or the one it is forked from, had at a checkpoint.
void restore_draft(ContentStore& store, Draft& draft, const ObjectId& checkpoint) {
  const Tree roots = store.trees.read(checkpoint);
  const std::string record = store.text_of(entry_in(roots, "@record"), SIZE_MAX);
  const Scope scope = draft;
  draft.bases.clear();
  if (!record.empty()) draft.load_text(record);
  const bool is_outdated = draft.is_outdated;
  draft.follow(scope);
  draft.replace_files([&](const std::string& folder) {
    LayerWriter writer(store, draft, folder);
    for (const auto& root : roots) {
      const auto put = [&](const std::string& path, const Entry&, const Entry& entry) {
        if (entry.gap == Gap::none || entry.gap == Gap::linked) writer.put(path, entry);
      };
      if (!root.name.starts_with('@')) store.trees.compare("", root.content, put, root.name + "/");
    }
  });
  if (!is_outdated) return;
  sys::replace_file(draft.directory + "/draft.json", record);
  open_draft(store, draft, true);
}

}  // namespace

Timeline timeline_of(const Draft& draft) {
  Timeline timeline(draft.directory);
  if (timeline.exists()) timeline.load();
  if (timeline.checkpoints.empty()) timeline.checkpoints.push_back({.label = Timeline::start, .time = draft.created});
  timeline.scope = draft;
  timeline.is_draft = true;
  timeline.agent = draft.agent;
  timeline.began = draft.began;
  return timeline;
}

ObjectId take_draft_snapshot(ContentStore& store, const Draft& draft, const Timeline& timeline, bool is_bounded) {
  check_can_be_copied(draft);
  const SnapshotOptions options{.roots = draft.own_roots(), .cache = {timeline.checkpoints.back().tree}};
  Tree roots = store.trees.read(is_bounded ? take_bounded(store, options, draft) : take_snapshot(store, options).tree);
  // The last two are there so that what the record names is kept.
  for (auto [name, entry] : {std::pair("@record", store.add_text(draft.record_text())),
                             {"@tree", Entry{.mode = S_IFDIR, .content = draft.tree}},
                             {"@landed", Entry{.mode = S_IFDIR, .content = draft.bases}}}) {
    entry.name = name;
    roots.push_back(std::move(entry));
  }
  std::ranges::sort(roots, {}, &Entry::name);
  return store.add_text(encode_tree(roots)).content;
}

std::string save_draft(ContentStore& store, const Draft& draft, const std::string& prefix) {
  Timeline timeline = timeline_of(draft);
  std::string label = timeline.next_label(prefix);
  timeline.add(store, {.label = label, .tree = take_draft_snapshot(store, draft, timeline, false)});
  // From here on, the store may have the only copy.
  sys::must("save the checkpoint", ::syncfs, sys::open_file(store.directory, O_RDONLY).get());
  return label;
}

void fork_draft(ContentStore& store, Draft& from, const std::string& label, const std::string& name) {
  const sys::Fd lock = lock_records(from.directory);
  open_draft(store, from, true);
  check_can_be_copied(from);
  const ObjectId checkpoint = label.empty() ? "" : timeline_of(from).at(label).tree;
  make_draft(store, name, [&](Draft& draft) {
    draft.load_text(from.record_text());
    const bool is_live = Timeline(from.directory).is_live();
    from.stack().copy_to(name, is_live);
    const sys::CopyOptions whole{.keeps_owners = true};
    if (sys::try_lstat(from.directory + "/state"))
      sys::copy_tree(AT_FDCWD, from.directory + "/state", AT_FDCWD, draft.directory + "/state", whole);
    if (sys::try_lstat(from.directory + "/kept")) {
      const auto is_work = [](const std::string& path) {
        return path.ends_with("/work") && path.find("/upper/") == std::string::npos;
      };
      sys::copy_tree(AT_FDCWD, from.directory + "/kept", AT_FDCWD, draft.directory + "/kept", {true, is_work});
    }
    if (!label.empty()) restore_draft(store, draft, checkpoint);
    for (const auto& root : label.empty() ? from.own_roots() : std::vector<SnapshotOptions::Root>{}) {
      const auto copy = [&] {
        sys::remove_tree(draft.upper_of(root.name));
        if (sys::try_lstat(root.location))
          sys::copy_tree(AT_FDCWD, root.location, AT_FDCWD, draft.upper_of(root.name), whole);
      };
      // A container's database may be in a folder of the project.
      if (!is_live || !from.has_containers) {
        copy();
      } else if (const auto busy = images::copy_at_rest({.top = sys::Path(root.location)}, copy)) {
        from.stack().refuse_copy(sys::Path(from.host_of(root.name)) / *busy);
      }
    }
  });
}

void fork_run(ContentStore& store, const Timeline& run, const std::string& label, const std::string& name) {
  const Checkpoint* from = label.empty() ? run.find(Timeline::end) : &run.at(label);
  make_draft(store, name, [&](Draft& draft) {
    draft.follow(run.scope);
    freeze_project(store, draft);
    if (const auto launch = sys::try_read_file(run.directory + "/launch", SIZE_MAX)) {
      sys::make_directories(draft.directory + "/kept");
      sys::replace_file(draft.directory + "/kept/launch", *launch, false);
    }
    if (from == nullptr) return;
    const ChangeSet changes = store.trees.changes(draft.tree, from->tree);
    const HiddenFiles hidden(store, run);
    std::set<std::string> kept;  // Folders that would take a hidden file along.
    for (const auto& change : changes) {
      if (!change.before.exists() || !hidden.includes(change)) continue;
      for (std::string above = sys::parent_path(change.path); kept.insert(above).second;)
        above = sys::parent_path(above);
    }
    LayerWriter writer(store, draft, draft.directory, store.trees.side(draft.tree));
    for (const auto& change : changes) {
      const auto& [path, now, then] = change;
      // Later commits may need the objects.
      const bool stays =
          kept.contains(path) || (draft.is_git_data(path) && (path + "/").find("/objects/") != std::string::npos);
      const bool is_known = (now.has_tree() || !now.is_directory()) &&
                            (then.gap == Gap::none || (then.is_regular() && !store.is_lost(then)));
      if (is_known && !hidden.includes(change) && (then.exists() || !stays)) writer.put(path, then);
    }
  });
}

std::string rewind_draft(ContentStore& store, Draft& draft, const std::string& label) {
  const sys::Fd lock = lock_records(draft.directory);
  open_draft(store, draft, true);
  const ObjectId checkpoint = timeline_of(draft).at(label).tree;
  std::string saved_as = save_draft(store, draft, "undo");
  draft.is_applied = false;
  restore_draft(store, draft, checkpoint);
  return saved_as;
}

}  // namespace hutch::changes
