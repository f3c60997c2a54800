#pragma once

#include <boost/json/value.hpp>

#include "plan/plan.h"

// The public JSON forms.
namespace hutch::plan {

// JSON holds only valid UTF-8, and its readers print it: anything but plain text becomes \xNN.
boost::json::value json_text(std::string_view text);
boost::json::array json_texts(const Strings& texts);

// Throws unless `array` is an array of strings.
Strings strings_of(const boost::json::value& array);

// The current time, as in 2026-01-31T12:00:00Z.
std::string timestamp();

// One line, with a line feed. Fractions are written as people do: 4.06, not 4.06E0.
std::string json_line(const boost::json::value& value);
boost::json::array granted_json(const std::vector<Granted>& changes);
std::string to_json(const Report& report);
std::string to_json(const Plan& plan);

// "rw", "ro", "draft" or "none": what the command can do at a step's target.
std::string access_of(const MountStep& step);
std::string_view name_of(Purpose purpose);
inline std::string_view name_of(ProjectMode mode) { return project_mode_names.at(static_cast<size_t>(mode)); }
// Where a relay's secret comes from, for people. Never the secret.
std::string describe_source(const Secret& secret);
std::string upstream_url(const Relay& relay);

// As options that are safe to paste.
std::string text_of(const std::vector<Lack::Option>& options, const sys::Path& home);
// The problem and its fix, in one line.
std::string text_of(const Lack& lack, const sys::Path& home);

// As its purpose is called, but for an image.
std::string_view kind_of(const MountStep& step);

boost::json::array credentials_json(const std::vector<CredentialUse>& uses);

}  // namespace hutch::plan
