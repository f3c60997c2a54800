#include "history/store/snapshot.h"

#include <dirent.h>
#include <sys/xattr.h>

#include <algorithm>

#include "git/ignore.h"
#include "history/store/read_ahead.h"
#include "plan/plan.h"
#include "sys/error.h"

namespace hutch::history {
namespace {

constexpr int64_t small_file_bytes = int64_t{1} << 20;
// Even with no room left, so that a command's one huge file can't cost its other changes their place.
constexpr uint64_t room_for_small_files = uint64_t{64} << 20;

class Walk {
 public:
  Walk(Store& store, const Scope& scope) : store_(store), scope_(scope) {}

  Snapshot run() {
    const Tree cached = cached_tree(scope_.cache.tree);
    const Tree first = store_.trees.read(scope_.first);
    Tree top;
    for (const auto& root : scope_.roots) {
      const Place place{.path = root.name, .location = root.location, .is_git_data = root.name.starts_with('/')};
      Entry entry = visit(AT_FDCWD, root.location, place, entry_in(cached, root.name), entry_in(first, root.name));
      entry.name = root.name;
      if (entry.mode != 0) top.push_back(std::move(entry));
    }
    std::ranges::sort(top, {}, &Entry::name);
    result_.tree = store_tree(top);
    return std::move(result_);
  }

 private:
  struct Place {
    std::string path;
    std::string location;
    git::Disposables* rules = nullptr;
    bool is_git_data = false;
    bool is_ignored = false;  // The directory that holds it is, though that has something tracked.
    ReadAhead::Job* ahead = nullptr;
  };

  [[nodiscard]] Tree cached_tree(const ObjectId& id) const try {
    return store_.trees.read(id);
  } catch (const sys::Error&) {
    ::unlink(store_.objects.path_of(id).c_str());  // So that it is written again.
    return {};
  }

  void work(uint64_t cost) const {
    if (scope_.on_work) scope_.on_work(cost);
  }

  ObjectId store_tree(const Tree& tree) {
    ObjectId id;
    if (!scope_.only_measures)
      with_spare_room(store_.directory, [&] { id = store_.objects.add_bytes(encode_tree(tree)); });
    return id;
  }

  Entry left_out(Entry entry, Gap gap, const Place& place) {
    result_.gaps[gap].push_back(place.path + (entry.is_directory() ? "/" : ""));
    entry.gap = gap;
    entry.content.clear();
    return entry;
  }

  [[nodiscard]] bool is_too_new(const sys::Stat& status) const {
    return scope_.kind == Scope::Kind::base && sys::nanoseconds(status.st_ctim) > scope_.began;
  }

  // A later write could get the same time: the clock ticks in milliseconds, and some file systems in seconds.
  [[nodiscard]] bool is_settled(const sys::Stat& status) const {
    return sys::nanoseconds(status.st_ctim) + (status.st_ctim.tv_nsec == 0 ? 2'000'000'000 : 0) < tick_;
  }

  [[nodiscard]] static bool is_disposable(const Place& place, bool is_directory, const Entry& first) {
    if (first.mode != 0) return first.gap == Gap::ignored && first.is_directory() == is_directory;
    if (place.rules == nullptr || place.is_git_data) return false;
    const sys::Path path(place.location);
    return (place.is_ignored || place.rules->is_ignored(path, is_directory)) && !place.rules->has_tracked(path);
  }

  [[nodiscard]] bool is_cached(const Entry& entry, const Entry& cached) const {
    return cached.changed != 0 && cached.changed == entry.changed && cached.inode == entry.inode &&
           cached.size == entry.size && cached.modified == entry.modified && cached.mode == entry.mode &&
           cached.gap == Gap::none &&
           (scope_.cache.is_from_this_boot || store_.objects.has(cached.content, cached.size));
  }

  static Entry entry_for(const sys::Stat& status) {
    if (!S_ISREG(status.st_mode)) return {.mode = status.st_mode};
    return {.mode = status.st_mode,
            .size = status.st_size,
            .modified = sys::nanoseconds(status.st_mtim),
            .changed = sys::nanoseconds(status.st_ctim),
            .inode = status.st_ino};
  }

  void count(const Entry& entry) {
    ++result_.files;
    result_.bytes += on_disk(entry.size);
    if (result_.bytes > scope_.limit) throw sys::Error("the files are over the limit", EFBIG);
  }

  Entry visit(int parent, const std::string& name, const Place& place, const Entry& cached, const Entry& first) {
    const auto status = sys::try_lstat(name, parent);
    if (!status) return errno == ENOENT ? Entry{} : left_out({.mode = S_IFREG}, Gap::unreadable, place);
    return visit(parent, name, *status, place, cached, first);
  }

  Entry visit(int parent, const std::string& name, const sys::Stat& status, const Place& place, const Entry& cached,
              const Entry& first) {
    Entry entry = entry_for(status);
    if (is_too_deep(place.path)) return left_out(entry, Gap::too_deep, place);
    if (entry.is_directory()) return visit_directory(parent, name, entry, place, cached, first);
    if (is_too_new(status)) return left_out(entry, Gap::too_new, place);
    if (S_ISLNK(entry.mode)) {
      const auto target = sys::read_link(name, parent);
      return target ? Entry{.mode = entry.mode, .size = status.st_size, .content = *target} : Entry{};
    }
    if (!S_ISREG(entry.mode)) return entry;
    if (scope_.kind != Scope::Kind::layers && plan::marks_absence(entry.mode) && entry.size == 0) return {};
    if (entry.size > small_file_bytes && is_disposable(place, false, first))
      return left_out(entry, Gap::ignored, place);
    if (scope_.kind == Scope::Kind::base && entry.size > Scope::most_base_bytes)
      return left_out(entry, Gap::too_large, place);
    count(entry);
    if (is_cached(entry, cached)) return cached;
    return scope_.only_measures ? entry : read_file(parent, name, entry, place);
  }

  Entry read_file(int parent, const std::string& name, Entry entry, const Place& place) try {
    work(30 + (entry.size / 500));
    const bool is_favoured = scope_.may_leave_gaps && entry.size <= small_file_bytes;
    const uint64_t needed = store_.objects.added_bytes - added_before_ + on_disk(entry.size);
    if (needed - (is_favoured ? std::min(needed, room_for_small_files) : 0) > scope_.room)
      throw sys::Error("the store has no room", EFBIG);
    const sys::Fd file = sys::try_open_exact(name, O_RDONLY | O_NONBLOCK | O_NOCTTY, parent);
    if (!file) return errno == ENOENT ? Entry{} : left_out(entry, Gap::unreadable, place);
    const sys::Stat opened = sys::stat_of(file.get());
    if (!S_ISREG(opened.st_mode) || opened.st_size > entry.size + small_file_bytes)
      return left_out(entry, Gap::too_new, place);
    entry = entry_for(opened);
    const bool can_be_cached = is_settled(opened);
    Objects::Added added = store_.objects.add_file(file.get(), entry.size);
    if (scope_.kind == Scope::Kind::base && is_too_new(sys::stat_of(file.get())))
      return left_out(entry, Gap::too_new, place);
    entry.content = std::move(added.id);
    entry.size = added.size;
    if (!can_be_cached) entry.changed = 0;
    if (constexpr uint64_t step = uint64_t{16} << 20; store_.objects.added_bytes / step != noted_steps_) {
      noted_steps_ = store_.objects.added_bytes / step;
      store_.note_usage();
    }
    return entry;
  } catch (const sys::Error& error) {
    if (!scope_.may_leave_gaps || (error.code() != EFBIG && !is_full_disk(error.code()))) throw;
    return left_out(entry, Gap::too_large, place);
  }

  // Another root, hutch's own state, and for a base what no merge needs.
  [[nodiscard]] bool is_elsewhere(const Place& place) const {
    const auto is_other_root = [&](const Scope::Root& root) {
      return root.location == place.location && root.name != place.path;
    };
    return place.location == store_.state_directory.text() || std::ranges::any_of(scope_.roots, is_other_root) ||
           (scope_.kind == Scope::Kind::base && place.is_git_data && place.path.ends_with("/objects"));
  }

  Entry visit_directory(int parent, const std::string& name, Entry entry, Place place, const Entry& cached,
                        const Entry& first) {
    if (is_elsewhere(place) || is_disposable(place, true, first)) return left_out(entry, Gap::ignored, place);
    const sys::Fd directory = sys::try_open_exact(name, O_RDONLY | O_DIRECTORY, parent);
    if (!directory) return errno == ENOENT ? Entry{} : left_out(entry, Gap::unreadable, place);
    if (scope_.on_work) work(20 + (sys::stat_of(directory.get()).st_size / 100));
    std::optional<Listing> read_ahead = place.ahead != nullptr ? read_ahead_.claim(*place.ahead) : std::nullopt;
    Listing listing = read_ahead ? std::move(*read_ahead) : Listing{.names = sys::list_directory(".", directory.get())};
    std::vector<sys::DirectoryEntry>& names = listing.names;
    if (scope_.kind == Scope::Kind::base) entry.may_lack_names = is_too_new(sys::stat_of(directory.get()));
    if (scope_.kind == Scope::Kind::layers) entry.is_opaque = is_opaque(directory.get());

    std::optional<git::Disposables> own_rules;
    if (scope_.kind != Scope::Kind::layers && !place.is_git_data) {
      const bool is_top =
          place.path == "." || std::ranges::binary_search(names, ".git", {}, &sys::DirectoryEntry::name);
      place.is_ignored = !is_top && (place.is_ignored || place.rules->is_ignored(sys::Path(place.location), true));
      if (is_top) place.rules = &own_rules.emplace(files_, sys::Path(place.location));
    }
    // Objects are read after the refs, so that none of those names a missing one.
    if (place.is_git_data || is_git_data(place.path))
      std::ranges::stable_partition(names, [](const auto& one) { return one.name != "objects"; });

    const Tree before = cached.has_tree() ? cached_tree(cached.content) : Tree{};
    const bool is_first_cached = !before.empty() && first.has_tree() && first.content == cached.content;
    const Tree at_first = first.has_tree() && !is_first_cached ? store_.trees.read(first.content) : Tree{};
    const Tree tree = visit_names(directory.get(), listing, place, before, is_first_cached ? before : at_first);
    if (tree.empty() && scope_.kind != Scope::Kind::layers && plan::marks_absence(entry.mode)) return {};
    entry.content = !tree.empty() && tree == before ? cached.content : store_tree(tree);
    return entry;
  }

  // Only directories that an earlier checkpoint went into, and none of git's, whose order matters.
  std::vector<std::shared_ptr<ReadAhead::Job>> offer_ahead(int directory, const Listing& listing, const Place& place,
                                                           const Tree& before) {
    std::vector<std::shared_ptr<ReadAhead::Job>> jobs(listing.names.size());
    if (scope_.kind != Scope::Kind::project || place.is_git_data || is_git_data(place.path)) return jobs;
    std::shared_ptr<const sys::Fd> parent;
    for (size_t i = 0; i < jobs.size(); ++i) {
      const auto& [name, type] = listing.names[i];
      if (type != DT_DIR || name == ".git" || !entry_in(before, name).has_tree()) continue;
      if (!parent) parent = std::make_shared<sys::Fd>(sys::duplicate(directory));
      jobs[i] = read_ahead_.offer(parent, name);
    }
    return jobs;
  }

  Tree visit_names(int directory, Listing& listing, const Place& place, const Tree& before, const Tree& first) {
    auto& [names, statuses] = listing;
    const auto jobs = offer_ahead(directory, listing, place, before);
    Tree tree;
    tree.reserve(names.size());
    Place below = place;
    const size_t path_size = place.path == "." ? 0 : (below.path += '/').size();
    const size_t location_size = (below.location += '/').size();
    for (size_t i = 0; i < names.size(); ++i) {
      std::string& name = names[i].name;
      below.ahead = jobs[i].get();
      below.path.erase(path_size).append(name);
      below.location.erase(location_size).append(name);
      below.is_git_data = place.is_git_data || name == ".git";
      const Entry& cached = entry_in(before, name);
      const Entry& at_first = &first == &before ? cached : entry_in(first, name);
      // What has changed is looked at afresh.
      const std::optional<sys::Stat> status = statuses.empty() ? std::nullopt : statuses[i];
      Entry entry = status && is_cached(entry_for(*status), cached)
                        ? visit(directory, name, *status, below, cached, at_first)
                        : visit(directory, name, below, cached, at_first);
      entry.name = std::move(name);
      if (entry.mode != 0) tree.push_back(std::move(entry));
    }
    if (!std::ranges::is_sorted(tree, {}, &Entry::name)) std::ranges::sort(tree, {}, &Entry::name);
    return tree;
  }

  Store& store_;
  const Scope& scope_;
  sys::HostFiles files_;
  Snapshot result_;
  ReadAhead read_ahead_;
  int64_t tick_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  uint64_t added_before_ = store_.objects.added_bytes;
  uint64_t noted_steps_ = 0;
};

}  // namespace

bool is_opaque(int directory) {
  char value = 0;
  return ::fgetxattr(directory, opaque_attribute, &value, 1) == 1 && value == 'y';
}

std::vector<Scope::Root> Scope::roots_of(const std::string& project, const std::string& git_directory) {
  std::vector<Root> roots{{".", project}};
  if (!git_directory.empty()) roots.push_back({git_directory, git_directory});
  return roots;
}

Snapshot take_snapshot(Store& store, const Scope& scope) {
  const auto note_usage = [&] { with_spare_room(store.directory, [&] { store.note_usage(); }); };
  try {
    Snapshot snapshot = Walk(store, scope).run();
    note_usage();
    return snapshot;
  } catch (const sys::Error& error) {
    if (!is_full_disk(error.code())) note_usage();
    throw;
  }
}

}  // namespace hutch::history
