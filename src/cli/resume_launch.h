#pragma once

#include "config/profile.h"
#include "plan/grant.h"
#include "settings/run_conversation.h"

namespace hutch::cli {

// What a run was started with, less its secrets and its prompt. It lies in the state directory, with its run or draft.
struct Launch {
  enum class Knowledge : uint8_t {
    open,     // The run is live, or its hutch was killed.
    known,    // `conversation` is the run's, or it had none.
    unknown,  // It may have been another run's.
  };

  // Throws if the file is damaged, or a newer hutch wrote it.
  static Launch read(const sys::Path& file, std::string name);
  void write() const;

  [[nodiscard]] bool is_session() const { return !agent.empty(); }
  [[nodiscard]] bool lies_in_draft() const { return file.parent().name() == "kept"; }
  // Where the agent's files are on the host. A fork has its own.
  [[nodiscard]] sys::Path agents_folder() const { return file.parent() / own_folder; }

  // Works out `conversation`. The run must have ended.
  void settle(const sys::Path& state_directory);

  sys::Path file;
  std::string name;
  int64_t written = 0;

  sys::Path project;
  std::string identity;
  sys::Path directory;  // Where the command started.
  int64_t began = 0;
  bool was_draft = false;
  std::vector<config::Setting> options;
  bool loads_saved = true;
  Strings profile_versions;  // Of those that a sandbox could write, each as "VERSION PATH".
  Strings withheld_variables;
  plan::Grants granted;
  plan::Grants revoked;

  std::string short_form;  // The profile, if the launch had that form.
  Strings command;         // Of a session, only its program, if it had the long form.
  bool is_command_withheld = false;

  std::string agent;  // The profile whose [session] table applied, if one did.
  Strings flags;
  Strings withheld_flags;
  Strings unknown_flags;
  std::string own_folder;
  sys::Path shared_folder;  // What a draft's lies over.
  std::string pattern;
  std::string note;  // The file in which the agent's hooks name its conversation.
  settings::Conversation conversation;
  Knowledge knowledge = Knowledge::open;
};

sys::Path launch_of_draft(const sys::Path& state_directory, const std::string& name);
sys::Path launch_of_run(const sys::Path& state_directory, const sys::Path& project, const std::string& name);
// Holds those of the runs that had a name, but neither checkpoints nor a draft.
sys::Path bare_launches(const sys::Path& state_directory, const sys::Path& project);

// The one that started or ended last is first. Those that can't be read are left out.
std::vector<Launch> launches_in(const sys::Path& state_directory, const sys::Path& project);

// For `discard`, from within the project. False if that name has no bare launch.
bool forget_bare_launch(const std::string& name);

}  // namespace hutch::cli
