#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// Those that have a private folder in the finished view.
std::vector<plan::Conversations> plan_conversations(const Policy& policy, const Site& site, const Layout& layout);

std::vector<std::pair<Path, Path>> plan_import_sources(const Policy& policy, const Site& site);

}  // namespace hutch::planner
