#pragma once

#include "git/remotes.h"
#include "planner/files/repository.h"

// Which of a repository's remotes are the user's own, and which a command may have put there.
namespace hutch::planner {

struct ProjectRemotes {
  std::vector<git::Remote> confirmed;
  std::vector<git::Remote> unconfirmed;
  Path record;
};

// Only those on https or ssh.
ProjectRemotes find_remotes(const Site& site, const Checkout& checkout);

// A record that also holds these.
std::string with_remotes(std::string record, const std::vector<git::Remote>& remotes);

// What to record, if this is the first run that can write the repository.
plan::FirstRemotes plan_first_remotes(const Site& site, const Checkout& checkout);

// Tells the user what gets no credentials, and how to change that.
void note_unconfirmed(const ProjectRemotes& remotes, bool with_pushes, Notes& notes);

}  // namespace hutch::planner
