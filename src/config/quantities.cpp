#include "config/quantities.h"

#include <algorithm>
#include <cmath>

#include "plan/plan.h"
#include "sys/error.h"

namespace hutch::config {
namespace {

using Units = std::initializer_list<std::pair<std::string_view, double>>;

// A positive decimal number times its unit.
double parse_scaled(const Setting& setting, Units units, double least, const std::string& expected) {
  const std::string text = sys::lowercase(sys::trim(setting.value));
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string number = text.substr(0, digits);
  char* end = nullptr;
  const double value = std::strtod(number.c_str(), &end);
  for (const auto& [name, factor] : units) {
    const double scaled = value * factor;
    if (name == sys::trim(std::string_view(text).substr(digits)) && *end == '\0' && scaled >= least && scaled < 1e15)
      return scaled;
  }
  refuse_value(setting, expected);
}

}  // namespace

void refuse_value(const Setting& setting, const std::string& expected) {
  const std::string place = setting.origin.is_flag()
                                ? setting.origin.text
                                : sys::format("{} in {}", option_for(setting.key).profile_key, setting.origin.text);
  throw sys::Error(sys::format("cannot use '{}' for {}: expected {}", setting.value.substr(0, 200), place, expected));
}

// An age needs its unit, since 2025 would be a number of seconds.
Cutoff parse_cutoff(const Setting& setting) {
  if (const auto moment = plan::parse_time(sys::trim(setting.value))) return {*moment, false};
  const Units units{{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
  const std::string expected = "an age such as 7d or 12h, of at most 10000d, or a date such as 2025-06-01";
  const double seconds = parse_scaled(setting, units, 1, expected);
  if (seconds > 864e6) refuse_value(setting, expected);
  return {std::llround(seconds), true};
}

Milliseconds parse_duration(const Setting& setting) {
  const Units units{{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 6e4}, {"min", 6e4}, {"h", 36e5}, {"d", 864e5}};
  const std::string expected = "a time such as 90s, 10m or 2h, of at most 10000d";
  const double milliseconds = parse_scaled(setting, units, 1, expected);
  if (milliseconds > 864e9) refuse_value(setting, expected);
  return Milliseconds(std::llround(milliseconds));
}

uint64_t parse_size(const Setting& setting) {
  constexpr double k = 1024;
  constexpr double m = k * k;
  constexpr double g = m * k;
  constexpr double t = g * k;
  const Units units{{"", 1},    {"b", 1}, {"k", k},  {"kb", k},  {"kib", k}, {"m", m},  {"mb", m},
                    {"mib", m}, {"g", g}, {"gb", g}, {"gib", g}, {"t", t},   {"tb", t}, {"tib", t}};
  return std::llround(parse_scaled(setting, units, 4 * k, "a size of at least 4K, such as 512M or 4GiB"));
}

uint64_t parse_count(const Setting& setting) {
  const auto count = sys::parse_number<uint32_t>(sys::trim(setting.value));
  if (!count || *count == 0 || *count > 4'000'000) refuse_value(setting, "a whole number from 1 to 4000000");
  return *count;
}

uint64_t parse_liftable(const Setting& setting) {
  if (sys::lowercase(sys::trim(setting.value)) == "none") return plan::Limits::lifted;
  return setting.key == Key::pids ? parse_count(setting) : parse_size(setting);
}

double parse_fraction(const Setting& setting) {
  return parse_scaled(setting, {{"", 1}}, 0.01, "a number such as 2 or 0.5");
}

uint16_t parse_port(const Setting& setting, std::string_view text) {
  const auto port = sys::parse_number<uint16_t>(text);
  if (!port || *port == 0) refuse_value(setting, "a port from 1 to 65535");
  return *port;
}

}  // namespace hutch::config
