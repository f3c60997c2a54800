#pragma once

#include "sys/path.h"
#include "sys/process.h"

// Where things are, relative to the running executable, so that an install can be moved.
namespace hutch::plan {

inline sys::Path helper_directory(const sys::Path& hutch_executable) {
  return hutch_executable / "../../libexec/hutch";
}

inline sys::Path helper_path(std::string_view name) {
  return helper_directory(sys::Path(sys::own_executable())) / name;
}

}  // namespace hutch::plan
