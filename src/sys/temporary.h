#pragma once

#include <cstdlib>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::sys {

// A new directory whose name starts with `prefix`. It is removed with this object.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(const std::string& prefix) : path_(prefix + "-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr) fail("create " + path_);
    path_ = real_path(path_).value_or(path_);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    try {
      remove_tree(path_);
    } catch (const std::exception& error) {
      tell(error.what());
    }
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace hutch::sys
