#include "supervisor/launch/registries.h"

#include <algorithm>
#include <list>

#include "ipc/wire.h"
#include "planner/files/layout.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/packages/package_tools.h"
#include "settings/values.h"
#include "supervisor/launch/probe.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

using planner::PackageTool;
using Registries = config::Policy::Registries;

// Finds out about one toolchain. The settings hold secrets, so only a child process reads them.
class RegistryInquiry {
 public:
  RegistryInquiry(const PackageTool& tool, const planner::Site& site)
      : tool_(tool),
        site_(site),
        files_(planner::find_settings_files(tool, site, remarks_)),
        memo_(site.state_directory / "registries" / tool.profile) {
    for (const auto& question : tool.questions)
      programs_.push_back(planner::find_untouched_program(site, question.program).value_or(""));
    take(sys::try_read_file(memo_).value_or(""));
  }

  void begin() {
    const auto is_empty = [](const auto& path) { return path.empty(); };
    if (answer_ || (std::ranges::all_of(programs_, is_empty) && !has_settings())) return;
    result_ = sys::memory_file();
    child_ = sys::fork_child([this] {
      sys::write_all(result_.get(), inquire());
      return 0;
    });
  }

  Registries finish() {
    if (child_ && child_.wait() == 0) take(sys::read_from_start(result_));
    if (result_ && !answer_)
      remarks_.push_back(sys::format("hutch could not find the registries for {}; use --allow HOST", tool_.profile));
    Registries found = std::move(answer_).value_or(Registries{});
    found.profile = tool_.profile;
    found.remarks.insert(found.remarks.end(), remarks_.begin(), remarks_.end());
    for (auto& registry : found.list) registry.settings = files_;
    return found;
  }

 private:
  [[nodiscard]] std::vector<std::pair<std::string, std::string_view>> variables(Strings patterns) const {
    patterns.insert(patterns.end(), tool_.variables.begin(), tool_.variables.end());
    std::vector<std::pair<std::string, std::string_view>> found;
    for (const auto& pattern : patterns)
      std::ranges::move(site_.caller.environment.matching(pattern), std::back_inserter(found));
    return found;
  }

  [[nodiscard]] bool has_settings() const {
    for (size_t i = 0; i < files_.size(); ++i) {
      if (!files_[i].empty() && !tool_.files[i].is_for_logins) return true;
    }
    return !variables({}).empty();
  }

  // Of all that the answer depends on, but for the values of secrets.
  [[nodiscard]] uint64_t fingerprint(const Strings& referred_to) const {
    std::string text;
    Strings paths(files_.begin(), files_.end());
    paths.insert(paths.end(), programs_.begin(), programs_.end());
    paths.push_back(site_.facts.executable);
    for (const auto& spelled : paths) {
      const sys::Path path = spelled.empty() ? sys::Path() : site_.files.resolve(spelled).path;
      text += path.empty() ? "\n" : sys::format("{} {}\n", path, site_.files.inspect(path).changed);
    }
    for (const auto& [name, value] : variables(referred_to))
      text += sys::format("{}={}\n", name, settings::harmless_option(name, std::string(value)));
    return std::hash<std::string>()(text);
  }

  void take(const std::string& bytes) try {
    ipc::WireReader reader(bytes);
    uint64_t made_for = 0;
    Registries found;
    reader(made_for, found);
    if (made_for == fingerprint(found.variables)) answer_ = std::move(found);
  } catch (const sys::Error&) {
    answer_.reset();
  }

  // The toolchain's add-on, with the real settings in place of the imports.
  [[nodiscard]] plan::Plan plan_sandbox(const Strings& referred_to) const {
    using config::Key;
    using config::Setting;
    config::Policy policy = config::make_policy(
        {Setting::flag(Key::project_mode, "none"), Setting::flag(Key::profile, std::string(tool_.profile))},
        site_.caller);
    policy.files.imports = policy.files.state = policy.files.mask = policy.files.rw = {};
    policy.network = {};
    policy.packages = {};
    plan::Plan plan = planner::make_plan(policy, site_.facts);
    auto& steps = plan.view.steps;
    // That plan knows nothing of this run's project.
    std::erase_if(steps, [&](const plan::MountStep& step) {
      return step.kind == plan::MountStep::Kind::bind && site_.is_writable_now(step.source);
    });
    const planner::Layout layout(steps);
    for (size_t i = 0; i < files_.size(); ++i) {
      const sys::Path& file = files_[i];
      if (file.empty() || tool_.files[i].is_for_logins) continue;
      // The tool may know it by a link's name.
      const std::string_view place = tool_.files[i].place;
      const sys::Path target = place.starts_with("~/") ? plan.home / place.substr(2) : file;
      if (!layout.shows_host(target) && std::ranges::count(steps, target, &plan::MountStep::target) == 0)
        planner::insert_step(steps, {.target = target, .source = file, .read_only = true});
    }
    auto& environment = plan.process.environment;
    std::vector<plan::Variable> own{{"PATH", sys::join(site_.trusted_search_path(), ":")}};
    for (const auto& [name, value] : variables(referred_to)) own.push_back({name, std::string(value)});
    if (const auto folder = site_.caller.environment.path("XDG_CONFIG_HOME"))
      own.push_back({"XDG_CONFIG_HOME", *folder});
    std::erase_if(environment,
                  [&](const auto& old) { return std::ranges::count(own, old.name, &plan::Variable::name) > 0; });
    environment.insert(environment.begin(), own.begin(), own.end());
    plan.process.directory = sys::Path("/tmp");
    return plan;
  }

  // False if a tool could not be heard to the end, so that a later launch asks again.
  bool ask_tools(planner::RegistrySettings& found) const try {
    std::optional<ProbeSandbox> sandbox;
    for (size_t i = 0; i < programs_.size(); ++i) {
      const PackageTool::Question& question = tool_.questions[i];
      if (programs_[i].empty() || (question.tells_default && found.replaces_default)) continue;
      if (!sandbox) sandbox.emplace(plan_sandbox(found.variables));
      const std::string script = sys::format("exec 2>&1; {} \"$0\" {}", question.variables, question.arguments);
      const ipc::Captured said = sandbox->run({"/bin/sh", "-c", script, programs_[i]}, std::chrono::seconds(60));
      if (said.timed_out) throw sys::Error(sys::format("{} gave no answer within 60 s", question.program));
      // A failure may print any URL, such as that of a page of help.
      if (said.succeeded() || !question.mark.empty()) planner::take_answer(question, said.output, found);
    }
    return true;
  } catch (const sys::Error& error) {
    found.remarks.push_back(sys::format("some registries for {} may be missing: {}", tool_.profile, error.what()));
    return false;
  }

  [[nodiscard]] std::string inquire() const {
    planner::RegistrySettings found =
        planner::read_registry_settings(tool_, files_, site_.facts.read_exactly, site_.caller);
    const bool has_own = !found.registries.empty();
    const bool is_whole = ask_tools(found);
    found.finish();
    const Registries answer{.list = found.registries,
                            .variables = found.variables,
                            .authority_files = found.authority_files,
                            .maven_settings = found.maven_settings,
                            .remarks = found.remarks,
                            .has_settings = has_own};
    ipc::WireWriter writer;
    writer(fingerprint(answer.variables), answer);
    std::string bytes = writer.take();
    try {
      sys::make_directories(memo_.parent());
      if (is_whole) sys::replace_file(memo_, bytes, false);
    } catch (const sys::Error&) {
      return bytes;  // The next launch asks again.
    }
    return bytes;
  }

  const PackageTool& tool_;
  const planner::Site& site_;
  Strings remarks_;
  sys::Paths files_;
  sys::Path memo_;
  Strings programs_;  // One for each question, empty if it is not installed.
  std::optional<Registries> answer_;
  sys::Fd result_;
  sys::Child child_;
};

std::vector<Registries> inquire_into(const config::Policy& policy, const planner::Facts& facts,
                                     const std::function<bool(const PackageTool&)>& may_ask) {
  const planner::Site site = planner::make_site(policy, facts, planner::find_project(policy, facts).top.path);
  std::list<RegistryInquiry> inquiries;
  for (const auto& tool : planner::package_tools()) {
    RegistryInquiry& inquiry = inquiries.emplace_back(tool, site);
    if (may_ask(tool)) inquiry.begin();
  }
  std::vector<Registries> found;
  for (auto& inquiry : inquiries) found.push_back(inquiry.finish());
  return found;
}

bool may_lend_registries(const config::Policy& policy) {
  return !policy.network.host && policy.forbidder_of(config::Feature::network) == nullptr;
}

}  // namespace

std::vector<Registries> ask_for_registries(const config::Policy& policy, const planner::Facts& facts) {
  if (!may_lend_registries(policy)) return {};
  return inquire_into(policy, facts, [](const PackageTool&) { return true; });
}

void provide_registries(config::Policy& policy, const planner::Facts& facts) {
  if (policy.packages.asker()) policy.packages.found = ask_for_registries(policy, facts);
}

void foresee_registries(config::Policy& policy, const planner::Facts& facts, const Strings& command) try {
  if (policy.packages.asker() || !may_lend_registries(policy)) return;
  Strings words;
  for (const auto& word : sys::split(sys::replace_all(sys::join(command, " "), "\n", " "), ' '))
    words.emplace_back(sys::base_name(word));
  policy.packages.found = inquire_into(policy, facts, [&](const PackageTool& tool) {
    return planner::has_add_on(policy, tool.profile) ||
           std::ranges::any_of(tool.commands, [&](std::string_view name) { return sys::contains(words, name); });
  });
} catch (const sys::Error&) {
  policy.packages.found.clear();  // Then a rule for the host is the fix.
}

}  // namespace hutch::supervisor
