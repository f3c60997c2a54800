#include "changes/sources/timeline.h"

#include <sys/file.h>

#include <algorithm>
#include <boost/json/parse.hpp>

#include "changes/sources/stored_text.h"
#include "plan/json.h"
#include "plan/names.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

// It has the fields of version 1. The releases that wrote those can't see into packs, and must not collect.
constexpr int timeline_version = 2;

}  // namespace

void Timeline::load() try {
  const boost::json::value record =
      boost::json::parse(sys::read_file(directory + "/checkpoints.json", 64 * sys::mebibyte));
  if (record.at("version") != 1 && record.at("version") != timeline_version) throw sys::Error("a newer hutch wrote it");
  scope.read(record);
  is_draft = record.at("draft").as_bool();
  began = record.at("began").to_number<int64_t>();
  restored_trees = plan::strings_of(record.at("restored"));
  if (const auto* kept = record.as_object().if_contains("settings")) {
    kept_state = restored(kept->at("state"));
    settings = all_restored<Strings>(kept->at("paths"));
    busy_settings = all_restored<Strings>(kept->at("busy"));
    settings_at_start = kept->at("start").as_string();
    settings_at_end = kept->at("end").as_string();
  }
  restored_parts = plan::strings_of(record.at("restored_parts"));
  // The first release with checkpoints wrote none of these.
  const auto text_in = [](const boost::json::value& object, const char* key) {
    const auto* found = object.as_object().if_contains(key);
    return found != nullptr ? restored(*found) : "";
  };
  agent = text_in(record, "agent");
  applied_draft = text_in(record, "applied_draft");
  is_trimmed = record.as_object().contains("trimmed");
  checkpoints.clear();
  for (const auto& row : record.at("checkpoints").as_array()) {
    const auto& names = Checkpoint::taker_names;
    const auto* taker = std::find(names.begin(), names.end() - 1, std::string_view(row.at("by").as_string()));
    checkpoints.push_back({.label = restored(row.at("label")),
                           .time = restored(row.at("time")),
                           .tree = restored(row.at("tree")),
                           .taker = static_cast<ipc::Taker>(taker - names.begin()),
                           .turn = text_in(row, "turn") == "begins" ? ipc::Turn::begins
                                   : text_in(row, "turn") == "ends" ? ipc::Turn::ends
                                                                    : ipc::Turn::unknown,
                           .prompt = text_in(row, "prompt"),
                           .is_reviewed = row.at("reviewed").as_bool()});
  }
  if (checkpoints.empty()) throw sys::Error("it lists none");
} catch (const std::exception& error) {
  const bool is_ours = dynamic_cast<const sys::Error*>(&error) != nullptr;
  throw sys::Error(sys::format("cannot use the checkpoints of {} ({}); to remove them: hutch discard {}", name,
                               is_ours ? error.what() : "their record is damaged", sys::shell_word(name)));
}

void Timeline::save(bool durable) const {
  boost::json::array rows;
  for (const auto& one : checkpoints) {
    rows.push_back(boost::json::object{{"label", stored(one.label)},
                                       {"time", one.time},
                                       {"tree", one.tree},
                                       {"by", Checkpoint::taker_names.at(static_cast<size_t>(one.taker))},
                                       {"turn", std::array{"", "begins", "ends"}.at(static_cast<size_t>(one.turn))},
                                       {"prompt", stored(one.prompt)},
                                       {"reviewed", one.is_reviewed}});
  }
  boost::json::object record{{"version", timeline_version},
                             {"draft", is_draft},
                             {"began", began},
                             {"restored", all_stored(restored_trees)},
                             {"settings", boost::json::object{{"state", stored(kept_state)},
                                                              {"paths", all_stored(settings)},
                                                              {"busy", all_stored(busy_settings)},
                                                              {"start", settings_at_start},
                                                              {"end", settings_at_end}}},
                             {"restored_parts", all_stored(restored_parts)},
                             {"agent", stored(agent)},
                             {"applied_draft", stored(applied_draft)},
                             {"checkpoints", rows}};
  if (is_trimmed) record["trimmed"] = true;
  scope.write(record);
  sys::replace_file(directory + "/checkpoints.json", plan::json_line(record), durable);
}

bool Timeline::is_live() const {
  const sys::Fd own = sys::try_open(AT_FDCWD, directory, O_RDONLY | O_DIRECTORY);
  return own && sys::attempt(::flock, own.get(), LOCK_SH | LOCK_NB) == -1;
}

const Checkpoint* Timeline::find(const std::string& label) const {
  const auto found = std::ranges::find(checkpoints, label, &Checkpoint::label);
  return found == checkpoints.end() ? nullptr : &*found;
}

const Checkpoint& Timeline::at(const std::string& label) const {
  if (const Checkpoint* found = find(label)) return *found;
  throw sys::Error(sys::format("{} has no checkpoint labelled {}; `hutch checkpoints {}` lists them", name, label,
                               sys::shell_word(name)));
}

std::string Timeline::next_label(const std::string& prefix) const {
  uint64_t last = 0;
  for (const auto& one : checkpoints) {
    if (one.label.starts_with(prefix + "-"))
      last = std::max<uint64_t>(last, sys::parse_number<uint32_t>(one.label.substr(prefix.size() + 1)).value_or(0));
  }
  while (find(sys::format("{}-{}", prefix, ++last)) != nullptr) {
  }
  return sys::format("{}-{}", prefix, last);
}

void Timeline::check_label(const std::string& label) const {
  plan::check_name(label, "label");
  if (label == start || label == end || label.starts_with("undo-") || label.starts_with("rebase-"))
    throw sys::Error(sys::format("the label {} is one of hutch's own; choose another", label));
  if (find(label) != nullptr)
    throw sys::Error(sys::format("a checkpoint is labelled {} already; choose another", label));
}

void Timeline::add(const ContentStore& store, Checkpoint checkpoint) {
  constexpr size_t most_by_command = 200;
  checkpoint.time = plan::timestamp();
  const auto by_command = [](const Checkpoint& one) { return one.taker == ipc::Taker::command; };
  checkpoints.push_back(std::move(checkpoint));
  if (static_cast<size_t>(std::ranges::count_if(checkpoints, by_command)) > most_by_command)
    checkpoints.erase(std::ranges::find_if(checkpoints, by_command));
  with_spare_room(is_draft ? directory : store.directory, [&] { save(); });
}

sys::Fd lock_records(const std::string& directory) {
  const std::string path = directory + "/lock";
  for (;;) {
    sys::Fd file = sys::open_file(path, O_RDWR | O_CREAT, 0600);
    sys::must("lock " + path, ::flock, file.get(), LOCK_EX);
    // The holder may have put another directory in this one's place.
    if (const auto named = sys::try_lstat(path); named && named->st_ino == sys::stat_of(file.get()).st_ino) return file;
  }
}

std::vector<Timeline> runs_in(const std::string& store_directory, Strings& problems) {
  std::vector<Timeline> runs;
  for (const auto& entry : sys::list_directory(store_directory + "/runs")) {
    Timeline run(store_directory + "/runs/" + entry.name);
    if (!run.exists()) continue;
    try {
      run.load();
      runs.push_back(std::move(run));
    } catch (const sys::Error& error) {
      problems.emplace_back(error.what());
    }
  }
  std::ranges::sort(runs, std::greater<>(), &Timeline::began);
  return runs;
}

}  // namespace hutch::changes
