#include "inspect/features.h"

#include <sys/prctl.h>

#include "images/id_maps.h"
#include "ipc/channel.h"
#include "planner/process/containers.h"
#include "supervisor/launch/cgroup.h"
#include "supervisor/launch/diagnosis.h"
#include "sys/landlock.h"
#include "sys/mounts.h"
#include "sys/path.h"
#include "sys/seccomp.h"
#include "sys/temporary.h"

namespace hutch::inspect {
namespace {

using Attempt = std::function<std::string()>;

constexpr unsigned long all_namespaces =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP | CLONE_NEWNET;

void in_child(const config::Caller& caller, unsigned long namespaces, const std::function<void()>& body) {
  const auto ends = ipc::InitChannel::pair();
  const auto run = [&] {
    try {
      if (namespaces != 0)
        sys::map_identity(sys::open_file("/proc/self", O_PATH).get(), caller.uid, caller.gid, caller.uid, caller.gid);
      sys::must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
      body();
      return 0;
    } catch (const sys::Error& error) {
      ends.second.send(ipc::Failure::of(error));
      return 1;
    }
  };
  if (sys::fork_child(run, namespaces).wait() == 0) return;
  auto news = ends.first.has_input() ? ends.first.receive() : std::nullopt;
  const ipc::Failure failure =
      news ? *news->as<ipc::Failure>() : ipc::Failure{.message = "the test process was killed"};
  throw failure.error();
}

Check run_check(std::string id, bool required, const std::string& remedy, const Attempt& attempt) {
  Check check{.id = std::move(id), .required = required};
  try {
    check.detail = attempt();
    check.ok = true;
  } catch (const sys::Error& error) {
    const auto diagnosis = supervisor::diagnose(error);
    check.detail = error.what() + (diagnosis ? ": " + diagnosis->cause : "");
    check.remedy = diagnosis ? diagnosis->remedy : remedy;
  }
  return check;
}

void try_landlock() {
  namespace landlock = sys::landlock;
  const uint64_t rights = landlock::supported_rights();
  if (rights == 0) throw sys::Error("this kernel has no Landlock, or it is turned off");
  landlock::Ruleset(rights, landlock::supported_scopes()).enforce();
  if ((rights & landlock::resolve_unix) == 0)
    throw sys::Error("it works, but is older than ABI 9, so host sockets under granted paths can be dialled");
}

std::string try_overlay(const config::Caller& caller) {
  std::string near = caller.state_directory;  // Drafts go there, so its file system is the one to try.
  while (near != "/" && !sys::try_lstat(near)) near = sys::parent_path(near);
  const sys::TemporaryDirectory scratch(near + "/.hutch-doctor");
  for (const char* name : {"/lower", "/upper", "/work"}) sys::make_directories(scratch.path() + name);
  in_child(caller, CLONE_NEWUSER | CLONE_NEWNS, [&] {
    sys::must("enter " + scratch.path(), ::chdir, scratch.path().c_str());
    sys::new_mount(
        "overlay",
        {{"userxattr", ""}, {"volatile", ""}, {"lowerdir", "lower"}, {"upperdir", "upper"}, {"workdir", "work"}}, 0);
  });
  return "drafts work";
}

std::string try_cgroup() {
  const auto parent = planner::find_delegated_cgroup({"memory", "pids", "cpu"});
  if (!parent) {
    throw sys::Error(
        "no cgroup v2 with the memory, pids and cpu controllers is delegated, so limits fall back to rlimits");
  }
  const supervisor::Cgroup group({.memory = uint64_t{1} << 30, .pids = 100, .cpus = 1, .cgroup_parent = *parent});
  return *parent;
}

std::string output_of(const Strings& command) {
  const sys::Output output = sys::run_program(
      {.arguments = command, .environment = sys::whole_environment(), .directory = "/"}, std::chrono::seconds(5));
  if (output.wait_status != 0) throw sys::Error(sys::shell_words(command) + " failed");
  return std::string(sys::trim(output.text));
}

// Without one of these the engine starts, and then fails each container with little to say.
void find_engine_parts(const planner::EnginePlaces& places) {
  const auto find = [](const Strings& directories, const std::string& program, std::string_view package) {
    const auto found = planner::find_on_path(sys::HostFiles(), directories, program);
    if (!found) throw sys::Error(sys::format("podman needs {}; install the {} package", program, package));
    return *found;
  };
  find(places.conmon, "conmon", "conmon");
  find(places.crun, "crun", "crun");
  find(places.network_helpers, "aardvark-dns", "aardvark-dns");
  // Its firewall is chosen when it is built. Those that name none use iptables.
  const std::string about = output_of({find(places.network_helpers, "netavark", "netavark"), "version"});
  if (about.find("\"nftables\"") != std::string::npos) {
    find(places.search_path, "nft", "nftables");
  } else {
    find(places.search_path, "iptables", "iptables");
  }
}

std::string try_podman(const config::Caller& caller) {
  const sys::Path podman = planner::find_podman(sys::HostFiles(), caller);
  const std::string version = output_of({podman, "--version"});
  find_engine_parts(planner::EnginePlaces(podman));
  return version + (version.find(" 4.3.") != std::string::npos ? sys::format("; {}", plan::old_podman_warning) : "");
}

}  // namespace

std::vector<Check> check_features(const config::Caller& caller) {
  const auto isolated = [&](unsigned long namespaces, const std::function<void()>& body) -> Attempt {
    return [&caller, namespaces, body] {
      in_child(caller, namespaces, body);
      return "works";
    };
  };
  const std::string newer = "use Linux 5.12 or newer";
  return {
      run_check("user-namespaces", true, "permit unprivileged user namespaces",
                isolated(all_namespaces, [] { sys::new_mount("tmpfs", {}, 0); })),
      run_check("fresh-proc", true, "uncover /proc",
                isolated(all_namespaces,
                         [] { sys::new_mount("proc", {}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC); })),
      run_check("mount-setattr", true, newer,
                isolated(all_namespaces,
                         [] {
                           sys::restrict_mount(sys::new_mount("tmpfs", {}, 0).get(), MOUNT_ATTR_RDONLY, true,
                                               "a tmpfs");
                         })),
      run_check("seccomp", true, "use a kernel with CONFIG_SECCOMP_FILTER",
                isolated(0, [] { sys::load_filter(sys::command_filter(false)); })),
      run_check("landlock", false,
                "use a newer kernel with landlock in its lsm= list; until then, check with `hutch audit`",
                isolated(0, try_landlock)),
      run_check("overlayfs", false, newer, [&] { return try_overlay(caller); }),
      run_check("cgroup", false, std::string(planner::delegation_remedy), try_cgroup),
      run_check("subuids", false, "only --containers needs them",
                [&] {
                  images::run_fully_mapped(planner::find_subordinate_ids(sys::HostFiles(), caller), [] { return 0; });
                  return "mapped";
                }),
      run_check("podman", false, "only --containers needs it", [&] { return try_podman(caller); }),
  };
}

}  // namespace hutch::inspect
