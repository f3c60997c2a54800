#include "changes/tree/snapshot.h"

#include <sys/xattr.h>

#include <algorithm>
#include <deque>
#include <thread>

#include "git/ignore.h"
#include "plan/plan.h"
#include "sys/error.h"
#include "sys/file_tree.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

using RootKind = SnapshotOptions::Root::Kind;

constexpr int64_t small_file_bytes = int64_t{1} << 20;
// Even with no room left, so that a command's one huge file can't cost its other changes their place.
constexpr uint64_t room_for_small_files = uint64_t{64} << 20;
// Of what git ignores. Past these sizes files are only linked, and past that count folders are left out.
constexpr int64_t most_bytes_of_an_ignored_file = int64_t{64} << 20;
constexpr uint64_t most_ignored_bytes = uint64_t{1} << 30;
constexpr size_t most_ignored_files = 200'000;

// For a folder that git ignores.
bool can_be_rebuilt(const sys::Found& folder) {
  const auto has = [&](const std::string& name) { return sys::try_lstat(name, folder.parent).has_value(); };
  const std::string& name = folder.name;
  return sys::is_one_of(name, {"node_modules", "bower_components", ".pnpm-store", "__pycache__", ".tox", ".nox",
                               ".gradle", ".next", ".nuxt", ".turbo", ".parcel-cache", ".svelte-kit", ".angular",
                               ".direnv", ".zig-cache", ".dart_tool", ".stack-work", "dist-newstyle"}) ||
         has(name + "/CACHEDIR.TAG") || has(name + "/pyvenv.cfg") || has(name + "/CMakeCache.txt") ||
         (name == "target" && (has("Cargo.toml") || has("pom.xml"))) ||
         (name == "build" && (has("build.gradle") || has("build.gradle.kts")));
}

// One walk. The first of a snapshot is all of it, unless that finds many new files: from then on it only lists them.
class SnapshotTaker {
 public:
  enum class Pass : uint8_t { first, listing, last };

  // `added_before` is what the store had counted when the snapshot began. Folders go into `pack`, if there is one.
  SnapshotTaker(ContentStore& store, const SnapshotOptions& options, Backlog& backlog, uint64_t added_before, Pass pass,
                PackWriter* pack = nullptr)
      : store_(store), options_(options), backlog_(backlog), pack_(pack), pass_(pass), added_before_(added_before) {}

  [[nodiscard]] bool only_lists() const { return pass_ == Pass::listing; }

  Snapshot run() {
    levels_.push_back({.cached = cached_tree(options_.cache.tree), .first = store_.trees.read(options_.first)});
    const sys::Walker walker{
        .visit = [this](const sys::Found& found) { return visit(found); },
        .enter = [this](const sys::Found& found, int opened, auto& entries) { enter(found, opened, entries); },
        .leave = [this](const sys::Found& found, int opened) { leave(found, opened); },
        .miss =
            [this](const std::string& path, bool is_directory) {
              add(left_out({.mode = static_cast<mode_t>(is_directory ? S_IFDIR | 0700 : S_IFREG)}, Gap::unreadable,
                           path),
                  sys::base_name(path));
            },
        .expects = [this](const std::string& name) { return expects(name); }};
    for (const auto& root : options_.roots) {
      root_ = &root;
      walker.walk(AT_FDCWD, root.location, root.name);
    }
    result_.tree = store_tree(levels_.back().made);
    return std::move(result_);
  }

 private:
  // A folder that the walk is in.
  struct Level {
    std::string path;
    Tree cached;
    Tree first;
    Tree made;
    std::shared_ptr<git::Disposables> rules;
    bool is_git_data = false;
    bool is_ignored = false;
  };

  [[nodiscard]] bool is_at_top() const { return levels_.size() == 1; }
  [[nodiscard]] const std::string& name_of(const sys::Found& found) const {
    return is_at_top() ? root_->name : found.name;
  }

  [[nodiscard]] sys::Path location_of(const std::string& path) const {
    return sys::Path(path.starts_with('/') ? path : sys::join_path(root_->location, path));
  }

  // Unlike that, also for a root that isn't where its name says, as a draft's git directory.
  [[nodiscard]] std::string place_of(const std::string& path) const {
    if (path == root_->name) return root_->location;
    return root_->location + (root_->name == "." ? "/" + path : path.substr(root_->name.size()));
  }

  [[nodiscard]] bool expects(const std::string& name) const {
    const Level& level = levels_.back();
    if (level.is_git_data || name == ".git") return false;
    if (const Entry& cached = entry_in(level.cached, name); cached.exists()) return cached.has_tree();
    return pass_ != Pass::first && level.rules && !level.is_ignored &&
           !level.rules->is_ignored(location_of(level.path) / name, true);
  }

  [[nodiscard]] Tree cached_tree(const ObjectId& id) const try {
    return store_.trees.read(id);
  } catch (const sys::Error&) {
    store_.objects.forget_if_damaged(id);
    return {};
  }

  ObjectId store_tree(Tree& tree) {
    if (!std::ranges::is_sorted(tree, {}, &Entry::name)) std::ranges::sort(tree, {}, &Entry::name);
    if (only_lists()) return "";
    const std::string text = encode_tree(tree);
    if (pack_ == nullptr || std::ssize(text) > most_packed_bytes) return store_.add_text(text).content;
    const Digest digest = digest_of(text);
    ObjectId id = id_of(digest);
    if (!store_.objects.has(id, std::ssize(text))) pack_->add(digest, text);
    return id;
  }

  void add(Entry entry, const std::string& name) {
    entry.name = is_at_top() ? root_->name : name;
    if (entry.exists()) levels_.back().made.push_back(std::move(entry));
  }

  Entry left_out(Entry entry, Gap gap, const std::string& path) {
    result_.gaps[gap].push_back(path + (entry.is_directory() ? "/" : ""));
    entry.gap = gap;
    return entry;
  }

  [[nodiscard]] bool is_ignored(const sys::Found& found) const {
    const Level& level = levels_.back();
    if (!level.rules || level.is_git_data || found.name == ".git") return false;
    return level.is_ignored || level.rules->is_ignored(location_of(found.path), found.is_directory());
  }

  [[nodiscard]] bool is_tracked(const sys::Found& found) const {
    return levels_.back().rules->has_tracked(location_of(found.path));
  }

  bool visit(const sys::Found& found) {
    Entry entry = Entry::of(found.status, found.parent, found.name, "");
    if (found.is_too_deep) {
      entry = left_out({.mode = entry.mode}, Gap::too_deep, found.path);
    } else if (found.is_directory()) {
      const Gap gap = reason_to_stay_out(found);
      if (gap == Gap::none) return true;
      entry = left_out(entry, gap, found.path);
      if (options_.notes_changes_since != 0 && gap == Gap::ignored && !only_lists()) note_change_below(found, entry);
    } else if (entry.is_regular()) {
      const bool is_mount_point = root_->kind != RootKind::whole && plan::marks_absence(entry.mode) && entry.size == 0;
      entry = is_mount_point ? Entry{} : take_file(found, entry);
    }
    add(std::move(entry), found.name);
    return false;
  }

  [[nodiscard]] Gap reason_to_stay_out(const sys::Found& folder) const {
    if (is_at_top() || root_->kind == RootKind::whole) return Gap::none;
    const auto is_that_root = [&](const SnapshotOptions::Root& root) {
      return root.location.ends_with(folder.name) && root.location == location_of(folder.path).text();
    };
    if (std::ranges::any_of(options_.roots, is_that_root) ||
        (store_.state_directory.text().ends_with(folder.name) && location_of(folder.path) == store_.state_directory))
      return Gap::unreadable;
    if (const Entry& first = entry_in(levels_.back().first, folder.name); first.is_directory())
      return first.gap == Gap::ignored || first.gap == Gap::too_large ? first.gap : Gap::none;
    if (!is_ignored(folder) || options_.needed.contains(folder.path)) return Gap::none;
    const Gap gap = can_be_rebuilt(folder)                ? Gap::ignored
                    : ignored_files_ > most_ignored_files ? Gap::too_large
                                                          : Gap::none;
    return gap != Gap::none && is_tracked(folder) ? Gap::none : gap;
  }

  // The first that it finds is enough to tell the user of.
  void note_change_below(const sys::Found& folder, Entry& entry) const {
    const auto look = [&](const sys::Found& found) {
      const int64_t changed = sys::nanoseconds(found.status.st_ctim);
      // A new link moves the change time too, and drafts make those.
      const bool is_written =
          found.status.st_nlink == 1 || sys::nanoseconds(found.status.st_mtim) >= options_.notes_changes_since;
      if (entry.modified == 0 && changed >= options_.notes_changes_since && !found.is_directory() && is_written) {
        entry.modified = changed;
        entry.content = found.path;
      }
      return entry.modified == 0;
    };
    sys::Walker{.visit = look, .miss = [](const std::string&, bool) {}}.walk(folder.parent, folder.name, ".");
  }

  void enter(const sys::Found& folder, int /*opened*/, std::vector<sys::DirectoryEntry>& entries) {
    const Level& above = levels_.back();
    const Entry& cached = entry_in(above.cached, name_of(folder));
    const Entry& first = entry_in(above.first, name_of(folder));
    Level level{.path = folder.path,
                .cached = cached.has_tree() ? cached_tree(cached.content) : Tree{},
                .rules = above.rules,
                .is_git_data = above.is_git_data || folder.name == ".git" || root_->kind == RootKind::git_directory,
                .is_ignored = is_ignored(folder)};
    if (first.has_tree()) {
      // Only its folders matter.
      const Tree own = first.content == cached.content ? Tree{} : store_.trees.read(first.content);
      std::ranges::copy_if(own.empty() ? level.cached : own, std::back_inserter(level.first), &Entry::is_directory);
    }
    if (root_->kind == RootKind::work_tree && !level.is_git_data &&
        (is_at_top() || std::ranges::binary_search(entries, ".git", {}, &sys::DirectoryEntry::name))) {
      level.rules = std::make_shared<git::Disposables>(files_, location_of(folder.path));
      level.is_ignored = false;
    }
    // Objects are read after the refs, so that none of those names a missing one.
    if (level.is_git_data)
      std::ranges::stable_partition(entries, [](const auto& one) { return one.name != "objects"; });
    level.made.reserve(entries.size());
    levels_.push_back(std::move(level));
  }

  void leave(const sys::Found& folder, int opened) {
    settle_databases(folder, opened);
    Level level = std::move(levels_.back());
    levels_.pop_back();
    Entry entry{.mode = folder.status.st_mode, .is_opaque = root_->kind == RootKind::whole && is_opaque(opened)};
    if (root_->kind != RootKind::whole && plan::marks_absence(entry.mode)) {
      if (level.made.empty()) return;
      entry.mode = S_IFDIR | 0755;  // As the run's end will leave it.
    }
    const Entry& cached = entry_in(levels_.back().cached, name_of(folder));
    entry.content = !level.made.empty() && level.made == level.cached ? cached.content : store_tree(level.made);
    add(std::move(entry), folder.name);
  }

  // A database and its journal are valid only if both were read while neither was written.
  void settle_databases(const sys::Found& folder, int opened) {
    constexpr int most_tries = 40;
    Tree& made = levels_.back().made;
    std::map<std::string, std::vector<Entry*>> groups;
    const auto is_journal = [](const Entry& entry) {
      return entry.is_regular() && (entry.name.ends_with("wal") || entry.name.ends_with("-journal")) &&
             database_of(entry.name) != entry.name;
    };
    for (auto& entry : made) {
      if (is_journal(entry)) groups[database_of(entry.name)].push_back(&entry);
    }
    if (groups.empty() || only_lists()) return;
    for (auto& entry : made) {
      if (entry.is_regular() && groups.contains(entry.name)) groups[entry.name].push_back(&entry);
    }
    const auto is_steady = [&](const Entry* entry) {
      const auto now = sys::try_lstat(entry->name, opened);
      return entry->gap != Gap::none || (now ? entry->changed == sys::nanoseconds(now->st_ctim) : !entry->exists());
    };
    for (const auto& [name, members] : groups) {
      for (int tries = 1; !std::ranges::all_of(members, is_steady); ++tries) {
        std::this_thread::sleep_for(Milliseconds(5));
        tick_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
        for (Entry* entry : members) read_again(*entry, opened, folder.path, tries == most_tries);
      }
    }
    std::erase_if(made, [](const Entry& entry) { return !entry.exists(); });
  }

  void read_again(Entry& entry, int parent, const std::string& folder, bool gives_up) {
    const std::string name = entry.name;
    const std::string path = folder == "." ? name : folder + "/" + name;
    const auto status = sys::try_lstat(name, parent);
    entry = !status    ? Entry{}
            : gives_up ? left_out(Entry::of(*status), Gap::changing, path)
                       : read_file({parent, name, path, *status, false}, Entry::of(*status), true);
    entry.name = name;
  }

  Entry take_file(const sys::Found& found, const Entry& entry) {
    const Entry& cached = entry_in(levels_.back().cached, name_of(found));
    const bool is_cached = cached.changed != 0 && cached.changed == entry.changed && entry.is_untouched_since(cached) &&
                           cached.gap == Gap::none &&
                           (options_.cache.is_from_this_boot || store_.objects.has(cached.content, cached.size));
    const bool is_data =
        (levels_.back().is_ignored || entry.size > small_file_bytes) && is_ignored(found) && !is_tracked(found);
    ignored_files_ += is_data ? 1 : 0;
    if (is_data && (entry.size > most_bytes_of_an_ignored_file ||
                    ignored_bytes_ + entry.size > std::min(most_ignored_bytes, options_.limit / 4)))
      return is_cached ? cached : link(found, entry);
    (is_data ? ignored_bytes_ : bytes_) += on_disk(entry.size);
    if (bytes_ > options_.limit) throw sys::Error("the files are over the limit", EFBIG);
    if (is_cached) return cached;
    return take_new_file(found, entry, is_data);
  }

  Entry take_new_file(const sys::Found& found, Entry entry, bool may_link) {
    std::string place = place_of(found.path);
    if (pass_ == Pass::last) {
      entry.content = backlog_.content_of(place, entry);
      if (!entry.content.empty()) return entry;
    }
    ++new_files_;
    if (options_.on_progress) {
      options_.on_progress(
          {only_lists() ? Progress::Stage::finding : Progress::Stage::storing, backlog_.done() + new_files_});
    }
    if (pass_ == Pass::first && new_files_ > Backlog::least_files) pass_ = Pass::listing;
    if (!only_lists()) {
      entry = read_file(found, entry, may_link);
      if (pass_ == Pass::first && entry.has_object()) backlog_.remember(std::move(place), entry);
    } else if (room_needed_for(entry) + listed_bytes_ <= options_.room) {
      listed_bytes_ += on_disk(entry.size);
      backlog_.add(std::move(place), entry);
    }
    return entry;
  }

  [[nodiscard]] uint64_t room_needed_for(const Entry& entry) const {
    return store_.objects.added_bytes - added_before_ + on_disk(entry.size);
  }

  Entry link(const sys::Found& found, Entry entry) {
    if (only_lists()) return entry;
    entry.content = sys::format("linked-{}", entry.inode);
    entry.changed = 0;
    const std::string place = store_.objects.path_of(entry.content);
    if (::linkat(found.parent, found.name.c_str(), AT_FDCWD, place.c_str(), 0) == 0 || errno == EEXIST)
      return left_out(entry, Gap::linked, found.path);
    entry.content.clear();
    return left_out(entry, Gap::too_large, found.path);
  }

  Entry read_file(const sys::Found& found, Entry entry, bool may_link) try {
    const bool is_favoured = options_.may_leave_gaps && entry.size <= small_file_bytes;
    const uint64_t needed = room_needed_for(entry);
    if (needed - (is_favoured ? std::min(needed, room_for_small_files) : 0) > options_.room)
      throw sys::Error("the store has no room", EFBIG);
    const sys::Fd file = sys::try_open_exact(found.name, O_RDONLY | O_NONBLOCK | O_NOCTTY, found.parent);
    if (!file) return errno == ENOENT ? Entry{} : left_out(entry, Gap::unreadable, found.path);
    const sys::Stat opened = sys::stat_of(file.get());
    if (!S_ISREG(opened.st_mode) || opened.st_size > entry.size + small_file_bytes)
      return left_out(entry, Gap::changing, found.path);
    entry = Entry::of(opened);
    if (is_too_fresh(opened, tick_)) entry.changed = 0;
    Hashed added = store_.objects.add_file(file.get(), entry.size);
    entry.content = std::move(added.id);
    entry.size = added.size;
    store_.note_much_usage();
    return entry;
  } catch (const sys::Error& error) {
    if ((!options_.may_leave_gaps && !may_link) || (error.code() != EFBIG && !is_full_disk(error.code()))) throw;
    return link(found, entry);
  }

  ContentStore& store_;
  const SnapshotOptions& options_;
  Backlog& backlog_;
  PackWriter* pack_;
  Pass pass_;
  sys::HostFiles files_;
  const SnapshotOptions::Root* root_ = nullptr;
  std::deque<Level> levels_;
  Snapshot result_;
  uint64_t bytes_ = 0;
  uint64_t ignored_bytes_ = 0;
  size_t ignored_files_ = 0;
  int64_t tick_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  uint64_t added_before_;
  size_t new_files_ = 0;
  uint64_t listed_bytes_ = 0;
};

Snapshot take_in_passes(ContentStore& store, const SnapshotOptions& options) {
  using enum SnapshotTaker::Pass;
  const uint64_t added_before = store.objects.added_bytes;
  Backlog backlog(store);
  // A project that is over the limit is better refused before gigabytes are copied.
  const bool may_be_too_large = options.limit != UINT64_MAX && options.cache.tree.empty();
  SnapshotTaker taker(store, options, backlog, added_before, may_be_too_large ? listing : first);
  if (Snapshot whole = taker.run(); !taker.only_lists()) return whole;
  backlog.store_all(options.on_progress);
  if (backlog.is_worth_a_pack()) {
    try {
      PackWriter pack(store.objects.packs());
      Snapshot whole = SnapshotTaker(store, options, backlog, added_before, last, &pack).run();
      pack.finish();
      store.objects.added_bytes += pack.finished_bytes;
      store.objects.packs().refresh();
      return whole;
    } catch (const sys::Error& error) {
      // Loose folders can use the spare room.
      if (!is_full_disk(error.code()) && error.code() != EFBIG) throw;
    }
  }
  return SnapshotTaker(store, options, backlog, added_before, last).run();
}

}  // namespace

bool is_opaque(int directory) {
  char value = 0;
  return ::fgetxattr(directory, opaque_attribute, &value, 1) == 1 && value == 'y';
}

Snapshot take_snapshot(ContentStore& store, const SnapshotOptions& options) try {
  Snapshot snapshot = take_in_passes(store, options);
  store.note_usage();
  return snapshot;
} catch (const sys::Error&) {
  store.note_usage();
  throw;
}

std::string database_of(const std::string& path) {
  for (const std::string_view ending : {"-wal", "-shm", "-journal", ".wal"}) {
    if (path.ends_with(ending)) return path.substr(0, path.size() - ending.size());
  }
  return path;
}

}  // namespace hutch::changes
