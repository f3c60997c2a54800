#pragma once

#include "ipc/engine_messages.h"
#include "sys/glob.h"

namespace hutch::mounts {

// Where `**` stays out, as a reader finds it.
sys::Prune ignored_in(const std::string& project);

// What a run's guards match now, less what is lifted, drafted or hutch's own. Adds to `problems` for a folder that
// can't be searched.
std::vector<ipc::Sighting> look_for_guarded(const ipc::WatchRun& run, const sys::Prune& ignored, Strings& problems);

// What the engine needs to watch these guards, with what they match now. Throws if that can't be told.
ipc::WatchRun orders_for(const plan::Plan& plan, const std::string& name, const std::vector<plan::Guard>& guards);

// True if the command could not have changed anything that the engine would watch.
bool has_nothing_to_watch(const ipc::WatchRun& run);

// True if the engine needs neither to fill a copy nor to see anything before the command does.
bool can_start_late(const plan::Plan& plan, const ipc::WatchRun& run);

// After such a run: true if no look at names, times and bytes finds work for the engine.
bool looks_untouched(const ipc::WatchRun& run, int copies, int config_folder);

}  // namespace hutch::mounts
