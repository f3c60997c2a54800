#include "history/drafts/merge.h"

#include <algorithm>

namespace hutch::history {

Merged merge(Workbench& bench, const std::optional<Version>& base, const Version& host, const Version& drafted) {
  using enum Merged::Outcome;
  if (!base) return {.text = "what the draft started from was not kept"};
  if (is_equivalent("", *base, drafted) || is_equivalent("", host, drafted)) return {hosts_stays};
  if (host.mode == 0 || drafted.mode == 0)
    return {.text = host.mode == 0 ? "the host removed it" : "the draft removed it"};
  if (!S_ISREG(host.mode) || !S_ISREG(drafted.mode) || (base->mode != 0 && !S_ISREG(base->mode)))
    return {.text = "only regular files can be merged"};
  if (std::max({base->size, host.size, drafted.size}) > Version::most_merged_bytes)
    return {.text = sys::format("it is over {}", sys::size_text(Version::most_merged_bytes))};

  const mode_t mode =
      base->mode == 0 ? host.mode : host.mode ^ ((base->mode ^ drafted.mode) & ~(base->mode ^ host.mode));
  const std::string base_text = base->text();
  // One side may only have changed the mode, which works for binary files too.
  for (const auto& [same, other] : {std::pair(&host, &drafted), std::pair(&drafted, &host)}) {
    if (base->mode != 0 && same->size == base->size && same->text() == base_text) return {clean, mode, other->text()};
  }
  bench.clear({});
  bench.put("base", base_text);
  bench.put("host", host);
  bench.put("draft", drafted);
  auto [status, text] = bench.git({"merge-file", "--stdout", "host", "base", "draft"});
  // Otherwise the status counts the conflicts.
  if (status > 127) return {.text = "it is binary"};
  return {status == 0 ? clean : has_markers, mode, std::move(text)};
}

}  // namespace hutch::history
