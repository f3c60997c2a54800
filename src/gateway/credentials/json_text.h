#pragma once

#include <boost/json/parse.hpp>

#include "plan/json.h"

namespace hutch::gateway {

namespace json = boost::json;

// Empty unless the text is a JSON object.
inline json::object object_in(std::string_view text) {
  boost::system::error_code error;
  json::value value = json::parse(text, error);
  return value.is_object() ? std::move(value.get_object()) : json::object();
}

// These are empty unless there is such a member, of that type.
inline std::string text_at(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

inline json::object object_at(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value != nullptr && value->is_object() ? value->get_object() : json::object();
}

}  // namespace hutch::gateway
