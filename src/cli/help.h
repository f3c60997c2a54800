#pragma once

#include "cli/arguments.h"

// What `--help` prints.
namespace hutch::cli {

struct OptionGroup {
  std::string_view title;
  std::vector<config::Option> options;
};

// Options of `run`, by topic. Any that have no topic come last.
std::vector<OptionGroup> by_topic(std::vector<config::Option> options);

std::string overview_of(const std::vector<Command>& commands);
std::string usage_of(const Command& command);

// "; did you mean X?", or "." where that would steer a slip toward a word that grants more or loses work.
std::string suggestion_for(const std::string& word, const Strings& known);

}  // namespace hutch::cli
