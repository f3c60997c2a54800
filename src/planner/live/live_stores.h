#pragma once

#include "planner/files/layout.h"

// Files of certificates for a running sandbox, which cover those that its programs read.
namespace hutch::planner {

// Inside. It has every authority that was made during the run.
constexpr std::string_view lent_store = "/run/hutch/lent.pem";

// Null unless hutch has written a file of its own there.
const MountStep* generated_in(const plan::Plan& live, const Path& path);
std::string variable_in(const plan::Plan& live, std::string_view name);

// `content` counts only if hutch has no file there yet.
MountStep store_step(const plan::Plan& live, const Path& path, std::string content, const Origin& origin);
void attach(plan::ViewChange& change, const Layout& layout, MountStep step);

}  // namespace hutch::planner
