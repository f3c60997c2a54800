#pragma once

#include "bwrap/translate.h"
#include "sys/error.h"

namespace hutch::bwrap {

// Launches the plan, reports on the caller's descriptors, and returns the command's exit status.
int launch_and_wait(Invocation& invocation);

// One of hutch's errors in the words that bubblewrap's callers look for.
std::string in_bubblewraps_words(const sys::Error& error, const plan::Plan& plan);

}  // namespace hutch::bwrap
