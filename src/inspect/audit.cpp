#include "inspect/audit.h"

#include <algorithm>
#include <list>

#include "inspect/search.h"
#include "ipc/wire.h"
#include "planner/make_plan.h"
#include "settings/kept_state.h"
#include "supervisor/launch/probe.h"
#include "sys/path.h"
#include "sys/temporary.h"
#include "sys/unix_socket.h"

namespace hutch::inspect {
namespace {

using plan::MountStep;

constexpr const char* worker_path = "/dev/.hutch";

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// A socket of our own in a directory that each sandbox inherits. An audit that misses it is blind.
struct Canary {
  Canary() {
    for (const char* name : {"/inherited/below", "/empty"}) sys::make_directories(directory.path() + name);
    listener =
        sys::listen_unix(sys::open_file(sys::parent_path(socket), O_PATH).get(), sys::base_name(socket), SOCK_STREAM);
  }

  sys::TemporaryDirectory directory{"/tmp/hutch-audit"};
  std::string socket = directory.path() + "/inherited/below/control.sock";
  sys::Fd listener;
};

plan::Plan with_audit_tools(plan::Plan plan, const Canary& canary) {
  for (auto& step : plan.view.steps) {
    if (step.kind != MountStep::Kind::overlay) continue;
    // The same files, without starting a draft.
    step.layers = {sys::try_lstat(step.source) ? step.source : sys::Path(canary.directory.path()) / "empty",
                   step.target};
    step.unsynced = false;
    step.source = {};
  }

  const sys::Path inherited = sys::Path(canary.directory.path()) / "inherited";
  plan.view.steps.push_back({.target = inherited, .source = inherited, .read_only = true});
  plan.view.steps.push_back(
      {.target = sys::Path(worker_path), .source = sys::Path(sys::own_executable()), .read_only = true});
  return plan;
}

Strings profiles_to_audit(const std::vector<config::Setting>& flags, const config::Caller& caller) {
  Strings names;
  for (const auto& flag : flags) {
    if (flag.key == config::Key::profile) names.push_back(flag.value);
  }
  if (!names.empty()) return names;
  for (const auto& name : config::profile_names(caller)) {
    if (config::parse_profile(config::find_profile(name, caller)).is_base) names.push_back(name);
  }
  return names;
}

std::vector<config::Setting> flags_for(const std::string& profile, std::vector<config::Setting> flags,
                                       const config::Caller& caller) {
  std::erase_if(flags, [](const auto& flag) { return flag.key == config::Key::profile; });
  // No run can have the home directory as its project by default, so there is none to audit.
  const bool names_project = std::ranges::any_of(flags, [](const auto& flag) {
    return flag.key == config::Key::project || flag.key == config::Key::project_mode || flag.key == config::Key::rw;
  });
  if (!names_project && sys::is_within(caller.home, caller.directory))
    flags.push_back(config::Setting::flag(config::Key::project_mode, "none"));
  flags.push_back(config::Setting::flag(config::Key::profile, profile));
  return flags;
}

class Audited {
 public:
  Audited(plan::Plan plan, const Canary& canary, size_t index)
      : index(index),
        plan_(std::move(plan)),
        canary_(canary),
        kept_(plan_, notices_),
        sandbox_(with_audit_tools(plan_, canary)) {}

  [[nodiscard]] std::string ask(const std::string& question, std::string_view input = "") const {
    ipc::Captured answer = sandbox_.run({worker_path, "__audit", question}, Milliseconds(0), input);
    if (!answer.succeeded()) {
      throw sys::Error(
          sys::format("the audit failed inside the sandbox: {}{}", answer.start_error, sys::trim(answer.errors)));
    }
    return std::move(answer.output);
  }

  void search(const std::string& baseline, ProfileAudit& result) const {
    const auto start = Clock::now();
    const std::string answer = ask("search", baseline);
    Searched found;
    ipc::WireReader reader(answer);
    reader(found);
    for (const auto& path : found.blind)
      result.faults.push_back(sys::format("the baseline skipped {}, which this sandbox inherits", path));
    if (std::erase(found.inherited.sockets, canary_.socket) == 0)
      result.faults.emplace_back("the control socket was not found through the baseline");
    for (const Walked* part : {&found.inherited, &found.own}) {
      for (const auto& path : part->sockets) result.endpoints.push_back(judge(path, true));
      for (const auto& path : part->fifos) result.endpoints.push_back(judge(path, false));
      result.unlisted.insert(result.unlisted.end(), part->unlisted.begin(), part->unlisted.end());
      result.entries += part->entries;
    }
    std::ranges::sort(result.endpoints, {}, &Endpoint::path);
    result.milliseconds = milliseconds_since(start);
  }

  size_t index;

 private:
  [[nodiscard]] Endpoint judge(const std::string& path, bool is_socket) const {
    const bool granted = is_socket ? std::ranges::count(plan_.process.sockets, sys::Path(path)) > 0
                                   : std::ranges::any_of(plan_.view.steps, [&](const auto& step) {
                                       return step.target == sys::Path(path) && step.purpose == plan::Purpose::path;
                                     });
    return {.path = path,
            .is_socket = is_socket,
            .granted = granted,
            .blocked = is_socket && !granted && plan_.process.block_host_sockets};
  }

  plan::Plan plan_;
  const Canary& canary_;
  Strings notices_;
  settings::KeptState kept_;
  supervisor::ProbeSandbox sandbox_;
};

}  // namespace

bool ProfileAudit::ok() const { return faults.empty() && std::ranges::all_of(endpoints, &Endpoint::granted); }

bool Audit::ok() const { return std::ranges::all_of(profiles, &ProfileAudit::ok); }

Audit audit(const std::vector<config::Setting>& flags, const sys::Paths& saved, const config::Caller& caller,
            const std::function<void(const std::string&)>& show_progress) {
  const bool by_default = std::ranges::count(flags, config::Key::profile, &config::Setting::key) == 0;
  Audit result;
  std::map<size_t, plan::Plan> plans;
  for (const auto& name : profiles_to_audit(flags, caller)) {
    result.profiles.push_back({.profile = name});
    try {
      auto its_flags = flags_for(name, flags, caller);
      for (const auto& file : saved) its_flags.push_back(config::Setting::flag(config::Key::profile, file));
      plans.emplace(result.profiles.size() - 1, planner::make_plan(its_flags, caller));
    } catch (const sys::Error& error) {
      if (!by_default) throw;
      result.profiles.back().skipped = error.what();
    }
  }
  if (plans.empty()) throw sys::Error(result.profiles.at(0).skipped);

  const Canary canary;
  std::list<Audited> subjects;  // All cloned before the walk starts any thread.
  std::vector<MountTable> tables;
  for (auto& [index, plan] : plans) {
    try {
      tables.emplace_back(subjects.emplace_back(std::move(plan), canary, index).ask("table"));
    } catch (const sys::Error& error) {
      if (!by_default || error.fault() != sys::Fault::mount_overlay) throw;
      result.profiles[index].skipped = error.what();
    }
  }
  const auto start = Clock::now();
  const Baseline baseline =
      walk_baseline(tables, [&](uint64_t entries) { show_progress(sys::format("the host: {} entries", entries)); });
  result.baseline_entries = baseline.walked.entries;
  result.baseline_milliseconds = milliseconds_since(start);
  ipc::WireWriter writer;
  writer(baseline);
  const std::string encoded = writer.take();
  for (const auto& subject : subjects) {
    show_progress("inside " + result.profiles[subject.index].profile);
    subject.search(encoded, result.profiles[subject.index]);
  }
  return result;
}

std::string answer_inside(const std::string& question) {
  if (question == "table") return read_own_mountinfo();
  const std::string input = sys::read_all(STDIN_FILENO, SIZE_MAX, "the baseline");
  Baseline baseline;
  ipc::WireReader reader(input);
  reader(baseline);
  ipc::WireWriter writer;
  writer(search_inside(baseline, MountTable(read_own_mountinfo())));
  return writer.take();
}

}  // namespace hutch::inspect
