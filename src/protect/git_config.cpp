#include "protect/git_config.h"

#include <algorithm>
#include <thread>

#include "sandbox/mount_sources.h"
#include "settings/secrets.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::protect {
namespace {

constexpr std::string_view snapshot_version = "1";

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

Strings land(const plan::GitConfig& plan, const std::string& base, const std::string& copy,
             const git::PathTest& is_trusted) {
  const git::Values changes = git::changes_between(values_in(base), values_in(copy));
  if (changes.empty()) return {};
  if (plan.is_drafted) return advice_for(changes, plan.original, "a draft can't hold a config that has secrets");
  git::Verdict verdict;
  const auto merge = [&](const std::string& host) {
    const sys::HostFiles files;
    const git::UserFiles user{.home = plan.home, .files = plan.user_files};
    git::Config effective(files, user, plan.original.parent());
    effective.read_user_files();
    effective.read_repository_files();
    verdict = git::judge_changes(values_in(base), values_in(copy), values_in(host), git::values_of(effective.items),
                                 is_trusted);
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

GitConfigCopy::GitConfigCopy(const plan::Plan& plan, const plan::GitConfig& config, int root, int copies,
                             std::string snapshot)
    : config_(config),
      name_(config.copy.name()),
      snapshot_(std::move(snapshot)),
      base_(config.text),
      noted_(config.text) {
  if (config.copy == config.original) {
    const auto step = std::ranges::find(plan.view.steps, config.original, &plan::MountStep::target);
    directory_ = sys::duplicate(copies);
    name_ = sandbox::Scratch::name_of(*step);
  } else {
    directory_ = sys::open_exact(sys::relative_path(config.copy.parent(), "/"), O_PATH | O_DIRECTORY, 0, root);
  }
}

void GitConfigCopy::keep_up(Rounds& rounds) try {
  const sys::Fd host_directory = sys::open_exact(config_.original.parent(), O_PATH | O_DIRECTORY);
  rounds.watch(host_directory.get());
  rounds.watch(directory_.get());
  const ConfigPlace original{host_directory.get(), config_.original.name()};
  const ConfigPlace own{directory_.get(), name_};
  auto host = read_config(original.directory, original.name);
  if (host && config_.is_masked)
    host = settings::without_secrets(std::move(*host), settings::Format::git_config).content;
  if (host && *host != base_) {
    const git::Values changes = git::changes_between(values_in(base_), values_in(*host));
    edit_config(own, config_.copy == config_.original ? original : own,
                [&](const std::string& copy) { return copy == base_ ? *host : git::with_changes(copy, changes); });
    base_ = *host;
  }
  const auto copy = read_config(own.directory, own.name);
  if (!copy || *copy == noted_ || config_.is_drafted) return;
  // Each field has a mark, since `split` skips empty ones.
  Strings fields{std::string(snapshot_version), config_.original, config_.home, "=" + base_, "=" + *copy};
  fields.insert(fields.end(), config_.user_files.begin(), config_.user_files.end());
  sys::replace_file(snapshot_, sys::join(fields, std::string_view("\0", 1)), false);
  noted_ = *copy;
} catch (const sys::Error&) {
  return;  // Git holds the lock, or a disk is full. The next round tries again, and `finish` needs neither.
}

Strings GitConfigCopy::finish(const git::PathTest& is_trusted) {
  const auto copy = read_config(directory_.get(), name_);
  directory_.reset();
  Strings lines;
  if (!copy) {
    lines.emplace_back(
        "the command removed its copy of git's config, or left it unreadable or over 1 MiB, so yours is unchanged");
  }
  // A worktree's config goes with the worktree.
  if (copy && *copy != base_ && sys::try_lstat(config_.original.parent()))
    lines = land(config_, base_, *copy, is_trusted);
  ::unlink(snapshot_.c_str());
  return lines;
}

Strings recover_git_config(const std::string& snapshot) {
  const auto text = sys::try_read_file(snapshot, 3 * plan::GitConfig::max_bytes);
  if (!text) return {};
  const Strings fields = sys::split(*text, '\0');
  if (fields.size() < 5 || fields[0] != snapshot_version)
    return {sys::format("cannot read the git settings in {}; review and remove it", snapshot)};
  const plan::GitConfig plan{
      .original = sys::Path(fields[1]), .home = sys::Path(fields[2]), .user_files = {fields.begin() + 5, fields.end()}};
  Strings lines = land(plan, fields[3].substr(1), fields[4].substr(1), [](const std::string&) { return false; });
  ::unlink(snapshot.c_str());
  return lines;
}

}  // namespace hutch::protect
