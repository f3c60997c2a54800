#include "changes/watch/held_files.h"

#include <algorithm>
#include <thread>

#include "sandbox/mount_sources.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

using Edit = HeldDraft::Edit;

template <class Listing>
const sys::Stat* file_in(const Listing& listing, const sys::Path& path) {
  const auto found = listing.find(path);
  return found == listing.end() || S_ISDIR(found->second.st_mode) ? nullptr : &found->second;
}

bool is_untouched(const sys::Stat* now, const sys::Stat* before) {
  if (now == nullptr || before == nullptr) return now == before;
  return sys::is_same_version(*now, *before) && sys::nanoseconds(now->st_mtim) == sys::nanoseconds(before->st_mtim);
}

// Git never runs these, and a new repository has over a dozen.
bool is_sample_hook(const sys::Path& path) {
  return path.text().ends_with(".sample") && path.parent().name() == "hooks";
}

// A held file's copy is mounted, so it must stay the same inode.
void overwrite_copy(int directory, const std::string& name, const std::string& source) {
  const sys::Fd from = source.empty() ? sys::Fd() : sys::open_exact(source, O_RDONLY | O_NONBLOCK);
  const sys::Stat status = from ? sys::stat_of(from.get()) : sys::Stat{};
  sys::attempt(::fchmodat, directory, name.c_str(), 0600, 0);
  const sys::Fd copy = sys::open_exact(name, O_WRONLY, 0, directory);
  if (from) sys::copy_content(from.get(), copy.get(), source);
  sys::must("copy " + source, ::ftruncate, copy.get(), ::lseek(copy.get(), 0, SEEK_CUR));
  ::fchmod(copy.get(), from ? status.st_mode & 0777 : plan::absent_mode);
  ::futimens(copy.get(), std::array{status.st_atim, status.st_mtim}.data());
}

void unlock(int parent, const std::string& name, const sys::Stat& status) {
  const mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
  if ((status.st_mode & needed) != needed)
    sys::attempt(::fchmodat, parent, name.c_str(), (status.st_mode & 0777) | needed, 0);
}

}  // namespace

struct HeldFiles::Walk {
  bool of_host;
  Listing found;
  uint64_t bytes = 0;
};

HeldFiles::HeldFiles(const ipc::WatchRun& run, const KnownView& view, HeldDraft& draft, Rounds& rounds, int copies)
    : view_(view), copies_(copies), draft_(draft), rounds_(rounds) {
  for (const auto& step : run.steps) {
    if (top_of(step.target) != nullptr) (step.deferred ? deferred_ : mounted_).insert(step.target);
    if (step.purpose == plan::Purpose::hold) {
      tops_[step.target] = {step.target,  sandbox::Scratch::name_of(step), S_ISDIR(step.mode), copies, step.slot,
                            step.is_loose};
    }
  }
}

void HeldFiles::fill() {
  if (copies_ < 0) return;
  host_ = list(true);
  for (const auto& [path, status] : host_) S_ISDIR(status.st_mode) ? put_directory(path) : put(path, path);
  for (const auto& [path, top] : tops_) {
    if (!top.is_directory && !host_.contains(path)) put(path, "");
  }
  take_up_waiting();
  is_filled_ = true;
}

void HeldFiles::take_up_waiting() {
  for (const auto& waiting : draft_.find_waiting()) {
    if (top_of(waiting.path) == nullptr) continue;
    put(waiting.path, waiting.is_removal ? "" : waiting.file);
    if (waiting.is_removal) drop_if_empty(waiting.path.parent());
    draft_.continue_from(waiting);
  }
}

std::vector<HeldFiles::Top> HeldFiles::tops() const {
  std::vector<Top> found;
  for (const auto& [path, top] : tops_) {
    if (copies_ >= 0) found.push_back(top);
  }
  return found;
}

bool HeldFiles::is_removed(const Top& top) const {
  return sys::try_lstat(plan::removal_mark_of(top.copy), copies_).has_value();
}

bool HeldFiles::has_top_below(const sys::Path& folder) const {
  const auto next = tops_.lower_bound(folder / "\x01");
  return next != tops_.end() && next->first.is_within(folder);
}

bool HeldFiles::has_files_in_copy(const sys::Path& top) const {
  return std::ranges::any_of(
      copy_, [&](const auto& entry) { return !S_ISDIR(entry.second.st_mode) && entry.first.is_within(top); });
}

void HeldFiles::add(const Top& top) {
  Walk host{.of_host = true};
  list_host(host, tops_[top.path] = top);
  host_.merge(host.found);
  // With nothing in it, this may be the mount point of another run, which has caught it first.
  Walk copy{.of_host = false};
  walk(copy, top.folder, top.copy, top.path);
  if (std::ranges::all_of(copy.found, [](const auto& entry) { return S_ISDIR(entry.second.st_mode); })) {
    // Neither can tell whose it is, so both keep it.
    for (const auto& waiting : draft_.find_waiting()) {
      if (waiting.is_removal || top_above(waiting.path) != top.path) continue;
      put(waiting.path, waiting.file);
      copy_.erase(waiting.path);
    }
  }
}

void HeldFiles::forget_within(const sys::Path& top) {
  std::vector<Edit> edits;
  for (const Listing* listing : {&host_, &copy_}) {
    for (const auto& [path, status] : *listing) {
      if (top_above(path) == top) edits.push_back({Edit::Kind::forget, path});
    }
  }
  draft_.save(edits);
  for (const auto& edit : edits) {
    host_.erase(edit.path);
    copy_.erase(edit.path);
  }
}

void HeldFiles::move(const sys::Path& from, const sys::Path& to) {
  Top top = tops_.at(from);
  forget_within(from);
  tops_.erase(from);
  top.path = to;
  add(top);
}

void HeldFiles::drop(const sys::Path& path) {
  const Top top = tops_.at(path);
  // If the host has removed it, the command's changes still wait.
  if (is_removed(top)) forget_within(path);
  for (Listing* listing : {&host_, &copy_})
    std::erase_if(*listing, [&](const auto& entry) { return top_above(entry.first) == path; });
  tops_.erase(path);
  sys::remove_tree(top.copy, top.folder);
}

const HeldFiles::Top* HeldFiles::top_of(const sys::Path& path) const {
  for (sys::Path at = path; !at.is_root(); at = at.parent()) {
    if (const auto top = tops_.find(at); top != tops_.end()) return &top->second;
    if (mounted_.contains(at) || (at != path && deferred_.contains(at) && sys::try_lstat(at))) break;
  }
  return nullptr;
}

std::string HeldFiles::copy_of(const sys::Path& path) const {
  const Top& top = *top_of(path);
  return top.copy + path.text().substr(top.path.text().size());
}

sys::Fd HeldFiles::open_parent_of_copy(const sys::Path& path) const {
  return sys::try_open_exact(sys::parent_path(copy_of(path)), O_PATH | O_DIRECTORY, top_of(path)->folder);
}

void HeldFiles::walk(Walk& state, int parent, const std::string& name, const sys::Path& top) {
  const auto visit = [&](const sys::Found& found) {
    const sys::Path path(found.path);
    const mode_t mode = found.status.st_mode;
    const bool is_absent = path == top && S_ISREG(mode) && plan::marks_absence(mode) && found.status.st_size == 0;
    const bool is_apart =
        (path != top && mounted_.contains(path)) ||
        (state.of_host && (deferred_.contains(path) || view_.is_concealed(found.parent, found.name, found.status)));
    if (is_absent || is_apart || !(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode)) ||
        (is_sample_hook(path) && (!is_filled_ || has_ended_ || !state.of_host)))
      return false;
    state.bytes += found.status.st_size;
    if (state.bytes > plan::Holding::max_bytes || state.found.size() > plan::Holding::max_entries ||
        found.is_too_deep) {
      throw sys::Error(sys::format("{:.300} is past the limit of {} MiB, {} files or {} levels", found.path,
                                   plan::Holding::max_bytes >> 20, plan::Holding::max_entries, sys::most_levels));
    }
    state.found.emplace(path, found.status);
    if (has_ended_ && !state.of_host) unlock(found.parent, found.name, found.status);
    // Before it is listed.
    if (found.is_directory()) rounds_.watch(sys::try_open_exact(found.name, O_PATH | O_DIRECTORY, found.parent).get());
    return true;
  };
  sys::Walker{.visit = visit}.walk(parent, name, top);
}

void HeldFiles::list_host(Walk& state, const Top& top) {
  const sys::Fd parent = sys::try_open_exact(top.path.parent(), O_PATH | O_DIRECTORY);
  if (!parent) return;
  rounds_.watch(parent.get());
  walk(state, parent.get(), top.path.name(), top.path);
}

HeldFiles::Listing HeldFiles::list(bool of_host) {
  Walk state{.of_host = of_host};
  if (!of_host) rounds_.watch(copies_);
  for (const auto& [path, top] : tops_) {
    if (!of_host) rounds_.watch(top.folder);
    of_host ? list_host(state, top) : walk(state, top.folder, top.copy, path);
  }
  // The next round drops those, and what has taken the place of one is not the host's.
  if (std::ranges::any_of(tops_, [&](const auto& entry) { return entry.second.is_loose && is_removed(entry.second); }))
    sys::fail("list the held files", EAGAIN);
  return std::move(state.found);
}

void HeldFiles::put_directory(const sys::Path& path) {
  const Top* top = top_of(path);
  if (top == nullptr || path == top->path || !top->is_directory ||
      (copy_.contains(path) && file_in(copy_, path) == nullptr))
    return;
  put_directory(path.parent());
  const sys::Fd parent = open_parent_of_copy(path);
  ::unlinkat(parent.get(), path.name().c_str(), 0);
  ::mkdirat(parent.get(), path.name().c_str(), 0777);
  copy_[path] = {.st_mode = S_IFDIR};
}

// As git does, when it has removed a folder's last file.
void HeldFiles::drop_if_empty(const sys::Path& folder) {
  const Top* top = top_of(folder);
  const auto is_inside = [&](const auto& entry) { return entry.first != folder && entry.first.is_within(folder); };
  if (top == nullptr || std::ranges::any_of(copy_, is_inside)) return;
  if (folder == top->path) {
    sys::attempt(::fchmodat, top->folder, top->copy.c_str(), plan::absent_mode, 0);
  } else if (const sys::Fd parent = open_parent_of_copy(folder);
             ::unlinkat(parent.get(), folder.name().c_str(), AT_REMOVEDIR) == 0) {
    copy_.erase(folder);
    drop_if_empty(folder.parent());
  }
}

// Makes the copy of `path` the same as the file `source`, or removes it if that is empty.
void HeldFiles::put(const sys::Path& path, const std::string& source) {
  const Top& top = *top_of(path);
  if (top.is_directory == (path == top.path)) return;  // The host has another kind of thing there now.
  if (!source.empty()) put_directory(path.parent());
  if (!source.empty() && top.is_directory &&
      plan::marks_absence(sys::try_lstat(top.copy, top.folder).value_or(sys::Stat{}).st_mode))
    sys::attempt(::fchmodat, top.folder, top.copy.c_str(), 0755, 0);

  if (source == path.text()) note_hosts_version(top, path);
  const std::string copy = copy_of(path);
  const std::string name = sys::base_name(copy);
  const sys::Fd parent = open_parent_of_copy(path);
  try {
    if (!top.is_directory) {
      overwrite_copy(parent.get(), name, source);
    } else {
      if (is_filled_ || copy_.contains(path)) sys::remove_tree(name, parent.get());
      if (!source.empty()) sys::copy_tree(AT_FDCWD, source, parent.get(), name);
    }
  } catch (const sys::Error& error) {
    // The command is in the way, or the host has changed it again. At the start, it would look deleted.
    if (!is_filled_ && error.code() != ENOENT && source == path.text()) throw;
  }
  const auto status = source.empty() ? std::nullopt : sys::try_lstat(name, parent.get());
  status ? static_cast<void>(copy_[path] = *status) : static_cast<void>(copy_.erase(path));
}

void HeldFiles::note_hosts_version(const Top& top, const sys::Path& path) const try {
  constexpr size_t most_bytes = 256 << 10;
  const sys::Fd file = sys::open_exact(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  FileText text{sys::stat_of(file.get()), sys::read_all(file.get(), most_bytes, path)};
  if (!is_removed(top)) on_hosts_version(path, std::move(text));
} catch (const sys::Error&) {
  return;  // If it goes and comes again, it is held.
}

bool HeldFiles::are_equal(const sys::Path& path, const sys::Stat* host, const sys::Stat* copy) const {
  if (host == nullptr || copy == nullptr) return host == copy;
  // Git keeps only this much of a mode, so a file that it has put back may differ in the rest.
  if (((host->st_mode ^ copy->st_mode) & (S_IFMT | S_IXUSR)) != 0 || host->st_size != copy->st_size) return false;
  const int flags = S_ISLNK(host->st_mode) ? O_PATH | O_NOFOLLOW : O_RDONLY | O_NONBLOCK;
  const sys::Fd one = sys::try_open_exact(path, flags);
  const sys::Fd other = sys::try_open_exact(copy_of(path), flags, top_of(path)->folder);
  if (!one || !other) return false;
  return S_ISLNK(host->st_mode) ? sys::read_link("", one.get()) == sys::read_link("", other.get())
                                : sys::same_bytes(one.get(), other.get());
}

void HeldFiles::note_if_taken_over(const sys::Path& path) {
  if (draft_.has_saved_within(path)) taken_over.insert(path);
}

void HeldFiles::compare() {
  Listing copy = list(false);
  const auto is_the_same = [](const auto& now, const auto& before) {
    return now.first == before.first && is_untouched(&now.second, &before.second);
  };
  const auto files_of = [](const Listing& listing) {
    std::vector<std::pair<sys::Path, sys::Stat>> files;
    std::ranges::copy_if(listing, std::back_inserter(files), [](const auto& entry) {
      return !S_ISDIR(entry.second.st_mode) && !is_sample_hook(entry.first);
    });
    return files;
  };
  if (has_ended_ && draft_.saved().empty() && std::ranges::equal(files_of(copy), files_of(copy_), is_the_same)) return;
  Listing host = list(true);
  const int64_t recently = sys::now_nanoseconds() - 20'000'000;
  std::set<sys::Path> paths;
  for (const Listing* listing : {&host, &host_, &copy, &copy_}) {
    for (const auto& entry : *listing) paths.insert(entry.first);
  }
  std::vector<Edit> edits;
  sys::Paths incoming;
  for (const auto& path : paths) {
    const bool by_host = !is_untouched(file_in(host, path), file_in(host_, path));
    const bool by_command = !is_sample_hook(path) && !is_untouched(file_in(copy, path), file_in(copy_, path));
    if ((!by_host && !by_command) || !holds(path)) continue;
    if (are_equal(path, file_in(host, path), file_in(copy, path))) {
      if (by_host) note_if_taken_over(path);
      edits.push_back({Edit::Kind::forget, path});
      continue;
    }
    if (by_host) incoming.push_back(path);
    if (!by_command) continue;
    const bool is_there = file_in(copy, path) != nullptr;
    edits.push_back({is_there ? Edit::Kind::write : Edit::Kind::remove, path,
                     host_.contains(path) ? std::optional(host_[path]) : std::nullopt, copy_of(path),
                     top_of(path)->folder});
    // A second write within the clock's tick would leave no trace, so the next round looks again.
    if (is_there && sys::nanoseconds(copy[path].st_ctim) > recently) copy[path].st_ino = 0;
  }
  draft_.save(edits);
  copy_ = std::move(copy);
  if (!has_ended_) bring_in(host, incoming);
  host_ = std::move(host);
}

void HeldFiles::bring_in(const Listing& host, const sys::Paths& changed) {
  for (const auto& path : changed) put(path, file_in(host, path) != nullptr ? path.text() : "");
  for (const auto& [path, status] : host) {
    if (S_ISDIR(status.st_mode) && !host_.contains(path)) put_directory(path);
  }
  for (auto gone = host_.rbegin(); gone != host_.rend(); ++gone) {
    if (!S_ISDIR(gone->second.st_mode) || host.contains(gone->first) || !holds(gone->first) ||
        top_of(gone->first)->path == gone->first)
      continue;
    const sys::Fd parent = open_parent_of_copy(gone->first);
    if (::unlinkat(parent.get(), gone->first.name().c_str(), AT_REMOVEDIR) == 0) copy_.erase(gone->first);
  }
}

void HeldFiles::keep_up() try {
  if (copies_ >= 0) compare();
} catch (const sys::Error&) {
  return;  // Something was changing, or the draft is in use. The next round tries again.
}

void HeldFiles::finish() {
  has_ended_ = true;
  for (int tries = 1;; ++tries) {
    try {
      if (copies_ >= 0) compare();
      has_saved_all = true;
      return;
    } catch (const sys::Error& error) {
      if ((error.code() != EAGAIN && error.code() != ENOENT) || tries == 100) throw;
    }
    std::this_thread::sleep_for(Milliseconds(50));
  }
}

}  // namespace hutch::changes
