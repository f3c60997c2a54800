#pragma once

#include "sys/text.h"

namespace hutch::gateway {

// Throws, with the reason, unless a search can find only what is in `repositories`, in GitHub's old syntax or its new.
void judge_github_search(std::string_view query, const Strings& repositories);

}  // namespace hutch::gateway
