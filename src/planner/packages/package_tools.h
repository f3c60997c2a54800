#pragma once

#include <functional>

#include "planner/packages/registry_settings.h"
#include "planner/site.h"

// The package managers that hutch knows: where each keeps its settings, and how to ask it for its registries.
namespace hutch::planner {

struct PackageTool {
  struct File {
    std::string_view place;  // It may start with `~`, `${VARIABLE}`, or `${@PROGRAM}` for that one's prefix.
    void (*read)(std::string_view text, RegistrySettings& found);
    bool is_for_logins = false;  // It names no registry.
  };

  // The answer is the URLs on those lines of the output that have the mark.
  struct Question {
    std::string_view program;
    std::string_view arguments;  // For a shell.
    std::string_view mark;
    bool tells_default = false;  // Whatever the settings say.
    std::string_view variables;  // For a shell.
  };

  plan::Ecosystem ecosystem;
  std::string_view profile;
  std::vector<std::string_view> commands;  // Those that install.
  std::vector<File> files;                 // The strongest first.
  std::vector<std::string_view> variables;
  void (*take_variable)(const std::string& name, const std::string& value, RegistrySettings& found);
  std::vector<Question> questions;
};

const std::vector<PackageTool>& package_tools();
const PackageTool& tool_of(plan::Ecosystem ecosystem);

bool has_add_on(const Policy& policy, std::string_view profile);

// A program on the caller's PATH that no sandbox could have written.
std::optional<std::string> find_untouched_program(const Site& site, std::string_view name);

// One for each of the tool's files, free of links. It is empty if there is none, or a sandbox could have written it.
sys::Paths find_settings_files(const PackageTool& tool, const Site& site, Strings& remarks);

using ReadFile = std::function<std::optional<std::string>(const Path& file)>;
// From those files, and the caller's variables.
RegistrySettings read_registry_settings(const PackageTool& tool, const sys::Paths& files, const ReadFile& read,
                                        const config::Caller& caller);

void take_answer(const PackageTool::Question& question, std::string_view output, RegistrySettings& found);

}  // namespace hutch::planner
