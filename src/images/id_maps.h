#pragma once

#include "plan/plan.h"

namespace hutch::images {

// Makes the caller root in a process's new user namespace, with the subordinate ids from 1 up.
void map_subordinate_ids(const plan::SubordinateIds& ids, pid_t process);

// Runs `body` in a process that can read and delete the files of containers' users. Returns its status.
int run_fully_mapped(const plan::SubordinateIds& ids, const std::function<int()>& body);

// The same if there are ids, and otherwise in this process. Throws if it fails.
void with_all_ids(const std::optional<plan::SubordinateIds>& ids, const std::string& action,
                  const std::function<void()>& work);

}  // namespace hutch::images
