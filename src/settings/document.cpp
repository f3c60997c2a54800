#include "settings/document.h"

#include <boost/json/parse.hpp>
#include <sstream>

#include "config/toml.h"
#include "plan/json.h"
#include "sys/path.h"

namespace hutch::settings {
namespace {

namespace json = boost::json;

Document from_toml(const toml::node& node) {
  if (const auto* table = node.as_table()) {
    json::object object;
    for (const auto& [key, value] : *table) object[key.str()] = from_toml(value);
    return object;
  }
  if (const auto* items = node.as_array()) {
    json::array array;
    for (const auto& item : *items) array.push_back(from_toml(item));
    return array;
  }
  if (node.is_string()) return json::string(node.ref<std::string>());
  if (node.is_integer()) return node.ref<int64_t>();
  if (node.is_floating_point()) return node.ref<double>();
  if (node.is_boolean()) return node.ref<bool>();
  std::ostringstream date;
  date << toml::toml_formatter(node);
  return json::string(date.str());
}

toml::table to_toml(const json::object& object);

void append_toml(toml::array& to, const Document& value) {
  if (value.is_object()) to.push_back(to_toml(value.get_object()));
  if (value.is_string()) to.push_back(std::string(value.get_string()));
  if (value.is_int64()) to.push_back(value.get_int64());
  if (value.is_double()) to.push_back(value.get_double());
  if (value.is_bool()) to.push_back(value.get_bool());
  if (!value.is_array()) return;
  toml::array items;
  for (const auto& item : value.get_array()) append_toml(items, item);
  to.push_back(std::move(items));
}

toml::table to_toml(const json::object& object) {
  toml::table table;
  for (const auto& member : object) {
    toml::array one;
    append_toml(one, member.value());
    if (!one.empty()) table.insert(std::string(member.key()), std::move(one.back()));
  }
  return table;
}

const Document* member_of(const Document* value, std::string_view key) {
  return value != nullptr && value->is_object() ? value->get_object().if_contains(key) : nullptr;
}

// Node writes half an emoji as a lone \ud83d where it has cut a text short, and reads that back.
std::string with_whole_characters(std::string_view bytes) {
  std::string text = sys::as_utf8(bytes);
  const auto half_at = [&](size_t at) {
    const bool is_escape = at + 6 <= text.size() && text.compare(at, 2, "\\u") == 0;
    return is_escape ? sys::parse_number<unsigned>(std::string_view(text).substr(at + 2, 4), 16).value_or(0) & 0xFC00
                     : 0;
  };
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    if (half_at(at) == 0xD800 && half_at(at + 6) == 0xDC00) {
      at += 6;
    } else if (half_at(at) == 0xD800 || half_at(at) == 0xDC00) {
      text.replace(at + 2, 4, "fffd");
    }
  }
  return text;
}

}  // namespace

bool is_registry_settings(std::string_view folder, std::string_view name) {
  return sys::is_one_of(name, {".npmrc", "npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", "pip.conf", ".gemrc", ".condarc",
                               "gradle.properties"}) ||
         (name == "config" && folder == ".bundle");
}

Format format_of(std::string_view path) {
  const std::string name = sys::lowercase(sys::base_name(path));
  const size_t dot = name.rfind('.');
  const std::string ending = dot == std::string::npos || dot == 0 ? "" : name.substr(dot + 1);
  if (ending == "json" || ending == "jsonc") return Format::json;
  if (ending == "toml") return Format::toml;
  if (ending == "env" || name == ".env") return Format::dotenv;
  if (name == ".gitconfig") return Format::git_config;
  if (is_registry_settings(sys::base_name(sys::parent_path(path)), name)) return Format::registry;
  const bool is_lines =
      sys::is_one_of(ending, {"conf", "cfg", "cnf", "ini", "properties", "yml", "yaml"}) ||
      (ending.empty() && !name.ends_with("shrc") && (name.ends_with("rc") || name.ends_with("config")));
  return is_lines ? Format::lines : Format::other;
}

std::optional<Document> parse_document(std::string_view text, Format format) try {
  text = sys::without_byte_order_mark(text);
  if (sys::trim(text).empty()) return json::object();
  if (format == Format::toml) return from_toml(config::parse_toml(text));
  json::parse_options options;
  options.max_depth = 128;
  options.allow_comments = options.allow_trailing_commas = true;
  const std::string ended = sys::format("{}\n", text);  // The line feed ends a last comment.
  boost::system::error_code error;
  Document document = json::parse(ended, error, {}, options);
  return error ? json::parse(with_whole_characters(ended), {}, options) : std::move(document);
} catch (const std::runtime_error&) {
  return std::nullopt;
}

std::string document_text(const Document& document, Format format) {
  if (format == Format::json) return plan::json_line(document);
  std::ostringstream text;
  text << toml::toml_formatter(to_toml(document.as_object()), toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

void carry_changes(const Document& before, const Document& after, Document& copy) {
  if (!after.is_object() || !copy.is_object()) {
    if (before != after) copy = after;
    return;
  }
  json::object& ours = copy.get_object();
  const json::object nothing;
  for (const auto& old : before.is_object() ? before.get_object() : nothing) {
    Document* own = member_of(&after, old.key()) == nullptr ? ours.if_contains(old.key()) : nullptr;
    if (own == nullptr) continue;
    // A table that went may hold what the command added since.
    if (own->is_object()) carry_changes(old.value(), nothing, *own);
    if (!own->is_object() || own->get_object().empty()) ours.erase(old.key());
  }
  for (const auto& now : after.get_object()) {
    const Document* old = member_of(&before, now.key());
    if (old == nullptr || *old != now.value())
      carry_changes(old != nullptr ? *old : Document(), now.value(), ours[now.key()]);
  }
}

void fill_in(Document& document, const Document& defaults) {
  if (document.is_array() && defaults.is_array()) {
    std::ranges::copy_if(defaults.get_array(), std::back_inserter(document.get_array()), &Document::is_object);
  }
  if (!document.is_object() || !defaults.is_object()) return;
  for (const auto& member : defaults.get_object()) {
    const auto [own, is_new] = document.get_object().emplace(member.key(), member.value());
    if (!is_new) fill_in(own->value(), member.value());
  }
}

std::string with_value_of(std::string text, std::string_view name, std::string_view value) {
  return sys::replace_all(sys::replace_all(std::move(text), sys::format("${{{}}}", name), value),
                          sys::format("${}", name), value);
}

bool erase_at(Document& document, const Strings& keys) {
  Document* holder = &document;
  for (size_t i = 0; i + 1 < keys.size() && holder != nullptr; ++i)
    holder = holder->is_object() ? holder->get_object().if_contains(keys[i]) : nullptr;
  if (keys.empty() || holder == nullptr || !holder->is_object() || !holder->get_object().contains(keys.back()))
    return false;
  holder->get_object().stable_erase(keys.back());
  return true;
}

Document select_keys(const Document& document, const std::vector<Strings>& paths) {
  Document selected = json::object();
  for (const auto& path : paths) {
    const Document* found = &document;
    for (const auto& key : path) found = member_of(found, key);
    if (found == nullptr) continue;
    Document* into = &selected;
    for (const auto& key : path) into = &(into->is_object() ? into->get_object() : into->emplace_object())[key];
    *into = *found;
  }
  return selected;
}

}  // namespace hutch::settings
