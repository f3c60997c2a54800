#pragma once

#include "planner/network/agent_setup.h"

// Where the user has pointed an agent, and with which keys and headers. These throw if a command could have written
// such a setting.
namespace hutch::planner {

using AskedRelay = config::Asked<config::RelaySpec>;

struct ChosenUrl {
  std::string url;
  std::string source;     // As the user knows it.
  bool is_fixed = false;  // A file of the project's names it, so the agent dials it whatever it is told.
};

struct ChosenKey {
  plan::Secret secret;
  std::string source;
  config::KeySpec way;  // With its header and key_env filled in.
};

struct Provider {
  std::optional<ChosenUrl> url;
  std::vector<ChosenKey> keys;  // The first is the relay's own.
  std::vector<plan::Relay::Extra> headers;
  std::vector<SettingEdit> edits;      // Inside, these settings would lead the agent past its relay.
  std::vector<SettingEdit> url_edits;  // These take the relay's URL.
  std::vector<Trusted> trusted;
  plan::Relay::Cloud cloud;
};

// Nothing if it is the relay's own upstream.
std::optional<ChosenUrl> chosen_url(const config::RelaySpec& relay, const AgentSetup& setup);
Provider choose_provider(const config::RelaySpec& relay, const AgentSetup& setup);

// Inside, none of these settings is there.
void note_edits(const std::vector<Given>& values, std::vector<SettingEdit>& edits);
// No edit reaches it, so inside it beats what a relay sets.
bool is_in_projects_table(const Given& given);

// The line for the shell that a setting holds, to be run outside. Throws if a command could have written its files.
plan::Secret helper_secret(const Given& given, const AgentSetup& setup, Provider& provider);
// Where the broker finds that value.
plan::Secret secret_at(const Given& given);
// A header that the relay adds.
plan::Relay::Extra extra_header(const std::string& name, std::string_view value, plan::Secret source);
// Throws if a command could have written a file that the words name.
void trust_command(const Strings& words, const std::string& source, const AgentSetup& setup, Provider& provider);

}  // namespace hutch::planner
