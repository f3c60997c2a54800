#include <algorithm>
#include <boost/json.hpp>
#include <variant>

#include "config/profile.h"
#include "config/session.h"
#include "config/toml.h"
#include "plan/mcp.h"
#include "sys/error.h"

namespace hutch::config {
namespace {

class ProfileParser {
 public:
  explicit ProfileParser(const ProfileText& source)
      : where_(source.file.empty() ? "built-in profile " + source.name : source.file.text()),
        origin_(Origin::profile(source.name)),
        profile_{.name = source.name, .file = source.file} {}

  ProfileParser() = default;

  Profile read(const toml::table& table) {
    for (const auto& [key, node] : table) read_top_level(std::string(key), node);
    return std::move(profile_);
  }

  Profile parse(std::string_view text) {
    try {
      return read(parse_toml(text));
    } catch (const toml::parse_error& error) {
      throw sys::Error(
          sys::format("{}:{}: not valid TOML in UTF-8: {}", where_, error.source().begin.line, error.description()));
    }
  }

  std::optional<SessionSpec> session;

 private:
  [[noreturn]] void refuse(const toml::node& node, const std::string& problem) const {
    throw sys::Error(where_.empty() ? problem : sys::format("{}:{}: {}", where_, node.source().begin.line, problem));
  }

  [[noreturn]] void refuse_key(const toml::node& node, const std::string& key, const Strings& known) const {
    // A right key in the wrong table is the likeliest slip.
    const std::string leaf = "." + key.substr(key.rfind('.') + 1);
    const auto moved = std::ranges::find_if(known, [&](const auto& other) { return ("." + other).ends_with(leaf); });
    refuse(node, sys::format("unknown key '{}'; did you mean '{}'?", key,
                             moved != known.end() ? *moved : sys::nearest(key, known)));
  }

  static Strings known_keys() {
    Strings keys{"base",  "description", "command", "include", "relay",   "files", "git",    "ssh",
                 "image", "env",         "network", "limits",  "process", "mcp",   "session"};
    for (const auto& option : policy_options()) {
      if (!option.profile_key.empty()) keys.emplace_back(option.profile_key);
    }
    return keys;
  }

  [[nodiscard]] std::string text_of(const toml::node& node, const std::string& key) const {
    if (node.is_integer()) return std::to_string(node.ref<int64_t>());

    if (!node.is_string()) refuse(node, sys::format("'{}' takes text in quotes", key));
    const auto& text = node.ref<std::string>();
    if (text.find('\0') != std::string::npos) refuse(node, sys::format("'{}' holds a NUL character; remove it", key));
    return text;
  }

  [[nodiscard]] Strings list_of(const toml::node& node, const std::string& key) const {
    if (!node.is_array()) refuse(node, sys::format("'{}' takes a list; put the value in [brackets]", key));
    Strings values;
    for (const auto& item : *node.as_array()) values.push_back(text_of(item, key));
    return values;
  }

  [[nodiscard]] bool truth_of(const toml::node& node, const std::string& key) const {
    if (!node.is_boolean()) refuse(node, sys::format("'{}' takes true or false, without quotes", key));
    return node.ref<bool>();
  }

  [[nodiscard]] const toml::table& table_of(const toml::node& node, const std::string& key) const {
    if (!node.is_table())
      refuse(node, sys::format("'{}' is a table; write it as {}", key, where_.empty() ? "an object" : "[" + key + "]"));
    return *node.as_table();
  }

  void add(Key key, std::string value, std::string entry = "") {
    const Origin origin = where_.empty() ? Origin::flag(std::string(option_for(key).profile_key)) : origin_;
    profile_.settings.push_back(
        {.key = key, .value = std::move(value), .origin = origin, .entry = std::move(entry), .server = server_});
  }

  void read_top_level(const std::string& key, const toml::node& node) {
    const auto in_section = [prefix = key + "."](const Option& option) {
      return option.profile_key.starts_with(prefix);
    };
    if (!server_.empty() &&
        sys::is_one_of(key, {"base", "command", "description", "relay", "setup", "session", "mcp"})) {
      refuse(node,
             sys::format("an MCP server's table can't have '{}'; put it in a profile that the table includes", key));
    } else if (key == "mcp" && !where_.empty()) {
      for (const auto& [name, server] : table_of(node, key)) read_server(std::string(name), server);
    } else if (key == "include" && !server_.empty()) {
      for (auto& name : list_of(node, key)) add(Key::profile, std::move(name));
    } else if (key == "base") {
      profile_.is_base = truth_of(node, key);
    } else if (key == "command") {
      profile_.command = node.is_string() ? Strings{text_of(node, key)} : list_of(node, key);
    } else if (key == "description") {
      profile_.description = text_of(node, key);
    } else if (key == "include") {
      profile_.includes = list_of(node, key);
    } else if (key.find('.') == std::string::npos && !key.empty() &&
               std::ranges::count(policy_options(), key, &Option::profile_key) > 0) {
      read_setting(key, node);
    } else if (key == "relay") {
      for (const auto& [name, relay] : table_of(node, key)) read_relay(std::string(name), relay);
    } else if (key == "setup" && !where_.empty()) {
      read_members(members_of(profile_.setup.emplace()), table_of(node, key));
    } else if (key == "session" && !where_.empty()) {
      read_session(node);
    } else if (std::ranges::any_of(policy_options(), in_section)) {
      for (const auto& [name, value] : table_of(node, key)) read_setting(sys::format("{}.{}", key, name.str()), value);
    } else {
      refuse_key(node, key, known_keys());
    }
  }

  void read_server(const std::string& name, const toml::node& node) {
    server_ = plan::server_name(name);
    if (server_ != name) refuse(node, sys::format("write the name of that MCP server as [mcp.{}]", server_));
    for (const auto& [key, value] : table_of(node, "mcp." + name)) read_top_level(std::string(key), value);
    server_.clear();
  }

  void read_setting(const std::string& key, const toml::node& node) {
    const auto options = policy_options();
    const auto option = std::ranges::find(options, key, &Option::profile_key);
    if (option == options.end()) refuse_key(node, key, known_keys());
    switch (option->type) {
      case Option::Type::list:
        for (auto& value : list_of(node, key)) add(option->key, std::move(value));
        // An empty limit is a limit still.
        if (option->key == Key::tools && node.as_array()->empty()) add(option->key, "");
        break;
      case Option::Type::scalar:
        add(option->key, option->key == Key::cpus && node.is_floating_point() ? sys::format("{:f}", node.ref<double>())
                                                                              : text_of(node, key));
        break;
      case Option::Type::boolean:
        add(option->key, truth_of(node, key) ? "true" : "false");
        break;
      case Option::Type::table:
        for (const auto& [name, value] : table_of(node, key)) {
          const std::string entry = sys::format("{}.{}", key, name.str());
          const bool takes_list = option->key == Key::import_keys || (option->key == Key::defaults && value.is_array());
          add(option->key, takes_list ? sys::join(list_of(value, entry), std::string(1, '\0')) : text_of(value, entry),
              std::string(name));
        }
    }
  }

  using Table = std::map<std::string, std::string>;
  using Members =
      std::map<std::string,
               std::variant<std::string*, Strings*, bool*, Table*, std::vector<KeySpec>*, std::vector<SetupCheck>*>>;

  void read_relay(const std::string& name, const toml::node& node) {
    RelaySpec relay{.name = name};
    const Members members = members_of(relay);
    for (const auto& [key, value] : table_of(node, "relay.NAME")) {
      if (key.str() != "secret") {
        read_member(members, std::string(key), value);
        continue;
      }
      for (const auto& [kind, source] : table_of(value, sys::format("relay.{}.secret", name)))
        read_member(members, sys::format("secret.{}", kind.str()), source);
    }
    profile_.relays.push_back(std::move(relay));
  }

  [[nodiscard]] Members members_of(RelaySpec& relay) const {
    Members members{{"upstream", &relay.upstream},
                    {"follow_url_env", &relay.follows_url_env},
                    {"routes", &relay.routes},
                    {"header", &relay.header},
                    {"parameter", &relay.parameter},
                    {"secret.env", &relay.secret_variable},
                    {"secret.file", &relay.secret_file},
                    {"secret.command", &relay.secret_command},
                    {"secret.login", &relay.secret_login},
                    {"secret.api", &relay.secret_is_given},
                    {"intercept", &relay.intercepts},
                    {"quiet_routes", &relay.quiet_routes},
                    {"github", &relay.is_github},
                    {"login_command", &relay.login_command},
                    {"login_file", &relay.login_file},
                    {"url_env", &relay.url_env},
                    {"key_env", &relay.key_env},
                    {"ca_file", &relay.ca_file},
                    {"optional", &relay.optional},
                    {"own_credentials", &relay.keeps_own_credentials},
                    {"url_setting", &relay.url_setting},
                    {"key_setting", &relay.key_setting},
                    {"unless", &relay.unless}};
    // These read the host's files and variables, so a runner's client doesn't have them.
    if (!where_.empty()) {
      members.insert({{"keys", &relay.keys},
                      {"headers_env", &relay.headers_env},
                      {"headers_separator", &relay.headers_separator},
                      {"off_when", &relay.off_when},
                      {"codex_providers", &relay.has_codex_providers},
                      {"login_refusals", &relay.login_refusals}});
      members.merge(members_of(relay.cloud));
    }
    return members;
  }

  static Members members_of(CloudSpec& cloud) {
    return {{"sign", &cloud.sign},
            {"service", &cloud.service},
            {"region", &cloud.region},
            {"profile", &cloud.profile},
            {"actions", &cloud.actions},
            {"when", &cloud.when},
            {"skip_auth", &cloud.skip_auth},
            {"region_from", &cloud.region_from},
            {"profile_from", &cloud.profile_from},
            {"project_from", &cloud.project_from},
            {"more_regions_from", &cloud.more_regions_from},
            {"credentials_helper", &cloud.credentials_helper},
            {"refresh_helper", &cloud.refresh_helper}};
  }

  static Members members_of(KeySpec& key) {
    return {{"env", &key.variable},           {"file", &key.file},     {"setting", &key.setting},
            {"helper", &key.helper},          {"header", &key.header}, {"key_env", &key.key_env},
            {"beside", &key.is_sent_beside},  {"yields", &key.yields}, {"ignore_url_env", &key.ignores_url_env},
            {"gateway", &key.is_for_gateways}};
  }

  static Members members_of(SetupSpec& setup) {
    return {{"files", &setup.files}, {"drop", &setup.dropped}, {"check", &setup.checks}};
  }

  static Members members_of(SetupCheck& check) {
    return {{"when", &check.when},   {"files", &check.files},          {"keys", &check.keys},
            {"hosts", &check.hosts}, {"nested", &check.needs_nesting}, {"fix", &check.fix}};
  }

  void read_session(const toml::node& node) {
    SessionSpec& spec = session.emplace(SessionSpec{.agent = profile_.name});
    const Members members{{"resume", &spec.resume},        {"resume_piped", &spec.resume_piped},
                          {"choose", &spec.choose},        {"folder", &spec.folder},
                          {"files", &spec.files},          {"switches", &spec.switches},
                          {"options", &spec.options},      {"repeated", &spec.repeated},
                          {"lists", &spec.lists},          {"continues", &spec.continues},
                          {"drop", &spec.dropped},         {"commands", &spec.commands},
                          {"background", &spec.background}};
    read_members(members, table_of(node, "session"));
    if (!spec.folder.empty() && (!spec.folder.starts_with("~/") || spec.folder.starts_with("~//")))
      refuse(node, "'session.folder' takes a state directory below ~/");
    if (spec.folder.empty() && !spec.files.empty())
      refuse(node, "'session.files' is relative to 'session.folder'; set that too");
  }

  void read_members(const Members& members, const toml::table& table) const {
    for (const auto& [key, value] : table) read_member(members, std::string(key), value);
  }

  template <class Spec>
  void read_tables(std::vector<Spec>& specs, const toml::node& node, const std::string& key) const {
    if (!node.is_array_of_tables()) refuse(node, sys::format("'{}' takes a list of tables", key));
    for (const auto& item : *node.as_array()) read_members(members_of(specs.emplace_back()), *item.as_table());
  }

  void read_member(const Members& members, const std::string& key, const toml::node& node) const {
    const auto member = members.find(key);
    if (member == members.end()) {
      Strings known;
      for (const auto& other : members) known.push_back(other.first);
      refuse_key(node, key, known);
    }
    if (const auto* text = std::get_if<std::string*>(&member->second)) **text = text_of(node, key);
    if (const auto* list = std::get_if<Strings*>(&member->second)) **list = list_of(node, key);
    if (const auto* truth = std::get_if<bool*>(&member->second)) **truth = truth_of(node, key);
    if (const auto* keys = std::get_if<std::vector<KeySpec>*>(&member->second)) read_tables(**keys, node, key);
    if (const auto* checks = std::get_if<std::vector<SetupCheck>*>(&member->second)) read_tables(**checks, node, key);
    if (const auto* table = std::get_if<Table*>(&member->second)) {
      for (const auto& [name, value] : table_of(node, key)) (*table)->emplace(name.str(), text_of(value, key));
    }
  }

  std::string where_;   // Empty for JSON, which has no lines.
  std::string server_;  // Whose table is being read.
  Origin origin_;
  Profile profile_;
};

// Hands `value` to `put` as its TOML counterpart. A null is left out.
void as_toml(const boost::json::value& value, const std::function<void(toml::node&&)>& put) {
  if (const auto* members = value.if_object()) {
    toml::table table;
    for (const auto& member : *members)
      as_toml(member.value(), [&](toml::node&& node) { table.insert(std::string(member.key()), std::move(node)); });
    put(std::move(table));
  } else if (const auto* items = value.if_array()) {
    toml::array array;
    for (const auto& item : *items) as_toml(item, [&](toml::node&& node) { array.push_back(std::move(node)); });
    put(std::move(array));
  } else if (value.is_string()) {
    put(toml::value(std::string(value.get_string())));
  } else if (value.is_bool()) {
    put(toml::value(value.get_bool()));
  } else if (value.is_int64()) {
    put(toml::value(value.get_int64()));
  } else if (value.is_number()) {
    put(toml::value(value.to_number<double>()));
  }
}

}  // namespace

Profile parse_json_profile(const boost::json::object& document) {
  Profile profile;
  as_toml(document, [&](toml::node&& table) { profile = ProfileParser().read(*std::move(table).as_table()); });
  return profile;
}

std::optional<SessionSpec> session_in(const ProfileText& source) {
  ProfileParser parser(source);
  parser.parse(source.text);
  return std::move(parser.session);
}

Profile parse_profile(const ProfileText& source) { return ProfileParser(source).parse(source.text); }

}  // namespace hutch::config
