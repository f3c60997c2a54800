#include "changes/repository/state.h"

#include <algorithm>
#include <set>

#include "changes/tree/stored_files.h"
#include "sys/file_tree.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr size_t most_bytes_of_refs = 256 * sys::mebibyte;

}  // namespace

std::string GitState::text(const std::string& name) const {
  const Entry entry = file(name);
  return entry.is_regular() ? store_.text_of(entry, most_bytes_of_refs) : "";
}

const git::Refs& GitState::packed() const {
  if (!packed_) packed_ = git::parse_packed_refs(text("packed-refs"));
  return *packed_;
}

std::string GitState::ref(const std::string& name) const {
  if (const Entry loose = file(name); loose.is_regular())
    return loose.size > 4096 ? "" : git::object_id_in(store_.text_of(loose));
  const auto found = packed().find(name);
  return found == packed().end() ? "" : found->second;
}

std::string GitState::head() const {
  const Entry entry = side_(place_.own + "/HEAD");
  return entry.is_regular() && entry.size < 4096 ? std::string(sys::trim(store_.text_of(entry))) : "";
}

std::string GitState::branch() const {
  const std::string text = head();
  return text.starts_with("ref: ") && git::is_ref_name(text.substr(5)) ? text.substr(5) : "";
}

std::string GitState::tip() const {
  const std::string name = branch();
  return name.empty() ? git::object_id_in(head()) : ref(name);
}

Strings GitState::stash() const {
  Strings lines = ref(stash_ref).empty() ? Strings{} : sys::split(text(sys::format("logs/{}", stash_ref)), '\n');
  std::erase_if(lines, [](const std::string& line) { return logged_commit(line).empty(); });
  return lines;
}

bool GitState::is_busy() const {
  return std::ranges::any_of(
      std::array{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"},
      [&](const char* name) { return side_(place_.own + "/" + name).exists(); });
}

std::optional<Strings> GitState::staged_differently(const GitState& other) const {
  const Entry ours = index();
  const Entry theirs = other.index();
  if (store_.are_same(ours, theirs)) return Strings{};
  return compare_indexes(store_, ours, theirs);
}

bool GitState::has_same_checkout(const GitState& other) const {
  return head() == other.head() && tip() == other.tip() && is_busy() == other.is_busy() &&
         text("reftable/tables.list") == other.text("reftable/tables.list") && staged_differently(other) == Strings{};
}

Strings GitState::refs_that_differ(const GitState& other, const ChangeSet& changes) const {
  std::set<std::string> names;
  for (const auto& change : changes) {
    const std::string name = sys::relative_path(change.path, place_.common);
    if (git::is_ref_name(name) && change.involves_a_file()) names.insert(name);
    if (name != "packed-refs") continue;
    git::Refs differing;
    std::ranges::set_symmetric_difference(packed(), other.packed(), std::inserter(differing, differing.end()));
    for (const auto& one : differing) names.insert(one.first);
  }
  std::erase_if(names, [&](const std::string& name) { return ref(name) == other.ref(name); });
  return {names.begin(), names.end()};
}

void GitEdits::put_text(const std::string& name, const std::string& text) {
  const Entry before = now_.file(name);
  if (!text.empty() || before.is_regular()) {
    put(now_.place().common + "/" + name, before,
        text.empty() ? Entry{} : store_.add_text(text, before.is_regular() ? before.mode : S_IFREG | 0644));
  }
}

Strings GitEdits::carry_stash(const Strings& before, const Strings& after, bool are_older) {
  const auto commits_of = [](const Strings& lines) {
    std::set<std::string> commits;
    for (const auto& line : lines) commits.insert(logged_commit(line));
    return commits;
  };
  const auto [had, has] = std::pair(commits_of(before), commits_of(after));
  Strings lines = now_.stash();
  const size_t dropped = std::erase_if(lines, [&, &had = had, &has = has](const auto& line) {
    return had.contains(logged_commit(line)) && !has.contains(logged_commit(line));
  });
  const std::set<std::string> present = commits_of(lines);
  Strings gained;
  for (const auto& line : after) {
    if (had.contains(logged_commit(line)) || present.contains(logged_commit(line))) continue;
    lines.insert(are_older ? lines.begin() + std::ssize(gained) : lines.end(), line);
    gained.push_back(logged_commit(line));
  }
  if (dropped == 0 && gained.empty()) return {};
  // Each line names the one before it, which may be gone.
  std::string log;
  std::string previous;
  for (const auto& line : lines) {
    const size_t size = line.find(' ');
    log += (previous.empty() ? std::string(size, '0') : previous) + line.substr(size) + "\n";
    previous = logged_commit(line);
  }
  put_text(sys::format("logs/{}", stash_ref), log);
  set_ref(stash_ref, previous);
  return gained;
}

ChangeSet GitEdits::finish() {
  std::set<std::string> unpacked;
  for (const auto& [name, id] : refs_) {
    const std::string old = now_.ref(name);
    put_text(name, id.empty() ? "" : id + "\n");
    if (id.empty() && now_.packed().contains(name)) unpacked.insert(name);
    if (name == stash_ref || (!id.empty() && !name.starts_with("refs/heads/"))) continue;
    const std::string line =
        sys::format("{} {} hutch <hutch@localhost> {} +0000\t{}\n", old.empty() ? std::string(id.size(), '0') : old, id,
                    sys::now_nanoseconds() / 1'000'000'000, reason_);
    put_text("logs/" + name, id.empty() ? "" : now_.text("logs/" + name) + line);
  }
  std::string rest;
  bool is_dropped = false;
  for (const auto& line : unpacked.empty() ? Strings{} : sys::split(now_.text("packed-refs"), '\n')) {
    // A line that starts with ^ belongs to the one before it.
    if (!line.starts_with('^')) is_dropped = unpacked.contains(line.substr(line.find(' ') + 1));
    if (!is_dropped) rest += line + "\n";
  }
  if (!unpacked.empty()) put_text("packed-refs", rest);
  // As a step that changes nothing, it keeps git from packing a ref meanwhile.
  if (const Entry packed = now_.file("packed-refs"); unpacked.empty() && !refs_.empty())
    put(now_.place().common + "/packed-refs", packed, packed);
  return std::move(steps_);
}

std::string short_name(const std::string& ref) { return ref.starts_with("refs/heads/") ? ref.substr(11) : ref; }

std::string as_ref_part(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, '-');
  return text;
}

std::string logged_commit(const std::string& line) {
  const size_t size = line.find(' ');
  return size == std::string::npos || git::object_id_in(line.substr(0, size)).empty()
             ? ""
             : git::object_id_in(line.substr(size + 1, size));
}

}  // namespace hutch::changes
