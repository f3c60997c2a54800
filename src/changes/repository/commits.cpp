#include "changes/repository/commits.h"

#include <algorithm>
#include <map>

#include "git/refs.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr size_t most_listed_commits = 20;
constexpr size_t most_replayed_commits = 1000;

std::string revisions_of(const Strings& tips, const Strings& known) {
  std::string text;
  for (const auto& id : tips) text += id.empty() ? "" : id + "\n";
  for (const auto& id : known) text += id.empty() ? "" : "^" + id + "\n";
  return text;
}

}  // namespace

Commits::Commits(const Workbench& bench, const Strings& objects, const std::string& sample, const std::string& shallow,
                 std::string folder)
    : bench_(bench), folder_(std::move(folder)) {
  Workbench::clear(folder_);
  for (const char* part : {"/refs", "/objects/info", "/objects/pack"})
    sys::make_directories(Workbench::path_of(folder_ + part));
  Workbench::put(folder_ + "/HEAD", "ref: refs/heads/none\n");
  Workbench::put(
      folder_ + "/config",
      sys::format("[core]\nrepositoryformatversion = 1\ncommitGraph = false\nmultiPackIndex = false\nbare = true\n"
                  "[pack]\nthreads = 1\nuseBitmaps = false\n[user]\nname = hutch\nemail = "
                  "hutch@localhost\n[extensions]\nobjectformat = {}\n",
                  sample.size() == 64 ? "sha256" : "sha1"));
  std::string alternates;
  for (const auto& place : objects) alternates += sys::try_lstat(place) ? place + "\n" : "";
  Workbench::put(folder_ + "/objects/info/alternates", alternates);
  if (!shallow.empty()) Workbench::put(folder_ + "/shallow", shallow);
}

std::optional<std::string> Commits::ask(Strings arguments, std::string input, Strings environment) const {
  auto [status, output] = bench_.git({std::move(arguments), folder_, std::move(input), std::move(environment)});
  return status == 0 ? std::optional(std::move(output)) : std::nullopt;
}

std::string Commits::ask_line(Strings arguments, std::string input) const {
  const std::string output = ask(std::move(arguments), std::move(input)).value_or("");
  return output.substr(0, output.find('\n'));
}

bool Commits::is_ancestor(const std::string& older, const std::string& newer) const {
  return older == newer || ask({"merge-base", "--is-ancestor", older, newer}).has_value();
}

Strings Commits::list(const std::string& tip, const Strings& known) const {
  Strings lines = sys::split(ask({"log", "--ignore-missing", "--format=%h %<(100,trunc)%s",
                                  sys::format("-{}", most_listed_commits + 1), "--stdin"},
                                 revisions_of({tip}, known))
                                 .value_or(""),
                             '\n');
  for (auto& line : lines) line = std::string(sys::trim(line));
  if (lines.size() > most_listed_commits) lines.back() = "and earlier ones";
  return lines;
}

Strings Commits::resolve(const Strings& names) const {
  if (names.empty()) return {};
  Strings ids = sys::split(
      ask({"cat-file", "--batch-check=%(objectname) %(objecttype)"}, sys::join(names, "\n") + "\n").value_or(""), '\n');
  for (auto& id : ids) id = id.ends_with(" missing") ? "" : git::object_id_in(id.substr(0, id.find(' ')));
  // A name with a line break would have put the answers out of step.
  return ids.size() == names.size() ? ids : Strings(names.size());
}

Strings Commits::changed_paths(const std::string& from, const std::string& to) const {
  return sys::split((from.empty() ? ask({"ls-tree", "-r", "-z", "--name-only", to})
                                  : ask({"diff-tree", "-r", "-z", "--name-only", from, to}))
                        .value_or(""),
                    '\0');
}

std::map<std::string, std::string> Commits::renames(const std::string& from, const std::string& to) const {
  const Strings fields =
      sys::split(ask({"diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", from, to}).value_or(""), '\0');
  std::map<std::string, std::string> found;
  for (size_t i = 0; i + 2 < fields.size(); i += 3) found[fields[i + 1]] = fields[i + 2];
  return found;
}

// Returns the tree. Before git 2.40 a merge takes no base, so `onto` is first made a child of the parent.
std::optional<std::string> Commits::pick(const std::string& commit, const std::string& parent,
                                         const std::string& onto) const {
  const std::string sibling = ask_line({"commit-tree", onto + "^{tree}", "-p", parent, "-m", "-"});
  const std::string tree = sibling.empty() ? "" : ask_line({"merge-tree", "--write-tree", sibling, commit});
  return tree.empty() ? std::nullopt : std::optional(tree);
}

std::optional<std::string> Commits::replay(const std::string& base, const std::string& tip,
                                           const std::string& onto) const {
  if (is_ancestor(onto, tip)) return tip;
  if (is_ancestor(tip, onto)) return onto;
  const auto listed =
      ask({"rev-list", "--reverse", "--topo-order", "--parents", "--stdin"}, revisions_of({tip}, {base, onto}));
  const Strings lines = sys::split(listed.value_or(""), '\n');
  if (!listed || lines.size() > most_replayed_commits) return std::nullopt;
  // A rebase would drop the merges, and with them whatever they resolved.
  if (std::ranges::any_of(lines, [](const std::string& line) { return std::ranges::count(line, ' ') != 1; })) {
    const std::string tree = ask_line({"merge-tree", "--write-tree", onto, tip});
    const std::string merge =
        tree.empty() ? "" : ask_line({"commit-tree", tree, "-p", onto, "-p", tip, "-m", "Merge a draft"});
    return merge.empty() ? std::nullopt : std::optional(merge);
  }
  std::string last = onto;
  for (const auto& line : lines) {
    const Strings ids = sys::split(line, ' ');
    const auto tree = pick(ids[0], ids[1], last);
    const auto text = ask({"cat-file", "commit", ids[0]});
    if (!tree || !text) return std::nullopt;
    // One whose changes are there already is dropped. One that never had any stays.
    const Strings trees = resolve({last + "^{tree}", ids[0] + "^{tree}", ids[1] + "^{tree}"});
    if (*tree == trees[0] && trees[1] != trees[2]) continue;
    std::string made = sys::format("tree {}\nparent {}\n", *tree, last);
    const size_t end = std::min(text->find("\n\n"), text->size());
    for (const auto& field : sys::split(text->substr(0, end), '\n')) {
      // A signature would no longer hold.
      if (sys::is_one_of(field.substr(0, field.find(' ')), {"author", "committer", "encoding"})) made += field + "\n";
    }
    last = ask_line({"hash-object", "-w", "-t", "commit", "--stdin"},
                    made + text->substr(std::min(end + 1, text->size())));
    if (last.empty()) return std::nullopt;
  }
  return last;
}

std::string Commits::index_variable(const Entry& index) const {
  const std::string name = folder_ + "/staged";
  sys::remove_tree(Workbench::path_of(name));
  if (index.exists()) bench_.put(name, index);
  return "GIT_INDEX_FILE=" + Workbench::path_of(name);
}

std::optional<Entry> Commits::carry_index(const Entry& index, const std::string& from, const std::string& to) const {
  Strings arguments{"read-tree", "-i", "-m", from, to};
  std::erase(arguments, "");
  if (!ask(arguments, "", {index_variable(index)})) return std::nullopt;
  return bench_.store.add_text(sys::read_file(Workbench::path_of(folder_ + "/staged"), SIZE_MAX),
                               index.is_regular() ? index.mode : S_IFREG | 0644);
}

std::optional<Strings> Commits::needed_by(const Strings& tips, const std::vector<Entry>& indexes, const Strings& known,
                                          bool may_be_missing) const {
  Strings present = resolve(known);
  std::string listed;
  for (size_t i = 0; i < std::max<size_t>(indexes.size(), 1); ++i) {
    const auto found =
        ask({"rev-list", "--objects", "--no-object-names", "--indexed-objects",
             may_be_missing ? "--missing=allow-any" : "--missing=error", "--stdin"},
            revisions_of(i == 0 ? tips : Strings{}, present), {index_variable(indexes.empty() ? Entry{} : indexes[i])});
    if (!found) return std::nullopt;
    listed += *found;
  }
  return sys::split(listed, '\n');
}

bool Commits::pack(const Strings& ids, const std::string& folder) const {
  sys::make_directories(folder + "/pack");
  const sys::Fd stream = sys::open_file(folder + "/stream", O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (bench_
          .git({.arguments = {"pack-objects", "--stdout", "-q"},
                .repository = folder_,
                .input = sys::join(ids, "\n") + "\n",
                .output_file = stream.get()})
          .status != 0)
    return false;
  sys::must("rewind a pack", ::lseek, stream.get(), 0, SEEK_SET);
  return bench_
             .git({.arguments = {"index-pack", "--stdin"},
                   .repository = folder_,
                   .environment = {"GIT_OBJECT_DIRECTORY=" + folder},
                   .input_file = stream.get()})
             .status == 0;
}

}  // namespace hutch::changes
