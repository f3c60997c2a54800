#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// Files that programs expect, where the host's would mislead them inside.
Steps plan_system_files(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                        const Path& home);

// The profiles' `files.generate`.
Steps plan_generated_files(const Policy& policy, const Site& site, const Layout& layout,
                           const std::vector<plan::Variable>& environment, Notes& notes);

// Fills in ${NAME} from the variables set inside; nothing if one of them is not.
std::optional<std::string> with_variables(std::string text, const std::vector<plan::Variable>& environment);

}  // namespace hutch::planner
