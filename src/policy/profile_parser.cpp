#include <toml++/toml.h>

#include <algorithm>

#include "policy/options.h"
#include "policy/profile.h"
#include "sys/error.h"

namespace hutch::policy {
namespace {

class ProfileParser {
 public:
  explicit ProfileParser(const ProfileText& source)
      : where_(source.file.empty() ? "built-in profile " + source.name : source.file),
        origin_("profile " + source.name),
        profile_{.name = source.name, .file = source.file} {}

  Profile parse(std::string_view text) {
    try {
      for (const auto& [key, node] : toml::parse(text)) read_top_level(std::string(key), node);
    } catch (const toml::parse_error& error) {
      throw sys::Error(where_ + ":" + std::to_string(error.source().begin.line) +
                       ": not valid TOML in UTF-8: " + std::string(error.description()));
    }
    return std::move(profile_);
  }

 private:
  [[noreturn]] void refuse(const toml::node& node, const std::string& problem) const {
    throw sys::Error(where_ + ":" + std::to_string(node.source().begin.line) + ": " + problem);
  }

  [[noreturn]] void refuse_key(const toml::node& node, const std::string& key, const Strings& known) const {
    // A right key in the wrong table is the likeliest slip.
    const std::string leaf = "." + key.substr(key.rfind('.') + 1);
    const auto moved = std::ranges::find_if(known, [&](const auto& other) { return ("." + other).ends_with(leaf); });
    refuse(node, "unknown key '" + key + "'; did you mean '" +
                     (moved != known.end() ? *moved : sys::nearest(key, known)) + "'?");
  }

  static Strings known_keys() {
    Strings keys{"base", "description", "include", "forbid", "relay",  "files",
                 "git",  "env",         "network", "limits", "process"};
    for (const auto& option : policy_options()) {
      if (option.key.find('.') != std::string_view::npos) keys.emplace_back(option.key);
    }
    return keys;
  }

  [[nodiscard]] std::string text_of(const toml::node& node, const std::string& key) const {
    if (node.is_integer()) return std::to_string(node.ref<int64_t>());
    if (node.is_floating_point() && key == "limits.cpus") return std::to_string(node.ref<double>());
    if (!node.is_string()) refuse(node, "'" + key + "' takes text in quotes");
    const auto& text = node.ref<std::string>();
    if (text.find('\0') != std::string::npos) refuse(node, "'" + key + "' holds a NUL character; remove it");
    return text;
  }

  [[nodiscard]] Strings list_of(const toml::node& node, const std::string& key) const {
    if (!node.is_array()) refuse(node, "'" + key + "' takes a list; put the value in [brackets]");
    Strings values;
    for (const auto& item : *node.as_array()) values.push_back(text_of(item, key));
    return values;
  }

  [[nodiscard]] std::string truth_of(const toml::node& node, const std::string& key) const {
    if (!node.is_boolean()) refuse(node, "'" + key + "' takes true or false, without quotes");
    return node.ref<bool>() ? "true" : "false";
  }

  [[nodiscard]] const toml::table& table_of(const toml::node& node, const std::string& key) const {
    if (!node.is_table()) refuse(node, "'" + key + "' is a table; write it as [" + key + "]");
    return *node.as_table();
  }

  void add(std::string key, std::string value) {
    profile_.settings.push_back({.key = std::move(key), .value = std::move(value), .origin = origin_});
  }

  void read_top_level(const std::string& key, const toml::node& node) {
    const auto in_section = [prefix = key + "."](const Option& option) { return option.key.starts_with(prefix); };
    if (key == "base") {
      profile_.is_base = truth_of(node, key) == "true";
    } else if (key == "description") {
      profile_.description = text_of(node, key);
    } else if (key == "include") {
      profile_.includes = list_of(node, key);
    } else if (key == "forbid") {
      for (auto& value : list_of(node, key)) add(key, std::move(value));
    } else if (key == "relay") {
      for (const auto& [name, relay] : table_of(node, key)) read_relay(std::string(name), relay);
    } else if (std::ranges::any_of(policy_options(), in_section)) {
      for (const auto& [name, value] : table_of(node, key)) read_setting(key + "." + std::string(name), value);
    } else {
      refuse_key(node, key, known_keys());
    }
  }

  void read_setting(const std::string& key, const toml::node& node) {
    const auto options = policy_options();
    const auto option = std::ranges::find(options, key, &Option::key);
    if (option == options.end()) refuse_key(node, key, known_keys());
    switch (option->type) {
      case Option::Type::list:
        for (auto& value : list_of(node, key)) add(key, std::move(value));
        break;
      case Option::Type::scalar:
        add(key, text_of(node, key));
        break;
      case Option::Type::boolean:
        add(key, truth_of(node, key));
        break;
      case Option::Type::table:
        for (const auto& [name, value] : table_of(node, key)) {
          const std::string entry = key + "." + std::string(name);
          add(entry, text_of(value, entry));
        }
    }
  }

  void read_relay(const std::string& name, const toml::node& node) {
    RelaySpec relay{.name = name, .origin = origin_};
    for (const auto& [key, value] : table_of(node, "relay.NAME")) {
      if (key.str() != "secret") {
        read_relay_value(relay, std::string(key), value);
        continue;
      }
      for (const auto& [kind, source] : table_of(value, "relay." + name + ".secret")) {
        read_relay_value(relay, "secret." + std::string(kind), source);
      }
    }
    profile_.relays.push_back(std::move(relay));
  }

  void read_relay_value(RelaySpec& relay, const std::string& key, const toml::node& node) const {
    const Strings known{"upstream", "routes",   "header",     "url_env",     "key_env",
                        "ca_file",  "optional", "secret.env", "secret.file", "secret.command"};
    if (!sys::contains(known, key)) refuse_key(node, key, known);
    if (key == "routes" || key == "secret.command") {
      relay.values[key] = list_of(node, key);
    } else {
      relay.values[key] = {key == "optional" ? truth_of(node, key) : text_of(node, key)};
    }
  }

  std::string where_;
  std::string origin_;
  Profile profile_;
};

}  // namespace

Profile parse_profile(const ProfileText& source) { return ProfileParser(source).parse(source.text); }

}  // namespace hutch::policy
