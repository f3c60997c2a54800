#pragma once

#include "history/drafts/changes.h"
#include "history/selection.h"

namespace hutch::history {

constexpr const char* changed_on_host = "it changed on the host since the draft began";

// Why the change may not land, whatever the host has done. Otherwise empty.
std::string objection_to(const Draft& draft, const Change& change, const Selection& selection);

// Throws if the user named a path at which there is nothing.
void check_named(const Draft& draft, const Selection& selection, const Changes& changes);

}  // namespace hutch::history
