#pragma once

#include "config/caller.h"

namespace hutch::supervisor {

// Starts the user's $BROWSER, or xdg-open, on an http or https URL. False if there is none that no sandbox could have
// written.
bool open_in_browser(const std::string& url, const config::Caller& caller);

}  // namespace hutch::supervisor
