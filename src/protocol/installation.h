#pragma once

#include "sys/path.h"
#include "sys/process.h"

// Where things are, relative to the running executable, so that an install can be moved.
namespace hutch::protocol {

inline std::string helper_directory(const std::string& hutch_executable) {
  return sys::join_path(sys::parent_path(sys::parent_path(hutch_executable)), "libexec/hutch");
}

inline std::string helper_path(const std::string& name) { return helper_directory(sys::own_executable()) + "/" + name; }

}  // namespace hutch::protocol
