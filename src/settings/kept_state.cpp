#include "settings/kept_state.h"

#include <sys/file.h>

#include "settings/guarded_io.h"
#include "settings/refresh.h"
#include "sys/error.h"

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

}  // namespace

KeptState::KeptState(const plan::Plan& plan, Strings& notices) : plan_(plan) {
  if (plan.kept_state.empty()) return;
  sys::make_directories(plan.kept_state);
  lock_ = sys::open_file(plan.kept_state, O_RDONLY | O_DIRECTORY);
  clear_placeholders();  // Those of a run that crashed.
  for (auto& notice : refresh_imports(plan)) notices.push_back(std::move(notice));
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
    auto content = import.is_mounted ? std::nullopt : read_exactly(import.store);
    if (!content) continue;
    const Loose& loose =
        loose_.emplace_back(Loose{import, make_directory_inside(root, import.target.parent()), std::move(*content)});
    replace_entry(loose.directory.get(), import.target.name(), loose.content,
                  inspect_exactly(import.store).value().st_mode & 0700);
  }
}

Strings KeptState::copy_out() {
  Strings problems;
  for (const auto& [import, directory, given] : std::exchange(loose_, {})) {
    try {
      const auto saved = read_exactly(import.target.name(), directory.get());
      const mode_t mode = inspect_exactly(import.store).value_or(sys::Stat{}).st_mode;
      if (saved && saved != given)
        replace_entry(make_parent_of(import.store).get(), import.store.name(), *saved, (mode & 0700) | 0600);
    } catch (const sys::Error& error) {
      problems.push_back(sys::format("the changes to {} are lost: {}", import.target, error.what()));
    }
  }
  return problems;
}

}  // namespace hutch::settings
