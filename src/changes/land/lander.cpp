#include "changes/land/lander.h"

#include <sys/file.h>
#include <sys/xattr.h>

#include <ranges>

#include "changes/land/journal.h"
#include "changes/sources/overlay.h"
#include "plan/names.h"
#include "sys/copy.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr size_t most_single_syncs = 200;  // Beyond this, one sync of the file system is faster.
constexpr const char* saved_meanwhile = "changed just now, so left; try again";
constexpr const char* in_the_way = "a file that was left is in the way of";

class Lander {
 public:
  Lander(ContentStore& store, const Scope& scope, const Landing& landing, std::string temporary)
      : store_(store),
        scope_(scope),
        landing_(landing),
        temporary_(std::move(temporary)),
        syncs_each_(landing.files.size() + landing.objects.size() + landing.git_state.size() <= most_single_syncs) {}

  // As git does, but with links, which say whose they are. Returns why not, if it can't.
  std::string lock_git() {
    for (const auto& step : landing_.git_state) {
      const std::string place = scope_.host_of(step.path);
      if (!is_locked_by_git(step)) continue;
      const sys::Fd parent = sys::try_open_exact(sys::parent_path(place), O_PATH | O_DIRECTORY);
      const std::string lock = sys::base_name(place) + ".lock";
      for (int tries = 1; parent && ::symlinkat(temporary_.c_str(), parent.get(), lock.c_str()) != 0 && errno == EEXIST;
           ++tries) {
        if (tries == 100) return sys::format("git is at work there; if it isn't, remove {}.lock", step.path);
        ::usleep(10'000);
      }
      const Entry now = Entry::at(place);
      if (!is_as_expected(now, step) && !are_equal(now, step.before) && !are_equal(now, step.after))
        return "git was used there just now; try again";
    }
    return "";
  }

  void unlock_git() const {
    for (const auto& step : landing_.git_state) {
      const std::string lock = scope_.host_of(step.path) + ".lock";
      if (is_locked_by_git(step) && sys::read_link(lock) == temporary_) {
        ::unlinkat(sys::try_open_exact(sys::parent_path(lock), O_PATH | O_DIRECTORY).get(),
                   sys::base_name(lock).c_str(), 0);
      }
    }
  }

  // One may be the host's own file, which was on its way to being kept.
  void clear_temporaries() {
    std::set<std::string> seen;
    for (const ChangeSet* steps : {&landing_.objects, &landing_.files, &landing_.git_state}) {
      for (const auto& step : *steps) {
        const sys::Fd parent = sys::try_open_exact(sys::parent_path(scope_.host_of(step.path)), O_PATH | O_DIRECTORY);
        const auto status = parent ? sys::try_lstat(temporary_, parent.get()) : std::nullopt;
        if (status && step.before.exists() &&
            Entry::of(*status, parent.get(), temporary_, "").is_untouched_since(step.before) &&
            !step.before.is_directory())
          keep(parent.get(), step.path);
        if (status) seen.insert(sys::parent_path(step.path));
      }
    }
    for (const auto& folder : seen) {
      const sys::Fd parent = sys::open_exact(scope_.host_of(folder), O_PATH | O_DIRECTORY);
      if (sys::try_lstat(temporary_, parent.get())) keep(parent.get(), folder + "/" + temporary_);
    }
  }

  Landed run(bool with_git_state) {
    carry_out(landing_.objects);
    const bool has_all_objects = result_.left.empty();
    carry_out(landing_.files);
    // A power failure must not leave a ref without its objects.
    if (!landing_.objects.empty()) sync();
    if (with_git_state && has_all_objects) carry_out(landing_.git_state);
    sync();
    return std::move(result_);
  }

 private:
  static bool is_locked_by_git(const Change& step) {
    return step.involves_a_file() && step.path.find("/logs/") == std::string::npos &&
           (step.path.find("/refs/") != std::string::npos ||
            sys::is_one_of(sys::base_name(step.path), {"HEAD", "index", "packed-refs", "tables.list"}));
  }

  static bool clears_the_way(const Change& step) {
    return step.before.exists() && (!step.after.exists() || step.before.is_directory() != step.after.is_directory());
  }

  // A second try finds some of the way cleared.
  static bool is_as_expected(const Entry& now, const Change& step) {
    return now.is_untouched_since(step.before) || (!now.exists() && clears_the_way(step));
  }

  // `git status` rewrites an index at any time.
  [[nodiscard]] bool are_equal(const Entry& now, const Entry& other) const {
    // What the host had there was not copied, so its bytes are gone.
    if (!other.file.empty() && other.file == now.file) return now.is_untouched_since(other);
    return are_equivalent(store_, scope_, now.file.ends_with("/index") ? scope_.path_of(now.file) : "", now, other);
  }

  void carry_out(const ChangeSet& steps) {
    for (const auto& step : std::views::reverse(steps)) {
      if (clears_the_way(step)) attempt(step, [&] { remove(step); });
    }
    for (const auto& step : steps) {
      if (step.after.exists() && step.after != step.before && !result_.left_paths.contains(step.path))
        attempt(step, [&] { put(step); });
    }
  }

  void attempt(const Change& step, const std::function<void()>& work) try { work(); } catch (const sys::Error& error) {
    if (is_full_disk(error.code()) || error.code() == EIO || error.code() == ENOMEM) throw;
    const bool is_blocked = error.code() == ENOTDIR || error.code() == ELOOP;
    leave(step, is_blocked          ? in_the_way
                : error.code() != 0 ? "not changed, since " + sys::describe_errno(error.code())
                                    : error.what());
  }

  void leave(const Change& step, const std::string& reason) {
    result_.left[reason].push_back(step.path);
    result_.left_paths.insert(step.path);
  }

  // Makes what is missing of the way.
  static sys::Fd open_folder(const std::string& place) {
    sys::Fd folder = sys::try_open_exact(place, O_PATH | O_DIRECTORY);
    if (folder) return folder;
    if (errno != ENOENT) sys::fail("open " + place);
    if (::mkdirat(open_folder(sys::parent_path(place)).get(), sys::base_name(place).c_str(), 0777) != 0 &&
        errno != EEXIST)
      sys::fail("create " + place);
    return sys::open_exact(place, O_PATH | O_DIRECTORY);
  }

  // A file that a folder has replaced may have been kept under that folder's name.
  const std::string& kept_folder_for(const std::string& folder) {
    if (folder == kept_folder_.first) return kept_folder_.second;
    std::string place = landing_.kept;
    for (const auto& part : sys::split(folder, '/')) {
      place += "/" + part;
      while (!S_ISDIR(sys::try_lstat(place).value_or(sys::Stat{.st_mode = S_IFDIR}).st_mode)) place += "~";
    }
    place = sys::normal_path(place);
    sys::make_directories(place);
    kept_folder_ = {folder, *touched_.insert(std::move(place)).first};
    return kept_folder_.second;
  }

  // The file itself is moved, so that even a program that has it open and writes on loses nothing.
  void keep(int parent, const std::string& path) {
    const bool is_in_git =
        path.starts_with('/') && !scope_.git_directory.empty() && sys::is_within(path, scope_.git_directory);
    const std::string name = is_in_git ? ".git/" + sys::relative_path(path, scope_.git_directory) : path;
    with_spare_room(store_.directory, [&] {
      std::string place = kept_folder_for(sys::parent_path(name)) + "/" + sys::base_name(name);
      while (sys::try_lstat(place)) place += "~";
      sys::move_tree(parent, temporary_, AT_FDCWD, place);
    });
    result_.has_kept = true;
  }

  [[nodiscard]] bool has_expected_temporary(int parent, const Entry& expected) const {
    const auto status = sys::try_lstat(temporary_, parent);
    return status && Entry::of(*status, parent, temporary_, "").is_untouched_since(expected);
  }

  void remove(const Change& step) {
    const std::string place = scope_.host_of(step.path);
    const std::string name = sys::base_name(place);
    const Entry now = Entry::at(place);
    if (!now.exists() || (step.after.exists() && store_.are_same(now, step.after))) return;
    if (!now.is_untouched_since(step.before) && !are_equal(now, step.before)) {
      leave(step, saved_meanwhile);
      return;
    }
    const sys::Fd parent = sys::open_exact(*touched_.insert(sys::parent_path(place)).first, O_PATH | O_DIRECTORY);
    // A folder that no snapshot has looked into goes whole. Any other goes only once it is empty.
    if (now.is_directory() && step.before.gap == Gap::none) {
      if (::unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) == 0) return;
      if (errno != ENOTEMPTY && errno != EEXIST) sys::fail("remove " + step.path);
      if (step.after.exists()) leave(step, in_the_way);
      return;
    }
    if (const int error = sys::rename_to_free_name(parent.get(), name, parent.get(), temporary_))
      sys::fail("remove " + step.path, error);
    if (!has_expected_temporary(parent.get(), now) &&
        sys::rename_to_free_name(parent.get(), temporary_, parent.get(), name) == 0) {
      leave(step, saved_meanwhile);
      return;
    }
    keep(parent.get(), step.path);
  }

  void put(const Change& step) {
    const std::string place = scope_.host_of(step.path);
    const std::string name = sys::base_name(place);
    const sys::Fd parent = open_folder(*touched_.insert(sys::parent_path(place)).first);
    const Entry now = Entry::at(place);
    if (step.after.is_directory()) {
      if (::mkdirat(parent.get(), name.c_str(), step.after.mode & 07777) != 0 && errno != EEXIST)
        sys::fail("create " + step.path);
      sys::must("set the mode of " + step.path, ::fchmod,
                sys::open_exact(name, O_RDONLY | O_DIRECTORY, 0, parent.get()).get(), step.after.mode & 07777);
      return;
    }
    if (!is_as_expected(now, step) && !are_equal(now, step.before)) {
      if (!store_.are_same(now, step.after)) leave(step, saved_meanwhile);
      return;
    }
    // It may be an empty mount point, or an empty folder of refs.
    const bool is_taken =
        sys::try_lstat(name, parent.get()) && ::unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) != 0;
    if (is_taken && now.is_directory()) sys::fail("replace " + step.path, ENOTDIR);
    write_temporary(parent.get(), step);
    // By an exchange, so that a save at this very moment is seen, and a program that has the old file open loses
    // nothing.
    if (is_taken && sys::exchange(parent.get(), temporary_, name)) {
      if (!now.exists() || has_expected_temporary(parent.get(), now)) {
        keep(parent.get(), step.path);
        return;
      }
      // It was saved at that very moment, and may have been again.
      const Entry landed = Entry::at(place);
      sys::exchange(parent.get(), temporary_, name);
      has_expected_temporary(parent.get(), landed) &&
              store_.are_same(Entry::at(sys::parent_path(place) + "/" + temporary_), step.after)
          ? static_cast<void>(::unlinkat(parent.get(), temporary_.c_str(), 0))
          : keep(parent.get(), step.path);
      leave(step, saved_meanwhile);
    } else if (const int error = sys::rename_to_free_name(parent.get(), temporary_, parent.get(), name)) {
      ::unlinkat(parent.get(), temporary_.c_str(), 0);
      error == EEXIST ? leave(step, saved_meanwhile) : sys::fail("write " + step.path, error);
    }
  }

  // It gets no old time, which would make build tools take their outputs for current.
  void write_temporary(int parent, const Change& step) {
    const std::string action = "write " + step.path;
    const Entry& entry = step.after;
    if (S_ISLNK(entry.mode)) sys::must(action, ::symlinkat, entry.content.c_str(), parent, temporary_.c_str());
    if (S_ISFIFO(entry.mode)) sys::must(action, ::mkfifoat, parent, temporary_.c_str(), entry.mode & 0777);
    const auto link = [&] {
      return ::linkat(AT_FDCWD, store_.place_of(entry).c_str(), parent, temporary_.c_str(), 0) == 0;
    };
    if (!entry.is_regular() || (entry.gap == Gap::linked && link())) return;
    const sys::Fd source = store_.open(entry);
    if (!source) sys::fail(action, ENOENT);
    try {
      with_spare_room(entry.size < 32768 ? store_.directory : "", [&] {
        ::unlinkat(parent, temporary_.c_str(), 0);
        const sys::Fd copy = sys::open_exact(temporary_, O_WRONLY | O_CREAT | O_EXCL, 0600, parent);
        sys::copy_bytes(source.get(), copy.get(), entry.size, action);
        sys::must(action, ::fchmod, copy.get(), entry.mode & 07777);
        if (syncs_each_) sys::must(action, ::fsync, copy.get());
      });
    } catch (const sys::Error& error) {
      ::unlinkat(parent, temporary_.c_str(), 0);
      // The draft may have filled the disk that the project is on.
      const sys::Stat status = sys::stat_of(source.get());
      if (!is_full_disk(error.code()) || !landing_.may_take_files || entry.file.empty() || status.st_nlink != 1 ||
          status.st_uid != ::geteuid() || !link())
        throw;
      ::fremovexattr(source.get(), "user.overlay.origin");
    }
  }

  void sync() {
    std::set<dev_t> synced;
    for (const auto& path : std::exchange(touched_, {})) {
      const sys::Fd folder = sys::try_open_exact(path, O_RDONLY | O_DIRECTORY);
      if (folder && (syncs_each_ || synced.insert(sys::stat_of(folder.get()).st_dev).second))
        sys::must("save " + path, syncs_each_ ? ::fsync : ::syncfs, folder.get());
    }
  }

  ContentStore& store_;
  const Scope& scope_;
  const Landing& landing_;
  std::string temporary_;
  bool syncs_each_;
  std::set<std::string> touched_;
  std::pair<std::string, std::string> kept_folder_;  // The last, and its place.
  Landed result_;
};

// `finish` gets a lander that has cleared up after the last one.
void resume_landing(ContentStore& store, const std::function<bool(const Journal&, Lander&)>& finish) {
  const std::optional<Journal> journal = read_journal(store);
  if (!journal) return;
  Scope scope;
  scope.project = store.project;
  scope.git_directory = journal->git_directory;
  Lander lander(store, scope, journal->landing, journal->temporary);
  lander.unlock_git();
  lander.clear_temporaries();
  bool is_over = false;
  try {
    is_over = finish(*journal, lander);
  } catch (const sys::Error&) {
    lander.unlock_git();
    throw;
  }
  lander.unlock_git();
  if (is_over) sys::remove_tree(store.journal());
}

sys::Fd lock_turn(const ContentStore& store) { return sys::lock_directory(store.objects.directory()); }

}  // namespace

sys::Fd take_turn(ContentStore& store) {
  sys::Fd turn = lock_turn(store);
  resume_landing(store, [](const Journal&, Lander& lander) {
    lander.run(lander.lock_git().empty());
    return true;
  });
  return turn;
}

void abandon_landing(ContentStore& store, const std::string& folder) {
  const sys::Fd turn = lock_turn(store);
  resume_landing(store, [&](const Journal& journal, Lander&) { return sys::is_within(journal.landing.kept, folder); });
}

Landed land(ContentStore& store, const Scope& scope, const Landing& landing) {
  const std::string temporary = "." + plan::generate_name("hutch-landing");
  with_spare_room(store.directory, [&] { note_landed_hazards(store, scope, landing); });
  write_journal(store, scope.git_directory, temporary, landing);
  Lander lander(store, scope, landing, temporary);
  std::string obstacle;
  Landed landed;
  try {
    obstacle = lander.lock_git();
    if (obstacle.empty()) landed = lander.run(true);
  } catch (const sys::Error&) {
    lander.unlock_git();
    throw;
  }
  lander.unlock_git();
  sys::remove_tree(store.journal());
  if (!obstacle.empty()) throw sys::Error("nothing was changed, since " + obstacle);
  return landed;
}

}  // namespace hutch::changes
