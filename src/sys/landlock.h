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
constexpr uint64_t remove_directory = 1 << 4;
constexpr uint64_t refer = 1 << 13;
constexpr uint64_t truncate = 1 << 14;
constexpr uint64_t on_files = execute | write_file | read_file | truncate;  // The others are only for directories.
constexpr uint64_t writing = write_file | 0x1FF0 | refer | truncate;        // With all removing and making.
constexpr uint64_t resolve_unix = 1 << 16;
constexpr uint64_t scope_abstract_sockets = 1 << 0;
constexpr uint64_t scope_signals = 1 << 1;

// Those of the file rights, the scopes or the rights to connect that this kernel can enforce.
uint64_t supported_rights();
uint64_t supported_scopes();
uint64_t supported_connections();

class Ruleset {
 public:
  Ruleset(uint64_t handled_rights, uint64_t scopes, uint64_t connections = 0);
  void allow(int beneath, uint64_t rights, const std::string& name);
  void enforce();

 private:
  Fd ruleset_;
};

}  // namespace hutch::sys::landlock
