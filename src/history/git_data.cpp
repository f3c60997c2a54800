#include "history/git_data.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::history {
namespace {

constexpr size_t most_listed_commits = 20;

std::string text_of_refs(const Version& version) {
  return S_ISREG(version.mode) && version.size <= 8 * Version::most_merged_bytes ? version.text() : "";
}

std::string short_name(const std::string& ref) { return ref.starts_with("refs/heads/") ? ref.substr(11) : ref; }

void describe_repository(Workbench& bench, const Setting& setting, const std::string& directory,
                         const std::vector<MovedRef>& moved, const std::string& also_in, Strings& lines) {
  git::Refs known = git::read_refs(sys::HostFiles(), sys::Path(setting.host_of(directory)));
  for (const auto& ref : moved) known[ref.name] = ref.before;
  Strings tips;
  for (const auto& [name, id] : known) {
    if (!id.empty() && name.starts_with("refs/heads/") && tips.size() < 2000) tips.push_back(id);
  }
  const Commits commits(bench, {setting.host_of(directory), also_in}, std::max(moved[0].before, moved[0].after));
  const std::string where = directory == ".git" || directory == setting.git_directory ? "" : " in " + directory;
  for (const auto& [name, before, after] : moved) {
    if (name.starts_with("refs/remotes/")) continue;
    if (lines.size() > 10 * most_listed_commits) {
      lines.emplace_back("and more");
      return;
    }
    const bool is_rewound = !before.empty() && !after.empty() && !commits.is_ancestor(before, after);
    lines.push_back(sys::format("{}{}: {}", short_name(name), where,
                                after.empty()    ? "deleted, was " + before.substr(0, 10)
                                : before.empty() ? "new, at " + after.substr(0, 10)
                                                 : sys::format("{} to {}{}", before.substr(0, 10), after.substr(0, 10),
                                                               is_rewound ? ", which drops commits" : "")));
    for (const auto& commit : after.empty() ? Strings{} : commits.list(after, tips)) lines.push_back("  " + commit);
  }
}

}  // namespace

std::string git_directory_of(const Setting& setting, const std::string& path) {
  const size_t at = ("/" + path + "/").find("/.git/");
  std::string directory = path.starts_with('/')     ? setting.git_directory
                          : at == std::string::npos ? ""
                                                    : path.substr(0, at + 4);
  const auto is_one = [&](const std::string& place) {
    return sys::try_open_exact(setting.host_of(place + "/objects"), O_PATH | O_DIRECTORY) &&
           sys::try_lstat(setting.host_of(place + "/HEAD"));
  };
  if (directory.empty() || !is_one(directory)) return "";
  if (!sys::is_within(path, directory + "/modules") && !sys::is_within(path, directory + "/worktrees"))
    return directory;
  for (std::string place = sys::parent_path(path); place.size() > directory.size(); place = sys::parent_path(place)) {
    if (is_one(place)) return place;
  }
  // A new submodule's is nobody else's.
  return path.find("/modules/", directory.size()) == std::string::npos ? directory : "";
}

std::vector<MovedRef> moved_refs(const Setting& setting, const std::string& directory, const Differences& differences) {
  const sys::HostFiles files;
  const sys::Path on_host(setting.host_of(directory));
  const auto packed = std::ranges::find(differences, directory + "/packed-refs", &Difference::path);
  const std::string unchanged =
      packed == differences.end() ? files.read(on_host / "packed-refs", 256 * sys::mebibyte).value_or("") : "";
  git::Refs before = git::parse_packed_refs(packed == differences.end() ? unchanged : text_of_refs(packed->before));
  git::Refs after = packed == differences.end() ? before : git::parse_packed_refs(text_of_refs(packed->after));
  std::set<std::string> loose;
  for (const auto& one : differences) {
    if (!one.path.starts_with(directory + "/")) continue;
    std::string name = one.path.substr(directory.size() + 1);
    if (name.starts_with("worktrees/") && name.ends_with("/HEAD") && std::ranges::count(name, '/') == 2) name = "HEAD";
    if (name != "HEAD" && !git::is_ref_name(name)) continue;
    if (one.before.is_file()) before[name] = git::object_id_in(text_of_refs(one.before));
    if (one.after.is_file()) after[name] = git::object_id_in(text_of_refs(one.after));
    if (name == "HEAD" && after[name].empty()) before.erase(name);
    loose.insert(name);
  }
  for (const auto& [name, id] : before) after.try_emplace(name);
  std::vector<MovedRef> moved;
  for (const auto& [name, id] : after) {
    // A loose ref that stayed hides whatever happened to the packed one.
    if (id != before[name] && (loose.contains(name) || !sys::try_lstat(on_host / name)))
      moved.push_back({name, before[name], id});
  }
  return moved;
}

Commits::Commits(Workbench& bench, const Strings& git_directories, const std::string& sample) : bench_(bench) {
  bench.clear({"commits", "commits/refs", "commits/objects", "commits/objects/info"});
  bench.put("commits/HEAD", "ref: refs/heads/none\n");
  bench.put("commits/config",
            sys::format("[core]\nrepositoryformatversion = 1\ncommitGraph = false\n[extensions]\nobjectformat = {}\n",
                        sample.size() == 64 ? "sha256" : "sha1"));
  std::string alternates;
  for (const auto& directory : git_directories) alternates += directory.empty() ? "" : directory + "/objects\n";
  bench.put("commits/objects/info/alternates", alternates);
  if (const auto shallow = sys::try_read_file(git_directories.at(0) + "/shallow"))
    bench.put("commits/shallow", *shallow);
}

bool Commits::is_ancestor(const std::string& older, const std::string& newer) const {
  return bench_.git({"merge-base", "--is-ancestor", older, newer}, "commits").status == 0;
}

Strings Commits::list(const std::string& tip, const Strings& known) const {
  Strings arguments{
      "log",  "--ignore-missing", "--format=%h %<(100,trunc)%s", sys::format("-{}", most_listed_commits + 1), tip,
      "--not"};
  arguments.insert(arguments.end(), known.begin(), known.end());
  Strings lines = sys::split(bench_.git(arguments, "commits").output, '\n');
  for (auto& line : lines) line = std::string(sys::trim(line));
  if (lines.size() > most_listed_commits) lines.back() = "and earlier ones";
  return lines;
}

Strings describe_commits(Workbench& bench, const Setting& setting, const Differences& differences,
                         const std::function<std::string(const std::string& directory)>& also_in) {
  std::set<std::string> directories;
  for (const auto& one : differences) {
    const bool is_ref = one.path.find("/refs/") != std::string::npos || one.path.ends_with("/packed-refs") ||
                        one.path.ends_with("/HEAD");
    if (is_ref) directories.insert(git_directory_of(setting, one.path));
  }
  directories.erase("");
  Strings lines;
  for (const auto& directory : directories) {
    const auto moved = moved_refs(setting, directory, differences);
    if (!moved.empty()) describe_repository(bench, setting, directory, moved, also_in(directory), lines);
  }
  return lines;
}

void write_ref(Lander& lander, const sys::Path& git_directory, const std::string& name, const std::string& id) {
  sys::Path place = git_directory;
  for (const auto& part : sys::split(sys::parent_path(name), '/')) {
    place = place / part;
    if (!sys::try_lstat(place)) lander.put(place, {.mode = S_IFDIR | 0755}, false);
  }
  lander.put_text(git_directory / name, id + "\n");
}

}  // namespace hutch::history
