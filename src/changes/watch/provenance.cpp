#include "changes/watch/provenance.h"

#include <algorithm>

#include "changes/land/journal.h"
#include "git/layout.h"
#include "git/refs.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

constexpr size_t most_tips = 1000;
constexpr size_t most_versions = 32;

// The command can rewrite an object, and git doesn't check what it reads. Stored anew, a forged one has another id.
void copy_objects(const Commits& from, const Commits& to, const std::set<std::string>& names) {
  const std::string answer =
      from.ask({"cat-file", "--batch"}, sys::join(Strings(names.begin(), names.end()), "\n") + "\n").value_or("");
  std::map<std::string, std::string> files_by_type;
  size_t count = 0;
  for (std::string_view rest = answer; rest.find('\n') != std::string_view::npos;) {
    const Strings header = sys::split(rest.substr(0, rest.find('\n')), ' ');
    rest.remove_prefix(rest.find('\n') + 1);
    const size_t size = header.size() == 3 ? sys::parse_number<size_t>(header[2]).value_or(SIZE_MAX) : SIZE_MAX;
    if (size >= rest.size()) continue;
    const std::string name = sys::format("texts/object{}", ++count);
    Workbench::put(name, rest.substr(0, size));
    files_by_type[header[1]] += name + "\n";
    rest.remove_prefix(size + 1);
  }
  for (const auto& [type, files] : files_by_type)
    static_cast<void>(to.ask({"hash-object", "-w", "-t", type, "--stdin-paths"}, files));
}

// As `git ls-tree` would show each file, with its path in `contents`.
std::map<std::string, std::string> as_tree_lines(const Commits& git, const std::string& top, const Contents& contents) {
  std::string files;
  Strings paths;
  for (const auto& [path, text] : contents) {
    if (!S_ISREG(text.status.st_mode) && !S_ISLNK(text.status.st_mode)) continue;
    const std::string name = sys::format("texts/file{}", paths.size());
    Workbench::put(name, text.bytes);
    files += name + "\n";
    paths.push_back(path);
  }
  const Strings ids = sys::split(git.ask({"hash-object", "--no-filters", "--stdin-paths"}, files).value_or(""), '\n');
  std::map<std::string, std::string> lines;
  for (size_t i = 0; i < std::min(ids.size(), paths.size()); ++i) {
    const mode_t mode = contents.at(paths[i]).status.st_mode;
    const char* kind = S_ISLNK(mode) ? "120000" : (mode & S_IXUSR) != 0 ? "100755" : "100644";
    lines[sys::format("{} blob {}\t{}", kind, ids[i], paths[i] == "." ? top : top + "/" + paths[i])] = paths[i];
  }
  return lines;
}

// On a busy machine git is slow whatever it reads, and the user's own files must not be held for that.
Clock::duration allowance_for_load(const Workbench& bench) {
  constexpr int starts_of_git = 30;
  const auto began = Clock::now();
  static_cast<void>(bench.git({{"--version"}}));
  return (Clock::now() - began) * starts_of_git;
}

}  // namespace

std::pair<sys::Path, sys::Path> repository_around(const sys::Path& path) {
  const sys::HostFiles files;
  for (sys::Path at = path.parent(); !at.is_root(); at = at.parent()) {
    if (files.resolve(at / ".git").is_directory()) return {at, at / ".git"};
    if (const auto named = git::follow_pointer(files, at)) return {at, named->common};
  }
  return {};
}

const Strings& Provenance::tips_of(const sys::Path& common, bool is_before_command) {
  const auto [known, is_new] = tips_.try_emplace(common);
  Strings& tips = known->second;
  if (!is_new) return tips;
  const auto read_if_old = [&](const std::string& name, size_t limit) -> std::string {
    const sys::Fd file = sys::try_open_exact(common / name, O_RDONLY | O_NONBLOCK);
    if (!file || !S_ISREG(sys::stat_of(file.get()).st_mode) ||
        sys::stat_of(file.get()).st_size > static_cast<off_t>(limit))
      return "";
    std::string text = sys::read_all(file.get(), limit, name);
    return is_before_command || sys::nanoseconds(sys::stat_of(file.get()).st_ctim) < run_.began ? text : "";
  };
  // By name, so that branches come before tags.
  git::Refs refs = git::parse_packed_refs(read_if_old("packed-refs", 64 * sys::mebibyte));
  refs["HEAD"] = git::object_id_in(read_if_old("HEAD", 4096));
  size_t loose = 0;
  const auto visit = [&](const sys::Found& found) {
    if (!found.is_directory() && ++loose <= most_tips)
      refs[found.path + " "] = git::object_id_in(read_if_old(found.path, 4096));
    return loose <= most_tips;
  };
  if (sys::try_lstat(common / "refs"))
    sys::Walker{.visit = visit, .miss = [](auto&, bool) {}}.walk(AT_FDCWD, common / "refs", "refs");
  for (const auto& [name, id] : refs) {
    if (!id.empty() && tips.size() < most_tips) tips.push_back(id);
  }
  return tips;
}

// A command with namespaces of its own can get around the cover.
void Provenance::note_fetched() {
  const sys::Fd file =
      run_.has_namespaces ? sys::Fd() : sys::try_open_exact(run_.fetch_head.path, O_RDONLY | O_NONBLOCK);
  if (!file || sys::stat_of(file.get()).st_ino != run_.fetch_head.status.st_ino) return;
  Strings ids;
  for (const auto& line : sys::split(sys::read_all(file.get(), 16 * sys::mebibyte, "FETCH_HEAD"), '\n')) {
    const std::string id = git::object_id_in(line.substr(0, line.find('\t')));
    if (!id.empty() && ids.size() < most_tips && !sys::contains(fetched_, id)) ids.push_back(id);
  }
  fetched_.insert(fetched_.begin(), ids.begin(), ids.end());
  fetched_.resize(std::min(fetched_.size(), most_tips));
}

std::vector<Strings> Provenance::find_versions(const Workbench& bench, const sys::Path& common, const Strings& paths) {
  note_fetched();
  Strings tips = run_.fetch_head.path.is_within(common) ? fetched_ : Strings{};
  std::ranges::copy(tips_of(common), std::back_inserter(tips));
  std::vector<Strings> found(paths.size());
  if (tips.empty()) return found;
  Strings names;
  for (const auto& path : paths) {
    for (const auto& tip : tips) names.push_back(sys::format("{}:{}", tip, path));
  }
  const Strings ids = Commits(bench, {common / "objects"}, tips[0]).resolve(names);
  std::set<std::pair<size_t, std::string>> versions;
  for (size_t i = 0; i < ids.size(); ++i) {
    const size_t path = i / tips.size();
    if (!ids[i].empty() && found[path].size() < most_versions && versions.emplace(path, ids[i]).second)
      found[path].push_back(tips[i % tips.size()]);
  }
  return found;
}

void Provenance::remember(const sys::Path& path, FileText text) {
  remembered_bytes_ += text.bytes.size() + sizeof text;
  if (remembered_bytes_ < 16 * sys::mebibyte && !run_.has_namespaces) remembered_.emplace(path, std::move(text));
}

void Provenance::foresee(const sys::Paths& tops) {
  foreseen_.clear();
  if (tops.empty() || git_.empty()) return;
  with_bench([&](const Workbench& bench) {
    std::map<std::pair<sys::Path, sys::Path>, Strings> by_work_tree;
    for (const auto& top : tops) {
      const auto place = repository_around(top);
      if (!place.first.empty()) by_work_tree[place].push_back(sys::relative_path(top, place.first));
    }
    for (const auto& [place, paths] : by_work_tree) {
      std::vector<Strings> versions = find_versions(bench, place.second, paths);
      for (size_t i = 0; i < paths.size(); ++i) foreseen_[place.first / paths[i]] = std::move(versions[i]);
    }
  });
}

void Provenance::with_bench(const std::function<void(const Workbench&)>& work) try {
  ContentStore store(run_.state_directory, run_.coverage.project);
  Workbench bench(store, git_);
  bench.patience = std::chrono::seconds(1);
  const auto began = Clock::now();
  work(bench);
  const auto excess = Clock::now() - began - bench.patience;
  if (excess < Clock::duration() || git_.empty()) return;
  // Only once: a FIFO among the objects would buy the command that time again and again.
  if (std::exchange(was_slow_, true) || excess >= allowance_for_load(bench)) git_.clear();
} catch (const sys::Error&) {
  return;  // What it has not vouched for is held.
}

void Provenance::vouch_by_git(const Workbench& bench, const sys::Path& top, const Contents& contents,
                              std::set<std::string>& vouched) {
  const auto [work_tree, common] = repository_around(top);
  if (work_tree.empty() || top.is_within(common)) return;
  const std::string relative = sys::relative_path(top, work_tree);
  const Strings chosen = foreseen_.contains(top) ? foreseen_[top] : find_versions(bench, common, {relative})[0];
  if (chosen.empty()) return;

  const Commits stored(bench, {common / "objects"}, chosen[0]);
  Workbench::clear("texts");
  const Commits checked(bench, {}, chosen[0], "", "checked");
  const auto lines = as_tree_lines(checked, relative, contents);
  Strings listing{"ls-tree", "-z", "", "--"};
  std::set<std::string> needed;
  for (const auto& [line, path] : lines) {
    const std::string file = listing.emplace_back(line.substr(line.find('\t') + 1));
    for (const auto& tip : chosen) {
      needed.insert({tip, tip + "^{commit}", tip + "^{tree}"});
      for (auto folder = sys::parent_path(file); folder != "."; folder = sys::parent_path(folder))
        needed.insert(sys::format("{}:{}", tip, folder));
    }
  }
  copy_objects(stored, checked, needed);
  for (size_t i = 0; i < chosen.size() && vouched.size() < lines.size(); ++i) {
    listing[2] = chosen[i];
    for (const auto& line : sys::split(checked.ask(listing).value_or(""), '\0')) {
      if (const auto found = lines.find(line); found != lines.end()) vouched.insert(found->second);
    }
  }
}

std::set<std::string> Provenance::vouch_for(const sys::Path& top, const Contents& contents) {
  std::set<std::string> vouched;
  const auto is_file = [](const auto& entry) {
    return S_ISREG(entry.second.status.st_mode) || S_ISLNK(entry.second.status.st_mode);
  };
  if (std::ranges::none_of(contents, is_file)) return vouched;
  for (const auto& entry : contents) {
    const auto is_the_same = [&](const auto& known) {
      return known.second.bytes == entry.second.bytes &&
             ((known.second.status.st_mode ^ entry.second.status.st_mode) & (S_IFMT | S_IXUSR)) == 0;
    };
    const auto [first, last] = remembered_.equal_range(top / entry.first);
    if (std::any_of(first, last, is_the_same)) vouched.insert(entry.first);
  }
  with_bench([&](const Workbench& bench) {
    for (const auto& landed : landed_hazards(bench.store, run_.began)) {
      const auto text =
          sys::is_within(landed.name, top) ? contents.find(sys::relative_path(landed.name, top)) : contents.end();
      if (text == contents.end() || ((text->second.status.st_mode ^ landed.mode) & S_IFMT) != 0) continue;
      if (text->second.bytes == bench.store.text_of(landed)) vouched.insert(text->first);
    }
    if (!git_.empty()) vouch_by_git(bench, top, contents, vouched);
  });
  return vouched;
}

}  // namespace hutch::changes
