#include "git/config_merge.h"

#include <algorithm>
#include <set>

namespace hutch::git {
namespace {

Strings values_at(const Values& values, const std::string& key) {
  const auto found = values.find(key);
  return found == values.end() ? Strings{} : found->second;
}

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

// Not an option, and no way up: git makes paths of these.
bool is_name(std::string_view text, std::string_view punctuation = "._-") {
  return !text.empty() && text.find_first_of(".-/") != 0 && text.find("..") == std::string_view::npos &&
         is_made_of(text, punctuation);
}

// A helper (`ext::`) is a program, and for a local path git obeys that repository's own hooks and config.
bool is_network_url(std::string_view url) {
  const size_t scheme = url.find("://");
  const bool has_scheme = scheme != std::string_view::npos;
  if (has_scheme && !sys::is_one_of(url.substr(0, scheme), {"https", "http", "ssh", "git"})) return false;
  const std::string_view rest = has_scheme ? url.substr(scheme + 3) : url;
  const size_t end = rest.find(has_scheme ? '/' : ':');
  if (end == std::string_view::npos || rest.find("::") != std::string_view::npos) return false;
  const std::string_view login = rest.substr(0, end);
  const std::string_view host = login.substr(login.rfind('@') + 1);
  const std::string_view path = rest.substr(end + 1);
  return is_name(login, has_scheme ? "._-@:" : "._-@") && is_name(host, "._-:") && !path.starts_with('-') &&
         is_made_of(path, "._-/~+@");
}

bool is_safe_url(const std::string& url, const PathTest& is_trusted) {
  const std::string path = url.substr(url.starts_with("file:///") ? 7 : 0);
  return is_network_url(url) || (path.starts_with('/') && is_made_of(path, "._-/+@ ") && is_trusted(path));
}

// Keys that only choose among git's own ways, by git-config(1).
bool is_preference(const std::string& key) {
  return key.starts_with("color.") || key.starts_with("advice.") ||
         sys::is_one_of(key, {"core.autocrlf",
                              "core.eol",
                              "core.filemode",
                              "core.quotepath",
                              "core.safecrlf",
                              "core.abbrev",
                              "core.longpaths",
                              "core.sparsecheckout",
                              "core.sparsecheckoutcone",
                              "index.sparse",
                              "extensions.worktreeconfig",
                              "core.repositoryformatversion",
                              "commit.verbose",
                              "diff.algorithm",
                              "diff.renames",
                              "diff.colormoved",
                              "fetch.prune",
                              "gc.auto",
                              "init.defaultbranch",
                              "lfs.repositoryformatversion",
                              "log.date",
                              "log.decorate",
                              "merge.ff",
                              "merge.conflictstyle",
                              "pull.rebase",
                              "pull.ff",
                              "push.autosetupremote",
                              "push.followtags",
                              "rebase.autostash",
                              "rebase.autosquash",
                              "rebase.updaterefs",
                              "rerere.enabled",
                              "rerere.autoupdate",
                              "branch.sort",
                              "tag.sort"});
}

// Judges the changes to one remote, branch or submodule together, and any other key by itself.
class Judge {
 public:
  Judge(const Values& effective, const PathTest& is_trusted, Verdict& verdict)
      : before_(effective),
        is_url_([&](const std::string& url) { return is_safe_url(url, is_trusted); }),
        verdict_(verdict) {}

  void judge(const Values& changes) {
    const bool is_harmless =
        std::ranges::all_of(changes, [&](const auto& change) { return accepts(change.first, change.second, changes); });
    (is_harmless ? verdict_.harmless : verdict_.held).insert(changes.begin(), changes.end());
    if (!is_harmless) return;
    for (const auto& [key, values] : changes) {
      const KeyParts parts(key);
      if (parts.section == "user")
        verdict_.news.push_back(sys::format("{} ({})", key, values.empty() ? "removed" : values[0]));
      if (parts.name != "url" || parts.section != "remote") continue;
      verdict_.news.push_back(values.empty() ? "the removal of the remote " + *parts.subsection
                                             : sys::format("the new remote {} ({})", *parts.subsection, values[0]));
    }
  }

 private:
  [[nodiscard]] Strings after(const std::string& key) const {
    return values_at(verdict_.harmless.contains(key) ? verdict_.harmless : before_, key);
  }

  [[nodiscard]] bool accepts(const std::string& key, const Strings& values, const Values& together) const {
    const KeyParts parts(key);
    const auto all = [&](auto&& test) { return std::ranges::all_of(values, test); };
    const auto is_word = [](const std::string& value) { return is_made_of(value, " ._-#:"); };
    if (!sys::is_plain_text(key) || !is_made_of(parts.name, "-") || !all(sys::is_plain_text)) return false;
    if (key == "user.name" || key == "user.email") return true;
    if (is_preference(key)) return all(is_word);
    if (!parts.subsection) return false;
    const std::string& name = *parts.subsection;
    if (parts.section == "remote") return is_name(name) && accepts_for_remote(name, parts.name, values, together);
    if (parts.section == "submodule" && is_name(name, "._-/")) {
      // Nor may one go: later runs find the submodules to protect by these.
      if (parts.name == "url") return !before_.contains(key) && all(is_url_);
      return parts.name == "active" && all(is_word);
    }
    if (parts.section != "branch") return false;
    if (parts.name == "remote" || parts.name == "merge") return accepts_upstream("branch." + name, together);
    return sys::is_one_of(parts.name, {"description", "vscode-merge-base"}) || (parts.name == "rebase" && all(is_word));
  }

  [[nodiscard]] bool accepts_for_remote(const std::string& remote, const std::string& name, const Strings& values,
                                        const Values& together) const {
    const std::string url = sys::format("remote.{}.url", remote);
    const auto all = [&](auto&& test) { return std::ranges::all_of(values, test); };
    if (together.contains(url) && together.at(url).empty()) return values.empty();  // It is being removed.
    if (name == "url") return values.size() == 1 && all(is_url_) && !is_in_use(remote);
    if (sys::is_one_of(name, {"prune", "tagopt", "gh-resolved"}))
      return all([](const std::string& value) { return is_made_of(value, "-/._"); });
    // Anywhere else, a fetch would overwrite the user's branches or another remote's.
    return name == "fetch" && all([&](const std::string& value) {
             const Strings sides = sys::split(std::string_view(value).substr(value.starts_with('+') ? 1 : 0), ':');
             return sides.size() == 2 && is_name(sides[0], "._-/*") && is_name(sides[1], "._-/*") &&
                    sides[1].starts_with(sys::format("refs/remotes/{}/", remote));
           });
  }

  // As a remote, or as a place that something already fetches from or pushes to.
  [[nodiscard]] bool is_in_use(const std::string& remote) const {
    return std::ranges::any_of(before_, [&](const auto& entry) {
      const KeyParts parts(entry.first);
      return (parts.section == "remote" && parts.subsection == remote &&
              sys::is_one_of(parts.name, {"url", "pushurl", "vcs"})) ||
             (sys::is_one_of(parts.name, {"remote", "pushremote", "pushdefault"}) &&
              sys::contains(entry.second, remote));
    });
  }

  [[nodiscard]] bool accepts_upstream(const std::string& branch, const Values& together) const {
    const auto wanted = [&](const std::string& key) {
      return values_at(together.contains(key) ? together : before_, key);
    };
    const Strings remote = wanted(branch + ".remote");
    const Strings merge = wanted(branch + ".merge");
    if (remote.empty() && merge.empty()) return true;
    if (remote.size() != 1 || merge.size() != 1 || !merge[0].starts_with("refs/")) return false;
    const Strings url = after(sys::format("remote.{}.url", remote[0]));
    if (url.empty() && remote[0] != ".") return false;  // Git would take it for a path.
    const Strings old_remote = values_at(before_, branch + ".remote");
    if (old_remote.empty()) return true;
    // Only a renamed remote still leads to the same place.
    return !url.empty() && url == values_at(before_, sys::format("remote.{}.url", old_remote.back())) &&
           merge == values_at(before_, branch + ".merge");
  }

  const Values& before_;
  PathTest is_url_;
  Verdict& verdict_;
};

// Widens a span to its whole line, if nothing else is on that.
std::pair<size_t, size_t> with_blanks(std::string_view text, size_t begin, size_t end) {
  const size_t start = begin == 0 ? 0 : text.find_last_not_of(" \t", begin - 1) + 1;
  const bool had_break = text[end - 1] == '\n';
  const bool starts_line = start == 0 || text[start - 1] == '\n';
  if (!starts_line) return {begin, had_break ? end - 1 : end};
  return {start, !had_break && text.substr(end).starts_with('\n') ? end + 1 : end};
}

}  // namespace

Values values_of(const std::vector<Config::Item>& items) {
  Values values;
  for (const auto& item : items) values[item.key].push_back(item.value);
  return values;
}

Values changes_between(const Values& before, const Values& after) {
  Values changes;
  for (const Values* side : {&before, &after}) {
    for (const auto& [key, values] : *side) {
      if (values_at(before, key) != values_at(after, key)) changes[key] = values_at(after, key);
    }
  }
  return changes;
}

std::string with_changes(std::string text, const Values& changes) {
  const auto items = parse_config(text);
  std::set<size_t> kept_headers;
  for (const auto& item : items) {
    if (!changes.contains(item.key)) kept_headers.insert(item.header);
  }
  std::set<std::pair<size_t, size_t>, std::greater<>> cuts;
  for (const auto& item : items) {
    if (changes.contains(item.key)) cuts.insert(with_blanks(text, item.begin, item.end));
    if (!kept_headers.contains(item.header) && item.header_end > 0)
      cuts.insert(with_blanks(text, item.header, item.header_end));
  }
  for (const auto& [begin, end] : cuts) text.erase(begin, end - begin);
  // A backslash would join the next line to the last value.
  while (!text.empty() && (!text.ends_with('\n') || text.ends_with("\\\n") || text.ends_with("\\\r\n"))) text += '\n';
  std::vector<Config::Item> added;
  for (const auto& [key, values] : changes) {
    for (const auto& value : values) added.push_back({.key = key, .value = value});
  }
  return text + config_text(added);
}

Verdict judge_changes(const Values& base, const Values& copy, const Values& host, const Values& effective,
                      const PathTest& is_trusted) {
  // Remotes first, since an upstream needs its remote.
  std::map<std::pair<bool, std::string>, Values> groups;
  for (auto& [key, values] : changes_between(base, copy)) {
    const KeyParts parts(key);
    const bool is_grouped = parts.subsection && sys::is_one_of(parts.section, {"remote", "branch", "submodule"});
    if (values_at(host, key) != values)
      groups[{parts.section != "remote", is_grouped ? key.substr(0, key.rfind('.')) : key}][key] = std::move(values);
  }
  Verdict verdict;
  Judge judge(effective, is_trusted, verdict);
  for (const auto& [group, changes] : groups) {
    if (std::ranges::all_of(changes, [&](const auto& change) {
          return values_at(host, change.first) == values_at(base, change.first);
        })) {
      judge.judge(changes);
    } else {
      verdict.held.insert(changes.begin(), changes.end());
    }
  }
  return verdict;
}

Strings find_live_keys(const Values& values, const PathTest& is_trusted) {
  const auto is_inert = [&](const std::string& key, const std::string& value) {
    const KeyParts parts(key);
    // What `git init` and `git clone` write.
    if (!parts.subsection) {
      return is_preference(key) || parts.section == "user" ||
             sys::is_one_of(key,
                            {"core.bare", "core.logallrefupdates", "core.symlinks", "core.ignorecase",
                             "core.precomposeunicode", "core.sharedrepository", "core.worktree", "submodule.active",
                             "extensions.objectformat", "extensions.refstorage", "extensions.relativeworktrees",
                             "extensions.submodulepathconfig", "receive.denynonfastforwards"});
    }
    if (parts.name == "url")
      return sys::is_one_of(parts.section, {"remote", "submodule"}) && is_safe_url(value, is_trusted);
    if (parts.section == "branch" && parts.name == "remote")
      return value == "." || values.contains(sys::format("remote.{}.url", value));
    if (parts.section == "remote" && !values.contains(sys::format("remote.{}.url", *parts.subsection))) return false;
    return is_preference(key) ||
           sys::is_one_of(sys::format("{}.{}", parts.section, parts.name),
                          {"remote.fetch", "remote.tagopt", "remote.prune", "remote.mirror", "remote.promisor",
                           "remote.partialclonefilter", "remote.gh-resolved", "branch.merge", "branch.rebase",
                           "branch.description", "branch.vscode-merge-base", "submodule.active", "lfs.access"});
  };
  Strings live;
  for (const auto& entry : values) {
    if (!std::ranges::all_of(entry.second, [&](const auto& value) { return is_inert(entry.first, value); }))
      live.push_back(entry.first);
  }
  return live;
}

}  // namespace hutch::git
