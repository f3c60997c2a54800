#pragma once

#include "plan/report.h"

namespace hutch::supervisor {

// The lines to show when a run ends: none if all went well. `quiet` leaves only those about safety.
Strings summarize(const plan::Report& report, bool quiet);

}  // namespace hutch::supervisor
