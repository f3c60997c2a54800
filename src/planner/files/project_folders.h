#pragma once

#include "planner/site.h"

namespace hutch::planner {

// An agent keeps what it has for a project in a folder that it names itself. This fills in ${PROJECT_SLUG},
// ${REPOSITORY_SLUG} and ${PROJECT_FOLDER}. Nothing if the last is in the path, and there is no such folder.
std::optional<std::string> with_project_folders(std::string path, const Site& site);

}  // namespace hutch::planner
