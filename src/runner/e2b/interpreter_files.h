#pragma once

#include <span>
#include <string_view>

namespace hutch::runner::e2b {

struct InterpreterFile {
  std::string_view name;
  std::string_view text;
};

// Those of share/interpreter.
std::span<const InterpreterFile> interpreter_files();

}  // namespace hutch::runner::e2b
