#pragma once

namespace hutch::http {

// For a static program, which may run on any distribution. Call it first.
void stand_alone();

}  // namespace hutch::http
