#include "settings/refresh.h"

#include <boost/json/parse.hpp>
#include <cstdio>
#include <map>

#include "ipc/readers.h"
#include "plan/json.h"
#include "plan/names.h"
#include "settings/guarded_io.h"
#include "sys/error.h"

namespace hutch::settings {
namespace {

using sys::Path;

constexpr int record_version = 1;
// Raise it when the rules for secrets change, so that every copy is filtered again.
constexpr int filter_version = 2;

// What was last imported to one file.
struct Imported {
  std::string stamp;  // Of the original.
  std::string base;   // The content, if it is merged key by key. Empty otherwise.
  std::string copy;   // The stamp of the copy as it was written; empty if none was.
};
using ImportRecord = std::map<std::string, Imported>;  // By path, relative to the import's target.

// A damaged record only makes this the first import.
ImportRecord load_record(const Path& file) try {
  const auto text = sys::try_read_file(file, 16 * max_settings_bytes);
  if (!text) return {};
  const boost::json::value stored = boost::json::parse(*text);
  ImportRecord record;
  for (const auto& row : stored.at("files").as_array()) {
    const Strings fields = plan::strings_of(row);
    record[fields.at(0)] = {.stamp = fields.at(1), .base = fields.at(2), .copy = fields.at(3)};
  }
  return record;
} catch (const std::exception&) {
  return {};
}

void save_record(const Path& file, const ImportRecord& record) {
  boost::json::array rows;
  for (const auto& [path, was] : record) rows.emplace_back(boost::json::array{path, was.stamp, was.base, was.copy});
  sys::make_directories(file.parent());
  sys::replace_file(file, plan::json_line({{"version", record_version}, {"files", rows}}), false);
}

std::string stamp_of(const sys::Stat& copy) {
  return sys::format("{} {}", copy.st_size, sys::nanoseconds(copy.st_mtim));
}

// An agent rewrites its own settings all day, so what was read goes by its content.
std::string stamp_of(const plan::ImportedFile& file) {
  return file.content ? sys::format("{} {}", std::hash<std::string>()(*file.content), file.withheld.size())
                      : sys::format("{} {} {}", file.size, file.changed, filter_version);
}

class Refresh {
 public:
  Refresh(const plan::Import& import, Strings& notices, Strings& filtered)
      : import_(import), notices_(notices), filtered_(filtered), old_(load_record(import.record / "record.json")) {}

  void run() {
    for (const auto& file : import_.files) bring(file);
    for (const auto& [path, was] : old_) {
      if (!new_.contains(path)) take_back(import_.store / path, was);
    }
    if (import_.files.empty()) look_at(import_.store);
    if (!changed_) return;
    save_record(import_.record / "record.json", new_);
  }

 private:
  static void remove_copy(const Path& copy) { sys::remove_tree(copy.name(), make_parent_of(copy).get()); }

  // Earlier releases left their mount points behind, and agents choke on them.
  static std::optional<sys::Stat> look_at(const Path& copy) {
    const auto status = inspect_exactly(copy);
    if (!status || !is_mount_point_file(*status)) return status;
    remove_copy(copy);
    return std::nullopt;
  }

  void bring(const plan::ImportedFile& file) {
    const std::string path = sys::relative_path(file.target, import_.target);
    const Path copy = import_.store / path;
    const auto present = look_at(copy);
    const Imported was = old_.contains(path) ? old_.at(path) : Imported{};
    Imported& now = new_[path] = {.stamp = stamp_of(file)};
    if (now.stamp == was.stamp && (present || was.copy.empty())) {
      now = was;
      return;
    }
    changed_ = true;
    const Filtered incoming = imported_content(file);
    if (!incoming.withheld.empty()) filtered_.push_back(file.source);
    if (!incoming.content) {
      if (present && stamp_of(*present) == was.copy) remove_copy(copy);
      return;
    }
    const Format format = format_of(file.target);
    if (is_structured(format) && file.content) now.base = *incoming.content;
    const bool is_commands = present && stamp_of(*present) != was.copy;
    const bool has_same_original = !file.content && now.stamp.starts_with(was.stamp + " ");
    if (is_commands && has_same_original && incoming.withheld.empty()) {
      now.copy = was.copy;
      return;
    }
    const auto merged =
        is_commands && is_structured(format) && file.content ? merge(copy, format, was.base, now.base) : std::nullopt;
    if (is_commands && !merged && read_exactly(copy) != incoming.content) set_aside(copy, file.target);
    replace_entry(make_parent_of(copy).get(), copy.name(), merged.value_or(*incoming.content),
                  (file.mode & 0700) | 0600);
    now.copy = merged ? "merged" : stamp_of(inspect_exactly(copy).value_or(sys::Stat{}));
  }

  std::optional<std::string> merge(const Path& copy, Format format, const std::string& before,
                                   const std::string& after) {
    const auto text = read_exactly(copy);
    if (!text || text->size() + before.size() + after.size() > max_asked_bytes) return std::nullopt;
    return readers_.ask(ipc::MergeSettings{format, *text, before, after}).text;
  }

  void set_aside(const Path& copy, const Path& target) {
    const Path kept = import_.record / plan::generate_name("replaced");
    sys::make_directories(import_.record);
    sys::must("keep " + copy.text(), ::renameat, make_parent_of(copy).get(), copy.name().c_str(), AT_FDCWD,
              kept.c_str());
    notices_.push_back(
        sys::format("your {} replaced a copy that was changed inside, which is now at {}", target, kept));
  }

  void take_back(const Path& copy, const Imported& was) {
    changed_ = true;
    const auto present = look_at(copy);
    if (!present) return;
    if (stamp_of(*present) == was.copy) {
      remove_copy(copy);
      // A skill's empty directory would still count as a skill.
      for (Path above = copy.parent(); above.is_within(import_.store) && above != import_.store; above = above.parent())
        ::unlinkat(make_parent_of(above).get(), above.name().c_str(), AT_REMOVEDIR);
    } else if (const auto rest =
                   was.base.empty() ? std::nullopt : merge(copy, format_of(import_.target), was.base, "")) {
      replace_entry(make_parent_of(copy).get(), copy.name(), *rest, 0600);
    }
  }

  const plan::Import& import_;
  Strings& notices_;
  Strings& filtered_;
  ImportRecord old_;
  ImportRecord new_;
  ipc::Readers readers_ = ipc::Readers::confined();
  bool changed_ = false;
};

}  // namespace

Filtered imported_content(const plan::ImportedFile& file) {
  if (file.content || !file.withheld.empty()) return {.content = file.content, .withheld = file.withheld};
  auto text = read_exactly(file.source);
  if (!text) return {.withheld = {"all of it, since it can't be read"}};
  return without_secrets(std::move(*text), format_of(file.target));
}

Strings refresh_imports(const plan::Plan& plan) {
  if (plan.imports.empty()) return {};
  sys::make_directories(plan.kept_state / "@imports");
  const sys::Fd turn = sys::lock_directory(plan.kept_state / "@imports");
  Strings notices;
  Strings filtered;
  for (const auto& import : plan.imports) {
    try {
      Refresh(import, notices, filtered).run();
    } catch (const sys::Error& error) {
      throw sys::Error(sys::format("cannot import {}: {}; to start afresh: hutch gc --state -C {}", import.target,
                                   error.what(), sys::shell_word(plan.project)),
                       error.code());
    }
  }
  if (filtered.empty()) return notices;
  const std::string others = filtered.size() == 1 ? "" : " and " + sys::counted(filtered.size() - 1, "other file");
  notices.push_back(sys::format("secrets in {}{} stay outside, and `hutch plan` lists them, with how to pass each",
                                sys::shell_path(Path(filtered[0]), plan.home), others));
  return notices;
}

}  // namespace hutch::settings
