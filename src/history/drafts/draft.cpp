#include "history/drafts/draft.h"

#include <sys/file.h>

#include <boost/json/parse.hpp>

#include "history/stored_text.h"
#include "history/timeline.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/error.h"

namespace hutch::history {
namespace {

namespace json = boost::json;

constexpr int draft_version = 1;

json::value base_json(const std::optional<Base>& base) {
  return base ? json::array{base->mode, base->size, stored(base->content)} : json::value();
}

std::optional<Base> base_in(const json::value& row) {
  if (row.is_null()) return std::nullopt;
  return Base{row.at(0).to_number<mode_t>(), row.at(1).to_number<int64_t>(), restored(row.at(2))};
}

Identity identity_in(const json::array& row) {
  Identity was{.mode = row.at(1).to_number<mode_t>(),
               .inode = row.at(2).to_number<uint64_t>(),
               .size = row.at(3).to_number<int64_t>(),
               .modified = row.at(4).to_number<int64_t>(),
               .changed = row.at(5).to_number<int64_t>(),
               .in_conflict = row.at(6).as_bool()};
  if (row.size() == 7) return was;
  was.era = row.at(7).to_number<int64_t>();
  was.base = base_in(row.at(8));
  was.landed = row.at(9).to_number<int64_t>();
  was.is_fresh = row.at(10).as_bool();
  was.merged = restored(row.at(11));
  was.next_base = base_in(row.at(12));
  return was;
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

Draft::Draft(sys::Path state, std::string draft_name, Access access)
    : state_directory(std::move(state)),
      name(std::move(draft_name)),
      directory(plan::drafts_directory(state_directory) / name) {
  plan::check_name(name);
  if (access == Access::create) sys::make_directories(directory);
  if (access == Access::share && sys::try_lstat(directory)) records_lock_ = lock_records(directory);
  lock_ = sys::try_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  if (!lock_) throw sys::Error(sys::format("no draft is named {}; `hutch drafts` lists them", name));
  if (access == Access::read) return;
  is_live = sys::attempt(::flock, lock_.get(), LOCK_EX | LOCK_NB) == -1;
  if ((is_live && access != Access::share) || sys::stat_of(lock_.get()).st_nlink == 0) {
    throw sys::Error(sys::format("the draft {} is in use; wait for its run to end, or run `hutch stop {}`", name,
                                 sys::shell_word(name)),
                     EAGAIN);
  }
}

std::string Draft::upper_of(const std::string& path) const {
  const std::string relative = path.starts_with('/') ? sys::relative_path(path, git_directory) : path;
  return (path.starts_with('/') ? git_upper() : upper()) + (relative == "." ? "" : "/" + relative);
}

void Draft::load_from(const std::string& file) try {
  const json::value record = json::parse(sys::read_file(file, 1024 * sys::mebibyte));
  if (record.at("version") != draft_version) throw sys::Error("a newer hutch wrote it");
  read(record);
  created = record.at("created").as_string();
  began = record.at("began").to_number<int64_t>();
  applying = all_restored<std::set<std::string>>(record.at("applying"));
  if (const auto* named = record.as_object().if_contains("temporary")) temporary = named->as_string();
  if (const auto* named = record.as_object().if_contains("held_for")) held_for = restored(*named);
  identities.clear();
  for (const auto& row : record.at("identities").as_array())
    identities[restored(row.at(0))] = identity_in(row.as_array());
} catch (const std::exception& error) {
  throw sys::Error(sys::format("cannot use the record of the draft {} ({}); its changed files are in {}", name,
                               error.what(), upper()));
}

void Draft::save(bool durable) const {
  json::object record{{"version", draft_version}, {"held_for", stored(held_for)},     {"created", created},
                      {"began", began},           {"applying", all_stored(applying)}, {"temporary", temporary}};
  write(record);
  // Row by row: as one JSON value, they would take five times the memory.
  std::string text = plan::json_line(std::move(record));
  text.replace(text.rfind('}'), 2, R"(,"identities":[)");
  for (const auto& [path, was] : identities) {
    text += plan::json_line(json::array{stored(path), was.mode, was.inode, was.size, was.modified, was.changed,
                                        was.in_conflict, was.era, base_json(was.base), was.landed, was.is_fresh,
                                        was.merged, base_json(was.next_base)});
    text.back() = ',';
  }
  if (!identities.empty()) text.pop_back();
  text += "]}\n";
  with_spare_room(directory, [&] { sys::replace_file(record_file(), text, durable); });
}

void Draft::discard() const {
  // The record goes first, so that what an interrupted discard leaves can't be applied.
  sys::remove_tree(record_file());
  sys::remove_tree(directory);
}

Strings draft_names(const sys::Path& state_directory) {
  Strings names;
  for (const auto& entry : sys::list_directory(plan::drafts_directory(state_directory))) names.push_back(entry.name);
  return names;
}

}  // namespace hutch::history
