#include "hazards/git_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <span>

#include "sys/format.h"
#include "sys/path.h"
#include "sys/text.h"

namespace hutch::hazards {
namespace {

// By git-config(1) and git-lfs-config(5).
constexpr std::array keys_that_run_code{"alias.*",
                                        "branch.*.mergeoptions",
                                        "browser.*.cmd",
                                        "browser.*.path",
                                        "core.alternaterefscommand",
                                        "core.askpass",
                                        "core.editor",
                                        "core.fsmonitor",
                                        "core.gitproxy",
                                        "core.hookspath",
                                        "core.pager",
                                        "core.sshcommand",
                                        "core.worktree",
                                        "credential.*.helper",
                                        "credential.helper",
                                        "diff.*.command",
                                        "diff.*.textconv",
                                        "diff.external",
                                        "difftool.*.cmd",
                                        "difftool.*.path",
                                        "filter.*.clean",
                                        "filter.*.process",
                                        "filter.*.smudge",
                                        "gc.recentobjectshook",
                                        "gpg.*.program",
                                        "gpg.program",
                                        "gpg.ssh.defaultkeycommand",
                                        "guitool.*.cmd",
                                        "hook.*.command",
                                        "hook.*.event",
                                        "imap.tunnel",
                                        "include.path",
                                        "includeif.*.path",
                                        "init.templatedir",
                                        "instaweb.httpd",
                                        "instaweb.modulepath",
                                        "interactive.difffilter",
                                        "lfs.*.standalonetransferagent",
                                        "lfs.customtransfer.*.path",
                                        "lfs.extension.*.clean",
                                        "lfs.extension.*.smudge",
                                        "lfs.standalonetransferagent",
                                        "man.*.cmd",
                                        "man.*.path",
                                        "merge.*.driver",
                                        "mergetool.*.cmd",
                                        "mergetool.*.path",
                                        "pager.*",
                                        "protocol.*.allow",
                                        "protocol.allow",
                                        "pull.octopus",
                                        "pull.twohead",
                                        "remote.*.receivepack",
                                        "remote.*.uploadpack",
                                        "remote.*.vcs",
                                        "sendemail.*.cccmd",
                                        "sendemail.*.headercmd",
                                        "sendemail.*.sendmailcmd",
                                        "sendemail.*.smtpserver",
                                        "sendemail.*.tocmd",
                                        "sendemail.cccmd",
                                        "sendemail.headercmd",
                                        "sendemail.sendmailcmd",
                                        "sendemail.smtpserver",
                                        "sendemail.tocmd",
                                        "sequence.editor",
                                        "sendemail.smtpserveroption",
                                        "submodule.*.gitdir",
                                        "submodule.*.update",
                                        "tar.*.command",
                                        "trailer.*.cmd",
                                        "trailer.*.command",
                                        "uploadpack.packobjectshook"};

bool makes_git_run_code(const std::string& name) {
  return sys::is_one_of(name, {"config", "hooks", "commondir", "config.worktree"});
}

bool is_command(std::string_view line) {
  const std::string_view words = sys::trim(line);
  return sys::is_one_of(words.substr(0, words.find_first_of(" \t")), {"x", "exec"});
}

bool has_path(std::string_view line) { return line.find('/') != std::string_view::npos; }

constexpr std::array<SequenceFile, 4> files_of_sequences{{{"rebase-merge/git-rebase-todo", is_command},
                                                          {"rebase-merge/strategy", has_path},
                                                          {"sequencer/todo", is_command},
                                                          {"sequencer/opts", has_path}}};

}  // namespace

bool configures_git(const std::string& path, bool is_directory) {
  const std::string lower = sys::lowercase(path);
  if (lower.find(".git") == std::string::npos) return false;
  const Strings parts = sys::split(lower, '/');
  auto at = std::ranges::find(parts, ".git");
  if (at == parts.end()) return false;
  if (++at == parts.end()) return !is_directory;
  if (*at == "refs" || *at == "logs") return false;
  const auto is_it = [&](const SequenceFile& file) {
    // A link in the place of its folder would bring it along.
    return lower.ends_with(sys::format("/{}", file.name)) ||
           (!is_directory && parts.back() == sys::parent_path(file.name));
  };
  if (std::ranges::any_of(files_of_sequences, is_it)) return true;
  if (parts.size() > 2 && *(parts.end() - 2) == "hooks" && parts.back().ends_with(".sample")) return false;
  const bool is_nested = *at == "modules" || *at == "worktrees";
  return is_nested ? std::any_of(at, parts.end(), makes_git_run_code) : makes_git_run_code(*at);
}

bool configures_bare_repository(const std::string& path, const std::function<bool(const std::string&)>& has) {
  for (std::string at = path; at != "." && at != "/" && !path.ends_with(".sample"); at = sys::parent_path(at)) {
    const std::string top = sys::parent_path(at) == "." ? "" : sys::parent_path(at) + "/";
    if (makes_git_run_code(sys::lowercase(sys::base_name(at))) && has(top + "HEAD") &&
        (has(top + "objects") || has(top + "commondir")))
      return true;
  }
  return false;
}

bool setting_runs_code(const std::string& key, const std::string& value) {
  const auto has = [&](std::string_view piece) { return value.find(piece) != std::string::npos; };
  // As a URL, `helper::` names a program, and two colons in brackets an address.
  if (key.starts_with("url.") || (key.starts_with("remote.") && key.ends_with("url")))
    return (key + value).find("::") < (key + value).find('[');
  if (value.empty() || value == "/dev/null") return false;
  const bool is_path = key.ends_with("path") || key.ends_with("dir") || key == "core.worktree";
  if (!is_path && sys::is_one_of(value, {"true", "false", ":", "cat", "never"})) return false;
  if (sys::is_one_of(key, {"diff.tool", "diff.guitool", "merge.tool", "merge.guitool"})) return has("/");
  if (key == "rebase.instructionformat") return has("%n") || has("%x") || has("\n");
  if (key.starts_with("alias."))
    return value.starts_with('!') || value.starts_with('-') || has("/") || has("exec") || has(" -x") || has(" run");
  if (key.starts_with("submodule.") && key.ends_with(".update")) return value.starts_with('!');
  if ((key.ends_with(".mergeoptions") || key.ends_with(".smtpserver") || key.starts_with("pull.")) && !has("/"))
    return false;
  return std::ranges::any_of(keys_that_run_code,
                             [&](const char* pattern) { return ::fnmatch(pattern, key.c_str(), 0) == 0; });
}

std::span<const SequenceFile> sequence_files() { return files_of_sequences; }

}  // namespace hutch::hazards
