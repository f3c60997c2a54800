#pragma once

#include "hutch/hutch.h"
#include "ipc/runner_options.h"
#include "runner/api/replies.h"

namespace hutch::runner {

// Throws a 400 that says where the text stops being JSON.
boost::json::value parse_json(const std::string& body);

// The members of a request's JSON object. Each problem is a 400 that names the member.
class Fields {
 public:
  // An empty body counts as an empty object. A member that is not `known` is refused, unless that is empty.
  Fields(const std::string& body, const Strings& known);
  explicit Fields(boost::json::object members, const Strings& known = {});

  [[nodiscard]] const boost::json::object& members() const { return members_; }
  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }
  // A missing member is empty, or the fallback.
  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] std::string word(std::string_view name) const;  // Without NUL characters.
  [[nodiscard]] Strings texts(std::string_view name) const;
  [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const;
  [[nodiscard]] int64_t number(std::string_view name, int64_t fallback, int64_t most = INT32_MAX) const;
  [[nodiscard]] Milliseconds time(std::string_view name, Milliseconds fallback) const {
    return Milliseconds(number(name, fallback.count()));
  }
  [[nodiscard]] boost::json::object object(std::string_view name) const;
  [[nodiscard]] Fields part(std::string_view name, const Strings& known = {}) const {
    return Fields(object(name), known);
  }
  // An object of strings, whose names hold no '='.
  [[nodiscard]] ipc::Labels pairs(std::string_view name) const;
  // The same, within the limits for labels.
  [[nodiscard]] ipc::Labels labels(std::string_view name) const;
  // From `command`, `env` and `cwd`.
  [[nodiscard]] Command command() const;

 private:
  [[nodiscard]] const boost::json::value* find(std::string_view name) const;

  boost::json::object members_;
};

// Likewise for a request's query.
class Parameters {
 public:
  Parameters(const Request& request, const Strings& known);

  [[nodiscard]] std::string text(const std::string& name) const { return request_.parameter(name); }
  [[nodiscard]] Strings all(const std::string& name) const;
  [[nodiscard]] bool flag(const std::string& name) const;
  [[nodiscard]] int64_t number(const std::string& name, int64_t fallback, int64_t least) const;
  // Each `label`, as KEY=VALUE.
  [[nodiscard]] Strings labels() const;

 private:
  const Request& request_;
};

boost::json::object json_of(const ipc::Labels& labels);
boost::json::array json_of(const Strings& texts);
// As NAME=VALUE.
Strings entries_of(const ipc::Labels& labels);
bool has_all(const ipc::Labels& labels, const ipc::Labels& wanted);

}  // namespace hutch::runner
