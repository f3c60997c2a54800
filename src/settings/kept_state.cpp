#include "settings/kept_state.h"

#include <sys/file.h>

#include <boost/json/serialize.hpp>
#include <set>

#include "settings/guarded_io.h"
#include "settings/refresh.h"
#include "settings/servers.h"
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

// What a table says under the keys that can start a program, lead elsewhere or loosen a rule.
void collect_powers(const Document& value, const std::string& path, std::set<std::string>& found) {
  if (!value.is_object()) return;
  for (const auto& entry : value.get_object()) {
    const std::string key = sys::lowercase(entry.key());
    const auto is_in_key = [&](const char* word) { return key.find(word) != std::string::npos; };
    const bool has_power = std::ranges::any_of(
        std::array{"hook", "command", "helper", "env", "permission", "allow", "approval", "sandbox", "server", "mcp",
                   "plugin", "notify", "url", "provider", "shell", "exec", "tools", "editor"},
        is_in_key);
    // A key that is a path says nothing by its words.
    if (has_power && !key.starts_with('/')) {
      found.insert(path + key + "=" + boost::json::serialize(entry.value()));
    } else {
      collect_powers(entry.value(), path + key + "/", found);
    }
  }
}

// Agents note a theme, a version or a model in their settings all day.
bool differ_in_power(const std::string& name, const std::string& one, const std::string& other) {
  const Format format = format_of(name);
  const auto first = is_structured(format) && one != other ? parse_document(one, format) : std::nullopt;
  const auto second = first ? parse_document(other, format) : std::nullopt;
  if (!first || !second) return one != other;
  std::array<std::set<std::string>, 2> powers;
  collect_powers(*first, "", powers[0]);
  collect_powers(*second, "", powers[1]);
  return powers[0] != powers[1];
}

const sys::Path& store_of(const plan::Import& import) {
  return import.own_store.empty() ? import.store : import.own_store;
}

}  // namespace

KeptState::KeptState(const plan::Plan& plan, Strings& notices) : plan_(plan) {
  if (plan.kept_state.empty()) return;
  sys::make_directories(plan.kept_state);
  lock_ = sys::open_file(plan.kept_state, O_RDONLY | O_DIRECTORY);
  clear_placeholders();  // Those of a run that crashed.
  for (auto& notice : refresh_imports(plan)) notices.push_back(std::move(notice));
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
    if (plan_.project_mode != plan::ProjectMode::draft &&
        !S_ISDIR(inspect_exactly(import.store).value_or(sys::Stat{}).st_mode))
      texts_[import.store] = content;
    if (!content || import.is_mounted) continue;
    const Loose& loose =
        loose_.emplace_back(Loose{import, make_directory_inside(root, import.target.parent()), std::move(*content)});
    replace_entry(loose.directory.get(), import.target.name(), loose.content,
                  inspect_exactly(store_of(import)).value().st_mode & 0700);
  }
}

sys::Paths KeptState::find_changed() const {
  sys::Paths found;
  for (const auto& import : plan_.imports) {
    // Whoever names an import expects it to be kept.
    if (plan_.project_mode == plan::ProjectMode::draft || (import.origin.is_flag() && !plan_.undo.is_on)) continue;
    const auto status = inspect_exactly(import.store);
    if (status && S_ISDIR(status->st_mode)) {
      const auto visit = [&](const sys::Found& one) {
        if (!one.is_directory() && sys::nanoseconds(one.status.st_ctim) > refreshed_ &&
            !is_mount_point_file(one.status) &&
            (!is_structured(format_of(one.name)) ||
             differ_in_power(one.name, "", read_exactly(one.name, one.parent).value_or("?"))))
          found.push_back(import.target / one.path);
        // An agent unpacks what it comes with into a folder such as `.system`.
        return found.size() < 100 && (one.path == "." || !one.name.starts_with('.'));
      };
      sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}}.walk(make_parent_of(import.store).get(),
                                                                                import.store.name(), ".");
      continue;
    }
    const auto known = texts_.find(import.store);
    const std::string before = known == texts_.end() ? "" : known->second.value_or("");
    const std::string now = read_exactly(import.store).value_or("");
    if (import.is_busy ? differ_in_servers(import.target, before, now) : differ_in_power(import.target, before, now))
      found.push_back(import.target);
  }
  for (const auto& [inside, stored] : plan_.import_patterns) {
    for (const auto& entry : sys::try_list_directory(stored.parent())) {
      const sys::Path path = inside.parent() / entry.name;
      if (sys::matches_glob(stored.name(), entry.name) &&
          std::ranges::count(plan_.imports, path, &plan::Import::target) == 0 &&
          sys::nanoseconds(inspect_exactly(stored.parent() / entry.name).value_or(sys::Stat{}).st_ctim) > refreshed_)
        found.push_back(path);
    }
  }
  std::erase_if(found, [&](const sys::Path& path) { return sys::is_within_any_glob(path, plan_.scratch); });
  return found;
}

bool differ_in_servers(const std::string& name, const std::string& one, const std::string& other) {
  const auto commands_in = [&](const std::string& text) {
    std::set<Strings> commands;
    const auto document = parse_document(text, format_of(name));
    for (const auto& server : document ? find_servers(*document) : std::vector<McpServer>{})
      commands.insert(server.command);
    return commands;
  };
  return one != other && commands_in(one) != commands_in(other);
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
