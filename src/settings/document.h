#pragma once

#include <boost/json/value.hpp>
#include <optional>

#include "sys/text.h"

// Settings files as trees of values, so that they can be filtered and merged key by key.
namespace hutch::settings {

using Document = boost::json::value;

enum class Format : uint8_t {
  json,  // With or without comments.
  toml,
  lines,     // Of `key = value` or `key: value`.
  registry,  // The same, of a package manager.
  git_config,
  environment_script,  // Such as `.envrc`.
  certificates,        // Which may come with a private key.
  // These are there to hold secrets.
  dotenv,
  terraform_variables,
  secret_json,
  secret_lines,
  opaque,
  other,  // Scripts and notes.
};

Format format_of(std::string_view path);
// `folder` is the name of the one that the file is in.
bool is_registry_settings(std::string_view folder, std::string_view name);
inline bool is_structured(Format format) { return format == Format::json || format == Format::toml; }

// For the structured formats. Nothing if the text is not valid. An empty text is an empty table.
std::optional<Document> parse_document(std::string_view text, Format format);
// Comments are lost, and TOML's dates become strings.
std::string document_text(const Document& document, Format format);

// The value at a path of keys, or null.
inline Document value_at(const Document& document, std::initializer_list<std::string_view> keys) {
  const Document* value = &document;
  for (const auto key : keys)
    value = value != nullptr && value->is_object() ? value->get_object().if_contains(key) : nullptr;
  return value != nullptr ? *value : Document();
}

// False if there was nothing at that path.
bool erase_at(Document& document, const Strings& keys);

// These are empty for a value of another type.
inline std::string as_text(const Document& value) { return value.is_string() ? std::string(value.get_string()) : ""; }
inline boost::json::array as_list(const Document& value) {
  return value.is_array() ? value.get_array() : boost::json::array();
}
inline boost::json::object as_table(const Document& value) {
  return value.is_object() ? value.get_object() : boost::json::object();
}

// With `value` in place of each ${NAME} and $NAME.
std::string with_value_of(std::string text, std::string_view name, std::string_view value);

// Gives `copy` what changed between `before` and `after`. Where both changed a value, `after` wins.
void carry_changes(const Document& before, const Document& after, Document& copy);
// Adds the keys that `document` lacks, at any depth. A list of tables, such as hooks, is added to the one that is
// there.
void fill_in(Document& document, const Document& defaults);
// Only the values that these paths of keys lead to.
Document select_keys(const Document& document, const std::vector<Strings>& paths);

}  // namespace hutch::settings
