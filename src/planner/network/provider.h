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

// Inside, those settings would lead the agent past its relay. False if the file `spelled` has none.
bool erase_relayed_settings(settings::Document& document, const std::string& spelled, const AskedRelay& relay,
                            const Site& site);

}  // namespace hutch::planner
