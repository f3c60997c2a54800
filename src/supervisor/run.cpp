#include "supervisor/run.h"

#include <sys/wait.h>

#include "images/roots.h"
#include "images/store.h"
#include "mounts/lost_work.h"
#include "mounts/placeholders.h"
#include "mounts/protections.h"
#include "plan/json.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "planner/editor/editor.h"
#include "sandbox/network.h"
#include "sandbox/podman.h"
#include "sandbox/shared_trees.h"
#include "settings/conversations.h"
#include "settings/kept_state.h"
#include "settings/stand_ins.h"
#include "supervisor/activity.h"
#include "supervisor/changed_settings.h"
#include "supervisor/editor/acp_link.h"
#include "supervisor/editor/clipboard.h"
#include "supervisor/grants/learning.h"
#include "supervisor/grants/live_grants.h"
#include "supervisor/launch/cgroup.h"
#include "supervisor/launch/gateway_host.h"
#include "supervisor/launch/probe.h"
#include "supervisor/registry/control.h"
#include "supervisor/registry/endings.h"
#include "supervisor/registry/footprints.h"
#include "supervisor/registry/registry.h"
#include "supervisor/run_history.h"
#include "supervisor/summary.h"
#include "supervisor/terminal/foreground.h"
#include "supervisor/terminal/output_log.h"
#include "sys/error.h"
#include "sys/process_table.h"

namespace hutch::supervisor {
namespace {

using Mode = RunRequest::Mode;

sys::Fd open_output(const sys::Path& path, int flags) {
  if (path.empty()) return {};
  if (plan::is_stream_path(path)) return sys::open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
  return sys::open_exact(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | flags, 0666);
}

ipc::Attached greeting_for(const plan::Plan& plan, const std::string& name, pid_t init) {
  ipc::Attached greeting{.name = name,
                         .project = plan.project,
                         .init = init,
                         .is_draft = plan.project_mode == plan::ProjectMode::draft,
                         .has_undo = plan.undo.is_on,
                         .memory = plan.limits.memory,
                         .cpus = plan.limits.cpus};
  if (greeting.is_draft) greeting.own_places.push_back(plan::drafts_directory(plan.state_directory) / name);
  for (const auto& path : plan.writable) {
    if (!greeting.is_draft || !path.is_within(plan.project)) greeting.shared_places.push_back(path);
  }
  for (const auto& path : {plan.kept_state, plan.containers ? plan.containers->images : sys::Path(),
                           plan.image && plan.process.is_root ? plan.image->changes : sys::Path()}) {
    if (!path.empty()) greeting.shared_places.push_back(path);
  }
  if (plan.image) {
    const plan::MountStep& root = plan.view.steps.at(0);
    greeting.root_layers = root.layers;
    if (!root.source.empty()) greeting.root_layers.insert(greeting.root_layers.begin(), root.source);
    greeting.image_layers = plan.image->layers;
    for (const auto& point : plan.view.mount_points) greeting.mount_points.push_back(point.path);
  }
  return greeting;
}

// The members are in the order of creation, so that the run's files are the last to go.
class Run {
 public:
  Run(const plan::Plan& planned, RunRequest& request)
      : request_(request),
        report_{.name = planned.name.empty() ? plan::generate_name(planned.project) : planned.name,
                .unenforced = planned.unenforced},
        gateway_(loop_, planned, request),
        plan_(gateway_.launched_plan ? *gateway_.launched_plan : planned),
        registry_(plan_.runtime_directory, true),
        registration_(std::in_place, registry_, report_.name, report_.warnings),

        store_lock_(plan_.containers ? images::lock_store(plan_.containers->images) : sys::Fd()),
        root_hold_(plan_),
        kept_(plan_, notices_),
        history_(loop_, plan_, report_, request.command.empty() ? "" : sys::base_name(request.command[0]),
                 request.quiet),
        report_file_(open_output(plan_.report_file, O_TRUNC)),
        net_log_(open_output(plan_.network.log, O_APPEND)),
        learning_(plan_.learn_file.empty() ? nullptr
                                           : std::make_unique<Learning>(open_output(plan_.learn_file, O_TRUNC))),
        cgroup_(plan_.limits.cgroup_parent.empty() ? nullptr : std::make_unique<Cgroup>(plan_.limits)),
        placeholders_(plan_.holding.placeholders),
        sandbox_(plan_, std::move(request.head_start)),
        // From here on, init is setting up on another processor.
        protections_(loop_, plan_,
                     {sandbox_.root, sandbox_.mount_namespace, sandbox_.mount_table, sandbox_.copies, sandbox_.spawner,
                      sandbox_.init_handle()},
                     read_only_runner(plan_), report_),
        control_(loop_, registration_->listen(), report_.name, sandbox_.spawner,
                 [this](Milliseconds grace) {
                   was_stopped_ = true;
                   stop(grace);
                 }),
        servers_(loop_, plan_, request.policy, request.caller, sandbox_.mount_namespace),
        grants_(loop_, {request.caller, request.policy, plan_, report_, sandbox_, gateway_, protections_, servers_}),
        foreground_(loop_, request.front) {}

  plan::Report execute() {
    prepare();
    registration_->leaves_record = true;  // Until the checks have run.
    try {
      go_ahead();
      while (!init_ended_) loop_.run_once();
    } catch (const std::exception& error) {
      failed_ = true;
      report_.warnings.push_back(sys::format("{}, so the run was ended", error.what()));
    }
    end_sandbox();
    conclude();
    return std::move(report_);
  }

 private:
  void prepare() {
    if (request_.mode == Mode::detached) log_.emplace(loop_, registry_.log_path(report_.name));
    if (!plan_.name.empty()) forget_ending(registry_, report_.name);
    constexpr size_t records_to_check = 8;
    for (auto& warning : registry_.sweep(records_to_check).warnings) report_.warnings.push_back(std::move(warning));
    std::ranges::move(record_footprints(plan_, request_.said.memo), std::back_inserter(report_.warnings));
    if (cgroup_) cgroup_->admit(sandbox_.init_pid());
    // Init is still building the view, and can't hide its namespaces before it is told to proceed.
    sandbox_.provide_network([this](int) { registration_->write(record_ = make_record()); });
    protections_.prepare();
    sandbox_.await_view();
    if (plan_.role) {
      sandbox::share_trees(std::exchange(request_.agents_view, {}).get(), sandbox_.mount_namespace.get(),
                           plan_.role->trees);
    }
    protections_.on_notice = [this](const std::string& text) { say(text); };
    protections_.fill();
    connect_grants();
    gateway_.offer_agent(sandbox_.root.get());
    servers_.listen(sandbox_.root.get());
    for (const auto& file : plan_.login_files) settings::place_stand_ins(file);
    kept_.copy_in(sandbox_.root.get());
    lost_work_.emplace(plan_, sandbox_.root.get());
    // Whoever is told of a background sandbox must find it confined. In the foreground, see `go_ahead`.
    if (request_.mode != Mode::foreground || protections_.needs_helper_first()) await_ready();
    say_warnings();
    if (request_.on_change) request_.on_change(report_);
    for (const auto& notice : history_.start()) advise(notice);
    for (const auto& warning : new_warnings()) advise(warning);
    for (const auto& notice : notices_) advise(notice);
    report_.warnings.insert(report_.warnings.end(), plan_.warnings.begin(), plan_.warnings.end());
    report_.warnings.insert(report_.warnings.end(), notices_.begin(), notices_.end());
    warnings_said_ = report_.warnings.size();
  }

  [[nodiscard]] Strings new_warnings() const {
    Strings lines = plan_.warnings;
    std::erase_if(lines, [&](const std::string& line) { return sys::contains(request_.said.repeats, line); });
    if (!request_.said.waiting_work.empty()) lines.push_back(request_.said.waiting_work);
    return lines;
  }

  void connect_grants() {
    if (learning_) protections_.on_missed = [this](const ipc::Missed& missed) { learning_->note(missed); };
    control_.on_message = [this](const ipc::ControlReceived& request) { return serve(request); };
    history_.on_answer = [this] { grants_.review_requests(); };
    grants_.on_change = [this] {
      add_guards(record_);
      if (request_.on_change) request_.on_change(report_);
      record_.granted = report_.granted;
      record_.ports = grants_.plan().network.published();
      registration_->write(record_);
    };
    grants_.on_waiting = [this](const std::vector<plan::Request>& waiting) {
      if (Prompt* prompt = foreground_.prompt()) prompt->show(waiting);
    };
    grants_.on_request = [this](const plan::Request& request) {
      control_.tell_owner(ipc::NewRequest{});
      if (foreground_.prompt() == nullptr && request_.mode != Mode::embedded) mention(request);
    };
    grants_.take_requests([this](const ipc::Plea& plea, bool is_new) {
      if (is_new) activity_.hear(plea);
      return plea.opens_dialog ? std::optional(std::string(ipc::plea_granted)) : history_.judge(plea, is_new);
    });
    if (request_.mode != Mode::embedded) grants_.watch_servers();
    gateway_.on_traffic = [this] {
      activity_.note_traffic();
      control_.tell_owner(gateway_.traffic);
    };
    if (plan_.asking.is_on)
      foreground_.offer_prompt(plan_.asking.key, [this](uint32_t id, Choice choice) { return answer(id, choice); });
  }

  // Where there is no prompt. A server that starts again and again is named once.
  void mention(const plan::Request& request) {
    const std::string name = sys::shell_word(report_.name);
    const std::string grants = plan::text_of(request.grants);
    if (!request.is_offer) {
      say(sys::format("the command waits for {}; to answer: hutch requests {}", grants, name));
    } else if (constexpr size_t most = 16; offered_.size() < most && offered_.insert(grants).second) {
      advise(sys::format("a server listens on port {}; to reach it: hutch grant {} {}", request.grants[0].value, name,
                         grants));
    }
  }

  [[nodiscard]] ipc::Standing standing() const {
    const Activity::Signs signs{.has_terminal = record_.terminal != Presence::none,
                                .title = foreground_.title(),
                                .first_screen = activity_.turn_marks == 0 ? foreground_.screen_text() : "",
                                .output = signs_of_output(),
                                .input = foreground_.last_input()};
    return {activity_.judge(signs), activity_.turn_marks, grants_.waiting()};
  }

  [[nodiscard]] Clock::time_point signs_of_output() const {
    const bool has_only_log = log_ && record_.terminal == Presence::none;
    const auto log = has_only_log ? sys::try_lstat(registry_.log_path(report_.name)) : std::nullopt;
    if (!log || log->st_size == 0) return foreground_.last_output();
    return Clock::now() - std::chrono::nanoseconds(sys::now_nanoseconds() - sys::nanoseconds(log->st_mtim));
  }

  std::optional<ipc::ControlReceived> serve(const ipc::ControlReceived& request) {
    const ipc::ControlMessage& message = request.message;
    if (const auto* wanted = std::get_if<ipc::TakeCheckpoint>(&message))
      return ipc::ControlReceived{ipc::TakeCheckpoint{history_.take(wanted->label)}};
    if (std::holds_alternative<ipc::Standing>(message)) return ipc::ControlReceived{standing()};
    if (const auto* secret = std::get_if<ipc::SetSecret>(&message)) {
      gateway_.give_secret(*secret, request.descriptors.at(0));
      return ipc::ControlReceived{ipc::Changed{}};
    }
    if (const auto* wanted = std::get_if<ipc::OpenPort>(&message)) {
      gateway_.check_is_commands(wanted->port);
      ipc::ControlReceived answer{message};
      answer.descriptors.push_back(sandbox::open_socket_inside(sandbox_.network_namespace.get(), wanted->family));
      return answer;
    }
    if (const auto* wanted = std::get_if<ipc::ShowTerminal>(&message)) {
      foreground_.show_to(*wanted, request.descriptors);
      return ipc::ControlReceived{ipc::Changed{}};
    }
    if (std::holds_alternative<ipc::Resume>(message)) {
      control_.tell_owner(gateway_.traffic);
      return ipc::ControlReceived{message};
    }
    auto answer = grants_.serve(message);
    return answer ? std::optional(ipc::ControlReceived{std::move(*answer)}) : std::nullopt;
  }

  Strings answer(uint32_t id, Choice choice) {
    if (choice != Choice::no) return grants_.grant_request(id, choice == Choice::always);
    grants_.refuse(id);
    return {};
  }

  void add_guards(Record& record) const {
    record.guarded_paths = protections_.existing();
    record.guards.clear();
    if (plan_.project_mode == plan::ProjectMode::draft) return;
    for (const auto& guard : grants_.plan().guards) record.guards.push_back(guard.pattern);
  }

  void await_ready() {
    if (std::exchange(is_ready_, true)) return;
    protections_.serve(sandbox_.await_ready());
  }

  [[nodiscard]] Record make_record() const {
    const pid_t init = sandbox_.init_pid();
    Record record{.name = report_.name,
                  .pid = ::getpid(),
                  // A server is none of the project's runs, which commands choose among.
                  .project = plan_.role ? request_.policy.own_state : plan_.project,
                  .profiles = plan_.profiles,
                  .command = request_.command,
                  .started = plan::timestamp(),
                  .pid_space = current_pid_space(),
                  .processes = {{.pid = init,
                                 .start_time = sys::read_process(init).value_or(sys::ProcessEntry{}).start_time,
                                 .pid_namespace = sys::read_link(sys::process_file(init, "ns/pid")).value_or("")}},
                  .cgroup = cgroup_ ? cgroup_->path() : ""};
    for (const auto& placeholder : plan_.holding.placeholders) record.placeholders.push_back(placeholder.path);
    if (!plan_.holding.root.empty()) record.held_draft = plan::drafts_directory(plan_.state_directory) / report_.name;
    if (protections_.is_watched())
      record.watch = plan::watch_directory(plan_.state_directory, plan_.project, report_.name);
    add_guards(record);
    if (request_.front != 0 && !plan_.speaks_acp) record.terminal = Presence::attached;
    if (request_.own_terminal) record.terminal = Presence::detached;
    if (history_.is_kept()) {
      record.history =
          plan_.project_mode == plan::ProjectMode::draft ? Record::History::draft : Record::History::checkpoints;
    }
    record.ports = plan_.network.published();
    return record;
  }

  void go_ahead() {
    gateway_.on_warning = [this](const std::string& text) { warn(text); };
    report_.setup_ms = std::chrono::duration<double, std::milli>(Clock::now() - request_.began).count();
    const ipc::Spawn main{.arguments = request_.command, .is_main = true, .inherited = request_.inherited};
    if (request_.mode == Mode::detached) {
      foreground_.on_start = [this] {
        note_ending(registry_, record_);
        std::exchange(request_.parent, {}).send(ipc::Attached{.name = report_.name, .warnings = new_warnings()});
      };
    }
    if (request_.mode == Mode::embedded) {
      serve_owner();
    } else if (log_ && !request_.own_terminal) {
      foreground_.start(sandbox_.spawner, main, std::array{STDIN_FILENO, log_->inlet(), log_->inlet()});
    } else if (plan_.speaks_acp) {
      editor_.emplace(loop_, planner::scope_for_editor(plan_),
                      [this](const std::string& written) { return pass_server(written); });
      foreground_.start(sandbox_.spawner, main, editor_->streams());
      editor_->close_streams();
      await_ready();
    } else {
      if (plan_.paste) {
        clipboard_.emplace(*plan_.paste, sandbox_.root.get());
        foreground_.on_paste = [this] { return clipboard_->paste(); };
      }
      foreground_.may_set_clipboard = plan_.may_set_clipboard;
      permit_detaching();
      foreground_.start(sandbox_.spawner, main);  // It waits in the channel: init reads that only once it is confined.
      await_ready();
    }

    gateway_.on_denial = [this](const plan::Denial& denial) { control_.tell_owner(denial); };
    gateway_.stand_by(std::move(sandbox_.listeners), std::move(net_log_), sandbox_.channel, sandbox_.spawner,
                      sandbox_.network_namespace);
    init_watch_ = loop_.on(sandbox_.channel.fd(), [this] {
      init_ended_ = !sandbox_.hear_init();
      for (const auto& text : std::exchange(sandbox_.warnings, {})) warn(text);
    });
    if (plan_.limits.timeout.count() != 0) kill_init_after(plan_.limits.timeout + plan::timeout_grace, true);
  }

  void permit_detaching() {
    Detaching& ways = foreground_.detaching.emplace();
    ways = {.name = report_.name, .key = plan_.asking.key, .own_terminal = request_.own_terminal};
    ways.on_text = [this](std::string_view text) {
      if (log_) log_->append(text);
    };
    ways.on_change = [this](bool is_attached) {
      if (!is_attached && !log_) log_.emplace(loop_, registry_.log_path(report_.name));
      record_.terminal = is_attached ? Presence::attached : Presence::detached;
      registration_->write(record_);
      is_attached ? forget_ending(registry_, report_.name) : note_ending(registry_, record_);
    };
  }

  std::string pass_server(const std::string& written) {
    Strings warnings;
    std::string instead = grants_.pass_server(written, warnings);
    for (const auto& text : warnings) warn(text);
    return instead;
  }

  // The channel alone would not do: a child that the owner forked may hold it open.
  void watch_owner() {
    ucred owner{};
    socklen_t size = sizeof owner;
    sys::must("identify the owner", ::getsockopt, request_.parent.fd(), SOL_SOCKET, SO_PEERCRED, &owner, &size);
    owner_ = sys::open_pidfd(owner.pid);
    if (!owner_) sys::fail("watch the owning process");
    owner_watch_ = loop_.on(owner_.get(), [this] { init_ended_ = true; });
  }

  void serve_owner() {
    if (!request_.outlives_parent) watch_owner();
    foreground_.on_idle_signal = [this](int number) {
      if (number == SIGTERM || number == SIGINT || number == SIGHUP) stop(plan::timeout_grace);
    };
    control_.adopt_owner(std::move(request_.parent), greeting_for(plan_, report_.name, sandbox_.init_pid()));
  }

  void stop(Milliseconds grace) {
    sandbox_.channel.try_send(ipc::Stop{static_cast<uint32_t>(grace.count())});
    kill_init_after(grace, false);
  }

  // Init ends the sandbox itself; this is for an init that the command has managed to stall.
  void kill_init_after(Milliseconds delay, bool is_timeout) {
    if (plan_.containers) delay += sandbox::container_grace;
    backstops_.push_back(loop_.after(delay + plan::killer_deadline + Milliseconds(1000), [this, is_timeout] {
      if (sandbox_.channel.has_input()) return;
      report_.timed_out = is_timeout;
      sandbox_.kill();
    }));
  }

  void end_sandbox() {
    sandbox_.kill();
    plan::Report servers = servers_.stop();  // While the project's files are still covered and watched.
    if (clipboard_) std::ranges::move(std::exchange(clipboard_, {})->notes, std::back_inserter(report_.warnings));
    protections_.stop();
    report_.teardown = sandbox_.tear_down();

    report_.timed_out |= sandbox_.ended && sandbox_.ended->timed_out;
    if (log_) log_->drain();
    if (editor_) editor_->finish();
    if (foreground_.was_started()) take_status(foreground_.finish());
    report_.teardown.verified &= gateway_.stop(report_);
    add_servers_report(std::move(servers), report_);
    if (failed_) {
      report_.exit_code = plan::status_refused;
    } else if (report_.timed_out) {
      report_.exit_code = plan::status_timed_out;
      report_.limit = plan::Limit::timeout;
    } else if (cgroup_ && (report_.exit_code != 0 || request_.mode == Mode::embedded)) {
      report_.limit = cgroup_->limit_reached();
    }
    cgroup_.reset();
  }

  void take_status(const ipc::Session& session) {
    std::ranges::copy(foreground_.notes, std::back_inserter(report_.warnings));
    const int status = session.wait_status.value_or(0);
    report_.exit_code = sys::shell_status(status);
    if (WIFSIGNALED(status)) report_.signal = WTERMSIG(status);
    if (session.start_error.empty()) return;
    const std::string message =
        session.start_error + (report_.exit_code == plan::status_not_found ? request_.explain_missing() : "");
    request_.parent.send(ipc::NotStarted{.status = report_.exit_code, .message = message});
    say(message);
    never_started_ = true;
  }

  // First, so that the checks can read and move all that the command made.
  void take_back_files() {
    try {
      if (!root_hold_.give_back(plan_, sandbox_.copies)) throw sys::Error("some are nested too deeply, or locked");
    } catch (const sys::Error& error) {
      report_.warnings.push_back(sys::format(
          "files that root gave to other users may not be yours again ({}); run `podman unshare chown -R 0:0` on them",
          error.what()));
    }
  }

  void conclude() {
    take_back_files();
    placeholders_.release();
    protections_.review();
    registration_->leaves_record = false;
    std::ranges::move(kept_.copy_out(), std::back_inserter(report_.warnings));
    const std::string lost = lost_work_->review(grants_.plan(), report_, history_.place_for_leftovers());
    lost_work_.reset();
    protections_.finish();  // The mount watch holds the view last, so the kernel has been taking it down meanwhile.
    say_warnings();
    if (!lost.empty()) advise(lost);
    review_state();
    for (const auto& line : summarize(report_, request_.quiet)) say(line);
    for (const auto& line : request_.on_end ? request_.on_end(report_) : Strings{}) say(line);
    for (const auto& line : history_.finish()) advise(line);
    if (learning_) advise(learning_->finish(grants_.plan(), report_, request_.command, request_.caller));
    store_lock_.reset();
    if (report_.exit_code != 0 && !report_.signal && !never_started_) {
      for (const auto& hint : plan_.hints) advise(hint);
      for (const auto& line : request_.said.repeats) advise(line);
    }
    try {
      if (report_file_) sys::write_all(report_file_.get(), plan::to_json(report_));
    } catch (const sys::Error& error) {
      say(sys::format("the report is incomplete: {}", error.what()));
    }
    if (log_ && record_.terminal != Presence::attached && !was_stopped_ && !never_started_) {
      note_ending(registry_, record_, report_.exit_code);
    } else if (log_) {
      forget_ending(registry_, report_.name);
    }
    registration_.reset();
    control_.announce(report_);
  }

  void review_state() {
    const bool is_users = request_.mode != Mode::embedded;
    for (const auto& line : review_changed_settings(plan_, report_.name, kept_.find_changed(), is_users)) advise(line);
    if (is_users && !request_.quiet && plan_.drafted_state.empty() && settings::has_first_own_conversation(plan_)) {
      say(sys::format("conversations stay in the sandbox; to resume one on the host, first: hutch export {}",
                      sys::shell_word(sys::base_name(request_.command.at(0)))));
    }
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

  // For what is not about safety.
  void advise(const std::string& text) {
    if (!request_.quiet) say(text);
  }

  void say(const std::string& text) {
    if (log_) log_->append(sys::format("hutch: {}\n", sys::printable(text)));
    if (foreground_.say(text) || log_) return;
    sys::tell(text);
    // While the command has the terminal, a line feed stays in its column.
    if (termios modes{}; ::tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_oflag & OPOST) == 0)
      sys::attempt(::write, STDERR_FILENO, "\r", 1);
  }

  Record record_;
  RunRequest& request_;
  sys::EventLoop loop_;
  plan::Report report_;
  GatewayHost gateway_;
  const plan::Plan& plan_;
  Registry registry_;
  std::optional<Registration> registration_;

  sys::Fd store_lock_;
  images::RootHold root_hold_;
  Strings notices_;
  settings::KeptState kept_;
  RunHistory history_;
  sys::Fd report_file_;
  sys::Fd net_log_;
  std::unique_ptr<Learning> learning_;
  std::unique_ptr<Cgroup> cgroup_;
  mounts::Placeholders placeholders_;
  Sandbox sandbox_;
  mounts::Protections protections_;
  ControlServer control_;
  McpServers servers_;
  LiveGrants grants_;
  Foreground foreground_;
  Activity activity_;
  std::set<std::string> offered_;
  std::optional<OutputLog> log_;
  std::optional<AcpLink> editor_;
  std::optional<Clipboard> clipboard_;
  std::optional<mounts::LostWork> lost_work_;
  sys::Fd owner_;
  sys::Watch owner_watch_;
  sys::Watch init_watch_;

  std::vector<sys::Watch> backstops_;
  size_t warnings_said_ = 0;
  bool is_ready_ = false;
  bool init_ended_ = false;
  bool was_stopped_ = false;
  bool failed_ = false;
  bool never_started_ = false;
};

}  // namespace

plan::Report run(const plan::Plan& plan, RunRequest& request) { return Run(plan, request).execute(); }

}  // namespace hutch::supervisor
