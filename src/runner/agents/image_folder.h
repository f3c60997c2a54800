#pragma once

#include "runner/agents/agent.h"

// A folder of an agent's image, such as a repository in /testbed.
namespace hutch::runner {

// In a spec's E2B settings: the top layer of the built template that the sandbox, or its source, was created from.
constexpr const char* template_layer_key = "template_layer";

// True if the agent sees its image's files at that absolute path, and not a mount's.
bool is_in_image(const Agent& agent, const std::string& path);
// Throws a 400 that says why it is not.
void check_in_image(const Agent& agent, const std::string& path);

// Writes how the folder differs from the image's to `output`, and returns the notes. The sandbox may have ended.
Strings write_folder_patch(const Service& service, const Agent& agent, const std::string& folder, bool takes_any_size,
                           int output);

}  // namespace hutch::runner
