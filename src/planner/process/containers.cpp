#include "planner/process/containers.h"

#include "plan/stack_paths.h"
#include "planner/files/base_view.h"
#include "planner/process/engine_root.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

constexpr std::string_view engine_home = "/run/hutch/engine";

plan::SubordinateIds::Range find_range(const sys::FileTree& files, const config::Caller& caller,
                                       const std::string& file, const std::string& mapper) {
  // It runs on the host, so not from the caller's PATH, which may reach into a project.
  const auto program = find_on_path(files, {"/run/wrappers/bin", "/usr/bin", "/bin", "/usr/sbin"}, mapper);
  if (!program) throw sys::Error(sys::format("containers need {}; install the uidmap package", mapper));
  for (const auto& line : sys::split(files.read(file, 64 * sys::mebibyte).value_or(""), '\n')) {
    const Strings fields = sys::split(sys::trim(line), ':');
    if (fields.size() != 3 || (fields[0] != caller.user && fields[0] != std::to_string(caller.uid))) continue;
    const auto first = sys::parse_number<uint32_t>(fields[1]);
    const auto count = sys::parse_number<uint32_t>(fields[2]);
    if (first && count && *count > 0) return {.mapper = *program, .first = *first, .count = *count};
  }
  throw sys::Error(
      sys::format("containers need a range for {} in {}; add one with `sudo usermod --add-subuids 100000-165535 "
                  "--add-subgids 100000-165535 {}`",
                  caller.user, file, sys::shell_word(caller.user)));
}

std::string engine_settings(const EnginePlaces& places) {
  const auto list = [](const Strings& directories, const std::string& ending) {
    return sys::format("['{}{}']", sys::join(directories, ending + "', '"), ending);
  };
  return sys::format(R"([containers]
cgroups = 'disabled'
keyring = false
log_driver = 'k8s-file'
http_proxy = false
netns = 'bridge'
default_ulimits = []
default_sysctls = []
pids_limit = 0
[network]
network_backend = 'netavark'
[engine]
runtime = 'crun'
cgroup_manager = 'cgroupfs'
events_logger = 'file'
lock_type = 'file'
conmon_path = {}
helper_binaries_dir = {}
[engine.runtimes]
crun = {}
)",
                     list(places.conmon, "/conmon"), list(places.network_helpers, ""), list(places.crun, "/crun"));
}

void check_engine_can_run(const Policy& policy, const Site& site, const Origin& asker) {
  for (const auto feature : {config::Feature::containers, config::Feature::nested})
    policy.check_permitted(feature, asker);
  if (site.caller.uid == 0) {
    throw sys::Error(
        "containers need an ordinary user: for root, the engine would be the host's root; run hutch as another user");
  }
  if (policy.network.host)
    throw sys::Error("containers need a network of their own; drop --host-network, and use --allow or --host-port");
}

void add_private_places(const Policy& policy, const Site& site, const Layout& layout, const Origin& origin,
                        Steps& steps) {
  // An image's /var has its packages, so there the engine has one in its own root.
  const Path other = site.image != nullptr ? Path(plan::engine_root) : Path("/var");
  for (const auto& path : {Path("/run"), other, Path("/sys")}) {
    const MountStep& holder = layout.cover(path);
    if (holder.target == path && holder.purpose != Purpose::empty && holder.purpose != Purpose::temporary)
      throw sys::Error(sys::format("containers need a private {}; grant only paths below it", path));
    steps.push_back(temporary_step(policy, site.facts, path, 0755, origin));
  }
  steps.back().kind = MountStep::Kind::sysfs;
  add_links(steps, {{Path("/var/run"), "../run"}}, origin);
}

void add_store(const Site& site, const Path& stack, const Origin& origin, Containers& result) {
  plan::ContainersPlan& engine = result.engine.value();
  const Path projects = plan::containers_directory(site.kept);
  const Path store = plan::store_in(stack.empty() ? projects : stack);
  if (stack.empty()) {
    engine.images = projects;
  } else {
    result.own_store = {.shared = plan::store_in(projects), .own = store, .is_directory = true};
  }
  result.steps.push_back({.target = engine.store, .source = store, .purpose = Purpose::images, .origin = origin});
  result.steps.push_back({.target = Path(plan::shared_layers_inside),
                          .source = plan::shared_layers_in(projects),
                          .read_only = true,
                          .purpose = Purpose::images,
                          .origin = origin});
}

void add_engine_settings(const Site& site, const EnginePlaces& places, const Origin& origin, Containers& result) {
  Steps& steps = result.steps;
  const Path config = Path(engine_home) / ".config/containers";
  steps.push_back(generated_step(config / "containers.conf", engine_settings(places), origin));
  // The user's own take the place of those in /etc/containers, as they do on the host.
  for (const char* name : {"policy.json", "registries.conf"}) {
    const Path path = site.caller.config_home / "containers" / name;
    if (!site.files.exists(path)) continue;
    const auto text = site.files.read(result.trusted.emplace_back(site.trust(path, origin)).path, sys::mebibyte);
    if (!text) throw sys::Error(sys::format("cannot read {}; make it a readable file of at most 1 MiB", path));
    steps.push_back(generated_step(config / name, *text, origin));
  }
}

}  // namespace

EnginePlaces::EnginePlaces(const Path& podman) {
  const Path prefix = podman.parent().parent();
  crun = {prefix / "bin", "/usr/bin"};
  conmon = {prefix / "bin", "/usr/bin", "/usr/libexec/podman"};
  network_helpers = {prefix / "libexec/podman", prefix / "lib/podman", prefix / "bin",
                     "/usr/libexec/podman",     "/usr/lib/podman",     "/usr/bin"};
  search_path = {podman.parent(), "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"};
}

plan::SubordinateIds find_subordinate_ids(const sys::FileTree& files, const config::Caller& caller) {
  return {.users = find_range(files, caller, "/etc/subuid", "newuidmap"),
          .groups = find_range(files, caller, "/etc/subgid", "newgidmap")};
}

Path find_podman(const sys::FileTree& files, const config::Caller& caller) {
  const auto found = find_on_path(files, caller.environment.search_path(), "podman");
  if (!found) throw sys::Error("containers need podman on PATH; install podman, crun, netavark and aardvark-dns");
  return files.resolve(*found).path;
}

Containers plan_containers(const Policy& policy, const Site& site, const Layout& layout, const Path& stack,
                           Notes& notes) {
  if (!policy.process.containers) return {};
  const Origin& asker = *policy.process.containers;
  check_engine_can_run(policy, site, asker);
  plan::ContainersPlan engine{.ids = find_subordinate_ids(site.files, site.caller),
                              .podman = find_podman(site.files, site.caller),
                              .socket = Path("/run/hutch/docker.sock"),
                              .store = Path("/var/lib/containers")};
  const bool is_brought_in = site.image != nullptr && engine.podman.is_within(Path("/usr"));
  if (!layout.shows_host(engine.podman) && !is_brought_in) {
    throw sys::Error(sys::format("podman is at {}, outside the view; grant its install with --ro {}", engine.podman,
                                 sys::shell_word(engine.podman.parent().parent())));
  }
  const EngineRoot root = site.image != nullptr ? plan_engine_root(engine.podman, site, layout, asker)
                                                : EngineRoot{engine.podman, EnginePlaces(engine.podman)};
  engine.podman = root.podman;
  engine.environment = {"PATH=" + sys::join(root.places.search_path, ":"), sys::format("HOME={}", engine_home),
                        sys::format("CONTAINERS_CONF={}/.config/containers/containers.conf", engine_home),
                        sys::format("XDG_RUNTIME_DIR={}", engine_home)};
  engine.environment.insert(engine.environment.end(), root.environment.begin(), root.environment.end());
  Containers result{.engine = engine,
                    .steps = root.steps,
                    .variables = {{"DOCKER_HOST", "unix://" + engine.socket.text(), false, asker},
                                  {"DOCKER_BUILDKIT", "0", false, asker}}};
  add_private_places(policy, site, layout, asker, result.steps);
  add_store(site, stack, asker, result);
  add_engine_settings(site, root.places, asker, result);
  notes.unenforced.push_back(
      {"engine",
       "the container engine is the command's own, and neither the seccomp filter nor Landlock binds it: through it "
       "the "
       "command can make user namespaces, dial host sockets under granted paths, and rename protected files away",
       "drop --containers"});
  return result;
}

}  // namespace hutch::planner
