#include "planner/live/learned_profile.h"

#include <unistd.h>

#include <algorithm>

#include "config/policy.h"
#include "config/toml.h"
#include "planner/files/layout.h"
#include "settings/secret_files.h"
#include "sys/format.h"

namespace hutch::planner {
namespace {

using config::Key;

class ProfileLearner {
 public:
  ProfileLearner(const plan::Plan& plan, const Facts& facts)
      : plan_(plan), facts_(facts), layout_(plan.view.steps), home_(facts.files.resolve(facts.caller.home).path) {}

  void add_path(const Path& spelled, bool writes) {
    const Resolved target = facts_.files.resolve(spelled);
    if (!target.exists() || !sys::is_plain_text(spelled.text() + target.path.text()) || is_kernels(target.path)) return;
    if (facts_.files.check_access(target.path, writes ? W_OK : R_OK) != 0) return;
    const MountStep& holder = layout_.cover(target.path);
    if (holder.purpose == Purpose::hide || (holder.purpose == Purpose::protect && writes)) {
      const bool hides = holder.purpose == Purpose::hide;
      if (holder.origin.kind == Origin::Kind::profile) {
        add(hides ? Key::unhide : Key::unprotect, shown(holder.target),
            sys::format("{} by {}", hides ? "hidden" : "protected", holder.origin.text), true);
      }
      return;
    }
    const bool has_it = layout_.reaches(target) && (!writes || !holder.read_only);
    if (has_it || holder.purpose == Purpose::state || is_hutchs(target.path)) return;
    // A grant through a link that a command could have made would be skipped.
    const auto is_doubtful = [&](const sys::Link& link) { return layout_.can_write_host(link.path); };
    const Path& path = std::ranges::any_of(target.links, is_doubtful) ? target.path : spelled;
    if (S_ISSOCK(target.mode) || S_ISCHR(target.mode) || S_ISBLK(target.mode)) {
      add(S_ISSOCK(target.mode) ? Key::socket : Key::device, shown(path), "it leads out of the sandbox", true);
    } else if (settings::is_in_credential_store(path) || settings::is_in_credential_store(target.path)) {
      add(writes ? Key::rw : Key::ro, shown(path), "looks like a secret", true);
    } else if (!is_shared(path)) {
      groups_[{group_of(path), writes}].push_back(path);
    }
  }

  void add_grant(const plan::Grant& grant, const std::string& remark) {
    const bool is_secret = grant.is_path() && settings::is_in_credential_store(Path(grant.value));
    if (sys::is_plain_text(grant.value)) {
      add(config::key_of(grant), grant.is_path() ? shown(Path(grant.value)) : grant.value,
          is_secret ? "looks like a secret" : remark, is_secret);
    }
  }

  std::string finish() {
    for (const auto& [group, paths] : groups_) add_group(paths, group.second);
    std::string text;
    std::string_view section;
    for (const auto& [key, lines] : lines_) {
      const std::string_view name = config::option_for(key).profile_key;
      const size_t dot = name.find('.');
      if (std::exchange(section, name.substr(0, dot)) != name.substr(0, dot)) text += sys::format("\n[{}]\n", section);
      text += sys::format("{} = [\n", name.substr(dot + 1));
      for (const auto& [value, line] : lines) text += line;
      text += "]\n";
    }
    return text;
  }

 private:
  [[nodiscard]] std::string shown(const Path& path) const { return facts_.caller.shown(path); }

  static bool is_kernels(const Path& path) {
    return path.is_within(Path("/proc")) || path.is_within(Path("/sys")) || path.is_within(Path("/dev/pts"));
  }

  [[nodiscard]] bool is_hutchs(const Path& path) const {
    return path.is_within(plan_.state_directory) || path.is_within(plan_.runtime_directory) ||
           path.is_within(facts_.caller.profile_directory.parent());
  }

  // Programs look at these on their way to something else, and a grant of one would be far too wide.
  [[nodiscard]] bool is_shared(const Path& path) const {
    if (home_.is_within(path) || plan_.project.is_within(path) || path.parent().is_root()) return true;
    const std::string name = shown(path);
    return sys::is_one_of(name, {"~/.config", "~/.cache", "~/.local", "~/.local/share", "~/.local/state",
                                 "~/.local/bin", "~/.local/lib", "~/bin", "/var/lib", "/var/cache", "/var/log",
                                 "/var/tmp", "/var/run", "/run/user", "/usr/local"}) ||
           sys::is_one_of(path.parent().text(), {"/home", "/run/user", "/media"});
  }

  [[nodiscard]] Path group_of(Path path) const {
    while (!is_shared(path.parent())) path = path.parent();
    return path;
  }

  [[nodiscard]] bool holds_secret(const Path& folder) const {
    if (facts_.files.check_access(folder, R_OK | X_OK) != 0 || !facts_.files.resolve(folder).is_directory())
      return false;
    return std::ranges::any_of(facts_.files.list(folder),
                               [](const auto& entry) { return settings::is_credential_store(entry.name); });
  }

  // The nearest folder that holds them all, unless it holds a secret too.
  void add_group(const sys::Paths& paths, bool writes) {
    Path common = paths.front();
    for (const auto& path : paths) {
      while (!path.is_within(common)) common = common.parent();
    }
    const Key key = writes ? Key::rw : Key::ro;
    if (!holds_secret(common)) {
      add(key, shown(common),
          paths.size() > 1
              ? sys::format("for {} paths, such as {}", paths.size(), sys::relative_path(paths.back(), common))
              : "",
          false);
      return;
    }
    std::map<Path, sys::Paths> parts;
    for (const auto& path : paths) {
      if (path != common) parts[common / sys::split(sys::relative_path(path, common), '/').front()].push_back(path);
    }
    if (parts.empty()) add(key, shown(common), "holds what looks like a secret", true);
    for (const auto& [part, within] : parts) add_group(within, writes);
  }

  void add(Key key, const std::string& value, const std::string& remark, bool is_left_out) {
    lines_[key].try_emplace(value, sys::format("  {}{},{}{}\n", is_left_out ? "# " : "", config::toml_string(value),
                                               remark.empty() ? "" : "  # ", sys::printable(remark)));
  }

  const plan::Plan& plan_;
  const Facts& facts_;
  Layout layout_;
  Path home_;
  std::map<std::pair<Path, bool>, sys::Paths> groups_;
  std::map<Key, std::map<std::string, std::string>> lines_;  // Keys of one section are neighbours.
};

}  // namespace

std::string learn_profile(const MissedPaths& missed, const plan::Plan& plan, const plan::Report& report,
                          const Strings& command, const Facts& facts) {
  ProfileLearner learner(plan, facts);
  for (const auto& [path, writes] : missed) learner.add_path(path, writes);
  for (auto change = report.granted.begin(); change != report.granted.end(); ++change) {
    if (std::ranges::count(change, report.granted.end(), change->grant, &plan::Granted::grant) == 1 && !change->revoked)
      learner.add_grant(change->grant, "granted during the run");
  }
  for (const auto& denial : report.denied) {
    const auto grant = plan::Grant::against(denial.refusal);
    if (!grant || denial.expected) continue;
    // The command chooses what it is refused, so that never lends it credentials.
    if (grant->lends()) {
      learner.add_grant({plan::Grant::Kind::allow, denial.refusal.value},
                        grant->is_for_git() ? "the project's remote; for git, use --git-fetch"
                                            : "a registry; for installs, use --packages");
    } else {
      learner.add_grant(*grant, denial.port == 0 ? "looked up, so the port is a guess" : denial.refusal.reason);
    }
  }
  const std::string body = learner.finish();
  return sys::format(
      "# What this command wanted and lacked: {}\n# The command chose all of it, so read each line. Then add -p and "
      "this file's path.\n{}",
      sys::printable(sys::shell_words(command).substr(0, 200)),
      body.empty() ? "# It lacked nothing that the host has.\n" : body);
}

}  // namespace hutch::planner
