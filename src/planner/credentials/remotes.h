#pragma once

#include "git/remotes.h"
#include "planner/files/repository.h"

// Which of a repository's remotes are the user's own, and which a command may have put there.
namespace hutch::planner {

struct ProjectRemotes {
  std::vector<git::Remote> confirmed;
  std::vector<git::Remote> unconfirmed;
  Path record;
  std::string usual_name;  // Of the remote that the user pushes to, going by the config.
  Strings push_urls;       // That one's, if the user stands by it, and those that the user has named.
  Strings spelled_urls;    // Of the confirmed ones. Only these may choose among the user's settings, by "hasconfig:".

  [[nodiscard]] bool takes_pushes(const git::Remote& remote) const {
    return remote.is_for_push && sys::contains(push_urls, remote.url);
  }
};

// Only those on https or ssh.
ProjectRemotes find_remotes(const Site& site, const Checkout& checkout);

// A record that also holds these. With `names_them`, each takes pushes, and not only the usual one.
std::string with_remotes(std::string record, const std::vector<git::Remote>& remotes, const std::string& usual_name,
                         bool names_them = false);

// What to record, if this is the first run that can write the repository.
std::vector<plan::Memo> plan_first_remotes(const Site& site, const Checkout& checkout);

// Tells the user what gets no credentials, and how to change that.
void note_unconfirmed(const ProjectRemotes& remotes, bool with_pushes, Notes& notes);

}  // namespace hutch::planner
