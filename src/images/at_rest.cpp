#include "images/at_rest.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

// Longer than a tick of the clock that files get their times from.
constexpr std::chrono::milliseconds settling_time{20};
// The kernel has written back what is older.
constexpr std::chrono::nanoseconds longest_dirty = std::chrono::minutes(5);

// A write through a mapping moves the file's times only if the page was clean.
void clean_pages(const sys::Found& found, int64_t now) {
  if (!S_ISREG(found.status.st_mode) || now - sys::nanoseconds(found.status.st_ctim) > longest_dirty.count()) return;
  if (const sys::Fd file = sys::try_open_exact(found.name, O_RDONLY | O_NONBLOCK | O_NOCTTY, found.parent))
    sys::attempt(::fdatasync, file.get());
}

std::optional<std::string> find_change(const LiveTree& tree, int64_t since, bool cleans = false) {
  std::optional<std::string> changed;
  const auto visit = [&](const sys::Found& found) {
    const Heed heed = changed ? Heed::none : tree.heed ? tree.heed(found.path) : Heed::all;
    if (heed != Heed::all) return heed == Heed::only_below;
    if (sys::nanoseconds(found.status.st_ctim) >= since) changed = found.path;
    if (cleans && !changed) clean_pages(found, since);
    return !changed;
  };
  sys::Walker{.visit = visit}.walk(AT_FDCWD, tree.top, ".");
  return changed;
}

}  // namespace

std::optional<std::string> copy_at_rest(const LiveTree& tree, const std::function<void()>& copy) {
  std::optional<std::string> changed;
  for (int tried = 0; tried < tree.tries; ++tried) {
    const int64_t began = sys::now_nanoseconds();
    std::this_thread::sleep_for(settling_time);
    changed = find_change(tree, began, true);
    if (changed) continue;
    try {
      copy();
    } catch (const sys::Error&) {
      if (!find_change(tree, began)) throw;
    }
    changed = find_change(tree, began);
    if (!changed) break;
  }
  return changed;
}

}  // namespace hutch::images
