#pragma once

#include "changes/review/asker.h"

namespace hutch::changes {

// What a sandbox has changed in one folder of its image. It reads the layers of the root, so the sandbox need not be
// live, and it lists only the folders that were written to.
class FolderDiff {
 public:
  // Before the engine is confined: it follows the links to the layers.
  explicit FolderDiff(ipc::DiffFolder request);

  // All that it reads.
  [[nodiscard]] Strings layers() const;
  // Sends the patch, whose paths are relative to the folder. The Outcome's notes say what it leaves out.
  [[nodiscard]] ipc::Outcome show(const Asker& asker, const std::string& git) const;

 private:
  ipc::DiffFolder request_;
};

}  // namespace hutch::changes
