#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct Containers {
  std::optional<plan::ContainersPlan> engine;
  Steps steps;
  std::vector<plan::Variable> variables;
  std::vector<Trusted> trusted;
  std::optional<plan::DraftedState> own_store;  // A draft's.
};

// The directories in which an engine looks for the programs that its podman runs.
struct EnginePlaces {
  explicit EnginePlaces(const Path& podman);

  Strings conmon;
  Strings crun;
  Strings network_helpers;
  Strings search_path;
};

// `stack` is where a draft has its own store, or empty.
Containers plan_containers(const Policy& policy, const Site& site, const Layout& layout, const Path& stack,
                           Notes& notes);

// What an engine needs from the host. Each throws, with the remedy, if it is missing.
plan::SubordinateIds find_subordinate_ids(const sys::FileTree& files, const config::Caller& caller);
Path find_podman(const sys::FileTree& files, const config::Caller& caller);

}  // namespace hutch::planner
