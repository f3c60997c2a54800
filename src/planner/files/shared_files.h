#pragma once

#include "planner/files/survey.h"

namespace hutch::planner {

// The folders that may have got hard links from outside since they were last separated: the whole project at its first
// run, as after `git clone --local`, and dependencies after each install, as by pnpm or uv.
plan::SharedFiles plan_shared_files(const Site& site, const sys::Paths& dependencies);

}  // namespace hutch::planner
