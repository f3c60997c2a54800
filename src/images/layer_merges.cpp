#include "images/layer_merges.h"

#include <sys/xattr.h>

#include <array>
#include <map>

#include "sys/copy.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::images {
namespace {

constexpr const char* hiding_attribute = "user.overlay.opaque";

sys::Fd open_stacked(const sys::Path& folder) { return sys::open_exact(folder, O_RDONLY | O_DIRECTORY); }

// Copies parts of one tree, and keeps the hard links between them.
class PartCopies {
 public:
  void copy(const sys::Path& from, const sys::Path& to) {
    if (link_to_first(from, to)) return;
    const auto is_linked = [&](const std::string& path) { return link_to_first(from / path, to / path); };
    sys::copy_tree(AT_FDCWD, from, AT_FDCWD, to, {.keeps_owners = true, .skips = is_linked});
  }

 private:
  bool link_to_first(const sys::Path& from, const sys::Path& to) {
    const auto status = sys::try_lstat(from);
    if (!status || !S_ISREG(status->st_mode) || status->st_nlink == 1) return false;
    const auto [first, is_new] = firsts_.try_emplace(status->st_ino, to);
    return !is_new && ::linkat(AT_FDCWD, first->second.c_str(), AT_FDCWD, to.c_str(), 0) == 0;
  }

  std::map<ino_t, sys::Path> firsts_;
};

}  // namespace

bool hides_all_below(const sys::Path& folder) {
  std::array<char, 2> value{};
  return ::fgetxattr(open_stacked(folder).get(), hiding_attribute, value.data(), value.size()) == 1 && value[0] == 'y';
}

void set_hides_all_below(const sys::Path& folder, bool hides) {
  if (hides) {
    sys::must("mark a folder of a layer", ::fsetxattr, open_stacked(folder).get(), hiding_attribute, "y", 1, 0);
  } else {
    sys::must("mark a folder of a layer", ::fremovexattr, open_stacked(folder).get(), hiding_attribute);
  }
}

void merge_into(const sys::Path& tree, const sys::Path& lower) {
  PartCopies copies;
  std::vector<sys::Stat> entered;
  const auto visit = [&](const sys::Found& found) {
    const sys::Path place = tree / found.path;
    const auto present = sys::try_lstat(place);
    if (!present) copies.copy(lower / found.path, place);
    if (!present || !S_ISDIR(present->st_mode) || (found.path != "." && hides_all_below(place))) return false;
    if (!found.is_directory()) {
      set_hides_all_below(place, true);
      return false;
    }
    entered.push_back(*present);
    return true;
  };
  const auto leave = [&](const sys::Found& found, int) {
    const sys::Path place = tree / found.path;
    if (found.path != "." && hides_all_below(lower / found.path)) set_hides_all_below(place, true);
    const sys::Fd folder = open_stacked(place);
    // An overlay lists the marks of removals in a folder that is in one layer only, unless it has this.
    if (::fsetxattr(folder.get(), "user.overlay.origin", "", 0, XATTR_CREATE) == -1 && errno != EEXIST)
      sys::fail("mark a folder of a layer");
    ::futimens(folder.get(), std::array{entered.back().st_atim, entered.back().st_mtim}.data());
    entered.pop_back();
  };
  sys::Walker{.visit = visit, .leave = leave}.walk(AT_FDCWD, lower, ".");
}

}  // namespace hutch::images
