#pragma once

#include "changes/repository/parts.h"
#include "git/refs.h"

namespace hutch::changes {

// HEAD, the index, the refs and the stash of one repository, on one side.
class GitState {
 public:
  GitState(const ContentStore& store, Side side, GitPlace place)
      : store_(store), side_(std::move(side)), place_(std::move(place)) {}

  // An object's id. Empty if there is no such ref, or if it is symbolic.
  [[nodiscard]] std::string ref(const std::string& name) const;
  [[nodiscard]] const git::Refs& packed() const;
  // HEAD's text, the full name of its branch unless it is detached, and its commit if it has one.
  [[nodiscard]] std::string head() const;
  [[nodiscard]] std::string branch() const;
  [[nodiscard]] std::string tip() const;
  [[nodiscard]] Entry index() const { return side_(place_.own + "/index"); }
  // The lines of the stash's log, the oldest first.
  [[nodiscard]] Strings stash() const;
  // True during a merge, a rebase or the like.
  [[nodiscard]] bool is_busy() const;

  // The paths that the two indexes stage differently. Nothing if that can't be told.
  [[nodiscard]] std::optional<Strings> staged_differently(const GitState& other) const;
  [[nodiscard]] bool has_same_checkout(const GitState& other) const;
  // The refs that have another value there. `changes` must have all the loose ones that could.
  [[nodiscard]] Strings refs_that_differ(const GitState& other, const ChangeSet& changes) const;

  // Of a file of the common directory.
  [[nodiscard]] Entry file(const std::string& name) const { return side_(place_.common + "/" + name); }
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] const GitPlace& place() const { return place_; }

 private:
  const ContentStore& store_;
  Side side_;
  GitPlace place_;
  mutable std::optional<git::Refs> packed_;
};

constexpr const char* stash_ref = "refs/stash";

// Changes to a repository's state, as the files that bring them about.
class GitEdits {
 public:
  // `reason` is for the logs of refs.
  GitEdits(ContentStore& store, const GitState& now, std::string reason)
      : store_(store), now_(now), reason_(std::move(reason)) {}

  // An empty id removes the ref.
  void set_ref(const std::string& name, const std::string& id) { refs_[name] = id; }
  // Gives the stash what changed from `before` to `after`. Returns the commits that it gains.
  Strings carry_stash(const Strings& before, const Strings& after, bool are_older = false);
  void put(const std::string& path, const Entry& before, const Entry& after) {
    steps_.push_back({path, before, after});
  }

  [[nodiscard]] const git::Refs& refs() const { return refs_; }
  ChangeSet finish();

 private:
  void put_text(const std::string& name, const std::string& text);

  ContentStore& store_;
  const GitState& now_;
  std::string reason_;
  git::Refs refs_;
  ChangeSet steps_;
};

// "main" for a branch.
std::string short_name(const std::string& ref);
// As one part of a ref's name.
std::string as_ref_part(std::string text);
// The commit of a line of a ref's log.
std::string logged_commit(const std::string& line);

}  // namespace hutch::changes
