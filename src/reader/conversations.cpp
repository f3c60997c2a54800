#include "reader/conversations.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "settings/dotenv.h"
#include "settings/literals.h"
#include "settings/shapes.h"

namespace hutch::reader {
namespace {

// The secret of a line such as NAME=VALUE, which a tool may have given a number or a file's name.
std::string_view secret_in_line(std::string_view line) {
  constexpr size_t longest_line = 4096;
  const size_t sign = line.size() > longest_line ? std::string_view::npos : line.find('=');
  if (sign == std::string_view::npos) return {};
  size_t name = sign;
  while (name > 0 &&
         (settings::is_upper(line[name - 1]) || settings::is_digit(line[name - 1]) || line[name - 1] == '_'))
    --name;
  std::string_view value = sys::trim(line.substr(sign + 1));
  if (sign - name < 2 || (name > 0 && settings::is_lower(line[name - 1])) || value.empty() ||
      settings::masked_dotenv(line.substr(name)).withheld.empty())
    return {};
  const bool is_quoted = value[0] == '"' || value[0] == '\'';
  value = is_quoted ? value.substr(1, value.find(value[0], 1) - 1) : value.substr(0, value.find(' '));
  return value.starts_with('$') ? std::string_view() : value;
}

std::string without_dotenv_values(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size();) {
    const std::string_view line = text.substr(at, settings::end_of_line(text, at) - at);
    const std::string_view secret = secret_in_line(line);
    const size_t begin = secret.empty() ? line.size() : secret.data() - line.data();
    ((result += line.substr(0, begin)) += secret.empty() ? "" : settings::mask) += line.substr(begin + secret.size());
    at += line.size();
  }
  return result;
}

std::string masked_words(std::string text, const Strings& secrets) {
  for (const auto& secret : secrets) text = sys::replace_all(std::move(text), secret, settings::mask);
  if (settings::holds(text, "=")) text = without_dotenv_values(text);
  settings::mask_literals(text, settings::BareValues::always);
  return text;
}

// True for a picture or the like, whose `data` is not text.
bool holds_bytes(const settings::Document& table) {
  const auto text_of = [&](std::string_view key) { return settings::as_text(settings::value_at(table, {key})); };
  const std::string media = text_of("media_type") + text_of("mimeType") + text_of("type");
  return sys::is_one_of(text_of("type"), {"base64", "redacted_thinking"}) ||
         std::ranges::any_of(std::array{"image", "audio/", "video/", "application/pdf"},
                             [&](const char* kind) { return media.starts_with(kind); });
}

bool mask_strings(settings::Document& value, const Strings& secrets) {
  bool has_changed = false;
  if (value.is_string()) {
    const std::string masked = masked_words(settings::as_text(value), secrets);
    has_changed = value.get_string() != masked;
    if (has_changed) value = masked;
  } else if (value.is_array()) {
    for (auto& item : value.get_array()) has_changed |= mask_strings(item, secrets);
  } else if (value.is_object()) {
    for (auto& entry : value.get_object()) {
      // The vendor checks these, and a picture is no text.
      const bool is_opaque = sys::is_one_of(entry.key(), {"signature", "thoughtSignature", "encrypted_content"}) ||
                             (sys::is_one_of(entry.key(), {"data", "base64"}) && holds_bytes(value));
      if (!is_opaque || !entry.value().is_string()) has_changed |= mask_strings(entry.value(), secrets);
    }
  }
  return has_changed;
}

// The host's tools could read anything, so what they answered stays outside. True if there was any.
bool withhold_outputs(settings::Document& value) {
  constexpr std::string_view gone =
      "(This ran outside the sandbox, so hutch withheld its output. Run it again if you need it.)";
  bool has_any = false;
  if (value.is_array()) {
    for (auto& item : value.get_array()) has_any |= withhold_outputs(item);
  }
  if (!value.is_object()) return has_any;
  const std::string type = value.get_object().contains("type") ? settings::as_text(value.at("type")) : "";
  for (auto& entry : value.get_object()) {
    const std::string_view key = entry.key();
    settings::Document& inner = entry.value();
    const bool is_shell_mode = inner.is_string() && (inner.get_string().starts_with("<bash-stdout>") ||
                                                     inner.get_string().starts_with("<user_shell_command>"));
    const bool is_text = (key == "content" && type == "tool_result") ||
                         (key == "output" && type.ends_with("call_output")) || is_shell_mode ||
                         (inner.is_string() && sys::is_one_of(key, {"stdout", "stderr", "aggregated_output",
                                                                    "formatted_output", "snippet"})) ||
                         sys::is_one_of(key, {"toolUseResult", "resultDisplay"});
    if (is_text) {
      inner = gone;
    } else if (key == "functionResponse" && inner.is_object()) {
      inner.get_object().erase("parts");
      inner.get_object()["response"] = boost::json::object{{"output", gone}};
    } else if (key == "file" && inner.is_object() && inner.get_object().contains("content")) {
      inner.get_object()["content"] = gone;
    } else if (sys::is_one_of(key, {"result", "toolCallResult"}) && inner.is_object()) {
      inner = nullptr;
    } else {
      has_any |= withhold_outputs(inner);
      continue;
    }
    has_any = true;
  }
  return has_any;
}

void drop_permissions(settings::Document& value) {
  if (value.is_array()) std::ranges::for_each(value.get_array(), drop_permissions);
  if (!value.is_object()) return;
  for (const char* key :
       {"permissionMode", "approval_policy", "approvals_reviewer", "sandbox_policy", "permission_profile",
        "active_permission_profile", "runtime_workspace_roots", "dynamic_tools", "directories"})
    value.get_object().erase(key);
  for (auto& entry : value.get_object()) drop_permissions(entry.value());
}

bool is_what_was_said(const settings::Document& record) {
  const settings::Document type = settings::value_at(record, {"type"});
  return record.is_object() &&
         settings::as_text(settings::value_at(record, {"payload", "type"})).find("settings") == std::string::npos &&
         (type.is_null() || sys::is_one_of(settings::as_text(type),
                                           {"user", "assistant", "system", "attachment", "summary", "custom-title",
                                            "ai-title", "session_meta", "response_item", "event_msg", "compacted",
                                            "gemini", "tool_result", "info", "warning", "error"}));
}

// Codex numbers its records, so one that says nothing takes the place. False for a record with no number.
bool blank_numbered(settings::Document& record) {
  const settings::Document number = settings::value_at(record, {"ordinal"});
  if (!number.is_number()) return false;
  record = boost::json::object{
      {"timestamp", settings::as_text(settings::value_at(record, {"timestamp"}))},
      {"ordinal", number},
      {"type", "event_msg"},
      {"payload", boost::json::object{{"type", "token_count"}, {"info", nullptr}, {"rate_limits", nullptr}}}};
  return true;
}

}  // namespace

Strings secrets_in_dotenv(std::string_view text) {
  constexpr size_t shortest = 8;
  Strings secrets;
  for (const auto& line : sys::split(text, '\n')) {
    if (const auto secret = secret_in_line(line); secret.size() >= shortest) secrets.emplace_back(secret);
  }
  return secrets;
}

std::string mask_conversation(std::string_view lines, const Strings& secrets) {
  std::string result;
  for (auto& line : sys::split(lines, '\n')) {
    auto record = settings::parse_document(line, settings::Format::json);
    const bool had_outputs = record && withhold_outputs(*record);
    result += !record                                         ? masked_words(std::move(line), secrets)
              : mask_strings(*record, secrets) || had_outputs ? boost::json::serialize(*record)
                                                              : line;
    result += '\n';
  }
  return result;
}

std::string disarm_conversation(std::string_view lines) {
  std::string result;
  for (const auto& line : sys::split(lines, '\n')) {
    auto record = settings::parse_document(line, settings::Format::json);
    if (!record || !(is_what_was_said(*record) || blank_numbered(*record))) continue;
    drop_permissions(*record);
    (result += boost::json::serialize(*record)) += '\n';
  }
  return result;
}

}  // namespace hutch::reader
