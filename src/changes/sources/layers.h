#pragma once

#include "changes/sources/draft.h"

// A draft starts frozen, as a worktree does. Below its own files are three layers that drafts share: what differs from
// an earlier checkpoint, all of that checkpoint, and links to the project's folders of dependencies.
namespace hutch::changes {

// Writes entries as an overlay's layer has them. They must come parents first.
class LayerWriter {
 public:
  // `below` gives the modes of the folders that are only on the way to an entry.
  LayerWriter(const ContentStore& store, const Draft& draft, std::string folder, Side below = {});

  // An entry that is nothing becomes a whiteout. With `may_link`, its file itself may be taken.
  void put(const std::string& path, const Entry& entry, bool may_link = false);

 private:
  // Empty if something other than a folder is on the way.
  sys::Fd open_folder(const std::string& path);
  void put_file(int parent, const std::string& path, const Entry& entry, bool may_link) const;

  const ContentStore& store_;
  const Draft& draft_;
  std::string folder_;
  Side below_;
  std::string open_path_;
  sys::Fd open_;
};

// Has the draft start from the project as it is now. It only sets the record's fields. Returns what to tell the user.
Strings freeze_project(ContentStore& store, Draft& draft, const OnProgress& on_progress = {});

// Has these paths of a draft's start be as the host has them now: the first always, the second if it lacks them.
void follow_host(ContentStore& store, Draft& draft, const Strings& always, const Strings& if_missing);

// Makes what is missing of the layers of `draft.tree`, and the links in the draft's directory that lead to them.
void provide_layers(ContentStore& store, Draft& draft, const OnProgress& on_progress);

// What the layers of `tree` have at a path.
Entry frozen_entry(ContentStore& store, const Draft& draft, const ObjectId& tree, const std::string& path);

// The layer that later ones are made on. Empty if there is none.
std::string latest_whole_layer(const ContentStore& store);

}  // namespace hutch::changes
