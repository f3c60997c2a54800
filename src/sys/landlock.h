#pragma once

#include <cstdint>
#include <string>

#include "sys/fd.h"

// Landlock, with the constants that are newer than the oldest supported kernel headers.
namespace hutch::sys::landlock {

constexpr uint64_t execute = 1 << 0;
constexpr uint64_t write_file = 1 << 1;
constexpr uint64_t read_file = 1 << 2;
constexpr uint64_t read_directory = 1 << 3;
constexpr uint64_t refer = 1 << 13;
constexpr uint64_t resolve_unix = 1 << 16;
constexpr uint64_t scope_abstract_sockets = 1 << 0;
constexpr uint64_t scope_signals = 1 << 1;

// Those of the file rights, or of the scopes, that this kernel can enforce.
uint64_t supported_rights();
uint64_t supported_scopes();

class Ruleset {
 public:
  Ruleset(uint64_t handled_rights, uint64_t scopes);
  void allow(int beneath, uint64_t rights, const std::string& name);
  void enforce();

 private:
  Fd ruleset_;
};

}  // namespace hutch::sys::landlock
