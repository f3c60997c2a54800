#pragma once

#include <hutch/hutch.h>

#include <boost/json/value.hpp>

#include "runner/api/replies.h"
#include "sys/process.h"

namespace hutch::runner {

// Throws a 400 that says where the text stops being JSON.
boost::json::value parse_json(const std::string& body);

// The members of a request's JSON object. Each problem is a 400 that names the member.
class Fields {
 public:
  // An empty body counts as an empty object. A member that is not `known` is refused.
  Fields(const std::string& body, const Strings& known);

  // A missing member is empty, or the fallback.
  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] Strings texts(std::string_view name) const;
  [[nodiscard]] Milliseconds time(std::string_view name, Milliseconds fallback) const;
  // From `command`, `env` and `cwd`.
  [[nodiscard]] Command command() const;

 private:
  [[nodiscard]] const boost::json::value* find(std::string_view name) const;

  boost::json::object members_;
};

}  // namespace hutch::runner
