#pragma once

#include "planner/site.h"
#include "settings/document.h"

// Where the user has pointed an agent, and with which key: in its settings, or else in the environment. These throw if
// a command could have written such a setting.
namespace hutch::planner {

using AskedRelay = config::Asked<config::RelaySpec>;

struct ChosenUrl {
  std::string url;
  std::string source;  // As the user knows it.
};

std::optional<ChosenUrl> chosen_url(const AskedRelay& relay, const Policy& policy, const Site& site);
std::optional<plan::Secret> chosen_key(const AskedRelay& relay, const Policy& policy, const Site& site);

// A path that a relay's profile names.
std::optional<std::string> place_of(const std::string& file, const Origin& origin, const Site& site);

// Removes those settings from the `text` of the file `spelled`. Inside, they would lead the agent past its relay.
void erase_relayed_settings(std::string& text, settings::Format format, const std::string& spelled,
                            const AskedRelay& relay, const Site& site);

}  // namespace hutch::planner
