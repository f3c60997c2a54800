#pragma once

#include "planner/files/repository.h"
#include "planner/files/survey.h"
#include "settings/secrets.h"

// Files that the command can read, but without their secrets.
namespace hutch::planner {

struct Masks {
  Steps steps;
  std::vector<Restrictions::Target> hidden;  // Those that git has come to track, and would commit masked.
  sys::Paths lifted;                         // By --unhide.
  sys::Paths with_secrets;
  sys::Paths unnamed;  // Those of them that no launch has told the user of.
  std::vector<plan::Memo> memos;
  Findings found;  // In the project.
};

// For the project, its repositories' `configs`, the folders of `programs`, and what profiles name.
Masks plan_masks(const Policy& policy, const Site& site, const Checkout& checkout, const Strings& configs,
                 const sys::Paths& programs, const Layout& layout, Notes& notes);

// Once the layout is finished, since hiding beats masking.
void note_masks(const Masks& masks, const Site& site, const Layout& layout, Notes& notes);

// The text of `file` without its secrets. If a command could have written it, a reader does that.
settings::Filtered masked_text(const Site& site, const Path& file, const std::string& text, settings::Format format);

}  // namespace hutch::planner
