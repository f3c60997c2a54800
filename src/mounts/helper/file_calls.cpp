#include "mounts/helper/file_calls.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "sys/copy.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::mounts {
namespace {

using plan::Purpose;
using CallKind = sys::TrappedCall::Kind;

mode_t mode_at(const sys::Path& path) { return sys::try_lstat(path).value_or(sys::Stat{}).st_mode; }

std::string last_name_in(const std::string& path) {
  const size_t end = path.find_last_not_of('/') + 1;
  const size_t start = end == 0 ? 0 : path.rfind('/', end - 1) + 1;
  return path.substr(start, end - start);
}

bool is_on_writable_mount(const sys::Fd& file) {
  struct statvfs mount{};
  return ::fstatvfs(file.get(), &mount) == 0 && (mount.f_flag & ST_RDONLY) == 0;
}

struct statx mount_status(const sys::Fd& directory, const std::string& name) {
  struct statx status{};
  ::statx(directory.get(), name.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &status);
  return status;
}

bool is_mount_point(const sys::Fd& directory, const std::string& name) {
  return (mount_status(directory, name).stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

}  // namespace

FileCalls::FileCalls(sys::EventLoop& loop, const ipc::AnswerCalls& plan, const sys::CallTrap& trap,
                     const ipc::SpawnChannel& spawner, sys::Fd mount_namespace, sys::Fd copies)
    : loop_(loop),
      plan_(plan),
      trap_(trap),
      spawner_(spawner),
      copies_(std::move(copies)),
      workshop_(std::move(mount_namespace)) {
  for (const auto& step : plan.view.steps) {
    const bool is_in_repository =
        step.target.is_within(plan.project) || step.target.is_within(plan.git_common_directory);
    if (step.is_loose || (!is_in_repository && step.kind != plan::MountStep::Kind::copy)) continue;
    mounts_[step.target] = &step;
    if (step.target != plan.project) names_.insert(step.target.name());
    if (step.kind == plan::MountStep::Kind::copy && S_ISREG(step.mode))
      file_copies_[step.target] = sandbox::Scratch::name_of(step);
  }
  follow_copies();
  for (const auto& path : plan.git_help.hidden) {
    if (mounts_.at(path)->size == 0) start_reading(std::nullopt, path);
  }
}

// The supervisor marks a copy as absent, or fills it again, when the host or an earlier run has.
void FileCalls::follow_copies() {
  for (const auto& [path, name] : file_copies_) {
    const sys::Stat copy = sys::try_lstat(name, copies_.get()).value_or(sys::Stat{});
    const bool is_removed = plan::marks_absence(copy.st_mode) && copy.st_size == 0;
    if (!is_removed) stand_ins_.lift(path);
    if (is_removed && sys::try_lstat(path).value_or(sys::Stat{}).st_dev == copy.st_dev) stand_ins_.make_absent(path);
  }
  const sys::Paths absent = stand_ins_.absent();
  if (!absent.empty()) {
    timer_ = loop_.after(Milliseconds(100), [this] {
      try {
        follow_copies();
      } catch (const sys::Error&) {
        return;  // The next call tries again.
      }
    });
  }
  // Its folder still lists it, and `git add -A` would fail on it.
  const auto excludes = std::ranges::find(plan_.view.steps, plan_.git_help.excludes, &plan::MountStep::target);
  if (absent == std::exchange(excluded_, absent) || excludes == plan_.view.steps.end()) return;
  std::string text = excludes->content;
  for (const auto& path : absent) {
    if (path.is_within(plan_.project))
      text += sys::format("/{}\n", sys::escape_glob(sys::relative_path(path, plan_.project)));
  }
  if (const sys::Fd file = sys::try_open_exact(excludes->target, O_WRONLY | O_NONBLOCK);
      file && S_ISREG(sys::stat_of(file.get()).st_mode)) {
    sys::write_all(file.get(), text);
    sys::must("list ignored files", ::ftruncate, file.get(), text.size());
  }
}

std::optional<FileCalls::Place> FileCalls::locate(const sys::TrappedCall& call,
                                                  const sys::TrappedCall::Operand& operand) const {
  const std::string text = operand.path.substr(0, operand.path.find_last_not_of('/') + 1);
  const bool is_absolute = text.starts_with('/');
  const std::string start = is_absolute                     ? "root"
                            : operand.directory == AT_FDCWD ? "cwd"
                                                            : sys::format("fd/{}", operand.directory);
  const sys::Fd from = sys::try_open(workshop_.proc(), sys::format("{}/{}", call.pid, start), O_PATH | O_DIRECTORY);
  sys::Fd directory = sys::try_open(from.get(), sys::parent_path(text), O_PATH | O_DIRECTORY,
                                    RESOLVE_NO_MAGICLINKS | (is_absolute ? RESOLVE_IN_ROOT : 0));
  const std::string name = sys::base_name(text);
  const auto path = sys::read_link(sys::format("self/fd/{}", directory.get()), workshop_.proc());
  const auto ours = path && path->starts_with('/') ? sys::try_lstat(*path) : std::nullopt;
  if (!ours || sys::is_one_of(name, {"", ".", ".."}) || !trap_.is_waiting(call)) return std::nullopt;
  const sys::Stat theirs = sys::stat_of(directory.get());
  if (ours->st_dev != theirs.st_dev || ours->st_ino != theirs.st_ino) return std::nullopt;
  return Place{std::move(directory), name, sys::Path(*path) / name};
}

bool FileCalls::is_git(const sys::TrappedCall& call) const {
  return sys::try_read_file(sys::format("{}/comm", call.pid), 64, workshop_.proc()) == "git\n" &&
         trap_.is_waiting(call);
}

mode_t FileCalls::mode_for(const sys::TrappedCall& call) const {
  const std::string status =
      sys::try_read_file(sys::format("{}/status", call.pid), 65536, workshop_.proc()).value_or("");
  const size_t at = status.find("\nUmask:\t");
  return call.mode &
         ~(at == std::string::npos ? 022 : sys::parse_number<mode_t>(status.substr(at + 8, 4), 8).value_or(022));
}

// True if a file's private copy is in its place, and the caller may write it.
bool FileCalls::is_copy(const Place& place) const {
  if (!file_copies_.contains(place.path) || !is_on_writable_mount(place.directory)) return false;
  if (stand_ins_.is_absent(place.path)) return true;
  const sys::Fd file = sys::try_open_exact(place.name, O_PATH | O_NOFOLLOW, place.directory.get());
  return file && is_on_writable_mount(file) && sys::stat_of(file.get()).st_dev == sys::stat_of(copies_.get()).st_dev;
}

bool FileCalls::is_frozen_file(const Place& place) const {
  const plan::GitHelp& help = plan_.git_help;
  return std::ranges::count(help.hidden, place.path) + std::ranges::count(help.read_only, place.path) > 0 &&
         is_on_writable_mount(place.directory) &&
         (stand_ins_.is_absent(place.path) || S_ISREG(sys::try_lstat(place.path).value_or(sys::Stat{}).st_mode));
}

bool FileCalls::looks_empty(const sys::Path& directory) const {
  return std::ranges::all_of(sys::list_directory(directory), [&](const sys::DirectoryEntry& entry) {
    const sys::Path path = directory / entry.name;
    return mounts_.contains(path) &&
           (entry.type == DT_DIR ? mounts_.at(path)->purpose != Purpose::hide && looks_empty(path)
                                 : stand_ins_.is_absent(path));
  });
}

// A held folder that was removed stays in view, empty, so that no search of the project stumbles on it.
bool FileCalls::is_removed_folder(const sys::Path& path) const {
  const mode_t mode = sys::try_lstat(path).value_or(sys::Stat{}).st_mode;
  return mounts_.contains(path) && mounts_.at(path)->purpose == Purpose::hold && S_ISDIR(mode) &&
         plan::marks_absence(mode) && looks_empty(path);
}

sys::Fd FileCalls::reset_copy(const sys::Path& path, mode_t mode) {
  sys::Fd file = sys::open_exact(file_copies_.at(path), O_WRONLY | O_TRUNC, 0, copies_.get());
  sys::must("set a mode", ::fchmod, file.get(), mode);
  return file;
}

bool FileCalls::may_need(CallKind kind) const {
  return kind != CallKind::create || stand_ins_.has_any() || !plan_.git_help.read_only.empty();
}

bool FileCalls::is_near_mount(const sys::TrappedCall& call) {
  const std::string& path = call.first.path;
  const std::string name = last_name_in(path);
  if (call.kind == CallKind::read) return std::ranges::count(plan_.git_help.hidden, name, &sys::Path::name) > 0;
  if (call.kind == CallKind::rename) {
    // Git moves files into and out of held folders.
    const auto is_named = [&](const std::string& mount) {
      if (mount == ".git") return path.ends_with("/.git");
      return path.find(mount) != std::string::npos || call.second.path.find(mount) != std::string::npos;
    };
    return loose_.may_be_named(name) || loose_.may_be_named(last_name_in(call.second.path)) ||
           loose_.may_be_on_way(path + "/" + call.second.path) || std::ranges::any_of(names_, is_named);
  }
  const auto may_be_above = [&](const sys::Path& top) { return path.find(top.name()) != std::string::npos; };
  const bool removes = call.kind == CallKind::unlink || call.kind == CallKind::rmdir;
  return (removes && loose_.may_be_named(name)) || names_.contains(name) ||
         std::ranges::any_of(plan_.git_help.read_only, may_be_above);
}

// Most calls are far from any mount, and must go on at once.
void FileCalls::handle(const sys::TrappedCall& call) try {
  const bool is_near = is_near_mount(call);
  if (call.kind == CallKind::rename && draft_renames_.has_drafts()) prepare_rename(call);
  const auto place = is_near ? locate(call, call.first) : std::nullopt;
  if (!place || !carry_out(call, *place)) trap_.proceed(call);
} catch (const sys::Error& error) {
  trap_.finish(call, error.code() != 0 ? error.code() : EIO);
}

void FileCalls::prepare_rename(const sys::TrappedCall& call) const {
  const auto from = locate(call, call.first);
  const auto is_directory = [](const Place& place) {
    return S_ISDIR(sys::try_lstat(place.name, place.directory.get()).value_or(sys::Stat{}).st_mode);
  };
  const bool exchanges = (call.flags & RENAME_EXCHANGE) != 0;
  const auto to = from && (exchanges || is_directory(*from)) ? locate(call, call.second) : std::nullopt;
  if (!to || !is_on_writable_mount(from->directory) || (!exchanges && to->path.is_within(from->path)) ||
      mount_status(from->directory, "").stx_mnt_id != mount_status(to->directory, "").stx_mnt_id)
    return;
  draft_renames_.make_movable(from->directory, from->name, from->path);
  if (exchanges) draft_renames_.make_movable(to->directory, to->name, to->path);
}

bool FileCalls::carry_out(const sys::TrappedCall& call, const Place& place) {
  if (call.kind == CallKind::look || call.kind == CallKind::write) return false;
  if (call.kind == CallKind::read) return read_from_index(call, place);
  if (on_loose_copy(call, place)) {
    trap_.finish(call, 0);
    return true;
  }
  if (call.kind != CallKind::rename && in_read_only_folder(call, place)) return true;
  if (call.kind == CallKind::create) return create(call, place);
  const bool is_done = call.kind == CallKind::rename  ? rename(call, place)
                       : call.kind == CallKind::rmdir ? remove_folder(place)
                       : call.kind == CallKind::mkdir ? make_folder(call, place)
                                                      : call.kind == CallKind::unlink && mounts_.contains(place.path) &&
                                                            is_git(call) && remove_file(place);
  if (!is_done) return false;
  follow_copies();
  trap_.finish(call, 0);
  return true;
}

void FileCalls::remove_loose_copy(const sys::Path& path, bool is_directory) const {
  if (is_directory != S_ISDIR(mode_at(path))) sys::fail("remove a file", is_directory ? ENOTDIR : EISDIR);
  if (is_directory && !sys::list_directory(path).empty()) sys::fail("remove a folder", ENOTEMPTY);
  loose_.remove(path);
}

bool FileCalls::on_loose_copy(const sys::TrappedCall& call, const Place& place) {
  if (!is_on_writable_mount(place.directory)) return false;
  if (call.kind == CallKind::rename) return rename_loose_copy(call, place);
  if ((call.kind != CallKind::unlink && call.kind != CallKind::rmdir) || !loose_.is_at(place.path)) return false;
  remove_loose_copy(place.path, call.kind == CallKind::rmdir);
  return true;
}

// From one, or over one.
bool FileCalls::rename_loose_copy(const sys::TrappedCall& call, const Place& from) {
  const auto to = locate(call, call.second);
  if (!to || to->path == from.path || !is_on_writable_mount(to->directory)) return false;
  const bool is_loose = loose_.is_at(from.path);
  const bool replaces_loose = call.flags == 0 && loose_.is_at(to->path);
  if (!is_loose && !replaces_loose) return false;
  if (call.flags == RENAME_NOREPLACE && mode_at(to->path) != 0) sys::fail("move a file", EEXIST);
  // `mv` then copies it.
  if (S_ISDIR(mode_at(from.path)) || call.flags != 0) sys::fail("move a file", EXDEV);
  // No other cover may be taken along that way.
  if ((!is_loose && is_mount_point(from.directory, from.name)) ||
      (!replaces_loose && is_mount_point(to->directory, to->name)))
    sys::fail("move a file", EBUSY);
  if (replaces_loose && S_ISREG(mode_at(from.path)) && S_ISREG(mode_at(to->path))) {
    replace_content(from, sys::open_exact(to->path, O_WRONLY | O_NONBLOCK));
  } else {
    if (replaces_loose) remove_loose_copy(to->path, false);
    if (::unlinkat(to->directory.get(), to->name.c_str(), 0) == -1 && errno != ENOENT) sys::fail("move a file");
    sys::copy_tree(from.directory.get(), from.name, to->directory.get(), to->name);
  }
  if (is_loose) remove_loose_copy(from.path, false);
  return is_loose || sys::must("move a file", ::unlinkat, from.directory.get(), from.name.c_str(), 0) == 0;
}

// Not truncated first: git would read a config that is empty for a moment.
void FileCalls::replace_content(const Place& from, const sys::Fd& copy) {
  const sys::Fd content = sys::open_exact(from.name, O_RDONLY | O_NONBLOCK, 0, from.directory.get());
  const sys::Stat source = sys::stat_of(content.get());
  // This process may read more than the caller.
  if (!S_ISREG(source.st_mode) || (source.st_mode & S_IRUSR) == 0) sys::fail("move a file", EXDEV);
  sys::copy_content(content.get(), copy.get(), from.name);
  sys::must("move a file", ::ftruncate, copy.get(), ::lseek(copy.get(), 0, SEEK_CUR));
  sys::must("move a file", ::fchmod, copy.get(), source.st_mode & 0777);
}

bool FileCalls::in_read_only_folder(const sys::TrappedCall& call, const Place& place) {
  const auto& tops = plan_.git_help.read_only;
  const auto top = std::ranges::find_if(tops, [&](const sys::Path& one) { return place.path.parent().is_within(one); });
  if (top == tops.end() || !is_git(call) || (call.kind == CallKind::create && (call.flags & O_EXCL) == 0)) return false;
  // A layer would show what the mounts in there cover.
  if (std::ranges::any_of(mounts_,
                          [&](const auto& mount) { return mount.first != *top && mount.first.is_within(*top); }))
    return false;
  const sys::Fd parent = sys::open_exact(sys::relative_path(place.path.parent(), *top), O_PATH | O_DIRECTORY, 0,
                                         stand_ins_.open_layer(*top));
  if (call.kind == CallKind::create) {
    trap_.finish_with(call, sys::open_exact(place.name, O_WRONLY | O_CREAT | O_EXCL, mode_for(call), parent.get()));
    return true;
  }
  const int result = call.kind == CallKind::mkdir ? ::mkdirat(parent.get(), place.name.c_str(), mode_for(call))
                                                  : ::unlinkat(parent.get(), place.name.c_str(),
                                                               call.kind == CallKind::rmdir ? AT_REMOVEDIR : 0);
  trap_.finish(call, result == 0 ? 0 : errno);
  return true;
}

bool FileCalls::remove_file(const Place& place) {
  if (stand_ins_.is_absent(place.path)) sys::fail("remove a file", ENOENT);
  if (is_copy(place) && mounts_.at(place.path)->purpose == Purpose::hold) {
    stand_ins_.make_absent(place.path);
    reset_copy(place.path, plan::absent_mode);
    return true;
  }
  if (is_frozen_file(place)) {
    stand_ins_.make_absent(place.path);
    return true;
  }
  // It goes with its folder, which git removes next.
  return is_on_writable_mount(place.directory) &&
         std::ranges::count(plan_.git_help.removable, place.path.parent(), &plan::GitHelp::Removable::directory) > 0;
}

bool FileCalls::remove_folder(const Place& place) {
  if (!mounts_.contains(place.path) || !is_on_writable_mount(place.directory) ||
      !is_mount_point(place.directory, place.name))
    return false;
  const auto& all = plan_.git_help.removable;
  const auto removable = std::ranges::find(all, place.path, &plan::GitHelp::Removable::directory);
  if (removable != all.end()) {
    Strings files;
    for (const auto& entry : sys::list_directory(place.path)) files.push_back(entry.name);
    const auto is_protected = [&](const std::string& name) { return mounts_.contains(place.path / name); };
    if (!std::ranges::all_of(files, is_protected)) sys::fail("remove a folder", ENOTEMPTY);
    if (!removable->once_gone.empty() && sys::try_lstat(removable->once_gone)) return false;
    stand_ins_.remove_directory(place.path, files);
    return true;
  }
  // An empty folder is nothing to git, so it may as well stay.
  if (mounts_.at(place.path)->purpose == Purpose::hide) return false;
  if (!looks_empty(place.path)) sys::fail("remove a folder", ENOTEMPTY);
  set_copy_mode(place.path, plan::absent_mode);
  return true;
}

bool FileCalls::make_folder(const sys::TrappedCall& call, const Place& place) {
  if (mounts_.contains(place.path) && mounts_.at(place.path)->deferred && is_on_writable_mount(place.directory) &&
      !sys::try_lstat(place.path)) {
    stand_ins_.open_through(place.path, mode_for(call));
    return true;
  }
  if (!is_removed_folder(place.path)) return false;
  set_copy_mode(place.path, mode_for(call));
  return true;
}

// By descriptor: the host may have replaced the folder just now, and then this is the host's own.
void FileCalls::set_copy_mode(const sys::Path& folder, mode_t mode) const {
  const sys::Fd copy = sys::try_open_exact(folder, O_RDONLY | O_DIRECTORY);
  if (copy && copies_ && sys::stat_of(copy.get()).st_dev == sys::stat_of(copies_.get()).st_dev)
    ::fchmod(copy.get(), mode);
}

bool FileCalls::create(const sys::TrappedCall& call, const Place& place) {
  if (!stand_ins_.is_absent(place.path)) return false;
  sys::Fd file;
  if (is_copy(place)) {
    file = reset_copy(place.path, mode_for(call));
  } else if (is_frozen_file(place) && is_git(call)) {
    const bool is_hidden = mounts_.at(place.path)->purpose == Purpose::hide;
    file = stand_ins_.replace(place.path, mode_for(call) & (is_hidden ? S_IXUSR : 0777), 0);
  } else {
    return false;
  }
  follow_copies();
  ::fcntl(file.get(), F_SETFL, call.flags & O_APPEND);
  trap_.finish_with(call, file);
  return true;
}

// As `mv` does between file systems.
bool FileCalls::rename(const sys::TrappedCall& call, const Place& from) {
  constexpr off_t most_bytes = 64 * sys::mebibyte;
  const auto to = call.flags == 0 ? locate(call, call.second) : std::nullopt;
  if (!to || to->path == from.path || !is_on_writable_mount(from.directory) || !is_on_writable_mount(to->directory))
    return false;
  const bool from_copy = is_copy(from) && mounts_.at(from.path)->purpose == Purpose::hold;
  const bool to_copy = is_copy(*to);
  const bool crosses =
      from_copy || mount_status(from.directory, "").stx_mnt_id != mount_status(to->directory, "").stx_mnt_id;
  if (!to_copy && !(crosses && is_git(call))) return false;
  if (is_removed_folder(to->path.parent())) sys::fail("move a file", ENOENT);
  // This process may read more than the caller, so it takes only what the caller owns and may read.
  const sys::Stat source = sys::try_lstat(from.name, from.directory.get()).value_or(sys::Stat{});
  if (!(S_ISREG(source.st_mode) || (S_ISLNK(source.st_mode) && !to_copy)) || (source.st_mode & S_IRUSR) == 0 ||
      source.st_size > most_bytes || (!from_copy && is_mount_point(from.directory, from.name)))
    return false;
  if (to_copy) {
    replace_content(from, sys::open_exact(file_copies_.at(to->path), O_WRONLY, 0, copies_.get()));
  } else {
    if (::unlinkat(to->directory.get(), to->name.c_str(), 0) == -1 && errno != ENOENT) sys::fail("move a file");
    sys::copy_tree(from.directory.get(), from.name, to->directory.get(), to->name);
  }
  return from_copy ? remove_file(from)
                   : sys::must("move a file", ::unlinkat, from.directory.get(), from.name.c_str(), 0) == 0;
}

// The command could get the same bytes by running the same git.
bool FileCalls::read_from_index(const sys::TrappedCall& call, const Place& place) {
  constexpr size_t most_waiting = 16;
  if (std::ranges::count(plan_.git_help.hidden, place.path) == 0 || readings_.size() == most_waiting ||
      stand_ins_.is_absent(place.path) || !is_git(call))
    return false;
  start_reading(call, place.path);
  return true;
}

void FileCalls::start_reading(const std::optional<sys::TrappedCall>& call, const sys::Path& path) {
  sys::Fd content(sys::must("create a memory file", ::memfd_create, "tracked", MFD_CLOEXEC));
  const ipc::Spawn request{
      .arguments = {"git", "cat-file", "--filters", ":0:" + sys::relative_path(path, plan_.project)},
      .directory = plan_.project};
  ipc::Session session(spawner_, request, {null_.get(), content.get(), null_.get()});
  const auto reading = readings_.insert(readings_.end(), {call, path, std::move(content), std::move(session)});
  reading->watch = loop_.on(reading->session.fd(), [this, reading] {
    reading->session.advance();
    if (!reading->session.finished()) return;
    finish_reading(*reading);
    readings_.erase(reading);
  });
}

void FileCalls::finish_reading(const Reading& reading) try {
  if (reading.session.wait_status != 0) sys::fail("read the index", EACCES);
  const off_t size = sys::must("measure a file", ::lseek, reading.content.get(), 0, SEEK_END);
  const sys::Stat shown = sys::try_lstat(reading.path).value_or(sys::Stat{});
  if (shown.st_size != size) {
    // Git would read as many bytes as it was told of, and store those. Its next try has the right size.
    stand_ins_.replace(reading.path, shown.st_mode & S_IXUSR, size);
    sys::fail("read the index", EAGAIN);
  }
  sys::must("rewind a file", ::lseek, reading.content.get(), 0, SEEK_SET);
  if (reading.call) trap_.finish_with(*reading.call, reading.content);
} catch (const sys::Error& error) {
  if (reading.call) trap_.finish(*reading.call, error.code());
}

}  // namespace hutch::mounts
