#include <algorithm>
#include <map>

#include "cli/commands.h"
#include "cli/output.h"
#include "images/id_maps.h"
#include "images/shared_layers.h"
#include "ipc/streams.h"
#include "plan/json.h"
#include "plan/stack_paths.h"
#include "planner/files/layout.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "supervisor/image_import.h"
#include "supervisor/registry/footprints.h"
#include "supervisor/run.h"
#include "sys/error.h"
#include "sys/file_tree.h"
#include "sys/format.h"
#include "sys/walk.h"

namespace hutch::cli {
namespace {

using planner::ImageSource;

images::ImageStore store_of(const sys::Path& state_directory, const config::Caller& caller) {
  return {state_directory, supervisor::usable_subordinate_ids(caller)};
}

// Digests, and the paths of directories.
Strings changed_images(const sys::Path& state_directory, const sys::Path& project) {
  Strings keys =
      plan::encoded_names_in(plan::root_changes_directory(plan::project_state_directory(state_directory, project)));
  std::erase_if(keys, [](const std::string& key) { return key.starts_with('.'); });
  return keys;
}

sys::Path changes_of(const sys::Path& state_directory, const sys::Path& project, const std::string& key) {
  return plan::root_changes_directory(plan::project_state_directory(state_directory, project)) /
         plan::encode_as_path(key);
}

// Those that have a root of their own on that image.
Strings drafts_on_image(const sys::Path& state_directory, const std::string& key) {
  Strings names;
  for (const auto& draft : sys::list_directory(plan::drafts_directory(state_directory))) {
    const sys::Path roots = plan::root_changes_directory(plan::stack_directory(state_directory, draft.name));
    if (sys::try_lstat(roots / plan::encode_as_path(key))) names.push_back(draft.name);
  }
  return names;
}

int list_images(const Arguments& arguments, const planner::Site& site) {
  const images::ImageStore store = store_of(site.state_directory, site.caller);
  std::vector<images::StoredImage> images = store.list();
  std::map<std::string, size_t> users;
  for (const auto& image : images) {
    for (const auto& layer : image.layers) ++users[layer];
  }
  const Strings changed = changed_images(site.state_directory, site.project);
  for (const auto& key : changed) {
    if (key.starts_with('/')) images.push_back({.digest = key, .names = {key}});
  }
  const auto unless_zero = [](uint64_t bytes) { return bytes == 0 ? "" : sys::size_text(bytes); };
  boost::json::array json;
  std::vector<Strings> rows{{"IMAGE", "DIGEST", "SIZE", "SHARED", "CHANGED HERE"}};
  for (const auto& image : images) {
    const std::string& key = image.digest;
    const bool is_stored = !key.starts_with('/');
    const uint64_t size = is_stored ? store.size_of(image) : 0;
    uint64_t shared = 0;
    for (const auto& layer : image.layers) shared += users[layer] > 1 ? store.size_of_layer(layer) : 0;
    const uint64_t changes =
        sys::contains(changed, key) ? sys::disk_usage(changes_of(site.state_directory, site.project, key)) : 0;
    json.push_back({{"names", plan::json_texts(image.names)},
                    {"digest", is_stored ? boost::json::value(key) : nullptr},
                    {"size", size},
                    {"shared", shared},
                    {"changes", changes}});
    rows.push_back({image.names.empty() ? "(replaced)" : sys::join(image.names, ", "),
                    is_stored ? key.substr(7, 12) : "", unless_zero(size), unless_zero(shared), unless_zero(changes)});
  }
  print_listing(arguments.has("json"), json, rows);
  return 0;
}

// The engine builds it inside a sandbox, which has the network that the flags give.
int build_image(const Arguments& arguments, const planner::Site& site, const ImageSource& named) {
  if (named.kind != ImageSource::Kind::reference) throw sys::Error("an image's name looks like shop or shop:2");
  const auto given = arguments.get("file");
  const std::string file =
      given ? sys::join_path(site.caller.directory, given->value)
            : (site.project / (site.files.exists(site.project / "Containerfile") ? "Containerfile" : "Dockerfile"))
                  .text();
  if (!site.files.resolve(file).is_file())
    throw sys::Error(sys::format("there is no {}; name the file with --file", file));
  ipc::check_streams({0, 1, 2});
  auto flags = arguments.settings;
  flags.push_back(config::Setting::flag(config::Key::containers, "true"));
  flags.push_back(config::Setting::flag(config::Key::project_mode, "ro"));
  supervisor::RunRequest request{.caller = site.caller, .policy = config::make_policy(flags, site.caller)};
  if (request.policy.image) {
    throw sys::Error(
        sys::format("a build takes its base from the FROM line, so it can't have --image; take the image out of {}",
                    request.policy.image->origin.text));
  }
  plan::Plan plan = planner::make_plan(request.policy, site.facts);
  const images::Staging staging(plan::images_directory(site.state_directory),
                                supervisor::usable_subordinate_ids(site.caller));
  planner::insert_step(plan.view.steps, {.target = sys::Path("/run/hutch/built"), .source = staging.path});
  request.command = {"/bin/sh",
                     "-ec",
                     R"("$0" --url "$DOCKER_HOST" build --tag hutch-built --file "$1" "$2"
                        "$0" --url "$DOCKER_HOST" save --quiet --format oci-archive --output /run/hutch/built/archive hutch-built)",
                     plan.containers ? plan.containers->podman.text() : "",
                     file,
                     site.project};
  if (const int status = supervisor::run(plan, request).exit_code; status != 0) return status;

  ImageSource built = named;
  built.kind = ImageSource::Kind::oci_archive;
  built.path = staging.path / "archive";
  print_line(supervisor::import_image(built, site, request.policy.images_size).digest);
  return 0;
}

[[noreturn]] void refuse_in_use(const std::string& what) {
  throw sys::Error(sys::format("a sandbox is using {}; `hutch ps` lists them, and `hutch stop` ends one", what));
}

std::string describe_pins(const Strings& folders) {
  return "a runner's sandboxes, snapshots or templates rest on it: " + sys::listed(folders, 3);
}

// Also by the start of a digest, as the list shows it.
std::string key_of_image(const std::string& text, const planner::Site& site) {
  for (const auto& image : store_of(site.state_directory, site.caller).list()) {
    const std::string& digest = image.digest;
    if (sys::contains(image.names, text) || digest == text || (text.size() >= 12 && digest.substr(7).starts_with(text)))
      return digest;
  }
  const ImageSource source = planner::find_image_source({text, plan::Origin::flag("hutch images")}, site);
  const auto key = source.kind == ImageSource::Kind::directory ? source.name : source.stored_digest(site);
  if (!key)
    throw sys::Error(sys::format("no stored image is called {}; `hutch images` lists them", sys::shell_word(text)));
  return *key;
}

int remove_image(const std::string& name, const planner::Site& site) {
  const std::string key = key_of_image(name, site);
  if (key.starts_with('/')) throw sys::Error("a directory is used where it is, so hutch has no copy to remove");
  const images::ImageStore store = store_of(site.state_directory, site.caller);
  const images::Claim claim = store.claims()[key];
  if (!claim.pins.empty()) {
    throw sys::Error(
        sys::format("cannot remove the image {}, since {}; delete those first", name, describe_pins(claim.pins)));
  }
  if (!store.remove(key)) refuse_in_use("the image " + name);
  store.collect_layers();
  print_line("removed the image " + name);
  if (!claim.drafts.empty()) {
    sys::tell(sys::format("these drafts were made on that image, and need it pulled again before they can run: {}",
                          sys::listed(claim.drafts)));
  }
  return 0;
}

int reset_images(const std::string& only, const planner::Site& site) {
  Strings keys = changed_images(site.state_directory, site.project);
  if (!only.empty())
    std::erase_if(keys, [wanted = key_of_image(only, site)](const std::string& key) { return key != wanted; });
  if (keys.empty())
    sys::tell(sys::format("there is nothing to reset, since no run with --root has left changes for {}", site.project));
  for (const auto& key : keys) {
    const std::string what = "this project's changes to " + key;
    if (!images::remove_unless_held(changes_of(site.state_directory, site.project, key),
                                    supervisor::usable_subordinate_ids(site.caller)))
      refuse_in_use(what);
    print_line("removed " + what);
  }
  const sys::Path containers = plan::containers_directory(site.kept);
  if (keys.empty() || !sys::try_lstat(containers)) return 0;
  const images::SharedLayers shared(containers);
  images::with_all_ids(supervisor::usable_subordinate_ids(site.caller), "remove the copies of those changes",
                       [&] { shared.collect(site.state_directory); });
  Strings drafts = shared.drafts();
  std::erase_if(drafts, [&](const std::string& draft) {
    return std::ranges::none_of(
        keys, [&](const auto& key) { return sys::contains(drafts_on_image(site.state_directory, key), draft); });
  });
  if (!drafts.empty())
    sys::tell(sys::format("each draft keeps its own root until you discard it: {}", sys::listed(drafts)));
  return 0;
}

}  // namespace

int images_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  Strings words = arguments.operands;
  words.resize(2);
  const auto& [verb, name] = std::pair(words[0], words[1]);
  for (const auto& flag : verb == "build" ? std::vector<config::Setting>{} : arguments.settings) {
    if (flag.key != config::Key::project && flag.key != config::Key::repo &&
        !(verb == "pull" && flag.key == config::Key::images_size))
      throw sys::Error(sys::format("{} is only for `hutch images build`", flag.origin.text));
  }
  const config::Policy policy = config::make_policy(arguments.settings, caller);
  const planner::Site site = planner::make_site(policy, facts, planner::find_project(policy, facts).top.path);
  if (verb.empty()) return list_images(arguments, site);
  if (verb == "reset") return reset_images(name, site);
  if (name.empty() || !sys::is_one_of(verb, {"pull", "build", "remove"}))
    throw sys::Error("usage: hutch images [pull SOURCE | build NAME | reset [SOURCE] | remove SOURCE]");
  if (verb == "remove") return remove_image(name, site);
  const ImageSource source = planner::find_image_source({name, plan::Origin::flag("hutch images")}, site);
  if (verb == "build") return build_image(arguments, site, source);
  if (source.kind == ImageSource::Kind::directory)
    throw sys::Error("a directory is used where it is, and needs no pull");
  print_line(supervisor::import_image(source, site, policy.images_size).digest);
  return 0;
}

void collect_stored_images(bool remove, const std::optional<sys::Path>& only, const config::Caller& caller) {
  const auto ids = supervisor::usable_subordinate_ids(caller);
  const auto collect = [&](const std::string& name, uint64_t size, const std::function<bool()>& try_to_remove) {
    const std::string what = sys::format("{} ({})", name, sys::size_text(size));
    print_line(!remove           ? sys::format("kept {}; --images removes it", what)
               : try_to_remove() ? "removed " + what
                                 : sys::format("kept {}: a sandbox is using it", what));
  };
  for (const auto& text : plan::encoded_names_in(caller.state_directory / "v1/projects")) {
    const sys::Path project(text);
    if (only && project != *only) continue;
    images::sweep_leftovers(
        plan::root_changes_directory(plan::project_state_directory(caller.state_directory, project)), ids);
    for (const auto& key : changed_images(caller.state_directory, project)) {
      const sys::Path changes = changes_of(caller.state_directory, project, key);
      collect(
          sys::format("what root changed in {} for {}", key.substr(0, key.starts_with('/') ? key.size() : 19), project),
          sys::disk_usage(changes), [&] { return images::remove_unless_held(changes, ids); });
    }
  }
  if (only) return;
  const images::ImageStore store(caller.state_directory, ids);
  auto claims = store.claims();
  for (const auto& image : store.list()) {
    const std::string name = "the image " + (image.names.empty() ? image.digest.substr(0, 19) : image.names[0]);
    if (const images::Claim& claim = claims[image.digest]; !claim.drafts.empty()) {
      print_line(sys::format("kept {}: drafts have their roots on it: {}", name, sys::listed(claim.drafts)));
    } else if (!claim.pins.empty()) {
      print_line(sys::format("kept {}: {}", name, describe_pins(claim.pins)));
    } else {
      collect(name, store.size_of(image), [&] { return store.remove(image.digest); });
    }
  }
  store.collect_layers();
}

}  // namespace hutch::cli
