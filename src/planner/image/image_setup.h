#pragma once

#include "planner/image/image.h"
#include "planner/image/source.h"

// What a command finds set up in an image.
namespace hutch::planner {

std::vector<plan::Variable> image_variables(const ImageRoot& root, const ImageSource& source, const Policy& policy,
                                            const Site& site, Notes& notes);

// The files by which the image's programs know the user, keep PATH, and can act as root.
Steps plan_image_files(const ImageRoot& root, const Policy& policy, const Site& site, const Path& home);

}  // namespace hutch::planner
