#pragma once

#include "planner/files/listings.h"
#include "settings/document.h"

namespace hutch::planner {

// A file that has the name of a usual place for secrets. It may be a link.
struct SecretFile {
  Path path;
  settings::Format format;
  Path work_tree;  // Of the innermost repository below the search's top, if it is in one.
};

struct SecretSearch {
  std::vector<SecretFile> files;
  sys::Paths work_trees;
};

// At any depth, ignored folders included. Only a `thorough` search enters `.git` and the folders of dependencies, and
// it throws at a folder of the caller's that it can't list.
SecretSearch find_secret_files(const Site& site, Listings& listings, const Path& top, bool thorough = false);

}  // namespace hutch::planner
