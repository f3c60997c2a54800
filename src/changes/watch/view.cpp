#include "changes/watch/view.h"

#include <algorithm>

#include "sys/walk.h"

namespace hutch::changes {

KnownView::KnownView(const ipc::WatchRun& run) : run_(run) {
  for (const auto& step : run.steps) {
    if (step.purpose != plan::Purpose::pin && !step.is_loose) steps_[step.target] = &step;
    if (step.purpose != plan::Purpose::mask) continue;
    if (sys::Fd folder = sys::try_open_exact(step.target.parent(), O_PATH | O_DIRECTORY))
      folders_by_name_.emplace(step.target.name(), std::move(folder));
  }
  follow_concealed();
}

const plan::MountStep& KnownView::holder_of(const sys::Path& path) const {
  for (sys::Path at = path; !at.is_root(); at = at.parent()) {
    if (const auto found = steps_.find(at); found != steps_.end()) return *found->second;
  }
  return run_.steps.front();
}

bool KnownView::is_open(const sys::Path& path) const {
  const plan::MountStep& holder = holder_of(path);
  return holder.kind == plan::MountStep::Kind::bind && holder.source == holder.target && !holder.read_only;
}

void KnownView::follow_concealed() {
  for (const auto& step : run_.steps) {
    sys::Fd file = conceals(step) ? sys::try_open_exact(step.target, O_PATH | O_NOFOLLOW) : sys::Fd();
    if (!file) continue;
    const sys::Stat status = sys::stat_of(file.get());
    concealed_.try_emplace({status.st_dev, status.st_ino}, std::move(file));
  }
  // Nothing can be moved once it has no name.
  std::erase_if(concealed_, [](const auto& entry) { return sys::stat_of(entry.second.get()).st_nlink == 0; });
}

bool KnownView::has_concealed_in(int parent, const std::string& folder) const {
  bool has_one = false;
  const auto visit = [&](const sys::Found& found) {
    return !(has_one |= is_concealed(found.parent, found.name, found.status));
  };
  if (!concealed_.empty() || !folders_by_name_.empty())
    sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}}.walk(parent, folder, ".");
  return has_one;
}

bool KnownView::is_concealed(int parent, const std::string& name, const sys::Stat& status) const {
  const auto [first, last] = folders_by_name_.equal_range(name);
  return concealed_.contains({status.st_dev, status.st_ino}) || std::any_of(first, last, [&](const auto& entry) {
           return sys::stat_of(entry.second.get()).st_ino == sys::stat_of(parent).st_ino;
         });
}

}  // namespace hutch::changes
