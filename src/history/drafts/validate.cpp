#include "history/drafts/validate.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::history {

std::string objection_to(const Draft& draft, const Change& change, const Selection& selection) {
  const mode_t mode = change.drafted ? change.drafted->st_mode : S_IFREG;
  if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) return "it is a device, socket or FIFO";
  if (S_ISREG(mode) && (mode & (S_ISUID | S_ISGID)) != 0) return "it is setuid or setgid";
  if (selection.accepted.contains(change.path) && change.drafted &&
      sys::nanoseconds(change.drafted->st_ctim) > selection.asked_at)
    return "the draft changed it while you were choosing";
  if (selection.spares_protected && is_protected(draft, change))
    return "it is protected, so only a person can land it, with `hutch apply`";
  const auto guards_folder = [&](const std::string& path) { return is_protected(draft, path, true); };
  const bool leads_to_named = change.draft_is_directory() && selection.leads_on(change.path);
  // Questions are about files, so the folders of those that were accepted follow them.
  const bool follows = selection.asked_at != 0 && !change.involves_a_file() && selection.leads_on(change.path);
  if (is_protected(draft, change) && !leads_to_named && !follows && !selection.has_reviewed(change.path, guards_folder))
    return "it is protected; review it, then name it to land it";
  return "";
}

void check_named(const Draft& draft, const Selection& selection, const Changes& changes) {
  for (const auto& path : selection.named) {
    const auto is_there = [&](const Change& change) { return sys::is_within(change.path, path); };
    if (path != "." && !sys::try_lstat(draft.host_of(path)) && !draft.identities.contains(path) &&
        std::ranges::none_of(changes, is_there)) {
      throw sys::Error(sys::format("the draft has no change at {}; `hutch diff --stat {}` lists them", path,
                                   sys::shell_word(draft.name)));
    }
  }
}

}  // namespace hutch::history
