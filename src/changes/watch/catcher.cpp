#include "changes/watch/catcher.h"

#include <sys/file.h>

#include <algorithm>

#include "changes/watch/mount_points.h"
#include "hazards/table.h"
#include "mounts/placeholders.h"
#include "plan/names.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::changes {
namespace {

bool is_file_text(const Contents::value_type& entry) {
  return entry.second.status.st_mode != 0 && !S_ISDIR(entry.second.status.st_mode);
}

std::string with_was(const std::string& what, bool leaves_rest) {
  return what + (leaves_rest ? "; the rest stays, and the whole file was" : " and was");
}

// The file helper has this lock while it removes the host's file. The command could draw that out.
void await_removal(int copies) {
  const sys::Fd lock = sys::try_open(copies, ".", O_RDONLY | O_DIRECTORY);
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  while (lock && ::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && Clock::now() < deadline) ::usleep(500);
}

}  // namespace

Catcher::Catcher(Parts parts, sys::Path folder)
    : parts_(parts), folder_(std::move(folder)), opened_(sys::try_open_exact(folder_, O_PATH | O_DIRECTORY)) {
  for (const auto& top : parts.held.tops()) {
    // A command with namespaces can rename the others away, and they are put back at exit.
    if (!top.is_loose && parts.run.has_namespaces) continue;
    followed_.push_back({top, top.is_loose ? open_point(top.path) : sys::try_open_exact(top.path, O_PATH)});
  }
}

// A lifted path, a concealed file, an open one or another copy must stay as it is, so the folder's entries are taken
// singly.
bool Catcher::is_taken_apart(const sys::Path& path, const ContentReader& reader) const {
  const std::string pattern = sys::escape_glob(path);
  return reader.has_met_concealed || (reader.has_met_writer && is_live_) || taken_apart_.contains(path) ||
         parts_.held.has_top_below(path) ||
         std::ranges::any_of(parts_.run.coverage.unguarded,
                             [&](const std::string& lifted) { return sys::is_within(lifted, pattern); });
}

bool Catcher::is_accepted(const sys::Path& path, const sys::Stat& status) {
  const auto known = accepted_.find(path);
  return known != accepted_.end() && sys::is_same_version(known->second, status);
}

// What stays as it is must not be open to a write under another name.
std::set<std::string> Catcher::vouch_for(const sys::Path& path, const Contents& contents) {
  std::set<std::string> vouched = parts_.provenance.vouch_for(path, contents);
  std::erase_if(vouched, [&](const std::string& name) { return contents.at(name).status.st_nlink > 1; });
  if (!vouched.contains(".") || !S_ISLNK(contents.at(".").status.st_mode)) return vouched;
  const sys::Resolved target = sys::HostFiles().resolve(path);
  if (!parts_.view.is_open(target.path)) return vouched;
  if (!target.exists() || target.links.size() > 1 || path.is_within(target.path)) return {};
  link_targets_.push_back(target.path);
  return vouched;
}

void Catcher::hold(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest) {
  catch_one(path, what, rest);
  end_turn();
}

void Catcher::hold_new(const sys::Paths& paths) {
  sys::Paths unheld;
  std::ranges::copy_if(paths, std::back_inserter(unheld),
                       [&](const sys::Path& path) { return !parts_.held.holds(path); });
  if (unheld.size() > 1) parts_.provenance.foresee(unheld);
  for (const auto& path : unheld) catch_one(path, appeared(path), {});
  parts_.provenance.foresee({});
  end_turn();
}

void Catcher::end_turn() {
  while (!link_targets_.empty()) {
    for (const auto& target : std::exchange(link_targets_, {}))
      catch_one(target, sys::format("{}, to which a protected link leads, changed during the run", target), {});
  }
  if (std::exchange(has_swapped_, false)) parts_.held.keep_up();
  turn_.reset();
}

std::string appeared(const sys::Path& path) {
  return sys::format("the protected path {} appeared during the run", path);
}

void Catcher::catch_one(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest) {
  const sys::Fd parent = sys::try_open_exact(path.parent(), O_PATH | O_DIRECTORY);
  const auto status = parent ? sys::try_lstat(path.name(), parent.get()) : std::nullopt;
  if (!status || parts_.held.holds(path) || is_accepted(path, *status) || !parts_.view.is_open(path) ||
      parts_.view.is_concealed(parent.get(), path.name(), *status) ||
      (hazards::is_lifted(path, parts_.run.coverage.unguarded) && !S_ISLNK(status->st_mode)))
    return;
  try {
    // Each of the project's runs hears of it, and the later ones must find it in the first one's draft.
    if (is_live_ && !turn_) turn_ = sys::lock_directory(folder_.parent().parent());
    ContentReader reader(parts_.view, parent.get(), path.name());
    const Contents contents =
        S_ISDIR(status->st_mode) && is_taken_apart(path, reader) ? Contents{} : reader.read_changes();
    if (S_ISDIR(status->st_mode) && is_taken_apart(path, reader)) {
      taken_apart_.insert(path);
      for (const auto& entry : sys::list_directory(path.name(), parent.get()))
        catch_one(path / entry.name, appeared(path / entry.name), {});
      return;
    }
    const mode_t mode = contents.contains(".") ? contents.at(".").status.st_mode : 0;
    if (!is_live_ || parts_.covers.folder() < 0 || !(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)))
      throw sys::Error("it can't be covered");
    parts_.excludes.hide_temporaries(path);
    const std::set<std::string> vouched = vouch_for(path, contents);
    // A link can't be written, only replaced.
    if (vouched.contains(".") && (S_ISLNK(mode) || rest)) {
      accepted_[path] = contents.at(".").status;
      return;
    }
    swap_in(path, parent.get(), std::move(reader), contents, vouched, rest);
    // From here on it is as if it had been there at the launch.
    if (!vouched.empty() && std::ssize(vouched) == std::ranges::count_if(contents, is_file_text)) return;
  } catch (const sys::Error&) {
    if (!parts_.held.holds(path)) set_aside(path, what, rest);
  }
  if (!parts_.held.holds(path)) return;
  caught[path] = with_was(what, rest.has_value());
  on_catch(path);
}

// The host gets a new file even where it keeps the content, since the command may have the old one open.
void Catcher::swap_in(const sys::Path& path, int parent, ContentReader reader, const Contents& contents,
                      const std::set<std::string>& vouched, const std::optional<std::string>& rest) {
  const FileText& text = contents.at(".");
  const bool is_directory = S_ISDIR(text.status.st_mode);
  const uint32_t slot = parts_.covers.next_slot();
  const int scratch = parts_.covers.folder();
  Followed one{{path, Covers::name_of(slot), is_directory, scratch, slot}};
  // What is written through a descriptor must show at once, so such a file is mounted itself.
  const bool is_own_copy =
      reader.has_met_writer && S_ISREG(text.status.st_mode) && is_on_one_mount(parent, opened_.get());
  if (is_own_copy) {
    one.top.folder = opened_.get();
    one.mark = plan::original_mark_of(text.status);
    sys::must("mark a copy", ::symlinkat, (one.top.copy + "/" + path.name()).c_str(), parts_.held.copies(),
              one.mark.c_str());
  } else if (S_ISLNK(text.status.st_mode)) {
    sys::must("copy a link", ::symlinkat, text.bytes.c_str(), scratch, one.top.copy.c_str());
  } else {
    one.copy = make_point(scratch, one.top.copy, is_directory);
    ::flock(one.copy.get(), LOCK_UN);
    ::fchmod(one.copy.get(),
             plan::marks_absence(text.status.st_mode) && is_directory ? 0755 : text.status.st_mode & 01777);
    for (const auto& [name, file] : contents) write_text(one.copy.get(), name, file);
  }
  const std::string temporary = plan::generate_name(std::string(plan::temporary_prefix.substr(1))).insert(0, ".");
  one.point = make_point(parent, temporary, is_directory);
  Contents late;
  try {
    if (!parts_.covers.place({slot, path.parent() / temporary, is_directory, false, is_own_copy ? path : sys::Path(),
                              text.status.st_ino}))
      throw sys::Error("it can't be covered");
    check_is_unused(one.point.get());
    for (const auto& [name, file] : contents) {
      if (vouched.contains(name) || S_ISDIR(file.status.st_mode)) write_text(one.point.get(), name, file);
    }
    if (rest) write_text(one.point.get(), ".", {text.status, *rest});
    if (is_directory && !vouched.empty()) ::fchmod(one.point.get(), text.status.st_mode & 03777 & ~S_ISVTX);
    copy_late_writes(one, reader, late);
    if (!sys::exchange(parent, temporary, path.name())) sys::fail("hold " + path.text(), ENOENT);
    if (is_own_copy && sys::try_lstat(temporary, parent).value_or(sys::Stat{}).st_ino != text.status.st_ino) {
      sys::exchange(parent, temporary, path.name());
      throw sys::Error("it was replaced just now");
    }
  } catch (const sys::Error&) {
    ::unlinkat(parts_.held.copies(), one.mark.c_str(), 0);
    sys::remove_tree(temporary, parent);
    throw;
  }
  // Before all that takes time: until it is done, the command misses what it wrote last.
  try {
    reader.reopen(parent, temporary);
    copy_late_writes(one, reader, late);
  } catch (const sys::Error&) {  // NOLINT(bugprone-empty-catch): it is met again below, once the path is held.
  }
  parts_.covers.place({slot, path, is_directory});
  parts_.draft.protect(path);
  Followed& added = followed_.emplace_back(std::move(one));
  added.original = std::move(reader);
  added.original->reopen(parent, temporary);
  const auto put_away = [&] { sys::move_tree(parent, temporary, opened_.get(), added.top.copy); };
  if (is_own_copy) put_away();
  parts_.held.add(added.top);
  has_swapped_ = true;
  if (is_own_copy) added.copy = sys::open_exact(added.top.copy, O_RDWR | O_NONBLOCK, 0, opened_.get());
  bring_late_writes(added, std::move(late));
  if (is_directory && std::ranges::none_of(contents, is_file_text))
    added.arrivals.emplace(parts_.view, scratch, added.top.copy);
  if (parts_.run.has_namespaces) added.host.emplace(parts_.view, parent, path.name()).read_changes();
  if (!is_own_copy) put_away();
}

void Catcher::set_aside(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest,
                        bool is_sure) {
  const sys::Fd parent = sys::try_open_exact(path.parent(), O_PATH | O_DIRECTORY);
  const auto status = parent ? sys::try_lstat(path.name(), parent.get()) : std::nullopt;
  if (!status || (!is_sure && is_accepted(path, *status))) return;
  // Another run's, or one that a crash has left.
  if (!is_sure && mounts::is_placeholder_file(path)) {
    mounts::remove_placeholder(path);
    return;
  }
  if (parts_.view.is_concealed(parent.get(), path.name(), *status) && !is_sure) return;
  if (S_ISDIR(status->st_mode) && parts_.view.has_concealed_in(parent.get(), path.name())) {
    for (const auto& entry : sys::list_directory(path.name(), parent.get()))
      set_aside(path / entry.name, appeared(path / entry.name));
    return;
  }
  sys::Paths unvouched{path};
  try {
    const Contents contents =
        is_sure ? Contents{} : ContentReader(parts_.view, parent.get(), path.name()).read_changes();
    const std::set<std::string> vouched = vouch_for(path, contents);
    if (!is_sure && (!vouched.empty() || std::ranges::none_of(contents, is_file_text))) unvouched.clear();
    for (const auto& entry : vouched.empty() ? Contents{} : contents) {
      if (is_file_text(entry) && !vouched.contains(entry.first)) unvouched.push_back(path / entry.first);
    }
  } catch (const sys::Error& error) {
    if (error.code() == ENOENT && !sys::try_lstat(path)) return;
  }
  if (!unvouched.empty()) {
    take(unvouched, path, what, rest);
    return;
  }
  if (!S_ISDIR(status->st_mode)) accepted_[path] = *status;
}

void Catcher::take(const sys::Paths& paths, const sys::Path& top, const std::string& what,
                   const std::optional<std::string>& rest) {
  const auto refill = [&] {
    if (rest && !sys::try_lstat(top))
      sys::write_all(sys::open_exact(top, O_WRONLY | O_CREAT | O_EXCL, 0666).get(), *rest);
  };
  const std::string was = with_was(what, rest.has_value());
  changed.push_back(top);
  try {
    const Strings kept_apart = parts_.draft.take(paths, refill);
    warnings.push_back(parts_.draft.how_to_land(was, top));
    for (const auto& place : kept_apart)
      warnings.push_back(sys::format("{} had a file with the name of a hidden one, which is now in {}", top, place));
    return;
  } catch (const sys::Error& error) {
    warnings.push_back(sys::format("{} could not be moved to a draft: {}", top, error.what()));
  }
  // The command may have filled the disk. No tool looks for this name.
  const sys::Path other = top.parent() / (plan::generate_name("hutch-held") + ".txt");
  const sys::Fd parent = sys::try_open_exact(top.parent(), O_PATH | O_DIRECTORY);
  const bool has_moved = sys::rename_to_free_name(parent.get(), top.name(), parent.get(), other.name()) == 0;
  warnings.push_back(has_moved ? sys::format("{} renamed; if you made it, or after a review, to restore it: mv {}", was,
                                             sys::shell_words({other, top}))
                               : what + " and is still there; review it");
  if (has_moved) refill();
}

void Catcher::copy_late_writes(const Followed& one, ContentReader& original, Contents& changes) {
  for (auto& [name, text] : original.read_changes()) {
    if (one.copy && one.mark.empty()) write_text(one.copy.get(), name, text);
    changes[name] = std::move(text);
  }
}

// `changes` are those that the copy has already.
void Catcher::bring_late_writes(Followed& one, Contents changes) {
  copy_late_writes(one, *one.original, changes);
  for (const auto& folder : one.original->folders()) {
    if (const sys::Fd opened = sys::try_open_exact(folder, O_PATH | O_DIRECTORY, one.original->top()))
      parts_.rounds.watch(opened.get());
  }
  if (!one.copy) return;
  const std::set<std::string> vouched = parts_.provenance.vouch_for(one.top.path, changes);
  for (const auto& [name, text] : changes) {
    // The host's git was still writing it.
    const bool is_missing =
        name == "." ? mounts::is_placeholder_file(one.top.path) : !sys::try_lstat(name, one.point.get());
    if (vouched.contains(name) && is_missing) write_text(one.point.get(), name, text);
  }
}

// Git makes a folder before its files. Those that it had before the run stay on the host, as if they had come first.
void Catcher::pass_on_checkout(Followed& one) {
  if (Clock::now() - one.caught_at > std::chrono::seconds(5)) {
    one.arrivals.reset();
    return;
  }
  const Contents changes = one.arrivals->read_changes();
  for (const auto& name : parts_.provenance.vouch_for(one.top.path, changes)) {
    if (sys::try_lstat(name, one.point.get())) continue;
    write_text(one.point.get(), name, changes.at(name));
    ::fchmod(one.point.get(), sys::stat_of(one.copy.get()).st_mode & 0777);
  }
}

// In a namespace that the command made earlier, the mount point is bare.
void Catcher::sweep(Followed& one) {
  const sys::Fd parent = sys::open_exact(one.top.path.parent(), O_PATH | O_DIRECTORY);
  one.host->reopen(parent.get(), one.top.path.name());
  const Contents changes = one.host->read_changes();
  const std::set<std::string> vouched = parts_.provenance.vouch_for(one.top.path, changes);
  for (const auto& entry : changes) {
    auto [name, text] = entry;
    if (!is_file_text(entry) || vouched.contains(name) || (name == "." && mounts::is_placeholder_file(one.top.path)))
      continue;
    text.status.st_mode &= ~S_ISVTX;
    if (one.copy) write_text(one.copy.get(), name, text);
    if (name != ".") {
      write_text(one.host->top(), name, {});
    } else if (S_ISREG(text.status.st_mode)) {
      write_text(sys::open_exact(one.top.path, O_WRONLY | O_NONBLOCK).get(), name,
                 {{.st_mode = S_IFREG | plan::absent_mode}});
    } else {
      sys::remove_tree(one.top.path.name(), parent.get());
    }
  }
}

bool Catcher::follow(Followed& one) {
  HeldFiles::Top& top = one.top;
  if (parts_.held.is_removed(top)) {
    await_removal(parts_.held.copies());
    return false;
  }
  const auto is_in_place = [&] {
    return one.point && sys::try_lstat(top.path).value_or(sys::Stat{}).st_ino == sys::stat_of(one.point.get()).st_ino;
  };
  if (is_in_place()) {
    if (!top.is_directory && !one.host) mounts::keep_if_written(one.point.get());
    return true;
  }
  const sys::Path now(sys::read_link(sys::descriptor_path(one.point.get())).value_or("/"));
  if (top.is_loose && now != top.path && now.name() == top.path.name() && parts_.view.is_open(now)) {
    if (auto said = caught.extract(top.path)) caught[now] = said.mapped();
    parts_.held.move(top.path, now);
    top.path = now;
    parts_.covers.place({top.slot, now, top.is_directory});
    return true;
  }
  // An editor that saves by a rename leaves a gap.
  if (is_live_ && one.point && !sys::try_lstat(top.path) && sys::try_lstat(top.path.parent())) ::usleep(5000);
  if (!sys::try_lstat(top.path)) {
    const sys::Fd parent = sys::try_open_exact(top.path.parent(), O_PATH | O_DIRECTORY);
    // `git clean` on the host removes the folders that were made in advance.
    const bool is_in_advance = !top.is_loose && std::ranges::count(parts_.run.placeholders, top.path) > 0;
    if (!is_live_ || !parent || !(is_in_advance || parts_.draft.has_saved_within(top.path))) return !is_live_;
    make_point(parent.get(), top.path.name(), top.is_directory);
  }
  one.point = open_point(top.path);
  return true;
}

sys::Paths Catcher::follow() {
  sys::Paths released;
  if (!followed_.empty()) parts_.rounds.watch(opened_.get());
  followed_.remove_if([&](Followed& one) {
    try {
      if (follow(one)) {
        if (one.original) bring_late_writes(one);
        if (one.host) sweep(one);
        if (one.arrivals) pass_on_checkout(one);
        return false;
      }
      parts_.covers.place({one.top.slot});
      parts_.held.drop(one.top.path);
      ::unlinkat(parts_.held.copies(), one.mark.c_str(), 0);
      if (!one.original || !one.original->has_met_concealed) sys::remove_tree(one.top.copy, opened_.get());
      parts_.view.release(one.top.path);
      released.push_back(one.top.path);
      return true;
    } catch (const sys::Error&) {
      return false;  // The next round tries again.
    }
  });
  return released;
}

sys::Paths Catcher::placeholders() const {
  sys::Paths paths;
  for (const auto& one : followed_) {
    if (!one.top.is_directory && mounts::is_placeholder_file(one.top.path)) paths.push_back(one.top.path);
  }
  return paths;
}

void Catcher::finish() {
  for (auto& one : std::exchange(followed_, {})) {
    const sys::Path& path = one.top.path;
    const std::string original = folder_ / one.top.copy;
    try {
      const bool is_placeholder = plan::marks_absence(sys::try_lstat(path).value_or(sys::Stat{}).st_mode);
      const mode_t copied = one.copy ? sys::stat_of(one.copy.get()).st_mode : 0;
      // An empty folder is harmless, and may be of use.
      if (is_placeholder && S_ISDIR(copied) && !parts_.held.has_files_in_copy(path)) {
        ::fchmod(one.point.get(), copied & 0777);
      } else if (is_placeholder && one.top.is_directory && one.top.is_loose) {
        remove_empty_folders(path);
      }
      one.point.reset();
      mounts::remove_placeholder(path);
      if (one.original && !one.original->read_changes().empty()) throw sys::Error("it changed at the last moment");
      if (one.original && one.original->has_met_concealed) throw sys::Error("a hidden file was moved into it");
      if (parts_.held.has_saved_all) sys::remove_tree(original);
    } catch (const sys::Error& error) {
      warnings.push_back(sys::format("not all of {} could be held ({}); it is in {}", path, error.what(), original));
    }
  }
  for (const auto& path : taken_apart_) {
    const auto is_inside = [&](const std::string& taken) { return sys::is_within(taken, path); };
    if (parts_.draft.has_saved_within(path) || std::ranges::any_of(changed, is_inside))
      ::unlinkat(sys::try_open_exact(path.parent(), O_PATH | O_DIRECTORY).get(), path.name().c_str(), AT_REMOVEDIR);
  }
}

}  // namespace hutch::changes
