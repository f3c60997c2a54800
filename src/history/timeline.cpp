#include "history/timeline.h"

#include <sys/file.h>

#include <algorithm>
#include <boost/json/parse.hpp>

#include "history/stored_text.h"
#include "plan/json.h"
#include "plan/names.h"

namespace hutch::history {
namespace {

constexpr int timeline_version = 1;

}  // namespace

void Timeline::load() try {
  const boost::json::value record =
      boost::json::parse(sys::read_file(directory + "/checkpoints.json", 64 * sys::mebibyte));
  if (record.at("version") != timeline_version) throw sys::Error("a newer hutch wrote it");
  setting.read(record);
  is_draft = record.at("draft").as_bool();
  began = record.at("began").to_number<int64_t>();
  restored_trees = plan::strings_of(record.at("restored"));
  restored_parts = plan::strings_of(record.at("restored_parts"));
  temporary = record.at("temporary").as_string();
  checkpoints.clear();
  for (const auto& row : record.at("checkpoints").as_array()) {
    const auto& names = Checkpoint::taker_names;
    const auto* taker = std::find(names.begin(), names.end() - 1, std::string_view(row.at("by").as_string()));
    checkpoints.push_back({.label = restored(row.at("label")),
                           .time = restored(row.at("time")),
                           .tree = restored(row.at("tree")),
                           .taker = static_cast<Checkpoint::Taker>(taker - names.begin()),
                           .is_reviewed = row.at("reviewed").as_bool()});
  }
  if (checkpoints.empty()) throw sys::Error("it lists none");
} catch (const std::exception& error) {
  throw sys::Error(sys::format("cannot use the checkpoints of {} ({}); to remove them: hutch discard {}", name,
                               error.what(), sys::shell_word(name)));
}

void Timeline::save(bool durable) const {
  boost::json::array rows;
  for (const auto& one : checkpoints) {
    rows.push_back(boost::json::object{{"label", stored(one.label)},
                                       {"time", one.time},
                                       {"tree", one.tree},
                                       {"by", Checkpoint::taker_names.at(static_cast<size_t>(one.taker))},
                                       {"reviewed", one.is_reviewed}});
  }
  boost::json::object record{{"version", timeline_version},
                             {"draft", is_draft},
                             {"began", began},
                             {"restored", all_stored(restored_trees)},
                             {"restored_parts", all_stored(restored_parts)},
                             {"temporary", temporary},
                             {"checkpoints", rows}};
  setting.write(record);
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
  if (label == start || label == end || label.starts_with("undo-"))
    throw sys::Error(sys::format("the label {} is one of hutch's own; choose another", label));
  if (find(label) != nullptr)
    throw sys::Error(sys::format("a checkpoint is labelled {} already; choose another", label));
}

sys::Fd lock_records(const std::string& directory) {
  const std::string path = directory + "/lock";
  for (;;) {
    sys::Fd file = sys::open_file(path, O_RDWR | O_CREAT, 0600);
    sys::must("lock " + path, ::flock, file.get(), LOCK_EX);
    // The holder may have put another directory in this one's place.
    if (sys::try_lstat(path).value_or(sys::Stat{}).st_ino == sys::stat_of(file.get()).st_ino) return file;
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

}  // namespace hutch::history
