#pragma once

#include "config/profile.h"
#include "sys/process.h"

// Numbers as people write them. Each throws an error that shows the right form.
namespace hutch::config {

[[noreturn]] void refuse_value(const Setting& setting, const std::string& expected);

// A moment, or an age that becomes one at each launch.
struct Cutoff {
  int64_t seconds = 0;
  bool is_age = false;

  // Both in seconds since 1970.
  [[nodiscard]] int64_t as_of(int64_t now) const { return is_age ? now - seconds : seconds; }
};

Cutoff parse_cutoff(const Setting& setting);
Milliseconds parse_duration(const Setting& setting);
uint64_t parse_size(const Setting& setting);
uint64_t parse_count(const Setting& setting);
// For --pids and --tmp-size, where "none" lifts the default.
uint64_t parse_liftable(const Setting& setting);
double parse_fraction(const Setting& setting);
uint16_t parse_port(const Setting& setting, std::string_view text);

}  // namespace hutch::config
