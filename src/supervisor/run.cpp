#include "supervisor/run.h"

#include <sys/wait.h>

#include "draft/running.h"
#include "engine/store.h"
#include "protocol/json.h"
#include "protocol/names.h"
#include "supervisor/cgroup.h"
#include "supervisor/control.h"
#include "supervisor/foreground.h"
#include "supervisor/gateway_host.h"
#include "supervisor/guard.h"
#include "supervisor/mount_watch.h"
#include "supervisor/output_log.h"
#include "supervisor/registry.h"
#include "supervisor/summary.h"
#include "sys/error.h"
#include "sys/idle_memory.h"
#include "sys/process_table.h"

namespace hutch::supervisor {
namespace {

using Mode = RunRequest::Mode;

sys::Fd open_output(const std::string& path, int flags) {
  if (path.empty()) return {};
  // /dev/stderr and the like are links, but none that a command could have made.
  if (path.starts_with("/dev/") || path.starts_with("/proc/"))
    return sys::open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  return sys::open_exact(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | flags, 0666);
}

std::unique_ptr<draft::RunningDraft> open_draft(sys::EventLoop& loop, const protocol::Plan& plan,
                                                Clock::time_point began) {
  if (plan.project_mode == "draft") return std::make_unique<draft::RunningDraft>(loop, plan, began);
  draft::check_no_draft_named(plan);
  return nullptr;
}

// The members are in the order of creation, so that the run's files are the last to go.
class Run {
 public:
  Run(const protocol::Plan& plan, RunRequest& request)
      : plan_(plan),
        request_(request),
        report_{.name = plan.name.empty() ? protocol::generate_name(plan.project) : plan.name,
                .unenforced = plan.unenforced},
        gateway_(loop_, plan.network),
        registry_(plan.runtime_directory, true),
        registration_(std::in_place, registry_, report_.name, report_.warnings),
        draft_(open_draft(loop_, plan, request.began)),
        store_lock_(plan.engine ? engine::lock_store(plan.engine->images) : sys::Fd()),
        report_file_(open_output(plan.report_file, O_TRUNC)),
        net_log_(open_output(plan.network.log, O_APPEND)),
        cgroup_(plan.limits.cgroup_parent.empty() ? nullptr : std::make_unique<Cgroup>(plan.limits)),
        sandbox_(plan),
        // From here on, init is setting up on another processor.
        guard_(plan),
        control_(loop_, registration_->listen(), report_.name, sandbox_.door,
                 [this](Milliseconds grace) { stop(grace); }),
        foreground_(loop_) {}

  protocol::Report execute() {
    prepare();
    go_ahead();
    while (!init_ended_) loop_.run_once();
    end_sandbox();
    conclude();
    return std::move(report_);
  }

 private:
  void prepare() {
    if (request_.mode == Mode::detached) log_.emplace(loop_, registry_.log_path(report_.name));
    constexpr size_t records_to_check = 8;
    for (auto& warning : registry_.sweep(records_to_check).warnings) report_.warnings.push_back(std::move(warning));
    if (cgroup_) cgroup_->admit(sandbox_.init_pid());
    // Init is still building the view, and can't hide its namespaces before it has the network.
    sandbox_.provide_network([this](int) { registration_->write(make_record()); });
    sandbox_.await_ready();
    if (draft_) draft_->await_clock();
    say_warnings();
  }

  [[nodiscard]] Record make_record() const {
    const pid_t init = sandbox_.init_pid();
    Record record{.name = report_.name,
                  .pid = ::getpid(),
                  .project = plan_.project,
                  .profiles = plan_.profiles,
                  .command = request_.command,
                  .started = protocol::timestamp(),
                  .pid_space = current_pid_space(),
                  .processes = {{.pid = init,
                                 .start_time = sys::read_process(init).value_or(sys::ProcessEntry{}).start_time,
                                 .pid_namespace = sys::read_link(sys::process_file(init, "ns/pid")).value_or("")}},
                  .cgroup = cgroup_ ? cgroup_->path() : "",
                  .guarded_paths = guard_.existing()};
    if (plan_.project_mode == "draft") return record;
    for (const auto& guard : plan_.guards) record.guards.push_back(guard.pattern);
    return record;
  }

  void go_ahead() {
    report_.setup_ms = std::chrono::duration<double, std::milli>(Clock::now() - request_.began).count();
    const protocol::Spawn main{.arguments = request_.command, .is_main = true};
    if (request_.mode == Mode::embedded) {
      serve_owner();
    } else if (log_) {
      foreground_.on_start = [this] { std::exchange(request_.parent, {}).send(protocol::Attached{report_.name}); };
      foreground_.start(sandbox_.door, main, std::array{STDIN_FILENO, log_->inlet(), log_->inlet()});
    } else {
      foreground_.start(sandbox_.door, main);
    }
    gateway_.on_warning = [this](const std::string& text) { warn(text); };
    gateway_.on_denial = [this](const protocol::Denial& denial) { control_.tell_owner(denial); };
    gateway_.stand_by(std::move(sandbox_.listeners), std::move(net_log_), sandbox_.channel);
    mounts_.emplace(loop_, plan_.view, sandbox_.mount_namespace.get(), sandbox_.mount_table.get(), gateway_.on_warning);
    init_watch_ = loop_.on(sandbox_.channel.fd(), [this] {
      init_ended_ = !sandbox_.hear_init();
      for (const auto& text : std::exchange(sandbox_.warnings, {})) warn(text);
    });
    if (plan_.limits.timeout.count() != 0) kill_init_after(plan_.limits.timeout + protocol::timeout_grace, true);
  }

  void serve_owner() {
    // The channel alone would not do: a child that the owner forked may hold it open.
    ucred owner{};
    socklen_t size = sizeof owner;
    sys::must("identify the owner", ::getsockopt, request_.parent.fd(), SOL_SOCKET, SO_PEERCRED, &owner, &size);
    owner_ = sys::open_pidfd(owner.pid);
    if (!owner_) sys::fail("watch the owning process");
    owner_watch_ = loop_.on(owner_.get(), [this] { init_ended_ = true; });
    foreground_.on_idle_signal = [this](int number) {
      if (number == SIGTERM || number == SIGINT || number == SIGHUP) stop(protocol::timeout_grace);
    };
    control_.adopt_owner(std::move(request_.parent), plan_.project);
  }

  void stop(Milliseconds grace) {
    sandbox_.channel.offer(protocol::Stop{static_cast<uint32_t>(grace.count())});
    kill_init_after(grace, false);
  }

  // Init ends the sandbox itself; this is for an init that the command has managed to stall.
  void kill_init_after(Milliseconds delay, bool is_timeout) {
    backstops_.push_back(loop_.after(delay + protocol::killer_deadline + Milliseconds(1000), [this, is_timeout] {
      if (sandbox_.channel.has_input()) return;
      report_.timed_out = is_timeout;
      sandbox_.kill();
    }));
  }

  void end_sandbox() {
    mounts_.reset();
    report_.teardown = sandbox_.tear_down();
    report_.timed_out |= sandbox_.ended && sandbox_.ended->timed_out;
    if (log_) log_->drain();
    if (request_.mode != Mode::embedded) take_status(foreground_.finish());
    report_.teardown.verified &= gateway_.stop(report_);
    if (report_.timed_out) {
      report_.exit_code = protocol::status_timed_out;
      report_.limit = "timeout";
    } else if (cgroup_ && (report_.exit_code != 0 || request_.mode == Mode::embedded)) {
      report_.limit = cgroup_->limit_reached();
    }
    cgroup_.reset();
  }

  void take_status(const protocol::Session& session) {
    const int status = session.wait_status.value_or(0);
    report_.exit_code = sys::shell_status(status);
    if (WIFSIGNALED(status)) report_.signal = WTERMSIG(status);
    if (session.start_error.empty()) return;
    const std::string message =
        session.start_error + (report_.exit_code == protocol::status_not_found ? request_.explain_missing() : "");
    request_.parent.send(protocol::NotStarted{.status = report_.exit_code, .message = message});
    say(message);
    never_started_ = true;
  }

  void conclude() {
    guard_.review(report_);
    say_warnings();
    for (const auto& line : summarize(report_, request_.quiet)) say(line);
    for (const auto& line : draft_ ? draft_->finish() : Strings{}) {
      if (!request_.quiet) say(line);
    }
    draft_.reset();
    store_lock_.reset();
    if (report_.exit_code != 0 && !report_.signal && !never_started_ && !request_.quiet) {
      for (const auto& hint : plan_.hints) say(hint);
    }
    try {
      if (report_file_) sys::write_all(report_file_.get(), protocol::to_json(report_));
    } catch (const sys::Error& error) {
      say("the report is incomplete: " + std::string(error.what()));
    }
    registration_.reset();
    control_.announce(report_);
  }

  void warn(const std::string& text) {
    constexpr size_t most_warnings = 100;
    if (report_.warnings.size() >= most_warnings) return;
    report_.warnings.push_back(text);
    say_warnings();
  }

  void say_warnings() {
    for (; warnings_said_ < report_.warnings.size(); ++warnings_said_) say(report_.warnings[warnings_said_]);
  }

  void say(const std::string& text) {
    if (log_) {
      log_->append("hutch: " + sys::printable(text) + "\n");
    } else {
      sys::tell(text);
    }
  }

  const protocol::Plan& plan_;
  RunRequest& request_;
  sys::EventLoop loop_;
  protocol::Report report_;
  GatewayHost gateway_;
  Registry registry_;
  std::optional<Registration> registration_;
  std::unique_ptr<draft::RunningDraft> draft_;
  sys::Fd store_lock_;
  sys::Fd report_file_;
  sys::Fd net_log_;
  std::unique_ptr<Cgroup> cgroup_;
  Sandbox sandbox_;
  Guard guard_;
  ControlServer control_;
  Foreground foreground_;
  std::optional<OutputLog> log_;
  std::optional<MountWatch> mounts_;
  sys::Fd owner_;
  sys::Watch owner_watch_;
  sys::Watch init_watch_;
  sys::Watch shedding_ = sys::shed_memory_later(loop_);
  std::vector<sys::Watch> backstops_;
  size_t warnings_said_ = 0;
  bool init_ended_ = false;
  bool never_started_ = false;
};

}  // namespace

protocol::Report run(const protocol::Plan& plan, RunRequest& request) { return Run(plan, request).execute(); }

}  // namespace hutch::supervisor
