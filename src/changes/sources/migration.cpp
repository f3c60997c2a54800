#include "changes/sources/migration.h"

#include <sys/file.h>

#include <boost/json.hpp>
#include <boost/json/parse.hpp>
#include <map>

#include "changes/sources/layers.h"
#include "changes/sources/overlay.h"
#include "changes/sources/stored_text.h"
#include "plan/state_paths.h"
#include "sys/copy.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::changes {
namespace {

// A row of `identities`: the path, what the host had there, and in later records the base and what has landed.
struct OldRow {
  Entry host;
  bool is_in_conflict = false;
  std::optional<Entry> base;
  int64_t landed = 0;  // The change time of the draft's file that an apply has dealt with, or 1 for a removal.
};

OldRow old_row_of(const boost::json::array& row) {
  const auto number = [&](size_t index) { return row.at(index).to_number<int64_t>(); };
  OldRow old{.host = {.mode = row.at(1).to_number<mode_t>(),
                      .size = number(3),
                      .modified = number(4),
                      .changed = number(5),
                      .inode = row.at(2).to_number<uint64_t>()},
             .is_in_conflict = row.at(6).as_bool()};
  if (row.size() == 7) return old;
  old.landed = number(9);
  if (const auto* base = row.at(8).if_array()) {
    old.base = {.mode = base->at(0).to_number<mode_t>(),
                .size = base->at(1).to_number<int64_t>(),
                .content = restored(base->at(2))};
  }
  return old;
}

class Migration {
 public:
  Migration(ContentStore& store, Draft& draft) : store_(store), draft_(draft) {
    const boost::json::value record = boost::json::parse(draft.record_text());
    root_ = restored(record.at("project"));
    for (const auto& row : record.at("identities").as_array())
      rows_[draft.path_of(sys::join_path(root_, restored(row.at(0))))] = old_row_of(row.as_array());
    const Strings words = sys::split(sys::try_read_file(draft.directory + "/start").value_or(""), ' ');
    if (words.size() == 2 && words[0] == std::to_string(draft.began) && store.objects.size_of(words[1]))
      start_ = words[1];
  }

  void run() {
    store_.note_draft(draft_.name);
    for (const auto& object : sys::list_directory(draft_.directory + "/base"))
      store_.objects.add_from(Objects(draft_.directory + "/base"), object.name);
    draft_.is_held ? migrate_held() : migrate_overlay();
    for (const char* spent : {"/base", "/base.new", "/start"}) sys::remove_tree(draft_.directory + spent);
  }

 private:
  // One whose content is lost is in conflict with whatever the host has.
  Entry base_of(const std::string& path) {
    const Entry host = Entry::at(draft_.host_of(path));
    const auto status = host.exists() ? sys::try_lstat(draft_.host_of(path)) : std::nullopt;
    const int64_t changed = status ? sys::nanoseconds(status->st_ctim) : 0;
    const auto row = rows_.find(path);
    const bool is_untouched = row == rows_.end() ? changed <= draft_.began
                                                 : !row->second.is_in_conflict && changed == row->second.host.changed;
    if (is_untouched || host.is_directory()) return store_.add(host);
    if (row != rows_.end() && row->second.base) return *row->second.base;
    if (row != rows_.end() && !row->second.is_in_conflict && !row->second.host.exists()) return {};
    const Entry at_start = store_.trees.find(start_, path);
    return at_start.is_file() && at_start.gap == Gap::none ? at_start
                                                           : Entry{.mode = S_IFREG | 0644, .gap = Gap::changing};
  }

  void migrate_overlay() {
    freeze_project(store_, draft_);
    Entries bases;
    const Overlay overlay(store_, draft_);
    for (const auto& [path, before, after] : overlay.pending()) {
      if (before.is_directory() || after.is_directory()) continue;
      const auto row = rows_.find(path);
      const bool has_landed =
          row != rows_.end() && row->second.landed == (after.exists() ? after.changed : 1) && row->second.landed != 0;
      if (Entry base = has_landed ? store_.add(after) : base_of(path); !store_.are_same(base, before))
        bases[path] = std::move(base);
    }
    draft_.set_bases(store_, bases);
    draft_.save();
  }

  void migrate_held() {
    Entries bases;
    const auto fill = [&](const std::string& folder) {
      LayerWriter writer(store_, draft_, folder);
      const auto take = [&](const sys::Found& found) {
        if (found.is_directory()) return true;
        const std::string path = draft_.path_of(sys::join_path(root_, found.path));
        bases[path] = base_of(path);
        if (!S_ISFIFO(found.status.st_mode))
          writer.put(path, Entry::of(found.status, found.parent, found.name, draft_.upper() + "/" + found.path), true);
        return false;
      };
      sys::Walker{.visit = take}.walk(AT_FDCWD, draft_.upper(), ".");
      draft_.set_bases(store_, bases);
    };
    draft_.replace_files(fill);
    const sys::Path listed = plan::held_list(draft_.state_directory, sys::Path(draft_.project)) / draft_.name;
    if (::unlink(listed.c_str()) == 0) sys::must("note the draft", ::symlink, draft_.project.c_str(), listed.c_str());
  }

  ContentStore& store_;
  Draft& draft_;
  std::string root_;
  std::map<std::string, OldRow> rows_;
  ObjectId start_;
};

}  // namespace

void open_draft(ContentStore& store, Draft& draft, bool has_locked_records) {
  draft.load();
  if (!draft.is_outdated && !sys::try_lstat(draft.directory + "/ready")) return;
  const sys::Fd lock = has_locked_records ? sys::Fd() : lock_records(draft.directory);
  draft.finish_replacing();
  draft.load();
  if (!draft.is_outdated) return;
  if (draft.is_live) {
    throw sys::Error(
        sys::format("an earlier release of hutch is running in the draft {}; wait for it to end", draft.name), EAGAIN);
  }
  Migration(store, draft).run();
  draft.load();
}

}  // namespace hutch::changes
