#pragma once

#include <string>

namespace hutch::plan {

constexpr size_t max_name_bytes = 64;

// Throws unless `name` is one safe path element. `what` is "name", "id" and so on.
void check_name(std::string_view name, std::string_view what = "name");

// A name that starts with the project's and is unlikely to be taken.
std::string generate_name(std::string_view project);

}  // namespace hutch::plan
