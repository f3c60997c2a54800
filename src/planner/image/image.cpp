#include "planner/image/image.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "planner/files/base_view.h"
#include "planner/image/image_files.h"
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

std::vector<plan::Variable> image_variables(const ImageRoot& root, const ImageSource& source, const Policy& policy,
                                            const Site& site, Notes& notes) {
  const Origin& origin = source.origin;
  std::map<std::string, std::string> values{{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}};
  const std::string own =
      root.image.stored.empty() ? "" : site.files.read(root.image.stored / "environment", sys::mebibyte).value_or("");
  for (const auto& entry : sys::split(own, '\0')) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      values[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  for (const auto& variable : source.variables) {
    std::string value = variable.value;
    const auto fill = [&](const std::string& slot, const std::string& text) {
      if (const size_t at = value.find(slot); at != std::string::npos) value.replace(at, slot.size(), text);
    };
    for (const auto& [name, text] : values) fill(sys::format("${{containerEnv:{}}}", name), text);
    for (const char* slot : {"${containerWorkspaceFolder}", "${localWorkspaceFolder}"}) fill(slot, site.project);
    if (value.find("${") == std::string::npos && variable.name.find('=') == std::string::npos) {
      values[variable.name] = value;
    } else {
      notes.warnings.push_back(
          sys::format("the devcontainer's {0} is not set, since it takes a value from outside; add --env {0}",
                      sys::shell_word(variable.name)));
    }
  }
  if (!source.ignored.empty()) {
    notes.warnings.push_back(
        sys::format("only the devcontainer's image and environment are used, and not {}", sys::listed(source.ignored)));
  }

  // The caller's entries come last, for the programs that were granted.
  for (const auto& entry : site.caller.environment.search_path()) {
    if (!sys::contains(sys::split(values["PATH"], ':'), entry)) values["PATH"] += ":" + entry;
  }
  const std::string shell(site.caller.environment.get("SHELL").value_or("/bin/bash"));
  values["SHELL"] = root.files->exists(shell) ? shell : root.files->exists("/bin/bash") ? "/bin/bash" : "/bin/sh";
  values.erase("HOME");
  if (policy.process.root) {
    values["USER"] = "root";
    values["PATH"] += ":/run/hutch/root";
  }
  std::vector<plan::Variable> variables;
  for (const auto& [name, value] : values) {
    if (!name.empty()) variables.push_back({name, value, false, origin});
  }
  return variables;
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

// Debian's and Alpine's /etc/profile set PATH anew. That file is left alone, since root must be able to change it.
Steps keep_images_path(const ImageRoot& root) {
  constexpr const char* script = R"(hutch_path=$(tr '\0\n' '\n ' 2>/dev/null </proc/$$/environ | sed -n 's/^PATH=//p')
hutch_rest=$PATH:
while [ -n "$hutch_rest" ]; do
  case ":$hutch_path:" in *":${hutch_rest%%:*}:"*) ;; *) hutch_path=${hutch_path:+$hutch_path:}${hutch_rest%%:*} ;; esac
  hutch_rest=${hutch_rest#*:}
done
PATH=$hutch_path
unset hutch_path hutch_rest
)";
  const Resolved folder = root.files->resolve("/etc/profile.d");
  if (!folder.is_directory() || !folder.links.empty()) return {};
  return {generated_step(folder.path / "00-hutch.sh", script, root.step.origin)};
}

// Puts what root has changed on top of the image: the project's changes, or a draft's own on a copy of those.
void add_root_changes(ImageRoot& root, const Site& site, const Path& stack) {
  MountStep& step = root.step;
  const std::string key = plan::encode_as_path(root.image.digest.empty() ? root.image.name : root.image.digest);
  const Path projects = plan::root_changes_directory(site.kept) / key;
  const Path own = stack.empty() ? projects : plan::root_changes_directory(stack) / key;
  const Resolved base = stack.empty() ? Resolved{.error = ENOENT} : site.files.resolve(own / "base");
  sys::Paths present;
  if (base.exists()) {
    present = {own / "upper", base.path};
  } else if (site.files.inspect(projects / "upper").error == 0) {
    present = {projects / "upper"};
  }
  const bool has_changes = !present.empty();
  present.push_back(step.layers.at(0));
  root.files = std::make_unique<ImageFiles>(site.facts, present);
  if (step.read_only && !has_changes) return;

  if (stack.empty()) {
    root.image.changes = projects;
  } else {
    root.own_changes = {.shared = projects, .own = own, .is_directory = true};
    step.layers.insert(step.layers.begin(), own / "base");
    step.unsynced = true;
  }
  if (step.read_only) {
    step.layers.insert(step.layers.begin(), own / "upper");
  } else {
    step.source = own / "upper";
    step.work = own / "work";
  }
}

}  // namespace

std::optional<ImageRoot> plan_image(const Policy& policy, const Site& site, const Path& stack, Notes& notes) {
  const bool is_root = policy.process.root.has_value();
  if (policy.process.root) check_root_can_work(policy, site, *policy.process.root);
  if (!policy.image) return std::nullopt;
  const ImageSource source = find_image_source(*policy.image, site);
  ImageRoot root{.image = {.name = source.name}};
  Path files = source.path;
  if (source.kind != ImageSource::Kind::directory) {
    const auto digest = source.stored_digest(site);
    if (!digest) {
      throw sys::Error(sys::format("the image {0} is not stored yet; to fetch it: hutch images pull {0}",
                                   sys::shell_word(source.name)));
    }
    root.image.digest = *digest;
    root.image.stored = plan::images_directory(site.state_directory) / *digest;
    files = root.image.stored / "rootfs";
  } else if (is_root && site.files.inspect(files).owner != site.caller.uid) {
    throw sys::Error(
        sys::format("--root can't change {}, which is not yours; import it as an archive, or chown it", files));
  }

  root.step = {.kind = MountStep::Kind::tmpfs,
               .target = Path("/"),
               .read_only = !is_root,
               .layers = {files},
               .purpose = is_root ? Purpose::temporary : Purpose::empty,
               .origin = source.origin};
  add_root_changes(root, site, stack);
  root.variables = image_variables(root, source, policy, site, notes);
  root.image.host_system = plan_host_system(policy, site.facts);
  root.image.host_path = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";
  if (is_root) root.other_ids = find_other_ids(site, notes);
  return root;
}

Steps plan_image_files(const ImageRoot& root, const Policy& policy, const Site& site, const Path& home) {
  const Origin& origin = root.step.origin;
  const config::Caller& caller = site.caller;
  Steps steps = keep_images_path(root);
  if (!policy.process.root) {
    if (policy.user_inside(caller).find_first_of(":\n") != std::string::npos) return steps;
    const auto with_line = [&](const char* file, const std::string& line) {
      steps.push_back(generated_step(Path(file), line + root.files->read(file, sys::mebibyte).value_or(""), origin));
    };
    with_line("/etc/passwd",
              sys::format("{}:x:{}:{}::{}:/bin/sh\n", policy.user_inside(caller), caller.uid, caller.gid, home));
    with_line("/etc/group", sys::format("{}:x:{}:\n", policy.user_inside(caller), caller.gid));
    return steps;
  }
  // Agents type it out of habit. It is last on PATH, so a real one wins.
  constexpr const char* sudo = R"(#!/bin/sh
while :; do
  case $1 in
    -E | -H | -n | -S | --preserve-env* | --non-interactive | --) shift ;;
    -*) echo "sudo: you are root already; for $1, install the real sudo" >&2; exit 1 ;;
    *) exec env "$@" ;;
  esac
done
)";
  steps.emplace_back(generated_step(Path("/run/hutch/root/sudo"), sudo, origin)).mode = 0755;
  // apt checks that it has really become another user.
  if (!root.other_ids && root.files->resolve("/etc/apt/apt.conf.d").is_directory())
    steps.push_back(generated_step(Path("/etc/apt/apt.conf.d/99hutch"), "APT::Sandbox::User \"root\";\n", origin));
  return steps;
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
