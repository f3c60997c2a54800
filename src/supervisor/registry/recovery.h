#pragma once

#include "supervisor/registry/record.h"

namespace hutch::supervisor {

// Ends and removes what a crashed run left, and returns what the user should be told.
Strings clean_up_after(const Record& record);

}  // namespace hutch::supervisor
