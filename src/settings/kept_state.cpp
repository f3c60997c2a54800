#include "settings/kept_state.h"

#include <sys/file.h>

#include "settings/conversations.h"
#include "settings/guarded_io.h"
#include "settings/refresh.h"
#include "sys/error.h"
#include "sys/glob.h"
#include "sys/walk.h"

namespace hutch::settings {
namespace {

constexpr const char* list_name = "@placeholders";

sys::Fd make_directory_inside(int root, const sys::Path& path) {
  sys::Fd at = sys::duplicate(root);
  for (const auto& name : sys::split(path, '/')) {
    ::mkdirat(at.get(), name.c_str(), 0755);
    at = sys::open_exact(name, O_PATH | O_DIRECTORY, 0, at.get());
  }
  return at;
}

const sys::Path& store_of(const plan::Import& import) {
  return import.own_store.empty() ? import.store : import.own_store;
}

// A folder's own time doesn't count, since hutch makes mount points there.
bool has_file_since(const sys::Path& top, int64_t time) {
  bool has_one = false;
  const auto visit = [&](const sys::Found& one) {
    has_one |= one.is_too_deep ||
               (!one.is_directory() && sys::nanoseconds(one.status.st_ctim) > time && !is_mount_point_file(one.status));
    return !has_one;
  };
  sys::Walker{.visit = visit, .miss = [&](const std::string&, bool) { has_one = true; }}.walk(make_parent_of(top).get(),
                                                                                              top.name(), ".");
  return has_one;
}

}  // namespace

KeptState::KeptState(const plan::Plan& plan, Strings& notices) : plan_(plan) {
  if (plan.kept_state.empty()) return;
  sys::make_directories(plan.kept_state);
  lock_ = sys::open_file(plan.kept_state, O_RDONLY | O_DIRECTORY);
  clear_placeholders();  // Those of a run that crashed.
  for (auto& notice : refresh_imports(plan)) notices.push_back(std::move(notice));
  for (auto& notice : bring_conversations(plan)) notices.push_back(std::move(notice));
  refreshed_ = sys::now_nanoseconds();
  if (plan.placeholders.empty()) {
    lock_.reset();
    return;
  }
  sys::must("lock the state", ::flock, lock_.get(), LOCK_SH);
  make_placeholders();
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the message's own allocation could throw.
KeptState::~KeptState() {
  try {
    if (lock_) clear_placeholders();
  } catch (const std::exception& error) {
    sys::tell(error.what());
  }
}

void KeptState::clear_placeholders() const {
  // Removing one would unmount it in a run that is still live.
  if (!sys::try_lstat(list_name, lock_.get()) || ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) return;
  for (const auto& listed :
       sys::split(sys::try_read_file(list_name, max_settings_bytes, lock_.get()).value_or(""), '\0')) {
    const sys::Path path(listed);
    const auto status = inspect_exactly(path);
    if (!status || !(is_mount_point_file(*status) || S_ISLNK(status->st_mode) || S_ISDIR(status->st_mode))) continue;
    ::unlinkat(make_parent_of(path).get(), path.name().c_str(), S_ISDIR(status->st_mode) ? AT_REMOVEDIR : 0);
  }
  ::unlinkat(lock_.get(), list_name, 0);
}

void KeptState::make_placeholders() const {
  const sys::Fd list = sys::open_file(list_name, O_WRONLY | O_CREAT | O_APPEND, 0600, lock_.get());
  for (const auto& [path, type, link] : plan_.placeholders) {
    const sys::Fd parent = make_parent_of(path);
    const std::string name = path.name();
    const auto old_link = sys::read_link(name, parent.get());
    if (old_link ? old_link == link : sys::try_lstat(name, parent.get()).has_value()) continue;
    if (old_link) ::unlinkat(parent.get(), name.c_str(), 0);
    sys::write_all(list.get(), path.text() + '\0');  // First, so that a crash leaves none unlisted.
    const int made = S_ISLNK(type)   ? ::symlinkat(link.c_str(), parent.get(), name.c_str())
                     : S_ISDIR(type) ? ::mkdirat(parent.get(), name.c_str(), 0755)
                                     : ::mknodat(parent.get(), name.c_str(), S_IFREG | 0444, 0);
    if (made == -1 && errno != EEXIST) sys::fail("create " + path.text());
    if (made == 0 && !S_ISLNK(type) && !S_ISDIR(type))
      ::fchmod(sys::try_open_exact(name, O_RDONLY | O_NONBLOCK, parent.get()).get(), 0444);  // Whatever the umask.
  }
}

void KeptState::copy_in(int root) {
  for (const auto& import : plan_.imports) {
    auto content = read_exactly(store_of(import));
    const auto drafted = plan_.drafted_state.empty() ? std::nullopt : read_exactly(own_place_of(import.store));
    texts_[import.store] = drafted ? drafted : content;
    if (!content || import.is_mounted) continue;
    const Loose& loose =
        loose_.emplace_back(Loose{import, make_directory_inside(root, import.target.parent()), std::move(*content)});
    replace_entry(loose.directory.get(), import.target.name(), loose.content,
                  inspect_exactly(store_of(import)).value().st_mode & 0700);
  }
}

sys::Path KeptState::own_place_of(const sys::Path& stored) const {
  for (const auto& [shared, own, is_directory] : plan_.drafted_state) {
    if (stored.is_within(shared)) return stored.moved(shared, own);
  }
  return stored;
}

bool KeptState::differ(const std::string& name, const std::string& one, const std::string& other,
                       bool only_servers) const try {
  if (one == other) return false;
  return !is_structured(format_of(name)) || one.size() + other.size() > max_asked_bytes ||
         readers_.ask(ipc::DifferInPower{name, one, other, only_servers}).is_so;
} catch (const sys::Error&) {
  return true;
}

void KeptState::find_changed_below(const plan::Import& import, std::vector<ChangedSetting>& found) const {
  const sys::Path top = own_place_of(import.store);
  const auto visit = [&](const sys::Found& one) {
    if (!one.is_directory() && sys::nanoseconds(one.status.st_ctim) > refreshed_ && !is_mount_point_file(one.status) &&
        !S_ISCHR(one.status.st_mode) &&
        (!is_structured(format_of(one.name)) || differ(one.name, "", read_exactly(one.name, one.parent).value_or("?"))))
      found.push_back({import.target / one.path, top / one.path, &import});
    // An agent unpacks what it comes with into a folder such as `.system`.
    return found.size() < 100 && (one.path == "." || !one.name.starts_with('.'));
  };
  sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}}.walk(make_parent_of(top).get(), top.name(), ".");
}

std::vector<ChangedSetting> KeptState::find_changed() const {
  std::vector<ChangedSetting> found;
  for (const auto& import : plan_.imports) {
    // Whoever names an import expects it to be kept.
    if (import.origin.is_flag() && !plan_.undo.is_on) continue;
    const sys::Path copy = own_place_of(import.store);
    const auto status = inspect_exactly(copy);
    if (!status && copy != import.store) continue;
    const auto known = texts_.find(import.store);
    if (status && S_ISDIR(status->st_mode)) {
      find_changed_below(import, found);
    } else if (differ(import.target, known == texts_.end() ? "" : known->second.value_or(""),
                      read_exactly(copy).value_or(""), import.is_busy)) {
      found.push_back({import.target, copy, &import});
    }
  }
  for (const auto& [inside, stored] : plan_.import_patterns) {
    const sys::Path folder = own_place_of(stored.parent());
    for (const auto& entry : sys::try_list_directory(folder)) {
      const sys::Path path = inside.parent() / entry.name;
      if (sys::matches_glob(stored.name(), entry.name) &&
          std::ranges::count(plan_.imports, path, &plan::Import::target) == 0 &&
          has_file_since(folder / entry.name, refreshed_))
        found.push_back({path, folder / entry.name});
    }
  }
  std::erase_if(found, [&](const ChangedSetting& one) { return sys::is_within_any_glob(one.target, plan_.scratch); });
  return found;
}

Strings KeptState::copy_out() {
  Strings problems;
  for (const auto& [import, directory, given] : std::exchange(loose_, {})) {
    try {
      const auto saved = read_exactly(import.target.name(), directory.get());
      const sys::Path& store = store_of(import);
      const mode_t mode = inspect_exactly(store).value_or(sys::Stat{}).st_mode;
      if (saved && saved != given)
        replace_entry(make_parent_of(store).get(), store.name(), *saved, (mode & 0700) | 0600);
    } catch (const sys::Error& error) {
      problems.push_back(sys::format("the changes to {} are lost: {}", import.target, error.what()));
    }
  }
  return problems;
}

}  // namespace hutch::settings
