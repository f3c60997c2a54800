#include "cli/arguments.h"

#include <getopt.h>

#include <algorithm>

#include "sys/error.h"

namespace hutch::cli {
namespace {

using policy::Option;

constexpr int first_long_code = 256;

[[noreturn]] void refuse_option(const Command& command, const std::string& word, const std::vector<Option>& options) {
  Strings flags;
  for (const auto& option : options) flags.push_back("--" + std::string(option.flag));
  const std::string flag = word.substr(0, word.find('='));
  if (sys::contains(flags, flag)) throw sys::Error(flag + " takes no value; remove it");
  throw sys::Error("unknown option " + flag + "; did you mean " + sys::nearest(flag, flags) + "? `hutch " +
                   std::string(command.name) + " --help` lists them");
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

std::optional<policy::Setting> Arguments::get(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return all(flag).back();
}

std::vector<policy::Setting> Arguments::all(const std::string& flag) const {
  std::vector<policy::Setting> found;
  for (const auto& value : has(flag) ? own.at(flag) : Strings{})
    found.push_back({.key = flag, .value = value, .origin = "--" + flag, .from_flag = true});
  return found;
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options;
  if (command.takes_policy) {
    std::ranges::copy_if(policy::policy_options(), std::back_inserter(options),
                         [](const Option& option) { return !option.flag.empty(); });
  }
  options.insert(options.end(), command.options.begin(), command.options.end());
  options.push_back({"help", "", Option::Type::boolean, "", "show this help", 'h'});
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
  optind = 0;
  for (int code = 0; (code = ::getopt_long(static_cast<int>(words.size()), words.data(), letters.c_str(),
                                           long_options.data(), nullptr)) != -1;) {
    const Option& option = found_option(command, options, words, code);
    const std::string flag = "--" + std::string(option.flag);
    const std::string value = optarg != nullptr ? optarg : "true";
    if (option.key.empty()) {
      arguments.own[std::string(option.flag)].push_back(value);
    } else {
      arguments.settings.push_back({.key = std::string(option.key), .value = value, .origin = flag, .from_flag = true});
    }
  }
  arguments.operands.assign(words.begin() + optind, words.end());
  const size_t count = arguments.operands.size();
  if (!arguments.has("help") && (count < command.least_operands || count > command.most_operands)) {
    throw sys::Error("usage: hutch " + std::string(command.name) + " [OPTIONS] " + std::string(command.operands));
  }
  return arguments;
}

std::string usage_of(const Command& command) {
  std::string text = "usage: hutch " + std::string(command.name) + " [OPTIONS] " + std::string(command.operands) +
                     "\n\n" + std::string(command.help) + "\n\n";
  for (const auto& option : options_of(command)) {
    std::string line = option.letter != 0 ? std::string("  -") + option.letter + ", --" : "      --";
    line += std::string(option.flag) + " " + std::string(option.value_name);
    line.resize(std::max<size_t>(line.size() + 1, 35), ' ');
    text += line + std::string(option.help) + "\n";
  }
  return text;
}

}  // namespace hutch::cli
