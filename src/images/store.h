#pragma once

#include <string>

#include "sys/fd.h"

namespace hutch::images {

// Keeps every other run, and `gc`, out of a project's image store for as long as the result is open.
sys::Fd lock_store(const std::string& images_directory);

}  // namespace hutch::images
