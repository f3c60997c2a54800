#pragma once

#include <map>

#include "config/options.h"
#include "config/profile.h"

namespace hutch::cli {

struct Arguments {
  std::vector<config::Setting> settings;
  std::map<std::string, Strings> own;  // The command's own options, by flag.
  Strings operands;
  size_t after_dashes = 0;  // How many of those followed `--`.

  [[nodiscard]] bool has(const std::string& flag) const { return own.contains(flag); }
  // The last value that the flag was given.
  [[nodiscard]] std::optional<config::Setting> get(const std::string& flag) const;
  [[nodiscard]] std::vector<config::Setting> all(const std::string& flag) const;
};

struct Command {
  std::string_view name;
  std::string_view operands;  // For the usage line.
  std::string_view help;      // Empty for an internal command.
  int (*run)(const Arguments&);
  std::vector<config::Option> options;
  size_t least_operands = 0;
  size_t most_operands = 0;
  bool takes_policy = false;
  bool ends_in_command = false;  // Options end at the first word that isn't one.
};

// `words` starts with the command's name.
Arguments parse_arguments(const Command& command, std::span<char*> words);
std::vector<config::Option> options_of(const Command& command);

}  // namespace hutch::cli
