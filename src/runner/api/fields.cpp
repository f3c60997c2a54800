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

namespace {

boost::json::object object_in(const std::string& body) {
  if (body.empty()) return {};
  boost::json::value value = parse_json(body);
  if (!value.is_object()) throw ApiError(400, "bad_request", "the body must be a JSON object");
  return std::move(value.get_object());
}

}  // namespace

Fields::Fields(const std::string& body, const Strings& known) : Fields(object_in(body), known) {}

Fields::Fields(boost::json::object members, const Strings& known) : members_(std::move(members)) {
  for (const auto& member : members_) {
    const std::string_view name = member.key();
    if (known.empty() || sys::contains(known, name)) continue;
    throw ApiError(
        400, "bad_request",
        sys::format("unknown member \"{}\"; this route takes {}", name.substr(0, 80), sys::join(known, ", ")));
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

std::string Fields::word(std::string_view name) const {
  return has(name) ? word_of(*find(name), name, "a string") : "";
}

bool Fields::flag(std::string_view name, bool fallback) const {
  const auto* value = find(name);
  if (value != nullptr && !value->is_bool()) refuse_field(name, "true or false");
  return value == nullptr ? fallback : value->get_bool();
}

int64_t Fields::number(std::string_view name, int64_t fallback, int64_t most) const {
  const auto* value = find(name);
  if (value == nullptr) return fallback;
  if (!value->is_int64() || value->get_int64() < 0 || value->get_int64() > most)
    refuse_field(name, sys::format("a whole number from 0 to {}", most));
  return value->get_int64();
}

boost::json::object Fields::object(std::string_view name) const {
  const auto* value = find(name);
  if (value != nullptr && !value->is_object()) refuse_field(name, "an object");
  return value == nullptr ? boost::json::object() : value->get_object();
}

ipc::Labels Fields::pairs(std::string_view name) const {
  ipc::Labels found;
  for (const auto& member : object(name)) {
    const std::string key = word_of(boost::json::value(member.key()), name, "an object of strings");
    if (key.empty() || key.find('=') != std::string::npos)
      refuse_field(name, "an object whose names are not empty and hold no '='");
    found[key] = word_of(member.value(), name, "an object of strings");
  }
  return found;
}

ipc::Labels Fields::labels(std::string_view name) const {
  constexpr size_t most_labels = 64;
  constexpr size_t max_label_bytes = 16384;
  ipc::Labels found = pairs(name);
  if (found.size() > most_labels || sys::join(entries_of(found), "").size() > max_label_bytes)
    refuse_field(name, sys::format("at most {} entries, of {} bytes in all", most_labels, max_label_bytes));
  return found;
}

Command Fields::command() const {
  Command command{.arguments = texts("command")};
  if (command.arguments.empty()) refuse_field("command", "a list of strings that starts with the program");
  command.directory = word("cwd");
  command.environment = entries_of(pairs("env"));
  return command;
}

Parameters::Parameters(const Request& request, const Strings& known) : request_(request) {
  for (const auto& [name, value] : request.query) {
    if (known.empty() || sys::contains(known, name)) continue;
    throw ApiError(
        400, "bad_request",
        sys::format("cannot use the parameter {}; this route takes {}", name.substr(0, 80), sys::join(known, ", ")));
  }
}

Strings Parameters::all(const std::string& name) const {
  Strings values;
  for (auto [at, end] = request_.query.equal_range(name); at != end; ++at) values.push_back(sys::as_utf8(at->second));
  return values;
}

bool Parameters::flag(const std::string& name) const {
  if (request_.query.contains(name) && !sys::is_one_of(text(name), {"0", "1", "false", "true"}))
    throw ApiError(400, "bad_request", name + " must be 0 or 1");
  return sys::is_one_of(text(name), {"1", "true"});
}

int64_t Parameters::number(const std::string& name, int64_t fallback, int64_t least) const {
  if (!request_.query.contains(name)) return fallback;
  const int64_t value = sys::parse_number<int64_t>(text(name)).value_or(-1);
  if (value < least || value > INT64_MAX / 2)
    throw ApiError(400, "bad_request", sys::format("{} must be a whole number, from {} on", name, least));
  return value;
}

Strings Parameters::labels() const {
  Strings found = all("label");
  for (const auto& label : found) {
    if (label.find('=') == std::string::npos) throw ApiError(400, "bad_request", "label must look like KEY=VALUE");
  }
  return found;
}

boost::json::object json_of(const ipc::Labels& labels) {
  boost::json::object object;
  for (const auto& [key, value] : labels) object[sys::as_utf8(key)] = sys::as_utf8(value);
  return object;
}

boost::json::array json_of(const Strings& texts) { return boost::json::array(texts.begin(), texts.end()); }

Strings entries_of(const ipc::Labels& labels) {
  Strings entries;
  for (const auto& [key, value] : labels) entries.push_back(sys::format("{}={}", key, value));
  return entries;
}

bool has_all(const ipc::Labels& labels, const ipc::Labels& wanted) { return std::ranges::includes(labels, wanted); }

}  // namespace hutch::runner
