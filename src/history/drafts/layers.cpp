#include "history/drafts/layers.h"

#include <sys/xattr.h>

#include <cstdio>
#include <ranges>

#include "history/checkpoint.h"
#include "history/copy.h"
#include "history/drafts/bases.h"
#include "history/hidden_files.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/state_paths.h"

namespace hutch::history {
namespace {

constexpr const char* bases_root = "@bases";
constexpr const char* record_root = "@record";

// Makes one entry of an upper layer. A character device is a whiteout. Returns a directory's descriptor.
sys::Fd make_entry(int parent, const std::string& name, const Entry& entry,
                   const std::function<sys::Fd()>& open_content) {
  const std::string action = "copy " + name;
  if (S_ISREG(entry.mode)) {
    copy_file(open_content().get(), parent, name, action, {.mode = entry.mode & 07777});
    const timespec time{entry.modified / 1'000'000'000, entry.modified % 1'000'000'000};
    const std::array times{time, time};
    ::utimensat(parent, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
  } else if (S_ISLNK(entry.mode)) {
    sys::must(action, ::symlinkat, entry.content.c_str(), parent, name.c_str());
  } else if (!entry.is_directory()) {
    sys::must(action, ::mknodat, parent, name.c_str(), entry.mode, 0);
  } else {
    sys::must(action, ::mkdirat, parent, name.c_str(), 0700);
    sys::Fd directory = sys::open_file(name, O_RDONLY | O_DIRECTORY, 0, parent);
    if (entry.is_opaque) sys::must(action, ::fsetxattr, directory.get(), opaque_attribute, "y", 1, 0);
    sys::must(action, ::fchmod, directory.get(), entry.mode & 07777);
    return directory;
  }
  return {};
}

sys::Fd make_stored_entry(const Store& store, int parent, const std::string& name, const Entry& entry) {
  return make_entry(parent, name, entry, [&] {
    if (!store.objects.has(entry.content, entry.size))
      throw sys::Error(sys::format("the stored copy of {} is damaged", entry.name));
    return sys::open_file(store.objects.path_of(entry.content), O_RDONLY);
  });
}

void unpack(const Store& store, int parent, const std::string& name, const Entry& entry) {
  if (entry.mode == 0 || entry.gap != Gap::none) return;
  const sys::Fd directory = make_stored_entry(store, parent, name, entry);
  for (const auto& inner : directory ? store.trees.read(entry.content) : Tree{})
    unpack(store, directory.get(), inner.name, inner);
}

void copy_layer(int from_parent, const std::string& from, int parent, const std::string& name,
                const std::string& path) {
  const auto status = sys::try_lstat(from, from_parent);
  if (!status) return;
  if (is_too_deep(path))
    throw sys::Error(sys::format("{}... is nested too deeply; remove it from the draft", path.substr(0, 60)));
  const bool is_opened = S_ISREG(status->st_mode) || S_ISDIR(status->st_mode);
  sys::Fd source = is_opened ? sys::try_open_exact(from, O_RDONLY | O_NONBLOCK, from_parent) : sys::Fd();
  if (is_opened && !source) {
    errno == ENOENT ? void() : sys::fail("copy " + path);
    return;
  }
  const Entry entry{.mode = status->st_mode,
                    .is_opaque = S_ISDIR(status->st_mode) && is_opaque(source.get()),
                    .modified = sys::nanoseconds(status->st_mtim),
                    .content = S_ISLNK(status->st_mode) ? sys::read_link(from, from_parent).value_or("") : ""};
  const sys::Fd directory = make_entry(parent, name, entry, [&] { return std::move(source); });
  if (!directory) return;
  std::vector<sys::DirectoryEntry> names = sys::list_directory(".", source.get());
  // In a live draft, git's objects must be no older than its refs.
  std::ranges::stable_partition(names, [](const auto& one) { return one.name != "objects"; });
  for (const auto& inner : names)
    copy_layer(source.get(), inner.name, directory.get(), inner.name, path + "/" + inner.name);
}

// The record is written last, so that a draft is whole or nothing.
void make_draft(const sys::Path& state_directory, const std::string& name, const std::function<void(Draft&)>& fill) {
  Draft draft(state_directory, name, Draft::Access::create);
  if (draft.has_record())
    throw sys::Error(sys::format("a draft is named {}; discard it, or choose another name", name));
  try {
    for (const auto& entry : sys::list_directory(draft.directory)) sys::remove_tree(draft.directory + "/" + entry.name);
    draft.began = sys::now_nanoseconds();
    fill(draft);
    draft.created = plan::timestamp();
    draft.save(false);
  } catch (const sys::Error&) {
    draft.discard();
    throw;
  }
}

void fill_from(const Store& store, const Setting& setting, const ObjectId& tree, Draft& draft) {
  const Tree roots = store.trees.read(tree);
  if (!roots.empty()) draft.load_from(store.objects.path_of(entry_in(roots, record_root).content));
  static_cast<Setting&>(draft) = setting;
  unpack(store, AT_FDCWD, draft.upper(), entry_in(roots, "."));
  unpack(store, AT_FDCWD, draft.git_upper(), entry_in(roots, draft.git_directory));
  Objects own = draft.objects();
  for (const auto& base : store.trees.read(entry_in(roots, bases_root).content))
    own.add_from(store.objects, base.content);
}

void check_can_be_copied(const Draft& draft) {
  if (draft.holds()) {
    throw sys::Error(
        sys::format("the draft {} only holds protected files for review; diff, apply or discard it", draft.name));
  }
  if (!draft.applying.empty())
    throw sys::Error(sys::format("an apply of the draft {} was interrupted; run it again first", draft.name));
}

// With the directories above it, which look as the host's do.
void add_to_layer(const Store& store, const Draft& draft, const std::string& path, const Entry& entry) {
  Strings missing;
  for (std::string above = sys::parent_path(path); !sys::try_lstat(draft.upper_of(above));
       above = sys::parent_path(above)) {
    missing.push_back(above);
    if (above == "." || above == draft.git_directory) break;
  }
  for (const auto& above : std::views::reverse(missing)) {
    make_entry(AT_FDCWD, draft.upper_of(above),
               {.mode = S_IFDIR | sys::try_lstat(draft.host_of(above)).value_or(sys::Stat{}).st_mode}, {});
  }
  make_stored_entry(store, AT_FDCWD, draft.upper_of(path), entry);
}

// Those that would take a hidden file along, if they went on the way from `present` to `wanted`.
std::set<std::string> folders_of_hidden(Store& store, const HiddenFiles& hidden, const ObjectId& present,
                                        const ObjectId& wanted) {
  std::set<std::string> folders;
  store.trees.compare(present, wanted, [&](const std::string& path, const Entry& now, const Entry& then) {
    if (now.mode == 0 || !hidden.includes(path, now, then)) return;
    for (std::string above = sys::parent_path(path); folders.insert(above).second;) above = sys::parent_path(above);
  });
  return folders;
}

}  // namespace

Timeline timeline_of(const Draft& draft) {
  Timeline timeline(draft.directory);
  if (timeline.exists()) timeline.load();
  if (timeline.checkpoints.empty()) timeline.checkpoints.push_back({.label = Timeline::start, .time = draft.created});
  timeline.setting = draft;
  timeline.is_draft = true;
  timeline.began = draft.began;
  return timeline;
}

Scope prepare_layers(Store& store, Draft& draft, const Timeline& timeline) {
  check_can_be_copied(draft);
  if (Bases(draft).keep()) draft.save(false);
  store.note_draft(draft.name);
  Scope scope{
      .kind = Scope::Kind::layers,
      .roots = {{".", draft.upper()}, {bases_root, draft.objects().directory()}, {record_root, draft.record_file()}},
      .cache = {timeline.checkpoints.back().tree}};
  if (!draft.git_directory.empty()) scope.roots.push_back({draft.git_directory, draft.git_upper()});
  // They have the same names there, so they need no copies.
  for (const auto& base : sys::list_directory(draft.objects().directory()))
    store.objects.add_from(draft.objects(), base.name);
  return scope;
}

void fork_draft(Draft& from, const std::string& label, const std::string& name) {
  const sys::Fd lock = lock_records(from.directory);
  from.load();
  check_can_be_copied(from);
  if (!label.empty()) {
    const ObjectId tree = timeline_of(from).at(label).tree;
    const Store store(from.state_directory, from.project);
    make_draft(from.state_directory, name, [&](Draft& draft) { fill_from(store, from, tree, draft); });
    return;
  }
  make_draft(from.state_directory, name, [&](Draft& draft) {
    static_cast<Setting&>(draft) = from;
    draft.began = from.began;
    draft.identities = from.identities;
    copy_layer(AT_FDCWD, from.upper(), AT_FDCWD, draft.upper(), ".");
    copy_layer(AT_FDCWD, from.git_upper(), AT_FDCWD, draft.git_upper(), from.git_directory);
    Objects own = draft.objects();
    for (const auto& base : sys::list_directory(from.objects().directory())) own.add_from(from.objects(), base.name);
    if (const Start start = read_start(from.directory); !start.tree.empty()) {
      Store(from.state_directory, from.project).note_draft(name);
      write_start(draft.directory, start);
    }
  });
}

void fork_run(const sys::Path& state_directory, const Timeline& run, const std::string& label,
              const std::string& name) {
  const Checkpoint* from = label.empty() ? run.find(Timeline::end) : &run.at(label);
  Store store(state_directory, run.setting.project);
  make_draft(state_directory, name, [&](Draft& draft) {
    static_cast<Setting&>(draft) = run.setting;
    if (from == nullptr) return;
    std::set<std::string> closed;  // Where the draft has no directory.
    const HiddenFiles hidden(store, run);
    const ObjectId present = take_snapshot(store, present_of(store, run)).tree;
    const std::set<std::string> kept = folders_of_hidden(store, hidden, present, from->tree);
    const auto add = [&](const std::string& path, const Entry& now, const Entry& then) {
      const bool is_root = path == "." || path == draft.git_directory;
      if (then.mode == 0 && kept.contains(path)) return;
      if (!then.has_tree()) closed.insert(path);
      if (hidden.includes(path, now, then)) return;
      if (is_root || closed.contains(sys::parent_path(path)) || now.gap != Gap::none || then.gap != Gap::none) return;
      // Later commits may need the objects.
      if (then.mode == 0 && is_git_data(path) && path.find("/objects/") != std::string::npos) return;
      add_to_layer(store, draft, path, then.mode == 0 ? Entry{.mode = S_IFCHR} : then);
    };
    store.trees.compare(present, from->tree, add);
    Bases(draft).keep();
  });
}

std::string rewind_draft(Draft& draft, const std::string& label) {
  const sys::Fd lock = lock_records(draft.directory);
  draft.load();
  Timeline timeline = timeline_of(draft);
  const ObjectId tree = timeline.at(label).tree;
  Store store(draft.state_directory, draft.project);
  std::string saved_as = timeline.next_label("undo");
  add_checkpoint(store, timeline,
                 {.label = saved_as, .tree = take_snapshot(store, prepare_layers(store, draft, timeline)).tree});
  // The two change places at once, so a crash leaves at worst one draft too many.
  const std::string other = plan::generate_name(draft.name);
  make_draft(draft.state_directory, other, [&](Draft& rewound) {
    fill_from(store, draft, tree, rewound);
    timeline.directory = rewound.directory;
    timeline.save();
  });
  sys::must("save the checkpoint", ::syncfs, lock.get());
  const Draft spent(draft.state_directory, other, Draft::Access::write);
  sys::must("replace the draft", ::renameat2, AT_FDCWD, spent.directory.c_str(), AT_FDCWD, draft.directory.c_str(),
            RENAME_EXCHANGE);
  if (::rename((spent.directory + "/replaced").c_str(), (draft.directory + "/replaced").c_str()) == -1 &&
      errno != ENOENT)
    sys::fail("keep the replaced files");
  spent.discard();
  return saved_as;
}

void mark_fresh_removals(Draft& draft) {
  for (auto& [path, identity] : draft.identities) {
    if (!identity.is_fresh) continue;
    const sys::Fd parent = sys::try_open_exact(sys::parent_path(draft.upper_of(path)), O_PATH | O_DIRECTORY);
    const std::string name = sys::base_name(path);
    if (parent && !sys::try_lstat(name, parent.get()) && sys::try_lstat(draft.host_of(path)))
      sys::must("note the removal of " + path, ::mknodat, parent.get(), name.c_str(), S_IFCHR, 0);
    identity.is_fresh = false;
  }
}

}  // namespace hutch::history
