#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

using Variables = std::vector<plan::Variable>;

// In rising precedence: the defaults, what the policy passes, `provided` by other parts of the plan,
// and what the policy sets. `withheld` variables hold secrets, and are never passed.
Variables plan_environment(const Policy& policy, const Site& site, const Path& home, const Variables& provided,
                           const Strings& withheld, Notes& notes);

// `environment` with what depends on the finished view: the editor and pager if they are inside, and
// the variables that match `patterns`. Notes each variable that names a path which is not inside.
Variables complete_environment(Variables environment, const Strings& patterns, const Policy& policy, const Site& site,
                               const Layout& layout, const std::vector<plan::Import>& imports, Notes& notes);

}  // namespace hutch::planner
