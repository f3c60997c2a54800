#pragma once

#include "plan/plan.h"

// Changes to the view of a running sandbox. Each is made by a borrowed process, so the caller stays where it is.
namespace hutch::sandbox {

// Each tree is built out of sight, protections and all, and then appears at once.
void change_view(int mount_namespace, const plan::ViewChange& change);

// Replaces a generated file, though its tmpfs may be read-only.
void rewrite_file(int mount_namespace, const sys::Path& path, const std::string& text);

}  // namespace hutch::sandbox
