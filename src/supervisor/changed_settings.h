#pragma once

#include "settings/kept_state.h"

namespace hutch::supervisor {

// Names what the command has changed in its copies of the user's settings. With `may_offer`, it also puts those changes
// in a draft from which they can land on the host. Returns what to tell the user.
Strings review_changed_settings(const plan::Plan& plan, const std::string& run,
                                const std::vector<settings::ChangedSetting>& changed, bool may_offer);

}  // namespace hutch::supervisor
