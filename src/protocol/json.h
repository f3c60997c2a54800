#pragma once

#include <boost/json/value.hpp>

#include "protocol/plan.h"

// The public JSON forms.
namespace hutch::protocol {

// JSON holds only valid UTF-8, and its readers print it: anything but plain text becomes \xNN.
boost::json::value json_text(std::string_view text);
boost::json::array json_texts(const Strings& texts);

// Throws unless `array` is an array of strings.
Strings strings_of(const boost::json::value& array);

// The current time, as in 2026-01-31T12:00:00Z.
std::string timestamp();

std::string json_line(const boost::json::value& value);
std::string to_json(const Report& report);
std::string to_json(const Plan& plan);

// "rw", "ro", "draft" or "none": what the command can do at a step's target.
std::string access_of(const MountStep& step);
std::string upstream_url(const Relay& relay);

}  // namespace hutch::protocol
