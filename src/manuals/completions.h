#pragma once

#include "cli/arguments.h"

// Shell completion for hutch's command table.
namespace hutch::manuals {

std::string bash_completion(const std::vector<cli::Command>& commands);
std::string zsh_completion(const std::vector<cli::Command>& commands);
std::string fish_completion(const std::vector<cli::Command>& commands);

}  // namespace hutch::manuals
