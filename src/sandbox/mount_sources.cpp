#include "sandbox/mount_sources.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"
#include "sys/path.h"

namespace hutch::sandbox {
namespace {

using plan::MountStep;
using Kind = MountStep::Kind;

// `upper` and `work` are relative to `base`. The working directory must be /proc/self/fd.
sys::Fd make_overlay(const MountStep& step, int base, const std::string& upper, const std::string& work,
                     const std::string& top_layer = "") {
  // By descriptor, so that no path needs escaping and none can be swapped.
  std::vector<sys::Fd> open;
  const auto name_of = [&](const std::string& path, bool may_be_link = false) {
    const auto open_layer = may_be_link ? sys::open_file : sys::open_exact;
    return std::to_string(open.emplace_back(open_layer(path, O_PATH | O_DIRECTORY, 0, base)).get());
  };
  Strings lower;
  if (!top_layer.empty()) lower.push_back(name_of(top_layer));
  for (const auto& layer : step.layers) {
    // A draft's directory has links to the layers that it shares, which are chosen after the plan is made.
    const bool is_image = step.kind == Kind::tmpfs && &layer == &step.layers.back();
    lower.push_back(name_of(layer, step.unsynced && !is_image));
  }
  sys::MountOptions options{{"userxattr", ""}};
  constexpr size_t most_option_bytes = 255;
  if (std::string all = sys::join(lower, ":"); all.size() <= most_option_bytes) {
    options.emplace_back("lowerdir", std::move(all));
  } else {
    for (const auto& one : lower) options.emplace_back("lowerdir+", one);  // From Linux 6.8.
  }
  if (!upper.empty()) {
    options.emplace_back("upperdir", name_of(upper));
    options.emplace_back("workdir", name_of(work));
    if (step.unsynced) options.emplace_back("volatile", "");
  }
  return sys::new_mount("overlay", options, mount_attributes(step));
}

// A container engine needs a writable sysfs to exist before it can mount its own.
sys::Fd make_sysfs(const MountStep& step) {
  sys::Fd mount;
  sys::run_in_borrowed_process([&] {
    sys::must("create a network namespace", ::unshare, CLONE_NEWNET);
    mount = sys::new_mount("sysfs", {}, mount_attributes(step) | MOUNT_ATTR_NOEXEC);
  });
  return mount;
}

}  // namespace

bool starts_in_place(const plan::View& view) {
  if (view.steps.empty()) return false;
  const MountStep& first = view.steps.front();
  return first.kind == Kind::bind && first.source.is_root() && first.target.is_root();
}

bool starts_on_image(const plan::View& view) {
  return !view.steps.empty() && view.steps[0].kind == Kind::tmpfs && !view.steps[0].layers.empty();
}

bool is_made_in_scratch(const MountStep& step) {
  return step.kind == Kind::data || step.kind == Kind::link_cover || step.kind == Kind::copy ||
         step.kind == Kind::hide || step.temporary;
}

uint64_t mount_attributes(const MountStep& step) {
  return MOUNT_ATTR_NOSUID | (step.devices ? 0 : MOUNT_ATTR_NODEV) | (step.read_only ? MOUNT_ATTR_RDONLY : 0);
}

uint64_t mount_propagation(const plan::View& view) { return view.follow_host_mounts ? MS_SLAVE : MS_PRIVATE; }

MountSources::MountSources(const plan::View& view, std::vector<sys::Fd> given, Scratch& scratch)
    : view_(view), mounts_(std::move(given)) {
  mounts_.resize(view.steps.size());
  if (starts_on_image(view) || std::ranges::count(view.steps, Kind::overlay, &MountStep::kind) > 0)
    sys::must("enter /proc/self/fd", ::chdir, "/proc/self/fd");
  for (size_t i = starts_in_place(view) ? 1 : 0; i < mounts_.size(); ++i) {
    const MountStep& step = view.steps[i];
    if (mounts_[i]) {
      sys::restrict_mount(mounts_[i].get(), mount_attributes(step), true, step.target, mount_propagation(view));
    } else {
      mounts_[i] = acquire_from_host(step);
    }
  }
  for (size_t i = 0; i < mounts_.size(); ++i) {
    const MountStep& step = view.steps[i];
    if (is_made_in_scratch(step)) mounts_[i] = scratch.make_mount(step, i);
  }
  if (starts_on_image(view)) mounts_[0] = scratch.make_image_root(view);
}

sys::Fd MountSources::acquire_from_host(const MountStep& step) const {
  if (step.kind == Kind::proc) return sys::new_mount("proc", {}, mount_attributes(step) | MOUNT_ATTR_NOEXEC);
  if (step.kind == Kind::sysfs) return make_sysfs(step);
  if (step.kind == Kind::overlay && !step.temporary) return make_overlay(step, AT_FDCWD, step.source, step.work);
  if (step.kind != Kind::bind || step.deferred) return {};
  if (step.disowned) throw sys::Error(sys::format("cannot bind {}: its id-mapped copy is missing", step.source));
  // The plan's path has no links, so one that is there now was put there since.
  const sys::Fd source = sys::open_exact(step.source, O_PATH);
  if (step.source_identity) {
    const sys::Stat status = sys::stat_of(source.get());
    if (*step.source_identity != std::pair(status.st_dev, status.st_ino))
      throw sys::Error(sys::format("cannot bind {}: it was replaced meanwhile", step.source));
  }
  sys::Fd mount = sys::clone_tree(source.get(), step.source);
  sys::restrict_mount(mount.get(), mount_attributes(step), true, step.source, mount_propagation(view_));
  return mount;
}

void Scratch::prepare() {
  if (mount_) return;
  sys::MountOptions limits;
  if (size_ != 0) limits = {{"size", std::to_string(size_)}, {"nr_inodes", std::to_string(plan::Holding::max_entries)}};
  mount_ = sys::new_mount("tmpfs", limits, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
  sys::attach_mount(mount_.get(), sys::open_file(point_, O_PATH).get(), point_);
}

std::string Scratch::name_of(const MountStep& step, size_t index) {
  if (step.kind == Kind::copy) return sys::format("{}{}", step.is_loose ? loose_prefix : "c", step.slot);
  return sys::format("{}{}", step.temporary || S_ISDIR(step.mode) ? "d" : "f", index);
}

void Scratch::park(const sys::Fd& mount) {
  prepare();
  const std::string name = sys::format("p{}", ++parked_);
  // Not fstat, which fails on a stale file.
  if (sys::try_open(mount.get(), ".", O_PATH)) {
    sys::must("make a mount point", ::mkdirat, mount_.get(), name.c_str(), 0);
  } else {
    sys::must("make a mount point", ::mknodat, mount_.get(), name.c_str(), S_IFREG, 0);
  }
  sys::attach_mount(mount.get(), sys::open_file(name, O_PATH, 0, mount_.get()).get(), name);
}

sys::Fd Scratch::make_mount(const MountStep& step, size_t index) {
  prepare();
  const std::string name = name_of(step, index);
  if (step.temporary) {
    for (const auto& part : {name, name + "-work"})
      sys::must("prepare an overlay", ::mkdirat, mount_.get(), part.c_str(), 0755);
    return make_overlay(step, mount_.get(), name, name + "-work");
  }
  sys::Fd source;
  if (S_ISDIR(step.mode)) {
    const mode_t mode = step.kind == Kind::hide ? 0 : plan::marks_absence(step.mode) ? plan::absent_mode : 0755;
    if (sys::attempt(::mkdirat, mount_.get(), name.c_str(), mode) == -1 && errno != EEXIST)
      sys::fail("cover " + step.target.text());
    source = sys::open_file(name, O_PATH, 0, mount_.get());
  } else if (step.defies_root) {
    // The one device that anybody may make.
    if (sys::attempt(::mknodat, mount_.get(), name.c_str(), S_IFCHR, 0) == -1 && errno != EEXIST)
      sys::fail("cover " + step.target.text());
    source = sys::open_file(name, O_PATH, 0, mount_.get());
  } else if (step.kind == Kind::link_cover) {
    if (sys::attempt(::symlinkat, step.content.c_str(), mount_.get(), name.c_str()) == -1 && errno != EEXIST)
      sys::fail("cover " + step.target.text());
    source = sys::open_file(name, O_PATH | O_NOFOLLOW, 0, mount_.get());
  } else {
    source =
        sys::open_file(name, O_WRONLY | O_CREAT, step.mode & (step.kind == Kind::hide ? S_IXUSR : 07777), mount_.get());
    sys::write_all(source.get(), step.content);
    if (step.size != 0) sys::must("cover " + step.target.text(), ::ftruncate, source.get(), step.size);
  }
  sys::Fd mount = sys::clone_tree(source.get(), step.target);
  if (step.read_only) sys::restrict_mount(mount.get(), MOUNT_ATTR_RDONLY, false, step.target);
  return mount;
}

sys::Fd Scratch::make_image_root(const plan::View& view) {
  prepare();
  const int base = mount_.get();
  for (const char* name : {"points", "root", "root-work"}) sys::must("prepare the image", ::mkdirat, base, name, 0755);
  for (const auto& [path, type, link] : view.mount_points) {
    const std::string name = "points" + path.text();
    for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1))
      ::mkdirat(base, name.substr(0, end).c_str(), 0755);
    const int made = S_ISLNK(type)   ? ::symlinkat(link.c_str(), base, name.c_str())
                     : S_ISDIR(type) ? ::mkdirat(base, name.c_str(), 0755)
                                     : ::mknodat(base, name.c_str(), S_IFREG | 0444, 0);
    if (made == -1 && errno != EEXIST) sys::fail("make a mount point for " + path.text());
  }
  MountStep step = view.steps[0];
  step.read_only = false;  // It is sealed after the last step.
  const bool is_kept = !step.source.empty();
  return make_overlay(step, base, is_kept ? step.source.text() : "root", is_kept ? step.work.text() : "root-work",
                      "points");
}

void Scratch::drop() {
  if (mount_) sys::must("unmount the scratch space", ::umount2, point_, MNT_DETACH);
}

}  // namespace hutch::sandbox
