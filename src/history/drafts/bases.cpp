#include "history/drafts/bases.h"

#include <algorithm>

#include "history/store/snapshot.h"
#include "sys/error.h"

namespace hutch::history {
namespace {

// For one call, so that `rm -r` of a large tree doesn't hold up the end of a run.
constexpr size_t most_kept_files = 5000;
constexpr uint64_t most_kept_bytes = uint64_t{256} << 20;

}  // namespace

Start read_start(const std::string& draft_directory) {
  const Strings words = sys::split(sys::try_read_file(draft_directory + "/start").value_or(""), ' ');
  return words.size() == 2 ? Start{sys::parse_number<int64_t>(words[0]).value_or(0), words[1]} : Start{};
}

void write_start(const std::string& draft_directory, const Start& start) {
  sys::replace_file(draft_directory + "/start", sys::format("{} {}", start.began, start.tree), false);
}

std::vector<Entry> Bases::trail_at_start(const std::string& path) try {
  if (start_.tree.empty() || start_.began != draft_.began) return {Entry{}};
  if (!store_) store_ = std::make_unique<Store>(draft_.state_directory, draft_.project);
  return store_->trees.trail(start_.tree, path);
} catch (const sys::Error&) {
  return {Entry{}};  // The user hears that the base is not known.
}

std::optional<bool> Bases::existed(const std::string& path) {
  const std::vector<Entry> trail = trail_at_start(path);
  if (trail.back().mode != 0 && trail.back().gap != Gap::too_new && !trail.back().may_lack_names) return true;
  if (trail.back().mode == 0 && trail.size() > 1) {
    const Entry& above = trail[trail.size() - 2];
    if (above.gap == Gap::none && !above.may_lack_names) return false;
  }
  return also_known_ ? also_known_(path) : std::nullopt;
}

Version Bases::version_of(const Base& base) const {
  const bool has_file = S_ISREG(base.mode) && objects_.has(base.content, base.size);
  return {base.mode, base.size, has_file ? objects_.path_of(base.content) : "", S_ISLNK(base.mode) ? base.content : ""};
}

std::optional<Version> Bases::of(const Change& change) {
  if (!is_in_conflict(draft_, change)) return change.on_host(draft_);
  const Identity& was = draft_.identities.at(change.path);
  if (was.base && !version_of(*was.base).is_lost()) return version_of(*was.base);
  if (!was.in_conflict && !Version{was.mode}.is_file()) return Version{was.mode};
  if (was.era != draft_.began) return std::nullopt;
  const Entry entry = trail_at_start(change.path).back();
  if (entry.mode == 0 || entry.gap != Gap::none)
    return existed(change.path) == false ? std::optional(Version{}) : std::nullopt;
  if (S_ISREG(entry.mode) && !store_->objects.has(entry.content, entry.size)) return std::nullopt;
  return store_->trees.version_of(entry);
}

bool Bases::is_spent(const Change& change) {
  Identity& was = draft_.identities.at(change.path);
  if (!was.merged.empty() && hash_of_file(draft_.host_of(change.path)) == was.merged) {
    // A merge landed, and its apply was cut off.
    const std::optional<Base> base = was.next_base;
    const bool differs = !base || base->content != was.merged;
    was = Identity::of(change.host);
    was.base = base;
    was.in_conflict = differs;
    draft_.applying.erase(change.path);
  }
  if (was.landed == (change.drafted ? sys::nanoseconds(change.drafted->st_ctim) : Identity::landed_removal))
    return true;
  // An object is never replaced, and a lock that git left would only stop the host's.
  if (change.drafted && is_git_data(change.path) && !draft_.holds() && change.involves_a_file() &&
      ((change.host && is_git_object(change.path)) || (!change.host && change.path.ends_with(".lock"))))
    return true;
  const auto base = change.involves_a_file() && is_in_conflict(draft_, change) ? of(change) : std::nullopt;
  if (!base || S_ISDIR(base->mode)) return false;
  if (change.drafted && is_equivalent(change.path, *base, change.in_draft(draft_))) return true;
  if (is_equivalent(change.path, *base, change.on_host(draft_))) {
    Identity untouched = Identity::of(change.host);
    untouched.era = was.era;
    untouched.base = was.base;
    untouched.is_fresh = was.is_fresh;
    was = untouched;
  }
  return false;
}

Changes Bases::pending_among(Changes changes) {
  record_identities(draft_, changes, [this](const std::string& path) { return existed(path); });
  std::erase_if(changes, [this](const Change& change) { return change.is_same || is_spent(change); });
  return changes;
}

std::optional<Base> Bases::copy_of(const Version& version) {
  if (!S_ISREG(version.mode)) return Base{version.mode, 0, version.target};
  if (version.size > Scope::most_base_bytes) return std::nullopt;
  if (store_ && version.file.starts_with(store_->objects.directory()) &&
      objects_.add_from(store_->objects, sys::base_name(version.file)))
    return Base{version.mode, version.size, sys::base_name(version.file)};
  const sys::Fd file = sys::open_exact(version.file, O_RDONLY | O_NONBLOCK);
  Objects::Added added = objects_.add_file(file.get(), sys::stat_of(file.get()).st_size);
  return Base{version.mode, added.size, std::move(added.id)};
}

Changes Bases::keep_and_list_pending() {
  Changes touched = find_changes(draft_, true);
  keep_for(touched);
  return pending_among(std::move(touched));
}

bool Bases::keep_for(const Changes& touched) {
  const size_t known = draft_.identities.size();
  record_identities(draft_, touched, [this](const std::string& path) { return existed(path); });
  // Edits are the likeliest to be merged.
  std::vector<std::reference_wrapper<const Change>> in_order(touched.begin(), touched.end());
  std::ranges::stable_partition(in_order, [](const Change& change) { return change.drafted && !change.is_same; });
  size_t kept = 0;
  for (const Change& change : in_order) {
    Identity& was = draft_.identities.at(change.path);
    if (kept == most_kept_files || objects_.added_bytes > most_kept_bytes) break;
    if (was.base || !change.involves_a_file() || change.is_too_deep || is_git_object(change.path) ||
        (was.mode == 0 && !was.in_conflict))
      continue;
    try {
      const bool is_from_host = !is_in_conflict(draft_, change);
      const auto version = of(change);
      if (version) was.base = copy_of(*version);
      if (is_from_host && change.host &&
          !sys::is_same_version(*change.host, sys::try_lstat(draft_.host_of(change.path)).value_or(sys::Stat{})))
        was.base.reset();
      kept += was.base ? 1 : 0;
    } catch (const sys::Error& error) {
      if (is_full_disk(error.code())) break;  // The host's own serve, for as long as they stay.
    }
  }
  return kept > 0 || draft_.identities.size() != known;
}

}  // namespace hutch::history
