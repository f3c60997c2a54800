#pragma once

#include "planner/site.h"

// The built-in add-ons for toolchains. None grants a host or a secret, so a file in the project may choose them.
namespace hutch::planner {

// Those that the names of files call for: in the project, in its folders one level down, and where the command starts.
Strings notice_toolchains(const sys::FileTree& files, const Path& project, const Path& start);

bool is_toolchain(const Origin& origin);
// False for a variable that only the user's own profile of that name passes.
bool is_toolchain_variable(const std::string& name, const Origin& origin);

}  // namespace hutch::planner
