#include "changes/watch/git_config.h"

#include <algorithm>
#include <thread>

#include "changes/repository/workbench.h"
#include "hazards/git_files.h"
#include "sandbox/mount_sources.h"
#include "settings/secrets.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::changes {
namespace {

// Nothing unless it is a regular file of text within the limit, and no link.
std::optional<std::string> read_config(int directory, const std::string& name) try {
  const sys::Fd file = sys::try_open_exact(name, O_RDONLY | O_NONBLOCK, directory);
  if (!file || !S_ISREG(sys::stat_of(file.get()).st_mode)) return std::nullopt;
  std::string text = sys::read_all(file.get(), plan::GitConfig::max_bytes, "git's config");
  return text.find('\0') == std::string::npos ? std::optional(std::move(text)) : std::nullopt;
} catch (const sys::Error&) {
  return std::nullopt;
}

git::Values values_in(std::string_view text) { return git::values_of(git::parse_config(text)); }

// In place, because a rename would take the cover off it in the project's other sandboxes. Blank lines
// claim the room first and fill what is spare, so that the file is valid after each step.
void overwrite_config(int directory, const std::string& name, size_t old_size, std::string text) {
  const sys::Fd file = sys::open_exact(name, O_WRONLY | O_NONBLOCK, 0, directory);
  const size_t size = text.size();
  sys::must("reach its end", ::lseek, file.get(), 0, SEEK_END);
  sys::write_all(file.get(), std::string(size - std::min(size, old_size), '\n'));
  text.resize(std::max(size, old_size), '\n');
  sys::must("reach its start", ::lseek, file.get(), 0, SEEK_SET);
  sys::write_all(file.get(), text);
  sys::must("shorten it", ::ftruncate, file.get(), size);
}

// A file, as git reaches it.
struct ConfigPlace {
  int directory;
  std::string name;
};

// Takes turns with git by its own lock file, which is beside `locked`. Throws EEXIST if git has that.
void edit_config(const ConfigPlace& file, const ConfigPlace& locked,
                 const std::function<std::string(const std::string&)>& edit) {
  const std::string lock = locked.name + ".lock";
  sys::open_file(lock, O_WRONLY | O_CREAT | O_EXCL, 0600, locked.directory);
  try {
    const auto text = read_config(file.directory, file.name);
    if (!text) throw sys::Error("it can't be read");
    if (std::string edited = edit(*text); edited != *text)
      overwrite_config(file.directory, file.name, text->size(), std::move(edited));
  } catch (const sys::Error&) {
    ::unlinkat(locked.directory, lock.c_str(), 0);
    throw;
  }
  ::unlinkat(locked.directory, lock.c_str(), 0);
}

// Lines to paste. They are the command's words, so each is quoted.
Strings advice_for(const git::Values& held, const sys::Path& file, std::string_view reason) {
  constexpr size_t most_named = 10;
  Strings lines;
  for (const auto& [key, values] : held) {
    if (lines.size() == most_named) {
      lines.push_back(sys::format("{} were not kept either; to let a command write them all: --unprotect {}",
                                  sys::counted(held.size() - most_named, "more git setting"), sys::shell_word(file)));
      break;
    }
    Strings commands;
    if (values.empty()) commands.push_back(sys::shell_words({"git", "config", "-f", file, "--unset-all", "--", key}));
    for (const auto& value : values) {
      commands.push_back(sys::shell_words(
          {"git", "config", "-f", file, commands.empty() ? "--replace-all" : "--add", "--", key, value}));
    }
    const std::string fix = sys::join(commands, " && ");
    constexpr size_t longest = 2000;
    lines.push_back(sys::format("the git setting {:.200} was not kept, since {}; {}", key, reason,
                                fix.size() > longest ? "it is too long to show" : "if you want it: " + fix));
  }
  return lines;
}

Strings land_settings(const plan::GitConfig& plan, const std::string& base, const std::string& copy,
                      const git::PathTest& is_trusted) {
  const git::Values changes = git::changes_between(values_in(base), values_in(copy));
  if (changes.empty()) return {};
  if (plan.is_drafted) return advice_for(changes, plan.original, "a draft can't hold a config that has secrets");
  git::Verdict verdict;
  const auto merge = [&](const std::string& host) {
    git::Values effective = plan.outer;
    for (const auto& [key, values] : values_in(host)) std::ranges::copy(values, std::back_inserter(effective[key]));
    verdict = git::judge_changes(values_in(base), values_in(copy), values_in(host), effective, is_trusted);
    return verdict.harmless.empty() ? host : git::with_changes(host, verdict.harmless);
  };
  for (int tries = 1;; ++tries) {
    try {
      const sys::Fd directory = sys::open_exact(plan.original.parent(), O_PATH | O_DIRECTORY);
      const ConfigPlace original{directory.get(), plan.original.name()};
      edit_config(original, original, merge);
      break;
    } catch (const sys::Error& error) {
      if (error.code() != EEXIST || tries == 50) {
        return advice_for(changes, plan.original,
                          sys::format("hutch could not change the file ({}); review it", error.what()));
      }
      std::this_thread::sleep_for(Milliseconds(20));
    }
  }
  Strings lines =
      advice_for(verdict.held, plan.original, "it could run code, send something elsewhere or undo your own change");
  if (!verdict.news.empty())
    lines.push_back(sys::format("kept in git's config: {:.2000}", sys::join(verdict.news, ", ")));
  return lines;
}

}  // namespace

GitConfigCopy::GitConfigCopy(const ipc::WatchRun& run, const plan::GitConfig& config, int copies, int config_folder)
    : config_(config), directory_(config_folder), name_(config.copy.name()), base_(config.text), checked_(config.text) {
  if (config.copy == config.original) {
    directory_ = copies;
    name_ = sandbox::Scratch::name_of(*std::ranges::find(run.steps, config.original, &plan::MountStep::target));
  }
  const auto text = read_config(AT_FDCWD, config.original);
  const auto launched = std::ranges::find(run.before, config.original, &ipc::Sighting::path);
  if (text && launched != run.before.end() &&
      sys::is_same_version(launched->status, sys::try_lstat(config.original).value_or(sys::Stat{})))
    checked_ = *text;
}

Strings GitConfigCopy::disarm(const std::function<bool(const FileText&)>& is_applied, HeldDraft& draft) {
  const auto status = config_.is_drafted ? std::nullopt : sys::try_lstat(config_.original);
  const auto text = read_config(AT_FDCWD, config_.original);
  if (!status || text == checked_) return {};
  git::Values known = values_in(checked_);
  git::Values added;
  git::Values restored;
  for (const auto& entry : values_in(text.value_or(""))) {
    const std::string& key = entry.first;
    const auto is_new_code = [&](const std::string& value) {
      return hazards::setting_runs_code(key, value) && !sys::contains(known[key], value) &&
             !sys::contains(known[key], settings::harmless_git_value(key, value).value_or(value));
    };
    if (std::ranges::none_of(entry.second, is_new_code)) continue;
    added.insert(entry);
    restored[key] = known[key];
  }
  if (text && (added.empty() || is_applied({*status, *text}))) {
    checked_ = *text;
    std::erase_if(taken_out_, [&](const auto& entry) {
      return added.contains(entry.first) && added.at(entry.first) == entry.second;
    });
    if (has_held_) hold_settings(draft);
    return {};
  }
  // Without git's lock, which the command could hold for good. A link or a flood goes whole.
  const std::string rest = text ? git::with_changes(*text, restored) : checked_;
  if (!text) {
    was_replaced_ = true;
    draft.take({config_.original}, [&] {
      sys::write_all(sys::open_exact(config_.original, O_WRONLY | O_CREAT | O_EXCL, 0666).get(), rest);
    });
    return {};
  }
  overwrite_config(AT_FDCWD, config_.original, text->size(), rest);
  checked_ = rest;
  Strings keys;
  for (const auto& [key, values] : added) taken_out_[keys.emplace_back(key)] = values;
  hold_settings(draft);
  return keys;
}

// On top of the real file as it is now, so that `apply` meets no conflict.
void GitConfigCopy::hold_settings(HeldDraft& draft) {
  using enum HeldDraft::Edit::Kind;
  const auto status = sys::try_lstat(config_.original);
  has_held_ = !taken_out_.empty();
  Workbench::put("config", git::with_changes(checked_, taken_out_));
  ::chmod(Workbench::path_of("config").c_str(), status.value_or(sys::Stat{}).st_mode & 0777);
  draft.save({{has_held_ ? write : forget, config_.original, status, Workbench::path_of("config")}});
}

void GitConfigCopy::keep_up(Rounds& rounds) try {
  const sys::Fd host_directory = sys::open_exact(config_.original.parent(), O_PATH | O_DIRECTORY);
  rounds.watch(host_directory.get());
  rounds.watch(directory_);
  const ConfigPlace original{host_directory.get(), config_.original.name()};
  const ConfigPlace own{directory_, name_};
  auto host = read_config(original.directory, original.name);
  if (host && config_.is_masked)
    host = settings::without_secrets(std::move(*host), settings::Format::git_config).content;
  if (host && *host != base_) {
    const git::Values changes = git::changes_between(values_in(base_), values_in(*host));
    edit_config(own, config_.copy == config_.original ? original : own,
                [&](const std::string& copy) { return copy == base_ ? *host : git::with_changes(copy, changes); });
    base_ = *host;
  }
} catch (const sys::Error&) {
  return;  // Git holds the lock, or a disk is full. The next round tries again, and `finish` needs neither.
}

Strings GitConfigCopy::finish(const git::PathTest& is_trusted) {
  const auto copy = read_config(directory_, name_);
  Strings lines =
      advice_for(taken_out_, config_.original, "it can run code, and appeared in the real file during the run");
  if (was_replaced_) {
    lines.push_back(
        sys::format("{} was replaced by a link, or by what is no text, so its last good text is back; the other is in "
                    "the run's draft",
                    config_.original));
  }
  if (!copy && directory_ >= 0) {
    lines.emplace_back(
        "the command removed its copy of git's config, or left it unreadable or over 1 MiB, so yours is unchanged");
  }
  // A worktree's config goes with the worktree.
  if (copy && *copy != base_ && sys::try_lstat(config_.original.parent()))
    std::ranges::move(land_settings(config_, base_, *copy, is_trusted), std::back_inserter(lines));
  return lines;
}

}  // namespace hutch::changes
