#include "settings/secrets.h"

#include <algorithm>

#include "git/config_merge.h"
#include "settings/document_secrets.h"
#include "settings/dotenv.h"
#include "settings/literals.h"
#include "settings/shapes.h"
#include "settings/values.h"

namespace hutch::settings {
namespace {

Filtered all_withheld(std::string_view reason) { return {.withheld = {sys::format("all of it, since {}", reason)}}; }

Filtered with_literals_masked(std::string text, BareValues bare) {
  Filtered result;
  for (const size_t line : mask_literals(text, bare)) result.withheld.push_back(sys::format("line {}", line));
  result.content = std::move(text);
  return result;
}

// A line of `key = value` or `key: value`, in which a comment's mark counts as part of the key.
struct SettingLine {
  explicit SettingLine(std::string_view line) {
    const size_t equals = line.find('=');
    size_t sign = std::min(equals < line.find("://") ? equals : std::string_view::npos, line.find(": "));
    if (sign == std::string_view::npos && sys::trim(line).ends_with(':')) sign = line.rfind(':');
    key = sign == std::string_view::npos ? "" : sys::trim(line.substr(0, sign));
    value = sys::trim(line.substr(sign + 1));
    if (value.size() >= 2 && holds("\"'", value.substr(0, 1)) && value.back() == value[0])
      value = value.substr(1, value.size() - 2);
  }

  std::string_view key;
  std::string_view value;
};

// Bundler names a login after its host: BUNDLE_GEMS__EXAMPLE__COM.
bool is_bundler_login(std::string_view key) {
  const size_t start = key.find("BUNDLE_");
  if (start == std::string_view::npos || !holds(key, "__")) return false;
  return !sys::is_one_of(key.substr(start + 7, key.find("__") - start - 7), {"BUILD", "MIRROR", "LOCAL", "GEM"}) ||
         key.ends_with("__IO");
}

using LineFilter = std::string (*)(const std::string& line);

// A stand-in would be sent to the registry, which would then refuse even what is public. So the line goes.
std::string registry_line(const std::string& original) {
  std::string line = without_url_logins(original);
  const auto [key, value] = SettingLine(line);
  const std::string_view name = is_bundler_login(key) ? "password" : key.substr(key.find_last_of(":/") + 1);
  const bool is_list = sys::is_one_of(name, {"before", "cafile", "yarnPath", "checksumBehavior"});
  const bool is_harmless = is_list || (harmless_option(name, value) == value && harmless_words(key) == key);
  return is_harmless ? line : "";
}

std::string secret_line(const std::string& line) {
  const auto [key, value] = SettingLine(line);
  if (key.empty() && (value.starts_with('[') || value == "---") && is_wordy(value)) return line;
  if (!is_wordy(key) && !is_variable_name(key)) return sys::format("# {}\n", mask);
  const std::string shown = value.starts_with('#') ? harmless_words(value) : harmless_variable(key, value);
  return shown == value ? line : std::string(line).replace(value.data() - line.data(), value.size(), shown);
}

// Lists and maps keep their brackets. Each value is judged under the name before it.
std::string terraform_line(const std::string& line) {
  constexpr std::string_view marks = " \t\r\n=:,[]{}";
  std::string shown;
  std::string_view name;
  for (std::string_view rest = line; !rest.empty();) {
    if (rest.starts_with('#') || rest.starts_with("//")) return shown + harmless_words(rest);
    if (holds(marks, rest.substr(0, 1))) {
      shown += rest[0];
      rest.remove_prefix(1);
      continue;
    }
    const std::string_view quote = rest.starts_with('"') ? "\"" : "";
    size_t end = quote.size();
    while (end < rest.size() && !holds(quote.empty() ? marks : "\"\n", rest.substr(end, 1)))
      end += rest[end] == '\\' ? 2 : 1;
    const std::string_view text = rest.substr(quote.size(), end - quote.size());
    rest.remove_prefix(
        std::min(end + (rest.substr(std::min(end, rest.size())).starts_with('"') ? quote.size() : 0), rest.size()));
    const bool is_name = sys::trim(rest).starts_with('=') &&
                         sys::trim(rest).find_first_not_of('=') != std::string_view::npos && is_wordy(text);
    const bool bounds_text = quote.empty() && (text.starts_with("<<") || sys::is_one_of(text, {"EOF", "EOT"}));
    const std::string value = is_name || bounds_text ? std::string(text) : harmless_variable(name, text);
    shown += value == text ? sys::format("{0}{1}{0}", quote, text) : sys::format("\"{}\"", value);
    if (is_name) name = text;
  }
  return shown;
}

// Its variables are judged as a dotenv file's are, and the rest as a script.
std::string environment_line(const std::string& line) {
  const auto assigns = [](const std::string& word) {
    return holds(word, "=") && is_variable_name(word.substr(0, word.find('=')));
  };
  if (line.find_first_of("\"'`$") == std::string::npos && std::ranges::count_if(sys::split(line, ' '), assigns) > 1)
    return harmless_words(line);
  const std::string_view value = SettingLine(line).value;
  const bool is_assignment =
      !SettingLine(line).key.empty() && holds(line, "=") && value.find_first_of("$`") == std::string_view::npos;
  const std::string masked = is_assignment ? masked_dotenv(line).content.value_or("") : line;
  return masked.starts_with('#') && !line.starts_with('#') ? line : masked;
}

Filtered by_lines(std::string_view text, LineFilter filter) {
  Filtered result{.content = ""};
  size_t dropped_depth = std::string::npos;  // A value may go on in lines that are indented further.
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string line(text.substr(0, end_of_line(text, 0)));
    text.remove_prefix(line.size());
    const size_t depth = line.find_first_not_of(" \t");
    if (dropped_depth != std::string::npos && depth > dropped_depth && depth != std::string::npos) continue;
    const std::string shown = filter(line);
    const auto [key, value] = SettingLine(line);
    const bool goes_on =
        value.empty() && !key.empty() && secrecy_of(key) == Secrecy::certain && filter == registry_line;
    dropped_depth = shown.empty() || goes_on ? depth : std::string::npos;
    if (shown != line || goes_on) result.withheld.push_back(sys::format("line {}", number));
    *result.content += shown;
  }
  return result;
}

Filtered filter_git_config(std::string text) {
  Filtered result;
  const git::Values values = git::values_of(git::parse_config(text));
  git::Values changes;
  for (const auto& [key, all] : values) {
    Strings shown;
    for (const auto& value : all) {
      if (auto harmless = harmless_git_value(key, value)) shown.push_back(std::move(*harmless));
    }
    if (shown == all) continue;
    changes[key] = std::move(shown);
    const git::KeyParts parts(key);
    result.withheld.push_back(sys::format("{}.{}", parts.section, parts.name));
  }
  if (!changes.empty()) text = git::with_changes(std::move(text), changes);
  // What is left in comments, and in the headers of empty sections.
  std::string shown = without_url_logins(text);
  if (!mask_literals(shown).empty() || shown != text) result.withheld.emplace_back("a comment");
  result.content = std::move(shown);
  return result;
}

Filtered filter_document(std::string text, Format format) {
  const bool is_all_secret = format == Format::secret_json;
  if (is_all_secret) format = Format::json;
  auto document = parse_document(text, format);
  if (!document) return all_withheld("it is not valid and can't be searched for secrets");
  Strings withheld = is_all_secret ? mask_all_values(*document) : withhold_secrets(*document, format);
  for (std::string line : withheld.empty() ? sys::split(text, '\n') : Strings{}) {
    // An old secret is often left in a comment.
    const size_t comment =
        format == Format::toml ? line.find('#') : std::min(line.find("/*"), (" " + line).find(" //"));
    if (comment != std::string::npos && !mask_literals(line.erase(0, comment), BareValues::always).empty())
      withheld = {"a comment"};
  }
  return {.content = withheld.empty() ? std::move(text) : document_text(*document, format), .withheld = withheld};
}

Filtered filter_binary(std::string bytes, Format format) {
  if (format != Format::other) return all_withheld("it is not UTF-8 text and can't be searched for secrets");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    std::string narrow = bytes;
    std::erase(narrow, '\0');
    if (!mask_literals(narrow).empty()) return all_withheld("it holds a secret, in UTF-16");
  }
  return {.content = std::move(bytes)};
}

}  // namespace

std::optional<std::string> harmless_git_value(const std::string& key, const std::string& value) {
  const git::KeyParts parts(key);
  if (without_url_logins(key) != key) return std::nullopt;
  if (parts.name == "extraheader" && !value.empty()) return std::nullopt;
  const bool is_proxy = parts.name == "proxy" && !holds(value, "://");
  if ((secrecy_of(parts.name) == Secrecy::certain || is_proxy) && harmless_option(parts.name, value) != value)
    return std::nullopt;
  std::string shown = without_url_logins(value);
  const BareValues bare = parts.section == "credential" ? BareValues::always : BareValues::after_constants;
  return mask_literals(shown, bare).empty() ? std::optional(shown) : std::nullopt;
}

Filtered without_secrets(std::string text, Format format) {
  if (format == Format::opaque) return text.empty() ? Filtered{.content = ""} : all_withheld("it holds credentials");
  if (format == Format::certificates)
    return holds_private_key(text) ? all_withheld("it holds a private key") : Filtered{.content = std::move(text)};
  if (text.find('\0') != std::string::npos) return filter_binary(std::move(text), format);
  if (sys::trim(text).starts_with("-----BEGIN ") && holds_private_key(text))
    return all_withheld("it holds a private key");
  switch (format) {
    case Format::json:
    case Format::toml:
    case Format::secret_json:
      return filter_document(std::move(text), format);
    case Format::dotenv:
      return masked_dotenv(text);
    case Format::git_config:
      return filter_git_config(std::move(text));
    case Format::registry:
      return by_lines(text, registry_line);
    case Format::terraform_variables:
      return by_lines(text, terraform_line);
    case Format::secret_lines:
      return by_lines(text, secret_line);
    case Format::environment_script: {
      Filtered result = by_lines(text, environment_line);
      for (const size_t line : mask_literals(*result.content)) result.withheld.push_back(sys::format("line {}", line));
      return result;
    }
    default:
      return with_literals_masked(std::move(text),
                                  format == Format::lines ? BareValues::always : BareValues::after_constants);
  }
}

Filtered mask_of(std::string text, Format format) {
  const auto is_in_it = [&](const char* key) { return holds(text, key); };
  const bool is_plain = is_structured(format) && !parse_document(text, format) &&
                        std::ranges::none_of(std::array{"env", "eaders", "args", "url", "Url", "Helper"}, is_in_it);
  return without_secrets(std::move(text), is_plain ? Format::lines : format);
}

}  // namespace hutch::settings
