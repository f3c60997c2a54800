#include "planner/files/git_settings.h"

#include <algorithm>

#include "settings/program_references.h"
#include "settings/secrets.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

using Item = git::Config::Item;

// Those of git's own sections that hold no credential and no way to one. Any other tool's may.
bool is_section_for_work(std::string_view section) {
  return sys::is_one_of(
      section, {"add",    "advice",    "alias",       "am",     "apply",       "blame",     "branch",   "checkout",
                "clean",  "color",     "column",      "commit", "core",        "diff",      "difftool", "feature",
                "fetch",  "filter",    "format",      "gc",     "grep",        "help",      "hook",     "i18n",
                "index",  "init",      "interactive", "log",    "merge",       "mergetool", "notes",    "pack",
                "pager",  "pretty",    "pull",        "push",   "rebase",      "rerere",    "sequence", "stash",
                "status", "submodule", "tag",         "user",   "versionsort", "worktree"});
}

// Less the mark that lets the file be missing.
std::string_view path_value(const Item& item) {
  constexpr std::string_view optional = ":(optional)";
  return std::string_view(item.value).substr(item.value.starts_with(optional) ? optional.size() : 0);
}

bool is_outside_path(std::string_view path) { return path.starts_with('/') || path.starts_with("~/"); }

// The words of a line for the shell, well enough to find the programs in it.
Strings command_words(std::string line) {
  std::erase_if(line, [](char c) { return c == '"' || c == '\''; });
  Strings words = sys::split(line, ' ');
  for (auto& word : words) {
    for (const std::string_view home : {"$HOME/", "${HOME}/"}) {
      if (word.starts_with(home)) word.replace(0, home.size(), "~/");
    }
  }
  return words;
}

// The program that the setting starts, if it is one that git starts unasked.
std::optional<std::string> program_of(const Item& item) {
  const git::KeyParts key(item.key);
  const bool names_one =
      key.section == "pager" ||
      sys::is_one_of(item.key,
                     {"core.editor", "core.pager", "sequence.editor", "diff.external", "interactive.difffilter"}) ||
      (key.subsection && sys::is_one_of(key.name, {"textconv", "command", "driver", "clean", "smudge", "process"}));
  const Strings words = names_one ? command_words(item.value) : Strings{};
  return words.empty() ? std::nullopt : std::optional(words[0]);
}

class SettingsPlanner {
 public:
  SettingsPlanner(const Site& site, const git::Config& config, const Layout& layout, const Path& home,
                  const sys::Paths& unwanted, Notes& notes)
      : site_(site), config_(config), layout_(layout), home_(home), unwanted_(unwanted), notes_(notes) {}

  GitSettings plan(const std::vector<Item>& lent) {
    signs_ = std::ranges::count(lent, "commit.gpgsign", &Item::key) > 0;
    for (const auto& item : config_.items) {
      // Git reads the system's file for itself.
      if (item.file != "/etc/gitconfig" && arrives(item)) add(item);
    }
    // git add stops at an unreadable file unless it is ignored.
    std::string excludes = users_file("core.excludesfile", "git/ignore");
    for (const auto& path : unwanted_) {
      if (path.is_within(site_.project) && path.text().find('\n') == std::string::npos)
        excludes += sys::format("\n/{}", sys::escape_glob(sys::relative_path(path, site_.project)));
    }
    if (layout_.can_write_host(site_.project)) excludes += sys::format("\n{}*", plan::temporary_prefix);
    // More can come during the run: the protected files that git has removed.
    if (!excludes.empty() || has_covered_files()) {
      result_.excludes = home_ / ".gitignore-hutch";
      add_file("core.excludesfile", ".gitignore-hutch", excludes + "\n");
    }
    add_file("core.attributesfile", ".gitattributes-hutch", users_file("core.attributesfile", "git/attributes"));
    add_file("commit.template", ".gitmessage-hutch", users_file("commit.template", ""));
    add_file("gpg.ssh.allowedsignersfile", ".gitsigners-hutch", users_file("gpg.ssh.allowedsignersfile", ""));
    add_file("gpg.ssh.revocationfile", ".gitrevoked-hutch", users_file("gpg.ssh.revocationfile", ""));
    if (std::ranges::any_of(lent, [](const Item& item) { return item.key == "gpg.format" && item.value == "openpgp"; }))
      add_public_keyring();
    for (const auto& item : lent) add(item);
    for (const auto& [path, items] : files_)
      result_.steps.push_back(generated_step(path, git::config_text(items), origin_));
    return std::move(result_);
  }

 private:
  [[nodiscard]] bool has_covered_files() const {
    return std::ranges::any_of(layout_.mounts_within(site_.project), [&](const MountStep* step) {
      return !S_ISDIR(step->mode) && step->target != site_.project && !step->target.is_within(site_.project / ".git");
    });
  }

  bool skip(const Item& item, const std::string& reason) {
    // A subsection may be a URL with a token in it.
    const git::KeyParts key(item.key);
    notes_.skipped.push_back({sys::format("git's {}.{}", key.section, key.name), reason, origin_});
    return false;
  }

  bool arrives(const Item& item) {
    const git::KeyParts key(item.key);
    if (sys::is_one_of(item.key, {"core.excludesfile", "core.attributesfile", "commit.template"}))
      return false;  // Their files come below.
    if (sys::is_one_of(item.key, {"gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile"}))
      return !is_outside_path(path_value(item));
    if (item.key == "gpg.mintrustlevel") return true;
    if (signs_ && (key.name == "gpgsign" || key.section == "gpg" || item.key == "user.signingkey")) return false;
    if (key.name == "gpgsign" || item.key == "tag.forcesignannotated" || item.key == "user.signingkey") {
      if (item.key == "commit.gpgsign" && !sys::is_one_of(sys::lowercase(item.value), {"false", "no", "off", "0"})) {
        result_.commit_notices.emplace_back(
            "commits made inside are not signed; next time add --git-sign, and to sign these on the host: git rebase "
            "--force-rebase --gpg-sign BASE");
      }
      return skip(item, "your signing key stays outside");
    }
    if (!is_section_for_work(key.section) ||
        sys::is_one_of(item.key, {"core.sshcommand", "core.askpass", "core.gitproxy", "core.fsmonitor"}))
      return skip(item, "it may hold credentials, or need the host");
    if (settings::harmless_git_value(item.key, item.value) != item.value) return skip(item, "it holds a secret");
    if (item.key == "core.hookspath" || item.key == "init.templatedir") return reaches_directory(item);
    const auto program = program_of(item);
    if (!program || is_inside(*program)) return true;
    const std::string fix = "add --program " + sys::shell_word(*program);
    if (key.section == "hook") {
      // It may be a guard, so what it belongs to must fail without it.
      notes_.warnings.push_back(sys::format("git's hook {} can't run inside; {}", key.subsection.value_or(""), fix));
      return true;
    }
    if (key.section != "filter") return skip(item, "its program is not inside; " + fix);
    // Without its filter git would commit other bytes, so it must fail instead.
    notes_.hints.push_back(sys::format("git's filter {} can't run inside; {}", key.subsection.value_or(""), fix));
    add({.key = item.key.substr(0, item.key.rfind('.')) + ".required", .value = "true", .conditions = item.conditions});
    return true;
  }

  bool reaches_directory(const Item& item) {
    if (!is_outside_path(path_value(item))) return true;
    const Resolved directory = site_.files.resolve(config_.path_of(item, "/"));
    if (!directory.is_directory() || layout_.reaches(directory)) return true;
    const std::string fix = "add --ro " + site_.caller.pasted(Path(config_.path_of(item, "/")));
    if (item.key == "core.hookspath") result_.commit_notices.push_back("your own git hooks did not run inside; " + fix);
    return skip(item, "its folder is not inside; " + fix);
  }

  // One that the host lacks too fails as it does there.
  [[nodiscard]] bool is_inside(const std::string& program) const {
    const auto found = program.find('/') != std::string::npos
                           ? config_.path_of({.value = program}, site_.project)
                           : find_on_path(site_.files, site_.caller.environment.search_path(), program);
    return !found || !site_.files.exists(*found) || layout_.reaches(site_.files.resolve(*found));
  }

  // Each run of items under the same conditions gets a file, which is included where they were.
  void add(Item item) {
    Path file = home_ / ".gitconfig";
    open_.erase(std::ranges::mismatch(open_, item.conditions, {}, &Include::condition).in1, open_.end());
    for (size_t level = 0; level < item.conditions.size(); ++level) {
      if (level == open_.size()) {
        open_.push_back({item.conditions[level], home_ / sys::format(".gitconfig-hutch-{}", ++includes_)});
        files_[file].push_back(
            {.key = sys::format("includeif.{}.path", open_.back().condition), .value = open_.back().file});
      }
      file = open_[level].file;
    }
    files_[file].push_back(std::move(item));
  }

  void add_file(const char* key, const char* name, std::string content) {
    if (content.empty()) return;
    result_.steps.push_back(generated_step(home_ / name, std::move(content), origin_));
    add({.key = key, .value = home_ / name});
  }

  // For gpg to verify what it has signed. These files hold no private key.
  void add_public_keyring() {
    const Path folder = site_.caller.environment.path("GNUPGHOME").value_or(site_.caller.home / ".gnupg");
    if (layout_.cover(home_ / ".gnupg").purpose != Purpose::temporary) return;
    for (const char* name : {"pubring.kbx", "pubring.gpg", "trustdb.gpg"}) {
      if (std::string bytes = content_of(folder / name); !bytes.empty())
        result_.steps.push_back(generated_step(home_ / ".gnupg" / name, std::move(bytes), origin_));
    }
  }

  // An optional file that is missing leaves the key unset.
  [[nodiscard]] const Item* file_setting(std::string_view key) const {
    const Item* item = config_.find(key);
    const bool is_optional = item != nullptr && path_value(*item) != item->value;
    return is_optional && !site_.files.exists(config_.path_of(*item, site_.caller.home)) ? nullptr : item;
  }

  [[nodiscard]] std::string users_file(std::string_view key, const std::string& usual) const {
    const Item* named = file_setting(key);
    if (named != nullptr && key.starts_with("gpg.") && !is_outside_path(path_value(*named))) return "";
    // A command must not get to choose which host file is copied in.
    if (named == nullptr ? usual.empty() : site_.taint_of(site_.files.resolve(named->file).path).has_value()) return "";
    return content_of(named != nullptr ? config_.path_of(*named, site_.caller.home)
                                       : (site_.caller.config_home / usual).text());
  }

  [[nodiscard]] std::string content_of(const std::string& spelled) const {
    const Resolved file = site_.files.resolve(spelled);
    const bool is_hidden = std::ranges::any_of(unwanted_, [&](const Path& path) { return file.path.is_within(path); });
    if (!file.exists() || is_hidden || site_.planted_link(file) != nullptr) return "";
    return site_.files.read(file.path, sys::mebibyte).value_or("");
  }

  struct Include {
    std::string condition;
    Path file;
  };

  const Site& site_;
  const git::Config& config_;
  const Layout& layout_;
  const Path& home_;
  const sys::Paths& unwanted_;
  Notes& notes_;
  const Origin origin_ = Origin::hutch("git identity");
  std::map<Path, std::vector<Item>> files_;
  std::vector<Include> open_;
  size_t includes_ = 0;
  bool signs_ = false;
  GitSettings result_;
};

}  // namespace

Strings git_hook_programs(const Site& site) {
  const Resolved dot_git = site.files.resolve(site.project / ".git");
  if (!dot_git.exists()) return {};
  const auto pointed = dot_git.is_file() ? git::follow_pointer(site.files, site.project) : std::nullopt;
  const git::UserFiles user = git_user_files(site);
  const bool is_linked = pointed && git::points_back(site.files, user, *pointed, site.project);
  git::Config config(site.files, user, is_linked ? pointed->directory : site.project / ".git");
  config.read_user_files();
  Strings programs;
  for (const auto& item : config.items) {
    if (!item.key.starts_with("hook.") || !item.key.ends_with(".command")) continue;
    // A command must not get to name a program, nor a file that does.
    const auto is_own = [&](const Item& one) { return site.is_untouched(site.files.resolve(one.file)); };
    if (!is_own(item) || !std::ranges::all_of(config.includes, is_own)) continue;
    const Strings words = command_words(item.value);
    for (const auto& word : words) {
      const bool is_first = &word == words.data();
      if (is_outside_path(word) && (is_first || settings::is_script_name(word)))
        programs.push_back(config.path_of({.value = word}, "/"));
      if (is_first && word.find('/') == std::string::npos) programs.push_back(word);
    }
  }
  return programs;
}

GitSettings plan_git_settings(const Site& site, const Checkout& checkout, const Layout& layout, const Path& home,
                              const sys::Paths& unwanted, const std::vector<Item>& lent, Notes& notes) {
  const git::UserFiles user = git_user_files(site);
  const Path work_tree = checkout.enclosing.empty() ? site.project : checkout.enclosing;
  git::Config config(site.files, user, checkout.repository ? checkout.repository->directory : work_tree / ".git");
  config.read_user_files();
  if (checkout.repository && !config.includes.empty()) {
    git::Config own(site.files, user, checkout.repository->common);
    own.read_repository_files();
    config.remote_urls = git::remote_urls_in(own.items);
  }
  return SettingsPlanner(site, config, layout, home, unwanted, notes).plan(lent);
}

}  // namespace hutch::planner
