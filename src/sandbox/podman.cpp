#include "sandbox/podman.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "plan/stack_paths.h"
#include "sandbox/engine_root.h"
#include "sandbox/health_checks.h"
#include "sys/error.h"
#include "sys/event_loop.h"
#include "sys/files.h"
#include "sys/mounts.h"
#include "sys/path.h"
#include "sys/process_table.h"
#include "sys/unix_socket.h"

namespace hutch::sandbox {
namespace {

constexpr int most_starts = 3;
constexpr const char* engine_log = "/run/hutch/engine/log";
constexpr const char* run_root = "/run/containers/storage";

// The first processes of containers. One that has no handler for TERM would ignore it.
std::vector<pid_t> running_containers(bool only_with_handler) {
  std::vector<pid_t> found;
  for (const auto& process : sys::list_processes()) {
    bool is_first = false;
    bool has_handler = false;
    for (const auto& line :
         sys::split(sys::try_read_file(sys::process_file(process.pid, "status")).value_or(""), '\n')) {
      if (line.starts_with("NSpid:")) is_first = line.ends_with("\t1") && process.pid != 1;
      if (line.starts_with("SigCgt:"))
        has_handler = ((sys::parse_number<uint64_t>(line.substr(8), 16).value_or(0) >> (SIGTERM - 1)) & 1) != 0;
    }
    if (is_first && (has_handler || !only_with_handler) && !process.is_zombie) found.push_back(process.pid);
  }
  return found;
}

// Pid 1 of the engine's namespace.
class PodmanInit {
 public:
  PodmanInit(const plan::ContainersPlan& engine, bool is_in_image, sys::Fd listener, const ipc::InitChannel& init)
      : engine_(engine),
        is_in_image_(is_in_image),
        listener_(std::move(listener)),
        init_(init),
        children_(sys::catch_signals({SIGCHLD})) {}

  int run() {
    await_client();
    bool stopping = false;
    const sys::Watch stop = loop_.on(init_.fd(), [&] { stopping = true; });
    const sys::Watch reaper = loop_.on(children_.get(), [this] { reap(); });
    while (!stopping) loop_.run_once();
    auto order = init_.receive();
    if (starts_ > 0) stop_containers(!order || order->as<ipc::Exited>() == nullptr);
    return 0;
  }

 private:
  void await_client() {
    first_client_ = loop_.on(listener_.get(), [this] {
      first_client_.reset();
      try {
        start_podman();
      } catch (const sys::Error& error) {
        give_up(error.what());
      }
    });
  }

  void give_up(const std::string& why) {
    init_.try_send(ipc::Warning{"the container engine is not available: " + why});
    listener_.reset();
  }

  // Each major version gets a store of its own, because one can hang on another's.
  std::string prepare() {
    const auto mount_on = [](const std::string& type, const std::string& path) {
      sys::attach_mount(sys::new_mount(type, {}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC).get(),
                        sys::open_file(path, O_PATH).get(), path);
    };
    if (is_in_image_) enter_engine_root();
    mount_on("proc", "/proc");
    mount_on("tmpfs", "/sys/fs/cgroup");

    const Strings words = sys::split(
        sys::trim(sys::run_program({.arguments = {engine_.podman, "--version"}, .environment = engine_.environment},
                                   std::chrono::seconds(30))
                      .text),
        ' ');
    const auto major =
        words.empty() ? std::nullopt : sys::parse_number<int>(words.back().substr(0, words.back().find('.')));
    if (!major) throw sys::Error(sys::format("{} --version failed", engine_.podman));
    // From 6 on it wants to see cgroup v2, though it is told to use none. Older ones would try to use it.
    if (*major >= 6) {
      sys::must("make a cgroup namespace, which podman 6 needs", ::unshare, CLONE_NEWCGROUP);
      mount_on("cgroup2", "/sys/fs/cgroup");
      sys::restrict_mount(sys::open_file("/sys/fs/cgroup", O_PATH).get(), MOUNT_ATTR_RDONLY, false, "/sys/fs/cgroup");
    }
    if (words.back().starts_with("4.3.")) init_.try_send(ipc::Warning{std::string(plan::old_podman_warning)});
    return sys::format("{}/podman-{}", engine_.store, *major);
  }

  [[nodiscard]] sys::Program podman_on_store() const {
    return {.arguments = {engine_.podman, "--root", store_ + "/storage", "--runroot", run_root, "--tmpdir",
                          "/run/libpod", "--network-config-dir", store_ + "/networks", "--storage-driver", "overlay"},
            .environment = engine_.environment,
            .directory = "/"};
  }

  void start_health_checks() const {
    const auto keep = [this]() -> int {
      sys::close_others({});
      keep_checking_health(podman_on_store(), sys::Path(run_root));
    };
    sys::fork_child(keep).abandon();
  }

  void start_podman() {
    if (starts_++ == 0) {
      store_ = prepare();
      start_health_checks();
    }
    const sys::Fd log = sys::open_file(engine_log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    sys::Program service = podman_on_store();
    // Socket activation wants the program's own pid in its environment, which a shell can supply.
    const std::string shell = sys::join_path(is_in_image_ ? plan::engine_programs : "/bin", "sh");
    service.arguments.insert(service.arguments.begin(), {shell, "-c", R"(LISTEN_FDS=1 LISTEN_PID=$$ exec "$@")", "sh"});
    service.arguments.insert(service.arguments.end(), {"system", "service", "--time=0"});
    service.descriptors = {-1, log.get(), log.get(), listener_.get()};
    sys::Child podman = sys::spawn(service);
    podman_ = podman.pid();
    podman.abandon();
  }

  void reap() {
    sys::next_signal(children_.get());
    for (pid_t pid = 0; (pid = ::waitpid(-1, nullptr, WNOHANG)) > 0;) {
      if (pid != podman_) continue;
      if (starts_ < most_starts) {
        await_client();
      } else {
        const std::string log = sys::try_read_file(engine_log).value_or("");
        give_up("podman keeps exiting: " + log.substr(log.size() - std::min<size_t>(log.size(), 500)));
      }
    }
  }

  void stop_containers(bool was_asked) const {
    if (const size_t count = running_containers(false).size(); count > 0 && !was_asked) {
      init_.try_send(ipc::Warning{
          sys::format("the sandbox's end has cut off {}; let the command wait for its containers, or stop them first",
                      sys::counted(count, "running container"))});
    }
    for (const pid_t pid : running_containers(true)) ::kill(pid, SIGTERM);
    const auto deadline = Clock::now() + container_grace;
    while (Clock::now() < deadline && !running_containers(true).empty()) std::this_thread::sleep_for(Milliseconds(5));
  }

  sys::EventLoop loop_;
  const plan::ContainersPlan& engine_;
  bool is_in_image_;
  sys::Fd listener_;
  const ipc::InitChannel& init_;
  sys::Fd children_;
  sys::Watch first_client_;
  std::string store_;
  pid_t podman_ = 0;
  int starts_ = 0;
};

}  // namespace

void lock_view(const plan::SubordinateIds& ids, int self) { nest_all_ids(ids, self, CLONE_NEWNS); }

void nest_all_ids(const plan::SubordinateIds& ids, int self, int other_namespaces) {
  // A map of many ids has to be written from the parent namespace.
  sys::Pipe moved = sys::make_pipe();
  sys::Child mapper = sys::fork_child([&] {
    moved.write.reset();
    sys::read_all(moved.read.get(), 1, "the go-ahead");
    sys::write_to("uid_map", sys::format("0 0 1\n1 1 {}", ids.users.count), self);
    sys::write_to("gid_map", sys::format("0 0 1\n1 1 {}", ids.groups.count), self);
    return 0;
  });
  sys::must({"create namespaces", sys::Fault::namespaces}, ::unshare, CLONE_NEWUSER | other_namespaces);
  moved.write.reset();
  if (mapper.wait() != 0) throw sys::Error("cannot map the container engine's ids");
}

ipc::InitChannel start_podman(const plan::ContainersPlan& engine, bool is_in_image) {
  sys::Fd listener = sys::listen_unix(sys::open_exact(sys::parent_path(engine.socket), O_PATH).get(),
                                      sys::base_name(engine.socket), SOCK_STREAM);
  auto ends = ipc::InitChannel::pair();
  const auto keep = [&] {
    sys::close_others({listener.get(), ends.second.fd()});
    sys::must("hide the engine init's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
    return PodmanInit(engine, is_in_image, std::move(listener), ends.second).run();
  };
  sys::fork_child(keep, CLONE_NEWPID | CLONE_NEWNS).abandon();
  return std::move(ends.first);
}

}  // namespace hutch::sandbox
