#pragma once

#include "planner/files/repository.h"

// What lets git work as on the host, though its configs and some of its files are under mounts.
namespace hutch::planner {

// Gives each config that only hutch's own rule protects a private copy, in the finished `steps`.
// `by_link` is the cheaper way, but bubblewrap fails on a mount that is a link, and in a container it would lead
// nowhere.
std::vector<plan::GitConfig> add_config_copies(Steps& steps, const GitProtections& git, const Site& site,
                                               const Layout& granted, const Restrictions& restrictions,
                                               const sys::Paths& unmasked, bool by_link);

// It also gives each tracked, hidden file the size and mode that git expects.
plan::GitHelp plan_git_help(Steps& steps, const Site& site, const Checkout& checkout, const GitProtections& git,
                            const Layout& granted);

// A directory that is written through a held folder, and that the host lacks, needs no placeholder
// if the file helper can make it on demand.
void defer_mounts(Steps& steps, plan::Holding& holding, const Site& site);

// The command gets one of its own, so that the real one shows what the host has fetched.
void cover_fetch_head(Steps& steps, plan::Holding& holding, const Site& site, const Path& git_directory,
                      bool has_remotes);

sys::Traps traps_for(const Steps& steps, const plan::GitHelp& help, bool is_surveyed);

}  // namespace hutch::planner
