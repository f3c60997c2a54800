#pragma once

#include <cstdint>

#include "git/config.h"
#include "sys/path.h"

// A project is known by when its folder and its `.git` were made, or else by its remote `origin`.
namespace hutch::git {

// As text that can be stored.
std::string identity_of(const sys::Path& project, const ConfigParse& parse);

enum class Likeness : uint8_t { the_same, alike, another };

// One that was cloned again, or has become a repository, is alike. So is any, if nothing is `known`.
Likeness compare_identity(const std::string& known, const sys::Path& project, const ConfigParse& parse);

// True only if it is another, and has an origin that says so.
bool has_another_origin(const std::string& known, const sys::Path& project);

}  // namespace hutch::git
