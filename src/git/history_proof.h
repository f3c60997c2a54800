#pragma once

#include <functional>

#include "sys/text.h"

namespace hutch::git {

constexpr size_t max_evidence_bytes = size_t{64} << 20;

// The id of an object, given with its header, in as many hex digits as `size`.
using Hasher = std::function<std::string(std::string_view object, size_t size)>;

// True if `evidence`, as `git cat-file --batch` prints it, shows that `tip` descends from `ancestor`. Anyone may have
// written it: each commit counts only under the id that its own bytes give.
bool proves_descent(std::string_view evidence, const std::string& tip, const std::string& ancestor, const Hasher& hash);

}  // namespace hutch::git
