#pragma once

#include "cli/arguments.h"
#include "cli/resume_launch.h"
#include "config/session.h"
#include "supervisor/run.h"

namespace hutch::cli {

// Keeps a launch for `hutch resume`, and says when a conversation crosses between a draft and the project.
// For a run that is no agent's and has no name, draft or checkpoints, it does nothing.
class LaunchRecorder {
 public:
  // `short_form` is the profile, if the launch has that form, and `earlier` what it resumes. Throws if the agent is
  // told to go into the background.
  LaunchRecorder(const Arguments& arguments, const std::string& short_form, const Launch* earlier,
                 config::Policy& policy, const config::Caller& caller);

  // Once the launch is sure to be tried. This must outlive the run.
  void follow(const plan::Plan& plan, supervisor::RunRequest& request);

 private:
  void describe_options(const plan::Plan& plan, const config::Policy& policy);
  void describe_command();
  void find_agents_folder(const plan::Plan& plan);
  [[nodiscard]] bool holds_secret(const Strings& words) const;

  void tell_of_crossing();
  void tell_of_later_draft() const;
  [[nodiscard]] bool is_from_project(const settings::Conversation& conversation) const;
  [[nodiscard]] sys::Path mark_of_latest_draft() const;

  void choose_file(const plan::Plan& plan);
  void save(const plan::Plan& plan, const plan::Report& report);
  Strings finish(const plan::Plan& plan, const plan::Report& report);

  const Arguments& arguments_;
  const config::Caller& caller_;
  const Launch* earlier_;
  std::optional<config::SessionSpec> spec_;
  std::optional<config::AgentWords> words_;
  size_t program_words_ = 0;
  bool is_worth_resuming_ = true;
  Launch launch_;
  sys::Path state_;
  Strings secrets_;
  std::vector<settings::Conversation> drafts_own_;  // At the start.
  bool has_told_ = false;
  std::string failure_;
};

// True for a word with which a program only prints its version or its help.
bool only_asks(const std::string& word);

// `setting`, with any path in it that is relative to the caller's directory made absolute.
config::Setting anchored(config::Setting setting, const config::Caller& caller);

// Changes whenever the file does.
std::string version_of_profile(const sys::Path& file);

// Starts `earlier` again. The arguments are whole, and those of the short form if it had that.
int start_again(const Arguments& arguments, const Launch& earlier);

}  // namespace hutch::cli
