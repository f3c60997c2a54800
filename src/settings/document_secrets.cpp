#include "settings/document_secrets.h"

#include <algorithm>

#include "settings/literals.h"
#include "settings/shapes.h"
#include "settings/values.h"

namespace hutch::settings {
namespace {

std::string place_below(const std::string& place, std::string_view key) {
  return place.empty() ? std::string(key) : sys::format("{}.{}", place, key);
}

void mask_values_below(Document& value, std::string_view key, const std::string& place, Strings& withheld) {
  if (auto* object = value.if_object()) {
    for (auto& member : *object)
      mask_values_below(member.value(), member.key(), place_below(place, member.key()), withheld);
  } else if (auto* array = value.if_array()) {
    for (auto& item : *array) mask_values_below(item, key, place, withheld);
  } else if (value.is_string() || value.is_int64()) {
    const std::string text = value.is_string() ? as_text(value) : std::to_string(value.get_int64());
    const std::string shown = harmless_variable(key, text);
    if (shown == text) return;
    value = shown;
    withheld.push_back(place);
  }
}

// Nothing unless the text is a JSON object.
std::optional<std::string> harmless_json(const std::string& text) {
  auto inner = sys::trim(text).starts_with('{') ? parse_document(text, Format::json) : std::nullopt;
  if (!inner) return std::nullopt;
  return mask_all_values(*inner).empty() ? text : std::string(sys::trim(document_text(*inner, Format::json)));
}

// Translations and schemas have keys such as "password", and package.json has "cookie".
bool is_about_a_secret(std::string_view value) {
  const bool is_version = value.find_first_of("^~>*") == 0 || value == "latest" || value.starts_with("workspace:") ||
                          (holds(value, ".") && value.find_first_not_of("0123456789.x") == std::string_view::npos);
  const bool is_prose = std::ranges::count(value, ' ') >= 2 && is_upper(value[0]) && is_wordy(value);
  return is_version || is_prose || is_placeholder(value) || is_switch(value);
}

class DocumentFilter {
 public:
  explicit DocumentFilter(Format format) : judges_all_urls_(format == Format::toml) {}

  void filter(Document& value, std::string_view key, const std::string& place, bool is_in_server) {
    if (auto* object = value.if_object()) {
      filter_members(*object, key, place, is_in_server);
    } else if (auto* array = value.if_array()) {
      for (auto& item : *array) filter(item, key, sys::format("{}[{}]", place, &item - array->begin()), is_in_server);
    } else if (value.is_string()) {
      std::string text = as_text(value);
      const bool is_url = holds(text, "://") && !holds(text, " ");
      if (is_url) text = without_url_logins(text);
      if (is_url ? is_in_server || (judges_all_urls_ && key.ends_with("url")) : is_in_server && key == "command") {
        text = harmless_option("", text);
      } else {
        mask_literals(text);
      }
      replace(value, text, place);
    }
  }

  Strings withheld;

 private:
  void replace(Document& value, const std::string& shown, const std::string& place) {
    if (shown == as_text(value)) return;
    value = shown;
    withheld.push_back(place);
  }

  void filter_members(boost::json::object& object, std::string_view table, const std::string& place,
                      bool is_in_server) {
    const bool has_variables = sys::is_one_of(table, {"env", "environment", "set", "vars", "query_params"}) ||
                               table.starts_with("terminal.integrated.env") ||
                               (sys::lowercase(table).ends_with("headers") && table != "env_http_headers");
    const Document* type = object.if_contains("type");
    const bool is_hook = type != nullptr && *type == "command";
    is_in_server |= sys::is_one_of(table, {"mcpServers", "mcp_servers", "mcp", "servers", "context_servers"}) ||
                    (type != nullptr && sys::is_one_of(as_text(*type), {"http", "sse", "stdio"}));
    Strings gone;
    for (auto& member : object) {
      const std::string inner = place_below(place, member.key());
      Document& value = member.value();
      const bool has_arguments = member.key() == "args" ? !is_hook : member.key() == "command" && is_in_server;
      if (has_variables && (value.is_string() || value.is_int64())) {
        if (!filter_variable(member.key(), value, inner)) gone.emplace_back(member.key());
      } else if (table != "env_http_headers" && !is_version(table, value) && is_secret(member.key(), value)) {
        gone.emplace_back(member.key());
      } else if (has_arguments && value.is_array()) {
        filter_arguments(value.get_array(), inner);
      } else {
        filter(value, member.key(), inner, is_in_server);
      }
    }
    for (const auto& key : gone) {
      object.erase(key);
      withheld.push_back(place_below(place, key));
    }
  }

  // False if it must go: a stand-in would take the place of the variable that a relay or --env provides.
  bool filter_variable(std::string_view name, Document& value, const std::string& place) {
    if (value.is_int64()) return harmless_variable(name, std::to_string(value.get_int64())) != mask;
    const std::string text = as_text(value);
    const auto json = harmless_json(text);
    const std::string shown = json ? *json : harmless_variable(name, without_url_logins(text));
    if (shown.ends_with(mask) && !holds(shown, "://") && shown != text) return false;
    replace(value, shown, place);
    return true;
  }

  // A package may have a secret's name, as next-auth has.
  static bool is_version(std::string_view table, const Document& value) {
    const std::string text = as_text(value);
    const size_t dot = text.find_first_not_of("^~<>= 0123456789");
    return sys::lowercase(table).ends_with("dependencies") && dot != 0 && dot < text.size() && text[dot] == '.';
  }

  static bool is_secret(std::string_view key, const Document& value) {
    if (value.is_object()) {
      return sys::is_one_of(key, {"tokens", "credentials", "oauthAccount", "claudeAiOauth", "mcpOAuth"}) &&
             !value.get_object().contains("type");
    }
    if (!value.is_string()) return false;
    // Commands that print a key, which is often written in them.
    if (sys::is_one_of(key, {"apiKeyHelper", "otelHeadersHelper", "awsCredentialExport"})) return true;
    const std::string_view text = value.get_string();
    if (is_reference(text) || text.starts_with("$(")) return false;
    const Secrecy secrecy = secrecy_of(key);
    const bool is_random_key = secrecy == Secrecy::possible && sys::lowercase(key).ends_with("key") && key != "key" &&
                               !holds(sys::lowercase(key), "pub") && looks_random(text);
    return holds_private_key(text) || is_random_key ||
           (secrecy == Secrecy::certain && !is_about_a_secret(text) && harmless_option(key, text) != text);
  }

  void filter_arguments(boost::json::array& arguments, const std::string& place) {
    std::string previous;
    for (auto& item : arguments) {
      const std::string inner = sys::format("{}[{}]", place, &item - arguments.begin());
      if (!item.is_string()) {
        filter(item, "", inner, true);
        continue;
      }
      const std::string word = as_text(item);
      const size_t brace = word.find('{');
      const bool may_be_json =
          brace == 0 || (brace != std::string::npos && word[brace - 1] == '=' && is_wordy(word.substr(0, brace)));
      const auto json = may_be_json ? harmless_json(word.substr(brace)) : std::nullopt;
      replace(item, json ? word.substr(0, brace) + *json : harmless_argument(previous, without_url_logins(word)),
              inner);
      previous = word;
    }
  }

  bool judges_all_urls_;  // In TOML they are those of providers and indexes. JSON is as often data.
};

}  // namespace

Strings withhold_secrets(Document& document, Format format) {
  DocumentFilter filter(format);
  filter.filter(document, "", "", false);
  return std::move(filter.withheld);
}

Strings mask_all_values(Document& document) {
  Strings withheld;
  mask_values_below(document, "", "", withheld);
  return withheld;
}

}  // namespace hutch::settings
