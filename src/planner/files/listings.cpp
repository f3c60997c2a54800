#include "planner/files/listings.h"

#include <dirent.h>

#include "hazards/table.h"
#include "plan/state_paths.h"
#include "settings/secret_files.h"

// The memo is a stamp, then two fields for each folder, all ended by NULs: its inode, change time and path; and its
// entries, each as a letter for its type, a name and a slash.
namespace hutch::planner {
namespace {

std::string_view take_field(std::string_view& rest, char end) {
  const std::string_view field = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return field;
}

}  // namespace

Listings::Listings(const Site& site)
    : site_(site),
      file_(plan::project_state_directory(site.state_directory, site.project) / "listings"),
      old_text_(site.files.read(file_, 256 * sys::mebibyte).value_or("")),
      // Another build of hutch may look for other names.
      text_(std::to_string(site.files.inspect(site.facts.executable).changed) + '\0') {
  if (!old_text_.starts_with(text_) || !old_text_.ends_with('\0')) return;
  for (auto rest = std::string_view(old_text_).substr(text_.size()); !rest.empty();) {
    const std::string_view key = take_field(rest, '\0');
    // A crash may have cut the file short.
    if (const std::string_view names = take_field(rest, '\0'); names.starts_with('/')) known_.emplace(key, names);
  }
}

// Within one tick of the file system's clock, a folder can change again and keep its time.
bool Listings::is_settled(const Path& folder, const sys::Node& node) {
  constexpr int64_t longest_tick = 2'000'000'000;
  if (node.error != 0 || node.changed > site_.facts.now - longest_tick) return false;
  const auto [device, is_new] = trusted_devices_.try_emplace(node.device);
  if (is_new) device->second = site_.facts.dates_folders(folder);
  return device->second;
}

std::vector<sys::DirectoryEntry> Listings::of(const Path& folder) {
  const sys::Node& node = site_.files.inspect(folder);
  const std::string key = std::to_string(node.inode) + ' ' + std::to_string(node.changed) + folder.text();
  std::vector<sys::DirectoryEntry> entries;
  std::string names = "/";
  if (const auto known = known_.find(key); known != known_.end()) {
    names = known->second;
    for (auto rest = known->second.substr(1); !rest.empty();) {
      const std::string_view entry = take_field(rest, '/');
      entries.push_back({std::string(entry.substr(std::min<size_t>(entry.size(), 1))),
                         static_cast<unsigned char>(entry.starts_with('d')   ? DT_DIR
                                                    : entry.starts_with('l') ? DT_LNK
                                                                             : DT_REG)});
    }
  } else {
    entries = site_.files.list(folder);
    entries_read_ += entries.size();
    const std::string name = folder.name();
    std::erase_if(entries, [&](const auto& entry) {
      return entry.type != DT_DIR && entry.name != ".git" && entry.name != "HEAD" &&
             !settings::secret_format_of(name, entry.name) &&
             !hazards::names_hazard(name, entry.name, entry.type == DT_LNK);
    });
    if (!is_settled(folder, node)) return entries;
    for (const auto& entry : entries)
      names += (entry.type == DT_DIR ? 'd' : entry.type == DT_LNK ? 'l' : 'f') + entry.name + '/';
  }
  (((text_ += key) += '\0') += names) += '\0';
  return entries;
}

std::optional<plan::Memo> Listings::memo() const {
  constexpr size_t worth_a_write = 1000;
  if (entries_read_ < worth_a_write || text_ == old_text_) return std::nullopt;
  return plan::Memo{file_, text_};
}

}  // namespace hutch::planner
