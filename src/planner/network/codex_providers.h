#pragma once

#include "planner/network/provider.h"

// The providers that the user has defined for Codex, in its `model_providers` tables.
namespace hutch::planner {

struct CodexProvider {
  std::string id;
  config::RelaySpec relay;
  Provider provider;
  std::string variable;     // Its env_key.
  std::string obstacle;     // Why it can't be relayed, if it can't.
  bool is_default = false;  // Codex uses it unless a profile or a flag names another.
};

// `usual` is the relay to OpenAI, and what the user has chosen for that.
std::vector<CodexProvider> find_codex_providers(const config::RelaySpec& usual, const Provider& chosen,
                                                const AgentSetup& setup);

// The profile's defaults make that relay a provider named "hutch", and choose it. With these edits, it takes the
// place of Codex's built-in one and of no other.
std::vector<SettingEdit> keep_codex_choices(const AgentSetup& setup);

}  // namespace hutch::planner
