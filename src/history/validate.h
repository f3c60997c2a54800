#pragma once

#include "history/changes.h"

namespace hutch::history {

// True if the host has changed this path since the draft began.
bool is_in_conflict(const Draft& draft, const Change& change);

// True if the change could make the host run code.
bool is_protected(const Draft& draft, const Change& change);

// Why the change may not land, or nothing. `named` are the paths that the user gave.
std::optional<std::string> objection_to(const Draft& draft, const Change& change, const Strings& named);

}  // namespace hutch::history
