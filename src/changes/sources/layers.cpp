#include "changes/sources/layers.h"

#include <dirent.h>
#include <sys/xattr.h>

#include <algorithm>

#include "changes/repository/parts.h"
#include "plan/names.h"
#include "sys/copy.h"
#include "sys/file_tree.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

// What a draft can't do without. A build's output is left out: were it linked, the host's next build would write to it.
bool is_linked_in(const std::string& folder, Gap gap) {
  return gap == Gap::too_large ||
         (gap == Gap::ignored && (sys::is_one_of(sys::base_name(folder), {"node_modules", "bower_components",
                                                                          ".pnpm-store", ".tox", ".nox", ".direnv"}) ||
                                  sys::try_lstat(folder + "/pyvenv.cfg")));
}

// Another draft may be making the same one.
void make_layer(const ContentStore& store, const Draft& draft, const std::string& name,
                const std::function<void(LayerWriter&)>& fill, const Side& below = {}) {
  const std::string place = store.layers() + "/" + name;
  if (sys::try_lstat(place)) return;
  const std::string unfinished = store.layers() + "/" + plan::generate_name("unfinished");
  try {
    for (const char* part : {"/upper", "/git-upper"}) sys::make_directories(unfinished + part);
    LayerWriter writer(store, draft, unfinished, below);
    fill(writer);
    if (const int error = sys::rename_to_free_name(AT_FDCWD, unfinished, AT_FDCWD, place);
        error != 0 && error != EEXIST)
      sys::fail("keep " + place, error);
  } catch (const sys::Error&) {
    sys::remove_tree(unfinished);
    throw;
  }
  sys::remove_tree(unfinished);
}

// With another time, git would read the file again, and write its whole index anew.
std::array<timespec, 2> times_of(const Entry& entry) {
  const timespec time{entry.modified / 1'000'000'000, entry.modified % 1'000'000'000};
  return {time, time};
}

bool has_copy(const Entry& entry) {
  return entry.has_tree() || S_ISFIFO(entry.mode) || (S_ISLNK(entry.mode) && entry.gap == Gap::none) ||
         (entry.is_regular() && entry.has_object());
}

// A folder that the checkpoint left out comes from the lowest layer.
void put_stored(LayerWriter& writer, const std::string& path, const Entry& before, const Entry& after) {
  if (has_copy(after)) {
    writer.put(path, after, after.gap == Gap::linked || is_git_object(path));
  } else if (before.exists() && (before.has_tree() || !before.is_directory())) {
    writer.put(path, {});
  }
}

std::string link_dependencies(ContentStore& store, const Draft& draft, const Strings& folders) {
  // Whatever is added, removed or replaced moves a folder's change time. A write in place shows through the link.
  std::string stamps;
  const sys::Walker stamper{
      .visit =
          [&](const sys::Found& found) {
            stamps += sys::format("{} {}\n", sys::nanoseconds(found.status.st_ctim), found.path);
            return true;
          },
      .enter = [](const sys::Found&, int,
                  auto& entries) { std::erase_if(entries, [](const auto& one) { return one.type != DT_DIR; }); },
      .miss = [](const std::string&, bool) {}};
  for (const auto& folder : folders) stamper.walk(AT_FDCWD, draft.host_of(folder), folder);
  std::string name = "links-" + hash_of_text(stamps);
  const auto fill = [&](LayerWriter& writer) {
    const auto link = [&](const sys::Found& found) {
      const Entry entry = Entry::of(found.status, found.parent, found.name, draft.host_of(found.path));
      if (!found.is_too_deep && (entry.is_file() || entry.is_directory())) writer.put(found.path, entry, true);
      return true;
    };
    for (const auto& folder : folders)
      sys::Walker{.visit = link, .miss = [](const std::string&, bool) {}}.walk(AT_FDCWD, draft.host_of(folder), folder);
  };
  make_layer(store, draft, name, fill);
  return name;
}

Snapshot take_present(ContentStore& store, const Draft& draft, const OnProgress& on_progress) {
  Snapshot now = take_snapshot(store, {.roots = draft.roots(),
                                       .cache = store.cached(),
                                       .room = store.room_within(draft.bounds.size),
                                       .may_leave_gaps = true,
                                       .on_progress = on_progress});
  store.set_cached(now.tree);
  return now;
}

}  // namespace

LayerWriter::LayerWriter(const ContentStore& store, const Draft& draft, std::string folder, Side below)
    : store_(store), draft_(draft), folder_(std::move(folder)), below_(std::move(below)) {}

sys::Fd LayerWriter::open_folder(const std::string& path) {
  const std::string place = draft_.place_in(folder_, path);
  if (sys::Fd folder = sys::try_open_exact(place, O_PATH | O_DIRECTORY); folder || errno != ENOENT) return folder;
  if (path == "." || path == "/" || (!draft_.is_held && path == draft_.git_directory)) {
    sys::make_directories(place);
  } else if (const sys::Fd above = open_folder(sys::parent_path(path))) {
    const Entry model = below_ ? below_(path) : Entry{};
    sys::must("create " + place, ::mkdirat, above.get(), sys::base_name(path).c_str(), 0700);
    sys::must("create " + place, ::chmod, place.c_str(), model.is_directory() ? model.mode & 07777 : 0755);
  }
  return sys::try_open_exact(place, O_PATH | O_DIRECTORY);
}

void LayerWriter::put(const std::string& path, const Entry& entry, bool may_link) {
  if (path == "." || (!draft_.is_held && path == draft_.git_directory)) return;
  if (std::string folder = sys::parent_path(path); !open_ || folder != open_path_) {
    open_ = open_folder(folder);
    open_path_ = std::move(folder);
  }
  if (!open_) return;  // What is above it has been removed.
  const std::string name = sys::base_name(path);
  const std::string action = "write " + path;
  if (entry.is_regular()) {
    put_file(open_.get(), path, entry, may_link);
  } else if (S_ISLNK(entry.mode)) {
    sys::must(action, ::symlinkat, entry.content.c_str(), open_.get(), name.c_str());
    if (entry.modified != 0) ::utimensat(open_.get(), name.c_str(), times_of(entry).data(), AT_SYMLINK_NOFOLLOW);
  } else if (!entry.is_directory()) {
    sys::must(action, ::mknodat, open_.get(), name.c_str(), entry.exists() ? entry.mode : S_IFCHR, 0);
  } else {
    if (::mkdirat(open_.get(), name.c_str(), 0700) != 0 && errno != EEXIST) sys::fail(action);
    const sys::Fd folder = sys::open_exact(name, O_RDONLY | O_DIRECTORY, 0, open_.get());
    if (entry.is_opaque) sys::must(action, ::fsetxattr, folder.get(), opaque_attribute, "y", 1, 0);
    sys::must(action, ::fchmod, folder.get(), entry.mode & 07777);
  }
}

void LayerWriter::put_file(int parent, const std::string& path, const Entry& entry, bool may_link) const {
  const std::string name = sys::base_name(path);
  const std::string action = "write " + path;
  const auto is_database = [&] {
    return entry.gap == Gap::linked &&
           (database_of(path) != path ||
            sys::HostFiles().read_part(sys::Path(store_.place_of(entry)), 0, 15) == "SQLite format 3");
  };
  const std::optional<std::string> packed = store_.unpack(entry);
  // Not an ordinary file of the project: its mode and time are its own, and gzip refuses one that has two links.
  if (may_link && !packed && !is_database() &&
      ::linkat(AT_FDCWD, store_.place_of(entry).c_str(), parent, name.c_str(), 0) == 0)
    return;
  const sys::Fd source = packed ? sys::Fd() : store_.open(entry);
  if (!packed && !source && may_link) return;
  if (!packed && (!source || (entry.has_object() && sys::stat_of(source.get()).st_size != entry.size)))
    throw sys::Error(sys::format("the stored copy of {} is damaged; `hutch gc --checkpoints` clears the store", path));
  const sys::Fd copy = sys::open_exact(name, O_WRONLY | O_CREAT | O_EXCL, 0600, parent);
  packed ? sys::write_all(copy.get(), *packed) : sys::copy_bytes(source.get(), copy.get(), entry.size, action);
  sys::must(action, ::fchmod, copy.get(), entry.mode & 07777);
  if (entry.modified != 0) ::futimens(copy.get(), times_of(entry).data());
}

Strings freeze_project(ContentStore& store, Draft& draft, const OnProgress& on_progress) {
  store.note_draft(draft.name);
  const Snapshot now = take_present(store, draft, on_progress);
  Strings linked;
  Strings notes;
  for (const auto& [gap, paths] : now.gaps) {
    Strings missing;
    for (const auto& path : paths) {
      const std::string folder = path.substr(0, path.size() - 1);
      if (path.ends_with('/') && is_linked_in(draft.host_of(folder), gap)) {
        linked.push_back(folder);
      } else if (gap != Gap::linked && !path.ends_with("__pycache__/")) {
        missing.push_back(path);
      }
    }
    if (!missing.empty())
      notes.push_back(sys::format("the draft starts without what is {}: {}", describe(gap), sys::listed(missing)));
  }
  draft.tree = now.tree;
  draft.bases.clear();
  draft.layers = {link_dependencies(store, draft, linked)};
  return notes;
}

void follow_host(ContentStore& store, Draft& draft, const Strings& always, const Strings& if_missing) {
  ObjectId now;
  const auto take = [&](std::string path) {
    if (now.empty()) now = take_present(store, draft, {}).tree;
    // With the topmost folder that the draft lacks.
    while (sys::parent_path(path) != "." && !store.trees.find(draft.tree, sys::parent_path(path)).exists())
      path = sys::parent_path(path);
    draft.tree = store.trees.with(draft.tree, path, store.trees.find(now, path));
  };
  const auto is_left_out = [&](const std::string& path) {
    return std::ranges::any_of(store.trees.trail(draft.tree, path),
                               [](const Entry& one) { return one.gap != Gap::none; });
  };
  for (const auto& path : always) {
    const Entry frozen = store.trees.find(draft.tree, path);
    if (!is_left_out(path) && (frozen.is_directory() || !Entry::at(draft.host_of(path)).is_untouched_since(frozen)))
      take(path);
  }
  for (const auto& path : if_missing) {
    if (!is_left_out(path) &&
        (store.trees.find(draft.tree, path).mode & S_IFMT) != (Entry::at(draft.host_of(path)).mode & S_IFMT))
      take(path);
  }
}

Entry frozen_entry(ContentStore& store, const Draft& draft, const ObjectId& tree, const std::string& path) {
  const std::vector<Entry> trail = store.trees.trail(tree, path);
  // The folders that a checkpoint leaves out are in the lowest layer, if the draft has them.
  if (std::ranges::any_of(trail, [](const Entry& entry) { return entry.is_directory() && !entry.has_tree(); }))
    return draft.layers.empty() ? Entry{} : Entry::at(draft.place_in(store.layers() + "/" + draft.layers.back(), path));
  return has_copy(trail.back()) ? trail.back() : Entry{};
}

std::string latest_whole_layer(const ContentStore& store) {
  const std::string name = sys::try_read_file(store.directory + "/last-layer").value_or("");
  return !name.empty() && sys::try_lstat(store.layers() + "/" + name) && store.objects.size_of(name) ? name : "";
}

void provide_layers(ContentStore& store, Draft& draft, const OnProgress& on_progress) {
  constexpr size_t most_changes_on_top = 2000;
  std::string whole = draft.layers.size() == 3 && sys::try_lstat(store.layers() + "/" + draft.layers[1])
                          ? draft.layers[1]
                          : latest_whole_layer(store);
  size_t count = 0;
  if (!whole.empty()) store.trees.compare(whole, draft.tree, [&](auto&&...) { ++count; }, "", true);
  if (whole.empty() || count > most_changes_on_top) {
    whole = draft.tree;
    sys::replace_file(store.directory + "/last-layer", whole, false);
  }
  const auto fill_from = [&](const ObjectId& earlier, const ObjectId& later) {
    return [&store, &on_progress, earlier, later](LayerWriter& writer) {
      size_t files = 0;
      const auto put = [&](const std::string& path, const Entry& before, const Entry& after) {
        if (after.is_file()) on_progress({Progress::Stage::laying_out, ++files});
        put_stored(writer, path, before, after);
      };
      store.trees.compare(earlier, later, put, "", true);
    };
  };
  make_layer(store, draft, whole, fill_from("", whole));
  const std::string top = sys::format("{}-on-{:.16}", draft.tree, whole);
  make_layer(store, draft, top, fill_from(whole, draft.tree), store.trees.side(draft.tree));
  const bool has_links = !draft.layers.empty() && sys::try_lstat(store.layers() + "/" + draft.layers.back());
  draft.layers = {top, whole, has_links ? draft.layers.back() : link_dependencies(store, draft, {})};
  for (size_t i = 0; i < draft.layers.size(); ++i) {
    const std::string link = sys::format("{}/lower-{}", draft.directory, i);
    ::unlink(link.c_str());
    sys::must("prepare the draft", ::symlink, (store.layers() + "/" + draft.layers[i]).c_str(), link.c_str());
  }
}

}  // namespace hutch::changes
