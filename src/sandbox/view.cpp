#include "sandbox/view.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sandbox/mount_sources.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"
#include "sys/path.h"

namespace hutch::sandbox {
namespace {

using plan::MountStep;
using sys::Fd;
using Kind = MountStep::Kind;

// A masked file may have gone since the plan was made, or be missing from a draft.
bool needs_target(const MountStep& step) {
  return step.optional || (step.purpose == plan::Purpose::mask && !step.creates);
}

// Every target is reached from the new root's descriptor, so no link can lead out of it.
class ViewBuilder {
 public:
  ViewBuilder(const plan::View& view, MountSources& sources)
      : view_(view), sources_(sources), root_(sys::open_file("/", O_PATH)) {}

  void apply_steps() {
    for (size_t i = 0; i < view_.steps.size(); ++i) {
      const MountStep& step = view_.steps[i];
      if (i == 0 && starts_in_place(view_)) {
        sys::restrict_mount(root_.get(), mount_attributes(step), true, "/", mount_propagation(view_));
      } else if (!step.deferred && (!needs_target(step) || find(step.target))) {
        apply(step, sources_.take(i));
      }
    }
    for (const auto& [mount, name] : to_seal_) sys::restrict_mount(mount.get(), MOUNT_ATTR_RDONLY, false, name);
  }

  void enter() {
    if (covered_roots_ > 0) {
      sys::must("enter the new root", ::fchdir, root_.get());
      sys::must("change the root", ::syscall, SYS_pivot_root, ".", ".");
      for (int i = 0; i < covered_roots_; ++i) sys::must("detach the host's root", ::umount2, ".", MNT_DETACH);
    }
    sys::must("enter the new root", ::chdir, "/");
  }

  // Where links aren't followed, a link as the last component is itself the target.
  [[nodiscard]] Fd find(const std::string& path) const {
    return view_.follow_links
               ? sys::try_open(root_.get(), path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS)
               : sys::try_open(root_.get(), path, O_PATH | O_NOFOLLOW, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
  }

 private:
  [[nodiscard]] Fd existing(const std::string& path) const {
    Fd found = find(path);
    if (!found) sys::fail(sys::format("find {} in the sandbox", path));
    return found;
  }

  // False if something is there already.
  static bool create(int parent, const std::string& path, mode_t mode) {
    const std::string name = sys::base_name(path);
    const int made = S_ISDIR(mode) ? sys::attempt(::mkdirat, parent, name.c_str(), mode)
                                   : sys::attempt(::mknodat, parent, name.c_str(), mode, 0);
    if (made == -1 && errno != EEXIST) sys::fail(sys::format("create {} in the sandbox", path));
    return made == 0;
  }

  // Most targets are new, so it creates first.
  Fd find_or_create(const std::string& path, mode_t mode, int links_followed = 0) {
    if (Fd found = view_.follow_links || path == "/" ? find(path) : Fd()) return found;
    if (view_.follow_links && errno != ENOENT) sys::fail(sys::format("reach {} in the sandbox", path));
    const int parent = parent_of(path);
    const std::string name = sys::base_name(path);
    const bool is_new = create(parent, path, mode);
    if (!view_.follow_links) return sys::open_exact(name, O_PATH | O_NOFOLLOW, 0, parent);
    const auto dangling = !is_new && links_followed < 40 ? sys::read_link(name, parent) : std::nullopt;
    return dangling ? find_or_create(sys::join_path(sys::parent_path(path), *dangling), mode, links_followed + 1)
                    : existing(path);
  }

  // Steps come in order, so the last one's parent is kept open. Where links are followed, any step can change it.
  int parent_of(const std::string& path) {
    const std::string above = sys::parent_path(path);
    if (above == "/") return root_.get();
    if (above != parent_path_ || view_.follow_links) {
      Fd found = find(above);
      parent_ = found ? std::move(found) : find_or_create(above, S_IFDIR | parent_mode_);
      parent_path_ = above;
    }
    return parent_.get();
  }

  void mount_on(const Fd& mount, int target, const MountStep& step, const std::string& entry = "") {
    if (sys::is_within(parent_path_, step.target)) parent_path_.clear();
    sys::attach_mount(mount.get(), target, step.target, entry.c_str());
  }

  void create_and_mount_on(const Fd& mount, const MountStep& step, mode_t mode) {
    if (view_.follow_links || step.target.is_root()) {
      mount_on(mount, find_or_create(step.target, mode).get(), step);
      return;
    }
    const int parent = parent_of(step.target);
    create(parent, step.target, mode);
    mount_on(mount, parent, step, step.target.name());
  }

  void attach(Fd mount, const MountStep& step) {
    const bool is_directory = step.kind == Kind::tmpfs || S_ISDIR(sys::stat_of(mount.get()).st_mode);
    try {
      create_and_mount_on(mount, step, is_directory ? S_IFDIR | 0755 : S_IFREG | 0444);
    } catch (const sys::Error& error) {
      const Fd target = error.fault() == sys::Fault::mount ? find(step.target) : Fd();
      if (!target || S_ISDIR(sys::stat_of(target.get()).st_mode) == is_directory) throw;
      throw sys::Error(sys::format("cannot mount on {}: it is not a {}, and the source is", step.target,
                                   is_directory ? "directory" : "file"));
    }
    if (step.kind == Kind::tmpfs && step.read_only) to_seal_.emplace_back(sys::duplicate(mount.get()), step.target);
    if (step.target.is_root()) {
      root_ = std::move(mount);
      ++covered_roots_;
    }
  }

  void apply(const MountStep& step, Fd mount) {
    parent_mode_ = step.parent_mode;
    switch (step.kind) {
      case Kind::tmpfs: {
        if (!step.layers.empty()) {
          attach(std::move(mount), step);
          break;
        }
        sys::MountOptions options{{"mode", sys::format("{:o}", step.mode)}};
        const uint64_t size = step.size == plan::Limits::lifted ? 0 : step.size;
        if (step.size != 0) options.emplace_back("size", std::to_string(size));
        // An empty file takes memory too.
        if (step.size != 0 && step.purpose == plan::Purpose::temporary)
          options.emplace_back("nr_inodes", std::to_string(size == 0 ? 0 : std::max<uint64_t>(size / 4096, 4096)));
        if (!view_.file_label.empty()) options.emplace_back("context", view_.file_label);
        attach(sys::new_mount("tmpfs", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV), step);
        break;
      }
      case Kind::devpts:
        attach(sys::new_mount("devpts", {{"ptmxmode", "0666"}, {"mode", "620"}}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
               step);
        break;
      case Kind::mqueue:
        attach(sys::new_mount("mqueue", {}, 0), step);
        break;
      case Kind::directory:
        make_directory(step);
        break;
      case Kind::symlink:
        make_link(step);
        break;
      case Kind::file:
        write_file(step);
        break;
      case Kind::rebind:
        rebind(step);
        break;
      case Kind::remount:
        sys::restrict_mount(existing(step.target).get(), mount_attributes(step), false, step.target);
        break;
      case Kind::chmod:
        change_mode(step);
        break;
      default:
        attach(std::move(mount), step);
    }
  }

  void make_directory(const MountStep& step) {
    const Fd directory = find_or_create(step.target, S_IFDIR | step.mode);
    if (!S_ISDIR(sys::stat_of(directory.get()).st_mode))
      sys::fail(sys::format("create {} in the sandbox", step.target), ENOTDIR);
  }

  void make_link(const MountStep& step) {
    const int parent = parent_of(step.target);
    const std::string name = sys::base_name(step.target);
    if (sys::attempt(::symlinkat, step.content.c_str(), parent, name.c_str()) == 0) return;
    const int code = errno;
    const auto present = code == EEXIST ? sys::read_link(name, parent) : std::nullopt;
    if (code != EEXIST) sys::fail(sys::format("make symlink at {}", step.target), code);
    if (!present)
      throw sys::Error(sys::format("cannot make symlink at {}: destination exists and is not a symlink", step.target));
    if (present != step.content)
      throw sys::Error(sys::format("cannot make symlink at {}: existing destination is {}", step.target, *present));
  }

  void write_file(const MountStep& step) {
    parent_of(step.target);
    const uint64_t resolve = RESOLVE_IN_ROOT | (view_.follow_links ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS);
    const Fd file =
        sys::try_open(root_.get(), step.target, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY, resolve, step.mode);
    if (!file) sys::fail(sys::format("create {} in the sandbox", step.target));
    sys::write_all(file.get(), step.content);
  }

  void rebind(const MountStep& step) {
    const Fd target = step.creates ? find_or_create(step.target, S_IFDIR | 0755) : existing(step.target);
    const Fd mount = sys::clone_tree(target.get(), step.target);
    if (step.read_only) sys::restrict_mount(mount.get(), MOUNT_ATTR_RDONLY, true, step.target);
    mount_on(mount, target.get(), step);
  }

  void change_mode(const MountStep& step) {
    const Fd target = existing(step.target);
    sys::must(sys::format("change the mode of {}", step.target), ::chmod, sys::descriptor_path(target.get()).c_str(),
              step.mode);
  }

  const plan::View& view_;
  MountSources& sources_;
  Fd root_;
  Fd parent_;
  std::string parent_path_;
  int covered_roots_ = 0;
  mode_t parent_mode_ = 0755;
  std::vector<std::pair<Fd, std::string>> to_seal_;
};

// True if the scratch space would be in the way, or would not leave with the old root.
bool must_drop_scratch(const plan::View& view) {
  return starts_in_place(view) || std::ranges::count(view.steps, Kind::chmod, &MountStep::kind) > 0;
}

}  // namespace

Fd build_view(const plan::View& view, std::vector<Fd> given_mounts, const char* scratch_point) {
  const mode_t mask = ::umask(0);
  const uint64_t descriptor_limit = sys::set_descriptor_limit();
  Scratch scratch(scratch_point, view.copies_size);
  MountSources sources(view, std::move(given_mounts), scratch);
  if (view.copies_size != 0) scratch.prepare();
  if (must_drop_scratch(view)) scratch.drop();
  ViewBuilder builder(view, sources);
  builder.apply_steps();
  builder.enter();
  sys::set_descriptor_limit(descriptor_limit);
  ::umask(mask);
  return view.copies_size != 0 && scratch.root() ? sys::duplicate(scratch.root().get()) : Fd();
}

}  // namespace hutch::sandbox
