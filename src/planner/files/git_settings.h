#pragma once

#include "planner/files/repository.h"

namespace hutch::planner {

struct GitSettings {
  Steps steps;
  Path excludes;           // Empty if git is given no such file.
  Strings commit_notices;  // How a commit that is made inside differs from one on the host.
};

// The programs and scripts that the user's own `hook.NAME.command` settings name, as names on PATH or absolute paths.
Strings git_hook_programs(const Site& site);

// A ~/.gitconfig with the user's own settings, less credentials and programs that can't run inside.
// `unwanted` files in the project are excluded from `git add`. `lent` settings come last.
GitSettings plan_git_settings(const Site& site, const Checkout& checkout, const Layout& layout, const Path& home,
                              const sys::Paths& unwanted, const std::vector<git::Config::Item>& lent, Notes& notes);

}  // namespace hutch::planner
