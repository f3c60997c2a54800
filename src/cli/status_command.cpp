#include "cli/commands.h"
#include "cli/output.h"
#include "cli/status_entries.h"
#include "cli/status_watch.h"
#include "plan/json.h"

namespace hutch::cli {

int status_command(const Arguments& arguments) {
  if (arguments.has("watch") && arguments.has("json")) throw sys::Error("give only one of --watch and --json");
  if (arguments.has("watch")) return watch_status();
  sys::EventLoop loop;
  Overviewer overviewer(loop, std::chrono::seconds(1));
  overviewer.look();
  // An apply may hold a draft for as long as its user thinks.
  bool is_late = false;
  const sys::Watch deadline = loop.after(std::chrono::seconds(10), [&] { is_late = true; });
  while (overviewer.counter.is_busy() && !is_late) loop.run_once();
  overviewer.collect_counts();

  const Overview& overview = overviewer.latest;
  if (arguments.has("json")) {
    for (const auto& problem : overview.problems) sys::tell(problem);
    print(plan::json_line(overview_json(overview, overviewer.caller)));
    return 0;
  }
  for (const auto& entry : entries_of(overview, overviewer.caller)) print(sys::join(entry.lines(), "\n") + "\n");
  for (const auto& line : remarks_on(overview, overviewer.caller)) print_line(line);
  return 0;
}

}  // namespace hutch::cli
