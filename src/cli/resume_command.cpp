#include <algorithm>

#include "cli/commands.h"
#include "cli/resume_recorder.h"
#include "git/identity.h"
#include "ipc/engine.h"
#include "ipc/readers.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "planner/files/project.h"
#include "settings/guarded_io.h"
#include "supervisor/registry/registry.h"
#include "sys/error.h"

namespace hutch::cli {
namespace {

// Two options of the same subject compete. One that only adds to a list has none.
std::string subject_of_option(const config::Setting& option) {
  using enum config::Key;
  if (option.key == env_pass) return "env " + option.value.substr(0, option.value.find('='));
  const config::Key key = option.key == draft     ? project_mode
                          : option.key == no_undo ? undo
                          : option.key == no_ask  ? ask
                                                  : option.key;
  const config::Option& row = config::option_for(key);
  return row.type == config::Option::Type::list ? sys::format("{} {}", row.flag, option.value) : std::string(row.flag);
}

Strings words_of_options(const std::vector<config::Setting>& options, const Strings& withheld) {
  Strings words;
  for (const auto& option : options) {
    const config::Option& row = config::option_for(option.key);
    words.push_back(sys::format("--{}", row.flag));
    const std::string variable = option.value.substr(0, option.value.find('='));
    const bool is_withheld = option.key == config::Key::env_pass && sys::contains(withheld, variable);
    if (row.type != config::Option::Type::boolean) words.push_back(is_withheld ? variable : option.value);
  }
  return words;
}

class Resumer {
 public:
  explicit Resumer(const Arguments& arguments)
      : arguments_(arguments),
        further_(arguments.operands.end() - static_cast<ptrdiff_t>(arguments.after_dashes), arguments.operands.end()),
        state_(files_.resolve(caller_.state_directory).path),
        registry_(caller_.runtime_directory, false),
        next_{.own = arguments.own} {
    const size_t names = arguments.operands.size() - further_.size();
    if (names > 1) throw sys::Error("resume takes one name; the agent's own arguments go after --");
    launch_ = names == 0 ? find_latest() : find_named(arguments.operands[0]);
  }

  int start() {
    launch_.settle(state_);
    take_options();
    check_project();
    check_profiles();
    check_variables();
    launch_.is_session() ? take_session() : take_command();
    if (!launch_.granted.empty()) note_grants();
    note_revocations();
    if (launch_.lies_in_draft()) note_if_applied();
    const bool is_here = launch_.directory == caller_.directory;
    if (!arguments_.has("quiet")) {
      sys::tell(sys::format("resuming {}{}: {}", name(), is_here ? "" : " in " + caller_.shown(launch_.directory),
                            command_line()));
    }
    for (const auto& note : notes_) sys::tell(note);
    sys::must("enter " + launch_.directory.text(), ::chdir, launch_.directory.c_str());
    return start_again(next_, launch_);
  }

 private:
  [[nodiscard]] std::string name() const { return sys::shell_word(launch_.name); }

  [[nodiscard]] const config::Setting* given(const std::string& subject) const {
    const auto found = std::ranges::find(arguments_.settings, subject, subject_of_option);
    return found == arguments_.settings.end() ? nullptr : &*found;
  }

  // Those of the nearest project that has any.
  [[nodiscard]] std::vector<Launch> launches_here() const {
    const config::Setting* chosen = given("project");
    sys::Path project = files_.resolve(sys::join_path(caller_.directory, chosen != nullptr ? chosen->value : ".")).path;
    for (; !project.is_root(); project = project.parent()) {
      if (auto found = launches_in(state_, project); !found.empty()) return found;
      if (sys::try_lstat(project / ".git")) break;
    }
    return {};
  }

  [[nodiscard]] Launch find_latest() const {
    const std::vector<Launch> all = launches_here();
    if (all.empty()) {
      throw sys::Error(
          "no run of this project can be resumed; hutch keeps those of `hutch AGENT`, and of `hutch run` with --name, "
          "--draft or --undo");
    }
    const auto ended = std::ranges::find_if(all, [&](const Launch& one) { return !registry_.is_live(one.name); });
    if (ended == all.begin()) return all[0];
    throw sys::Error(sys::format(
        "the latest run here, {0}, is live; to see it: hutch attach {0}{1}", sys::shell_word(all[0].name),
        ended == all.end() ? "" : "; for the last that ended: hutch resume " + sys::shell_word(ended->name)));
  }

  [[nodiscard]] Launch find_named(const std::string& name) const {
    plan::check_name(name);
    const std::string word = sys::shell_word(name);
    if (registry_.is_live(name)) throw sys::Error(sys::format("{0} is live; to see it: hutch attach {0}", word));
    if (const sys::Path file = launch_of_draft(state_, name); sys::try_lstat(file)) return Launch::read(file, name);
    const std::vector<Launch> here = launches_here();
    if (const auto found = std::ranges::find(here, name, &Launch::name); found != here.end()) return *found;
    sys::Paths files;
    Strings projects;
    for (const auto& project : plan::encoded_names_in(state_ / "v1/projects")) {
      const sys::Path with_checkpoints = launch_of_run(state_, sys::Path(project), name);
      const sys::Path bare = bare_launches(state_, sys::Path(project)) / name / "launch";
      if (!sys::try_lstat(with_checkpoints) && !sys::try_lstat(bare)) continue;
      files.push_back(sys::try_lstat(with_checkpoints) ? with_checkpoints : bare);
      projects.push_back(project);
    }
    if (files.size() == 1) return Launch::read(files[0], name);
    if (!files.empty()) {
      throw sys::Error(
          sys::format("a run is named {} in each of {}; go to the one you mean", word, sys::listed(projects)));
    }
    if (const auto draft = find_draft(name); draft && !draft->is_held) {
      throw sys::Error(sys::format(
          "hutch has no record of how the draft {0} was started; to work in it: hutch --draft --name {0} AGENT", word));
    }
    throw sys::Error(sys::format(
        "no run or draft named {} can be resumed; it may have been discarded. `hutch checkpoints` lists this project's",
        word));
  }

  static std::optional<ipc::DraftList::Row> find_draft(const std::string& name) {
    const auto rows = ipc::Engine().ask<ipc::DraftList>(ipc::ListDrafts{}).rows;
    const auto found = std::ranges::find(rows, name, &ipc::DraftList::Row::name);
    return found == rows.end() ? std::nullopt : std::optional(*found);
  }

  void add(config::Key key, const std::string& value) { next_.settings.push_back(config::Setting::flag(key, value)); }

  void take_options() {
    using enum config::Key;
    const config::Setting* mode = given("project-mode");
    const bool wants_draft = mode != nullptr && (mode->key == draft || mode->value == "draft");
    const config::Setting* new_name = given("name");
    const bool is_draft = launch_.lies_in_draft();
    if (is_draft && mode != nullptr && !wants_draft) {
      throw sys::Error(
          sys::format("{0} is a draft, and its conversation speaks of files that only the draft has; leave out "
                      "--project-mode. Once you have applied it, it goes on from the project as it is",
                      this->name()));
    }
    if (is_draft && new_name != nullptr && new_name->value != launch_.name) {
      throw sys::Error(sys::format("a draft goes on under its own name; for a copy, first: hutch fork {} {}",
                                   this->name(), sys::shell_word(new_name->value)));
    }
    for (const auto& option : launch_.options) {
      const std::string subject = subject_of_option(option);
      if (given(subject) == nullptr && !(is_draft && subject == "project-mode")) next_.settings.push_back(option);
    }
    if (is_draft && !wants_draft) add(draft, "true");
    // A new draft would hide the checkpoints of a run of its name.
    if (new_name == nullptr && (is_draft || !wants_draft)) add(config::Key::name, launch_.name);
    for (const auto& option : arguments_.settings) {
      if (option.key != project) next_.settings.push_back(anchored(option, caller_));
    }
    if (!launch_.loads_saved) next_.own["no-saved"] = {"true"};
  }

  // A command can have removed the folder in which it started, or made it lead to another project.
  void check_project() {
    const auto facts = planner::Facts::of_host(files_, caller_);
    const auto leads_to_project = [&](const sys::Path& start) {
      config::Policy policy;
      policy.files.project = start.text();
      policy.files.repo = start != launch_.project;
      const auto found = files_.resolve(start);
      return found.is_directory() && found.path == start &&
             planner::find_project(policy, facts).top.path == launch_.project;
    };
    if (!leads_to_project(launch_.project)) {
      throw sys::Error(sys::format("{} belongs to {}, which is gone; if you moved that, move it back", name(),
                                   caller_.shown(launch_.project)));
    }
    if (!leads_to_project(launch_.directory)) {
      notes_.push_back(
          sys::format("it began in {}, which is no longer a folder of the project, so it starts at the top",
                      caller_.shown(launch_.directory)));
      launch_.directory = launch_.project;
    }
    const auto parse = [](const std::string& /*file*/, const std::string& text) {
      return git::items_of(ipc::Readers::confined().ask(ipc::ParseGitConfig{text}).settings);
    };
    if (git::compare_identity(launch_.identity, launch_.project, parse) == git::Likeness::another) {
      throw sys::Error(sys::format("{} belongs to another project that was at {}; put that back, or start a new run",
                                   name(), caller_.shown(launch_.project)));
    }
  }

  void check_profiles() const {
    for (const auto& entry : launch_.profile_versions) {
      const sys::Path file(entry.substr(entry.find(' ') + 1));
      const auto is_named_again = [&](const config::Setting& option) {
        return option.key == config::Key::profile && caller_.directory / option.value == file;
      };
      if (entry.starts_with(version_of_profile(file) + " ") || std::ranges::any_of(arguments_.settings, is_named_again))
        continue;
      throw sys::Error(sys::format(
          "the profile {} has changed since {} ran, and a sandboxed command could have done that; if you have "
          "checked it, add: -p {}",
          caller_.shown(file), name(), sys::shell_word(file)));
    }
  }

  void check_variables() const {
    Strings missing;
    for (const auto& variable : launch_.withheld_variables) {
      if (given("env " + variable) == nullptr)
        missing.push_back(sys::format("--env {}=VALUE", sys::shell_word(variable)));
    }
    if (missing.empty()) return;
    throw sys::Error(sys::format("{} had a variable whose value could be a secret, so hutch did not keep it; add: {}",
                                 name(), sys::join(missing, " ")));
  }

  void take_command() {
    if (launch_.is_command_withheld && further_.empty()) {
      throw sys::Error(
          sys::format("the command of {0} seemed to hold a secret, so hutch did not keep it; give it again: hutch "
                      "resume {0} -- {1}",
                      name(), launch_.short_form.empty() ? "COMMAND" : "ARGS"));
    }
    next_.operands = further_.empty() ? launch_.command : further_;
  }

  void take_session() {
    const auto spec = config::session_of(
        launch_.short_form.empty() ? sys::base_name(launch_.command.at(0)) : launch_.short_form, caller_);
    if (!spec)
      throw sys::Error(sys::format("the profile {} no longer has a [session] table; put that back", launch_.agent));
    const config::AgentWords further(*spec, further_);
    const auto is_given = [&](const std::string& flag) {
      return std::ranges::count(further.flags, flag, &config::AgentWords::Flag::name) > 0;
    };
    // It may have restricted the agent.
    if (const auto flag = std::ranges::find_if_not(launch_.withheld_flags, is_given);
        flag != launch_.withheld_flags.end()) {
      throw sys::Error(
          sys::format("the {1} of {0} seemed to hold a secret, so hutch did not keep it; give it again: hutch resume "
                      "{0} -- {1} VALUE",
                      name(), flag->substr(flag->rfind(' ') + 1)));
    }
    Strings& words = next_.operands = launch_.command;
    for (const auto& flag : config::AgentWords(*spec, launch_.flags).flags) {
      if (flag.adds_up || !is_given(flag.name)) words.insert(words.end(), flag.words.begin(), flag.words.end());
    }
    std::erase_if(launch_.unknown_flags, [&](const std::string& flag) { return sys::contains(further_, flag); });
    if (!launch_.unknown_flags.empty()) {
      notes_.push_back(
          sys::format("resume leaves out {}'s {}, since hutch can't tell whether the next word was its value or a "
                      "prompt; give it again after --",
                      launch_.agent, sys::listed(launch_.unknown_flags)));
    }
    for (const auto& word : further.continues ? Strings{} : way_to_conversation(*spec))
      words.push_back(sys::replace_all(word, "{id}", launch_.conversation.id));
    // The user has chosen a conversation, so its origin is as unknown as at any launch.
    if (further.continues) launch_.conversation = {};
    words.insert(words.end(), further_.begin(), further_.end());
  }

  [[nodiscard]] bool has_lost_conversation() const {
    const std::string& file = launch_.conversation.file;
    return !file.empty() && !settings::inspect_exactly(launch_.agents_folder() / file) &&
           (launch_.shared_folder.empty() || !settings::inspect_exactly(launch_.shared_folder / file));
  }

  Strings way_to_conversation(const config::SessionSpec& spec) {
    const bool has_terminal = arguments_.has("detach") || (::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0);
    if (launch_.knowledge == Launch::Knowledge::unknown) {
      if (!has_terminal || spec.choose.empty()) {
        throw sys::Error(
            sys::format("hutch can't tell which conversation was that of {0}; name it: hutch resume {0} -- {1}", name(),
                        sys::replace_all(
                            sys::join(has_terminal || spec.resume_piped.empty() ? spec.resume : spec.resume_piped, " "),
                            "{id}", "ID")));
      }
      notes_.push_back(
          sys::format("hutch can't tell which conversation was that of {}, so {} will ask", name(), launch_.agent));
      return spec.choose;
    }
    if (launch_.conversation.id.empty() || has_lost_conversation()) {
      notes_.push_back(
          sys::format("{} {}, so a new one begins", name(),
                      launch_.conversation.id.empty() ? "had no conversation" : "no longer has its conversation"));
      launch_.conversation = {};
      return {};
    }
    return has_terminal || spec.resume_piped.empty() ? spec.resume : spec.resume_piped;
  }

  void note_grants() {
    Strings texts;
    for (const auto& grant : launch_.granted) {
      const bool is_back =
          grant.server.empty() &&
          given(subject_of_option(config::Setting::flag(config::key_of(grant), grant.value))) != nullptr;
      if (!is_back) texts.push_back(plan::text_of(plan::Grants{grant}));
    }
    if (texts.empty()) return;
    notes_.push_back(sys::format("what you granted during {} has ended with it, unless you saved it: {}", name(),
                                 sys::join(texts, ", ")));
  }

  // What the user took back stays out, until it is given again.
  void note_revocations() {
    const auto same_as = [this](const plan::Grant& grant) {
      return [this, grant](const config::Setting& option) {
        const auto other = config::grant_of(option);
        return grant.server.empty() && other && config::spelled_out(*other, launch_.project, caller_) == grant;
      };
    };
    std::erase_if(launch_.revoked,
                  [&](const plan::Grant& grant) { return std::ranges::any_of(arguments_.settings, same_as(grant)); });
    for (const auto& grant : launch_.revoked) {
      std::erase_if(next_.settings, same_as(grant));
      const std::string text = plan::text_of(plan::Grants{grant});
      notes_.push_back(
          grant.server.empty()
              ? sys::format("you revoked {0} during {1}, so it stays out unless you give it again", text, name())
              : sys::format("you revoked {0} only for that run; to do so for good: hutch revoke --save {0}", text));
    }
  }

  void note_if_applied() {
    if (const auto draft = find_draft(launch_.name); draft && draft->is_applied) {
      notes_.push_back(
          sys::format("the draft {} has been applied, so it starts from the project as it is now", name()));
    }
  }

  [[nodiscard]] std::string command_line() const {
    Strings words = words_of_options(next_.settings, launch_.withheld_variables);
    words.insert(words.begin(), "hutch");
    if (next_.has("no-saved")) words.emplace_back("--no-saved");
    if (launch_.short_form.empty()) words.insert(words.begin() + 1, "run");
    if (!launch_.short_form.empty() || !next_.operands.empty())
      words.push_back(launch_.short_form.empty() ? "--" : launch_.short_form);
    // The further words are on the user's screen already, and may hold the secrets.
    if (launch_.is_session() || further_.empty())
      words.insert(words.end(), next_.operands.begin(), next_.operands.end() - static_cast<ptrdiff_t>(further_.size()));
    return sys::shell_words(words) + (further_.empty() ? "" : " ...");
  }

  const Arguments& arguments_;
  const Strings further_;
  const config::Caller caller_ = config::Caller::current();
  const sys::HostFiles files_;
  const sys::Path state_;
  const supervisor::Registry registry_;
  Launch launch_;
  Arguments next_;
  Strings notes_;
};

}  // namespace

int resume_command(const Arguments& arguments) { return Resumer(arguments).start(); }

}  // namespace hutch::cli
