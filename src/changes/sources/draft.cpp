#include "changes/sources/draft.h"

#include <sys/file.h>

#include <boost/json.hpp>
#include <boost/json/parse.hpp>

#include "changes/sources/stored_text.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr int draft_version = 2;

}  // namespace

Draft::Draft(sys::Path state, std::string draft_name, Access access)
    : state_directory(std::move(state)),
      name(std::move(draft_name)),
      directory(plan::drafts_directory(state_directory) / name) {
  plan::check_name(name);
  if (access == Access::create) sys::make_directories(directory);
  if (access == Access::share && sys::try_lstat(directory)) records_lock_ = lock_records(directory);
  lock_ = sys::try_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (!lock_)
    throw sys::Error(sys::format("no draft is named {}; `hutch drafts` lists them", name), 0, sys::Fault::not_found);
  if (access == Access::read) return;
  is_live = sys::attempt(::flock, lock_.get(), LOCK_EX | LOCK_NB) == -1;
  // A run that was just killed takes a moment to let go.
  for (int tries = 0; is_live && access != Access::share && tries < 30; ++tries) {
    ::usleep(10'000);
    is_live = sys::attempt(::flock, lock_.get(), LOCK_EX | LOCK_NB) == -1;
  }
  if ((is_live && access != Access::share) || sys::stat_of(lock_.get()).st_nlink == 0) {
    throw sys::Error(sys::format("the draft {} is in use; wait for its run to end, or run `hutch stop {}`", name,
                                 sys::shell_word(name)),
                     EAGAIN);
  }
}

std::string Draft::place_in(const std::string& folder, const std::string& path) const {
  const auto below = [](const std::string& top, const std::string& rest) {
    return rest == "." ? top : top + "/" + rest;
  };
  if (!path.starts_with('/')) return below(folder + "/upper", path);
  return is_held ? below(folder + "/outside", sys::relative_path(path, "/"))
                 : below(folder + "/git-upper", sys::relative_path(path, git_directory));
}

std::vector<SnapshotOptions::Root> Draft::own_roots() const {
  std::vector<SnapshotOptions::Root> all{{".", upper()}};
  if (is_held) {
    for (const auto& top : sys::list_directory(upper_of("/")))
      all.push_back({"/" + top.name, upper_of("/" + top.name)});
  } else if (!git_directory.empty()) {
    all.push_back({git_directory, upper_of(git_directory)});
  }
  return all;
}

std::string Draft::record_text() const {
  auto text = sys::try_read_file(directory + "/draft.json", 1024 * sys::mebibyte);
  return text ? *std::move(text) : "";
}

void Draft::load_text(const std::string& text) try {
  const boost::json::value record = boost::json::parse(text);
  is_outdated = record.at("version") == 1;
  if (!is_outdated && record.at("version") != draft_version) throw sys::Error("a newer hutch wrote it");
  read(record);
  created = record.at("created").as_string();
  began = record.at("began").to_number<int64_t>();
  if (is_outdated) {
    const auto* held_for = record.as_object().if_contains("held_for");
    is_held = held_for != nullptr && !held_for->as_string().empty();
    if (is_held && restored(*held_for) != project) other_places = {std::exchange(project, restored(*held_for))};
    return;
  }
  agent = restored(record.at("agent"));
  is_held = record.at("held").as_bool();
  is_applied = record.at("applied").as_bool();
  tree = record.at("tree").as_string();
  bases = record.at("bases").as_string();
  layers = plan::strings_of(record.at("layers"));
  superseded = all_restored<Strings>(record.at("superseded"));
} catch (const std::exception& error) {
  const bool is_ours = dynamic_cast<const sys::Error*>(&error) != nullptr;
  throw sys::Error(sys::format("cannot use the record of the draft {} ({}); its changed files are in {}", name,
                               is_ours ? error.what() : "it is damaged", upper()));
}

void Draft::save_in(const std::string& folder, bool durable) const {
  boost::json::object record{{"version", draft_version},
                             {"agent", stored(agent)},
                             {"held", is_held},
                             {"applied", is_applied},
                             {"created", created},
                             {"began", began},
                             {"tree", tree},
                             {"bases", bases},
                             {"layers", all_stored(layers)},
                             {"superseded", all_stored(superseded)}};
  write(record);
  with_spare_room(directory, [&] { sys::replace_file(folder + "/draft.json", plan::json_line(record), durable); });
}

void Draft::discard() const {
  // The record goes first, so that what an interrupted discard leaves can't be applied.
  sys::remove_tree(directory + "/draft.json");
  if (!project.empty())
    ::rmdir((plan::checkpoints_directory(state_directory, sys::Path(project)) / "drafts" / name).c_str());
  for (const auto& entry : sys::list_directory(directory)) sys::remove_tree(entry.name, lock_.get());
  ::rmdir(directory.c_str());
}

void Draft::replace_files(const std::function<void(const std::string& folder)>& fill, const std::string& old) {
  const std::string next = directory + "/next";
  sys::remove_tree(next);
  with_spare_room(directory, [&] {
    for (const auto& root : own_roots()) sys::make_directories(place_in(next, root.name));
    if (is_held) sys::make_directories(next + "/outside");
    sys::make_directories(next + "/old");
    sys::replace_file(next + "/old/draft.json", record_text(), false);
    sys::replace_file(next + "/old-name", old, false);
  });
  fill(next);
  save_in(next, true);
  sys::must("replace the draft's files", ::rename, next.c_str(), (directory + "/ready").c_str());
  finish_replacing();
}

void Draft::finish_replacing() const {
  const std::string ready = directory + "/ready";
  if (!sys::try_lstat(ready)) return;
  const auto move = [](const std::string& from, const std::string& to) {
    if (::rename(from.c_str(), to.c_str()) != 0 && errno != ENOENT) sys::fail("replace the draft's files");
  };
  for (const std::string part : {"/upper", "/git-upper", "/outside"}) {
    if (!sys::try_lstat(ready + part)) continue;
    move(directory + part, ready + "/old" + part);
    move(ready + part, directory + part);
  }
  move(ready + "/draft.json", directory + "/draft.json");
  if (const std::string old = sys::try_read_file(ready + "/old-name").value_or("");
      !old.empty() && sys::try_lstat(ready + "/old")) {
    sys::remove_tree(directory + "/" + old);
    move(ready + "/old", directory + "/" + old);
  }
  // Renamed first, since what is left of it must not be taken for another.
  sys::remove_tree(directory + "/next");
  move(ready, directory + "/next");
  sys::remove_tree(directory + "/next");
}

Entries Draft::read_bases(const ContentStore& store) const {
  Entries entries;
  for (auto& entry : store.trees.read(bases)) {
    std::string path = std::exchange(entry.name, {});
    entries.emplace_hint(entries.end(), std::move(path), std::move(entry));
  }
  return entries;
}

void Draft::set_bases(ContentStore& store, const Entries& entries) {
  std::string text;
  for (auto [path, entry] : entries) {
    entry.name = path;
    text += encode_tree({entry});
  }
  with_spare_room(directory, [&] { bases = text.empty() ? "" : store.add_text(text).content; });
}

Strings drafts_of(const sys::Path& state_directory, const std::string& project) {
  std::set<std::string> names;
  const sys::Path own(project);
  for (const auto& list :
       {plan::checkpoints_directory(state_directory, own) / "drafts", plan::held_list(state_directory, own)}) {
    for (const auto& entry : sys::try_list_directory(list)) {
      if (has_draft(state_directory, entry.name)) names.insert(entry.name);
    }
  }
  return {names.begin(), names.end()};
}

bool withdraw_held(const ContentStore& store, const std::string& name) {
  if (!has_draft(store.state_directory, name)) return false;
  store.note_draft(name);
  return ::unlink((plan::held_list(store.state_directory, sys::Path(store.project)) / name).c_str()) == 0;
}

bool has_draft(const sys::Path& state_directory, const std::string& name) {
  return name.find('/') == std::string::npos &&
         sys::try_lstat(plan::drafts_directory(state_directory) / name / "draft.json").has_value();
}

}  // namespace hutch::changes
