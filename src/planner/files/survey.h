#pragma once

#include "planner/files/listings.h"
#include "settings/secret_files.h"

namespace hutch::planner {

// A file that has the name of a usual place for secrets. It may be a link.
struct SecretFile {
  Path path;
  settings::Format format;
  Path work_tree;  // Of the innermost repository below the survey's top, if it is in one.
};

// All that the planner learns from its one walk of a tree.
struct Findings {
  std::vector<SecretFile> secret_files;
  sys::Paths work_trees;
  sys::Paths hazards;       // The topmost.
  sys::Paths dependencies;  // The folders that it stayed out of.
  plan::Survey survey;
};

// At any depth, ignored folders included. Only a `thorough` one enters `.git` and the folders of dependencies, and
// it throws at a folder of the caller's that it can't list.
Findings survey(const Site& site, Listings& listings, const Path& top, bool thorough = false);

}  // namespace hutch::planner
