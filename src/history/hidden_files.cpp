#include "history/hidden_files.h"

#include <algorithm>

namespace hutch::history {

HiddenFiles::HiddenFiles(Store& store, const Timeline& run) : paths_(run.setting.hidden) {
  for (const auto& path : paths_) {
    for (const auto& checkpoint : run.checkpoints) {
      const Entry entry = store.trees.find(checkpoint.tree, path);
      if (S_ISREG(entry.mode)) versions_.emplace(sys::base_name(path), entry.content);
    }
  }
}

const std::string* HiddenFiles::covering(const std::string& path) const {
  const auto found = std::ranges::find_if(paths_, [&](const auto& hidden) { return sys::is_within(path, hidden); });
  return found == paths_.end() ? nullptr : &*found;
}

bool HiddenFiles::includes(const std::string& path, const Entry& one, const Entry& other) const {
  const auto is_known = [&](const Entry& entry) { return versions_.contains({sys::base_name(path), entry.content}); };
  return !paths_.empty() && (covering(path) != nullptr || is_known(one) || is_known(other));
}

}  // namespace hutch::history
