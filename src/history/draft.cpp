#include "history/draft.h"

#include <sched.h>
#include <sys/file.h>

#include <boost/json/parse.hpp>
#include <cstdio>

#include "plan/json.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/process.h"

namespace hutch::history {
namespace {

namespace json = boost::json;

constexpr int draft_version = 1;

// Paths are arbitrary bytes, and must come back from JSON exactly.
std::string stored(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) text += c == '\\' ? "\\x5c" : std::string(1, c);
  return sys::printable(text);
}

std::string restored(const json::value& value) {
  std::string text(value.as_string());
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    text.replace(at, 4, 1, static_cast<char>(sys::parse_number<unsigned char>(text.substr(at + 2, 2), 16).value()));
  }
  return text;
}

json::array all_stored(const auto& paths) {
  json::array array;
  for (const auto& path : paths) array.emplace_back(stored(path));
  return array;
}

template <class Container>
Container all_restored(const json::value& array) {
  Container paths;
  for (const auto& item : array.as_array()) paths.insert(paths.end(), restored(item));
  return paths;
}

}  // namespace

Identity Identity::of(const std::optional<sys::Stat>& status) {
  if (!status) return {};
  return {.mode = status->st_mode,
          .inode = status->st_ino,
          .size = status->st_size,
          .modified = sys::nanoseconds(status->st_mtim),
          .changed = sys::nanoseconds(status->st_ctim)};
}

Draft::Draft(const sys::Path& state_directory, std::string draft_name, Access access)
    : name(std::move(draft_name)), directory(plan::drafts_directory(state_directory) / name) {
  plan::check_name(name);
  if (access == Access::create) sys::make_directories(directory);
  lock_ = sys::try_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (!lock_) throw sys::Error(sys::format("no draft is named {}; `hutch drafts` lists them", name));
  if (access != Access::read &&
      (sys::attempt(::flock, lock_.get(), LOCK_EX | LOCK_NB) == -1 || sys::stat_of(lock_.get()).st_nlink == 0)) {
    throw sys::Error(sys::format("the draft {} is in use; wait for its run to end, or run `hutch stop {}`", name,
                                 sys::shell_word(name)),
                     EAGAIN);
  }
}

bool Draft::has_record() const { return sys::try_lstat(directory + "/draft.json").has_value(); }

void Draft::load() {
  const std::string file = directory + "/draft.json";
  try {
    const json::value record = json::parse(sys::read_file(file, 1024 * sys::mebibyte));
    if (record.at("version") != draft_version) throw sys::Error("a newer hutch wrote it");
    project = restored(record.at("project"));
    created = record.at("created").as_string();
    began = record.at("began").to_number<int64_t>();
    guards = all_restored<Strings>(record.at("guards"));
    unguarded = all_restored<Strings>(record.at("unguarded"));
    protects_git = record.at("protects_git").as_bool();
    applying = all_restored<std::set<std::string>>(record.at("applying"));
    if (const auto* named = record.as_object().if_contains("temporary")) temporary = named->as_string();
    if (const auto* named = record.as_object().if_contains("held_for")) held_for = restored(*named);
    for (const auto& row : record.at("identities").as_array()) {
      identities[restored(row.at(0))] = {.mode = row.at(1).to_number<mode_t>(),
                                         .inode = row.at(2).to_number<uint64_t>(),
                                         .size = row.at(3).to_number<int64_t>(),
                                         .modified = row.at(4).to_number<int64_t>(),
                                         .changed = row.at(5).to_number<int64_t>(),
                                         .in_conflict = row.at(6).as_bool()};
    }
  } catch (const std::exception& error) {
    throw sys::Error(sys::format("cannot use the record of the draft {} ({}); its changed files are in {}", name,
                                 error.what(), upper()));
  }
}

void Draft::save(bool durable) const {
  json::array rows;
  for (const auto& [path, was] : identities)
    rows.push_back({stored(path), was.mode, was.inode, was.size, was.modified, was.changed, was.in_conflict});
  sys::replace_file(directory + "/draft.json",
                    plan::json_line({{"version", draft_version},
                                     {"project", stored(project)},
                                     {"held_for", stored(held_for)},
                                     {"created", created},
                                     {"began", began},
                                     {"guards", all_stored(guards)},
                                     {"unguarded", all_stored(unguarded)},
                                     {"protects_git", protects_git},
                                     {"applying", all_stored(applying)},
                                     {"temporary", temporary},
                                     {"identities", rows}}),
                    durable);
}

void Draft::discard() const {
  // The record goes first, so that what an interrupted discard leaves can't be applied.
  sys::remove_tree(directory + "/draft.json");
  sys::remove_tree(directory);
}

Strings draft_names(const sys::Path& state_directory) {
  Strings names;
  for (const auto& entry : sys::list_directory(plan::drafts_directory(state_directory))) names.push_back(entry.name);
  return names;
}

void override_own_permissions() {
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  if (uid == 0) return;
  sys::must("enter a user namespace", ::unshare, CLONE_NEWUSER);
  sys::map_identity(sys::open_file("/proc/self", O_PATH).get(), uid, gid, uid, gid);
}

}  // namespace hutch::history
