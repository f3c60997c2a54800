#pragma once

#include "plan/plan.h"
#include "settings/secrets.h"

namespace hutch::settings {

// What the command gets of an imported file.
Filtered imported_content(const plan::ImportedFile& file);

// Brings each private copy up to date with the user's original, and returns what to tell the user.
// What the command saved stays, unless the original has changed the same key, or the same plain file.
Strings refresh_imports(const plan::Plan& plan);

}  // namespace hutch::settings
