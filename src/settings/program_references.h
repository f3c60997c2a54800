#pragma once

#include "sys/file_tree.h"

namespace hutch::settings {

// What a program's own file says that it needs in order to start.
struct References {
  bool is_script = false;
  bool is_shell_script = false;
  Strings programs;   // Interpreters, and what a shell script hands over to: absolute paths, or names on PATH.
  Strings libraries;  // Directories.
};

// Reads a script's #! and `exec` lines, or an ELF file's loader and run path. It runs nothing.
// `spelled` is the path by which the program is started.
References find_references(const sys::FileTree& files, const sys::Path& file, const std::string& spelled,
                           const sys::Path& home);

// True for the name of a file that an interpreter runs though it is not executable.
bool is_script_name(std::string_view name);

}  // namespace hutch::settings
