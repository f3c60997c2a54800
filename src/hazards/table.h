#pragma once

#include <span>

#include "sys/text.h"

// What in a project makes the host run code unasked. Every way from a sandbox to the host goes by it.
namespace hutch::hazards {

struct Hazard {
  std::string_view name;  // At any depth. It may be a folder's and an entry's, and the last may have one `*`.
  std::string_view tool;
  // For a folder that the tool makes by itself: paths in the home, of which any shows that the user has that tool.
  std::string_view installed = {};
};

std::span<const Hazard> all_hazards();
// Those that an installed git hook reads.
std::span<const Hazard> hook_manager_hazards();

// For an entry of a folder of the name `folder`. A link counts too if it takes the place of a hazard's folder.
bool names_hazard(std::string_view folder, std::string_view name, bool is_link = false);

// The topmost hazard at or above a path of the project. Empty if there is none.
std::string hazard_above(std::string_view path, bool is_link = false);

// True if --unprotect or a profile has lifted the hazard at this absolute path.
bool is_lifted(const std::string& path, const Strings& unguarded);

// What is in these came from a registry or a compiler, there is a great deal of it, and nobody opens it as a project.
// Cargo's `target` is one too if it has its tag.
bool holds_dependencies(std::string_view folder);

}  // namespace hutch::hazards
