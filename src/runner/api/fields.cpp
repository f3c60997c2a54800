#include "runner/api/fields.h"

#include <boost/json/parse.hpp>

namespace hutch::runner {
namespace {

[[noreturn]] void refuse_field(std::string_view name, const std::string& expected) {
  throw ApiError(400, "bad_request", sys::format("\"{}\" must be {}", name, expected));
}

std::string word_of(const boost::json::value& value, std::string_view name, const std::string& expected) {
  if (!value.is_string() || value.get_string().find('\0') != boost::json::string::npos)
    refuse_field(name, expected + ", without NUL characters");
  return std::string(value.get_string());
}

}  // namespace

boost::json::value parse_json(const std::string& body) {
  boost::system::error_code error;
  boost::json::value value = boost::json::parse(body, error);
  if (error)
    throw ApiError(400, "bad_json", "the body is not JSON in UTF-8, nested at most 32 deep: " + error.message());
  return value;
}

Fields::Fields(const std::string& body, const Strings& known) {
  if (body.empty()) return;
  boost::json::value value = parse_json(body);
  if (!value.is_object()) throw ApiError(400, "bad_request", "the body must be a JSON object");
  members_ = std::move(value.get_object());
  for (const auto& member : members_) {
    if (sys::contains(known, member.key())) continue;
    throw ApiError(
        400, "bad_request",
        sys::format("unknown member \"{}\"; this route takes {}", member.key().substr(0, 80), sys::join(known, ", ")));
  }
}

const boost::json::value* Fields::find(std::string_view name) const {
  const auto* value = members_.if_contains(name);
  return value == nullptr || value->is_null() ? nullptr : value;
}

std::string Fields::text(std::string_view name) const {
  const auto* value = find(name);
  if (value != nullptr && !value->is_string()) refuse_field(name, "a string");
  return value == nullptr ? "" : std::string(value->get_string());
}

Strings Fields::texts(std::string_view name) const {
  const auto* value = find(name);
  if (value == nullptr) return {};
  if (!value->is_array()) refuse_field(name, "a list of strings");
  Strings words;
  for (const auto& item : value->get_array()) words.push_back(word_of(item, name, "a list of strings"));
  return words;
}

Milliseconds Fields::time(std::string_view name, Milliseconds fallback) const {
  const auto* value = find(name);
  if (value == nullptr) return fallback;
  if (!value->is_int64() || value->get_int64() < 0 || value->get_int64() > INT32_MAX)
    refuse_field(name, sys::format("a whole number from 0 to {}", INT32_MAX));
  return Milliseconds(value->get_int64());
}

Command Fields::command() const {
  Command command{.arguments = texts("command")};
  if (command.arguments.empty()) refuse_field("command", "a list of strings that starts with the program");
  if (const auto* directory = find("cwd")) command.directory = word_of(*directory, "cwd", "a string");
  const auto* variables = find("env");
  if (variables == nullptr) return command;
  if (!variables->is_object()) refuse_field("env", "an object of strings");
  for (const auto& member : variables->get_object()) {
    const std::string name = word_of(boost::json::value(member.key()), "env", "an object of strings");
    if (name.empty() || name.find('=') != std::string::npos)
      refuse_field("env", "an object whose names are not empty and hold no '='");
    command.environment.push_back(sys::format("{}={}", name, word_of(member.value(), "env", "an object of strings")));
  }
  return command;
}

}  // namespace hutch::runner
