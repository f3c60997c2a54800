#include "planner/image/image.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "plan/stored_image.h"
#include "planner/files/base_view.h"
#include "planner/image/image_setup.h"
#include "planner/image/root_changes.h"
#include "planner/image/source.h"
#include "planner/process/containers.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

void check_root_can_work(const Policy& policy, const Site& site, const Origin& asker) {
  if (!policy.image) {
    throw sys::Error(
        sys::format("{} needs an image, since the host's system is never writable; add --image debian:12", asker.text));
  }
  if (site.caller.uid == 0) {
    throw sys::Error(sys::format(
        "{} needs an ordinary user: for root, it would be the host's root; run hutch as another user", asker.text));
  }
}

std::optional<plan::SubordinateIds> find_other_ids(const Site& site, Notes& notes) try {
  return find_subordinate_ids(site.files, site.caller);
} catch (const sys::Error&) {
  notes.unenforced.push_back({"other-users",
                              "root is the only user: chown, setuid, setgid and setgroups succeed and change nothing",
                              "install uidmap, and add a range for you to /etc/subuid and /etc/subgid"});
  return std::nullopt;
}

mode_t type_of_mount(const MountStep& step, const Site& site) {
  using enum MountStep::Kind;
  if (step.kind == symlink) return S_IFLNK;
  if (step.kind == data) return S_IFREG;
  if (step.purpose == Purpose::images) return S_IFDIR;
  if (step.kind == hide || step.purpose == Purpose::state) return S_ISDIR(step.mode) ? S_IFDIR : S_IFREG;
  return step.kind != bind || S_ISDIR(site.files.inspect(step.source).mode) ? S_IFDIR : S_IFREG;
}

// A folder in a link's place would take from the image all that the link leads to. Only the way home may do that.
void check_way_to(const MountStep& step, const Site& site, const Path& home) {
  const sys::Resolved way = site.image->resolve(step.target.parent());
  if (way.links.empty() || home.is_within(way.links[0].path)) return;
  throw sys::Error(
      sys::format("cannot put {} (from {}) in the image, where {} is a link; drop it, or use another image",
                  step.target, step.origin.text, way.links[0].path));
}

}  // namespace

std::optional<ImageRoot> plan_image(const Policy& policy, const Site& site, const Path& stack, Notes& notes) {
  const bool is_root = policy.process.root.has_value();
  if (policy.process.root) check_root_can_work(policy, site, *policy.process.root);
  if (!policy.image) return std::nullopt;
  const ImageSource source = find_image_of_run(policy, site);
  ImageRoot root{.image = {.name = source.name}};
  sys::Paths layers{source.path};
  if (source.kind != ImageSource::Kind::directory) {
    const auto digest = source.stored_digest(site);
    if (!digest) {
      throw sys::Error(sys::format("the image {0} is not stored yet; to fetch it: hutch images pull {0}",
                                   sys::shell_word(source.name)));
    }
    root.image.digest = *digest;
    root.image.stored = plan::images_directory(site.state_directory) / *digest;
    layers = plan::image_layers(root.image.stored, site.files);
  } else if (is_root && site.files.inspect(source.path).owner != site.caller.uid) {
    throw sys::Error(
        sys::format("--root can't change {}, which is not yours; import it as an archive, or chown it", source.path));
  }

  root.step = {.kind = MountStep::Kind::tmpfs,
               .target = Path("/"),
               .read_only = !is_root,
               .layers = std::move(layers),
               .purpose = is_root ? Purpose::temporary : Purpose::empty,
               .origin = source.origin};
  root.image.layers = root.step.layers;
  add_root_changes(root, site, stack);
  root.variables = image_variables(root, source, policy, site, notes);
  root.image.host_system = plan_host_system(policy, site.facts);
  root.image.host_path = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";
  if (is_root) root.other_ids = find_other_ids(site, notes);
  return root;
}

void fit_to_image(plan::View& view, const Site& site, const Path& home) {
  using enum MountStep::Kind;
  const Layout layout(view.steps);
  if (const MountStep& first = view.steps.at(0); first.layers.empty() || first.kind != tmpfs)
    throw sys::Error(sys::format("{} puts the host's / in the image's place; grant less", first.origin.text));
  const auto is_on_image = [&](const MountStep& step) {
    return !step.target.is_root() && !step.deferred && layout.cover(step.target.parent()).target.is_root();
  };
  std::erase_if(view.steps, [&](const MountStep& step) {
    if (step.kind != symlink || !is_on_image(step)) return false;
    const sys::Resolved way = site.image->resolve(step.target.parent());
    return !way.links.empty() || site.image->inspect(step.target).error == 0;
  });
  for (auto& step : view.steps) {
    if (!is_on_image(step)) continue;
    if (step.kind == file) {
      step.kind = data;
      step.read_only = true;
    }
    check_way_to(step, site, home);
    view.mount_points.push_back({step.target, type_of_mount(step, site), step.kind == symlink ? step.content : ""});
  }
}

std::optional<SystemFile> find_system_file(const std::string& spelled, const Site& site, const Layout& layout) {
  constexpr size_t most_bytes = 2 * sys::mebibyte;
  if (site.image != nullptr) {
    const Resolved file = site.image->resolve(spelled);
    const MountStep& holder = layout.cover(file.path);
    // Root must be able to replace it.
    if (file.is_file() && holder.target.is_root())
      return SystemFile{file.path, site.image->read(file.path, most_bytes).value_or(""), holder.read_only};
  }
  const Resolved file = site.files.resolve(spelled);
  if (!file.is_file() || site.planted_link(file) != nullptr || !layout.reaches(file)) return std::nullopt;
  return SystemFile{file.path, site.files.read(file.path, most_bytes).value_or(""), layout.cover(file.path).read_only};
}

}  // namespace hutch::planner
