#include "settings/server_values.h"

#include <algorithm>

#include "settings/document.h"
#include "settings/shapes.h"
#include "settings/values.h"

namespace hutch::settings {
namespace {

// The stretches of `real` that `shown` has masked.
Strings masked_parts(std::string_view real, std::string_view shown) {
  Strings parts;
  for (size_t at = shown.find(mask); at != std::string_view::npos; at = shown.find(mask)) {
    if (!real.starts_with(shown.substr(0, at))) break;
    real.remove_prefix(at);
    shown.remove_prefix(at + mask.size());
    const std::string_view next = shown.substr(0, shown.find(mask));
    const size_t end = std::min(next.size() == shown.size() ? real.rfind(next) : real.find(next, 1), real.size());
    parts.emplace_back(real.substr(0, end));
    real.remove_prefix(end);
  }
  if (real != shown) parts.emplace_back(real);
  return parts;
}

void note_members(ServerValues& values, const Document& table) {
  for (const auto& member : as_table(table)) {
    note_members(values, member.value());
    if (member.value().is_string()) note_secrets_of(member.key(), as_text(member.value()), values);
  }
}

// A team's name is private too, but replacing it in every answer would falsify them.
void note_private(ServerValues& values, std::string_view name, std::string_view real, std::string_view shown) {
  values.has_private |= real != shown || holds(real, mask);
  if (const size_t brace = real.find('{'); brace != std::string_view::npos)
    note_members(values, parse_document(real.substr(brace), Format::json).value_or(Document()));
  for (const auto& part : masked_parts(real, shown)) {
    if (part != real || secrecy_of(name) >= Secrecy::possible || !is_wordy(part)) values.secrets.push_back(part);
    // It may be a list, or a line of options.
    std::string spaced = part;
    std::ranges::replace_if(spaced, [](char c) { return holds("\"',;{}", std::string_view(&c, 1)); }, ' ');
    for (const auto& word : sys::split(spaced, ' ')) {
      if (word != part && (looks_random(word) || known_token_length(word) > 0)) values.secrets.push_back(word);
    }
  }
}

bool lacks_its_variable(const plan::Template& pieces, const VariableLookup& lookup) {
  return pieces.size() == 1 && pieces[0].text.empty() && !pieces[0].variable.empty() && !lookup(pieces[0].variable);
}

}  // namespace

void note_secrets_of(std::string_view name, std::string_view value, ServerValues& values) {
  note_private(values, name, value, harmless_variable(name, value));
}

std::string filled_in(const plan::Template& pieces, const VariableLookup& lookup) {
  std::string text;
  for (const auto& piece : pieces)
    text += piece.variable.empty() ? piece.text : lookup(piece.variable).value_or(piece.text);
  return text;
}

void ServerValues::add_header(const std::string& name, const std::string& value) {
  note_secrets_of(name, value, *this);
  headers[sys::lowercase(name)] = value;
}

ServerValues fill_in_server(const plan::ServerDefinition& definition, const VariableLookup& lookup) {
  ServerValues values;
  const VariableLookup noting = [&](const std::string& name) {
    auto value = lookup(name);
    if (value) note_secrets_of(name, *value, values);
    return value;
  };
  for (const auto& pieces : definition.command) {
    std::string word = filled_in(pieces, noting);
    // The program's own path may look like anything.
    if (!values.command.empty()) note_private(values, "key", word, harmless_argument(values.command.back(), word));
    values.command.push_back(std::move(word));
  }
  for (const auto& [name, pieces] : definition.environment) {
    if (lacks_its_variable(pieces, lookup)) continue;
    const std::string& value = values.environment[name] = filled_in(pieces, noting);
    note_secrets_of(name, value, values);
  }
  for (const auto& [name, pieces] : definition.headers) {
    if (!lacks_its_variable(pieces, lookup)) values.add_header(name, filled_in(pieces, noting));
  }
  values.directory = filled_in(definition.directory, lookup);
  values.url = filled_in(definition.url, noting);
  note_private(values, "", values.url, harmless_option("", values.url));
  return values;
}

ServerValues fill_in_harmless(const plan::ServerDefinition& definition, const VariableLookup& lookup) {
  const ServerValues real = fill_in_server(definition, [&](const std::string& name) {
    const auto value = lookup(name);
    return value ? std::optional(harmless_variable(name, *value)) : std::nullopt;
  });
  ServerValues values{.directory = real.directory, .url = harmless_option("", real.url)};
  for (size_t i = 0; i < real.command.size(); ++i)
    values.command.push_back(i == 0 ? real.command[i] : harmless_argument(real.command[i - 1], real.command[i]));
  for (const auto& [name, value] : real.environment) {
    if (std::string shown = harmless_variable(name, value); shown != mask) values.environment[name] = std::move(shown);
  }
  return values;
}

}  // namespace hutch::settings
