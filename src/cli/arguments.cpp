#include "cli/arguments.h"

#include <getopt.h>

#include <algorithm>

#include "cli/help.h"
#include "sys/error.h"

namespace hutch::cli {
namespace {

using config::Option;

constexpr int first_long_code = 256;

[[noreturn]] void refuse_option(const Command& command, const std::string& word, const std::vector<Option>& options) {
  Strings flags;
  for (const auto& option : options) flags.push_back(sys::format("--{}", option.flag));
  const std::string flag = word.substr(0, word.find('='));
  if (sys::contains(flags, flag)) throw sys::Error(flag + " takes no value; remove it");
  throw sys::Error(
      sys::format("unknown option {}{} `hutch {} --help` lists them", flag, suggestion_for(flag, flags), command.name));
}

// The option that getopt has just found.
const Option& found_option(const Command& command, const std::vector<Option>& options, std::span<char*> words,
                           int code) {
  const bool value_is_apart = optarg != nullptr && optarg == words[optind - 1];
  const bool is_bad_letter = code == '?' && optopt > 0 && optopt < first_long_code;
  const std::string word =
      is_bad_letter ? std::string{'-', static_cast<char>(optopt)} : words[optind - (value_is_apart ? 2 : 1)];
  if (code == ':') throw sys::Error(word + " needs a value");
  if (code == '?') refuse_option(command, word, options);
  if (code < first_long_code) return *std::ranges::find(options, code, &Option::letter);
  const Option& option = options[code - first_long_code];
  // getopt takes abbreviations, which a later release's new flag would break.
  if (word.substr(0, word.find('=')).substr(2) != option.flag) refuse_option(command, word, options);
  return option;
}

}  // namespace

std::optional<config::Setting> Arguments::get(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return all(flag).back();
}

std::vector<config::Setting> Arguments::all(const std::string& flag) const {
  std::vector<config::Setting> found;
  for (const auto& value : has(flag) ? own.at(flag) : Strings{})
    found.push_back({.value = value, .origin = plan::Origin::flag("--" + flag)});
  return found;
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options;
  if (command.takes_policy) {
    std::ranges::copy_if(config::policy_options(), std::back_inserter(options),
                         [](const Option& option) { return !option.flag.empty(); });
  }
  options.insert(options.end(), command.options.begin(), command.options.end());
  options.push_back({config::Key::none, "help", "", Option::Type::boolean, "", "show this help", 'h'});
  return options;
}

Arguments parse_arguments(const Command& command, std::span<char*> words) {
  const std::vector<Option> options = options_of(command);
  std::vector<option> long_options;
  std::string letters = command.ends_in_command ? "+:" : ":";
  for (const auto& option : options) {
    const bool has_value = option.type != Option::Type::boolean;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): each flag is a literal.
    long_options.push_back({option.flag.data(), has_value ? required_argument : no_argument, nullptr,
                            first_long_code + static_cast<int>(long_options.size())});
    if (option.letter != 0) letters += std::string(1, option.letter) + (has_value ? ":" : "");
  }
  long_options.push_back({});

  Arguments arguments;
  const auto dashes = std::ranges::find_if(words, [](std::string_view word) { return word == "--"; });
  if (dashes != words.end()) arguments.after_dashes = words.end() - dashes - 1;
  optind = 0;
  for (int code = 0; (code = ::getopt_long(static_cast<int>(words.size()), words.data(), letters.c_str(),
                                           long_options.data(), nullptr)) != -1;) {
    const Option& option = found_option(command, options, words, code);
    const std::string value = optarg != nullptr ? optarg : "true";
    if (option.key == config::Key::none) {
      arguments.own[std::string(option.flag)].push_back(value);
    } else {
      arguments.settings.push_back(config::Setting::flag(option.key, value));
    }
  }
  arguments.operands.assign(words.begin() + optind, words.end());
  const size_t count = arguments.operands.size();
  if (!arguments.has("help") && (count < command.least_operands || count > command.most_operands)) {
    throw sys::Error(sys::format("usage: hutch {} [OPTIONS] {}", command.name, command.operands));
  }
  return arguments;
}

}  // namespace hutch::cli
