#include "policy/containers.h"
#include "policy/planning.h"
#include "protocol/state_paths.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

constexpr const char* engine_home = "/run/hutch/engine";
constexpr const char* store_inside = "/var/lib/containers";

std::string engine_settings(const std::string& prefix) {
  std::string helpers;
  for (const auto& root : {prefix, std::string("/usr")}) {
    for (const char* below : {"/libexec/podman", "/lib/podman", "/bin"}) helpers += "'" + root + below + "', ";
  }
  return "[containers]\ncgroups = 'disabled'\nkeyring = false\nlog_driver = 'k8s-file'\nhttp_proxy = false\nnetns = "
         "'bridge'\n"
         "default_ulimits = []\ndefault_sysctls = []\npids_limit = 0\n"
         "[network]\nnetwork_backend = 'netavark'\n"
         "[engine]\nruntime = 'crun'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'file'\nlock_type = 'file'\n"
         "conmon_path = ['" +
         prefix + "/bin/conmon', '/usr/bin/conmon', '/usr/libexec/podman/conmon']\nhelper_binaries_dir = [" + helpers +
         "]\n"
         "[engine.runtimes]\ncrun = ['" +
         prefix + "/bin/crun', '/usr/bin/crun']\n";
}

void add_engine_view(Planning& planning, const protocol::EnginePlan& engine, const std::string& origin) {
  Layout& layout = planning.layout;
  for (const char* path : {"/run", "/var"}) {
    if (layout.cover(path).target == path && layout.shows_host(path))
      throw sys::Error("containers need a private " + std::string(path) + "; grant only paths below it");
    layout.place({.kind = MountStep::Kind::tmpfs,
                  .target = path,
                  .size = planning.plan.limits.tmp_size,
                  .label = "private",
                  .origin = origin});
  }
  layout.place({.kind = MountStep::Kind::sysfs, .target = "/sys", .label = "private", .origin = origin});
  layout.place({.target = store_inside, .source = engine.images + "/store", .label = "images", .origin = origin});
  layout.add_links({{.path = "/var/run", .target = "../run"}}, origin);
  planning.plan.host_directories.push_back(engine.images + "/store");

  const std::string config = std::string(engine_home) + "/.config/containers/";
  layout.generate(config + "containers.conf", engine_settings(sys::parent_path(sys::parent_path(engine.podman))),
                  origin);
  // The user's own take the place of those in /etc/containers, as they do on the host.
  for (const char* name : {"policy.json", "registries.conf"}) {
    const std::string path = planning.caller.config_home + "/containers/" + name;
    if (sys::try_lstat(path)) layout.generate(config + name, sys::read_file(planning.trust(path, origin).path), origin);
  }
}

}  // namespace

void plan_containers(Planning& planning) {
  const auto asker = planning.policy.enabled("process.containers");
  if (!asker) return;
  for (const char* feature : {"containers", "nested"}) planning.policy.check_permitted(feature, *asker);
  protocol::Plan& plan = planning.plan;
  if (planning.caller.uid == 0) {
    throw sys::Error(
        "containers need an ordinary user: for root, the engine would be the host's root; run hutch as another user");
  }
  if (!plan.network.isolated)
    throw sys::Error("containers need a network of their own; drop --host-network, and use --allow or --host-port");
  if (plan.project_mode == "draft") {
    throw sys::Error(
        "containers can't be used with a draft, because files of their users could not be landed; drop one of them");
  }

  protocol::EnginePlan engine{
      .ids = find_subordinate_ids(planning.caller),
      .podman = planning.resolver.resolve(find_podman()).path,
      .socket = "/run/hutch/docker.sock",
      .store = store_inside,
      .images = protocol::project_state_directory(plan.state_directory, plan.project) + "/images"};
  const std::string directory = sys::parent_path(engine.podman);
  if (!planning.layout.shows_host(engine.podman)) {
    throw sys::Error("podman is at " + engine.podman + ", outside the view; grant its install with --ro " +
                     sys::shell_word(sys::parent_path(directory)));
  }
  engine.environment = {"PATH=" + directory + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                        std::string("HOME=") + engine_home,
                        std::string("CONTAINERS_CONF=") + engine_home + "/.config/containers/containers.conf",
                        std::string("XDG_RUNTIME_DIR=") + engine_home};
  add_engine_view(planning, engine, asker->origin);
  planning.set_variable("DOCKER_HOST", "unix://" + engine.socket, asker->origin);
  planning.set_variable("DOCKER_BUILDKIT", "0", asker->origin);
  plan.process.sockets.push_back(engine.socket);
  planning.note_unenforced(
      "engine",
      "the container engine is the command's own, and neither the seccomp filter nor Landlock binds it: through it the "
      "command "
      "can make user namespaces, dial host sockets under granted paths, and rename protected files away",
      "drop --containers");
  plan.engine = std::move(engine);
}

}  // namespace hutch::policy
