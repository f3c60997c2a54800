#include "planner/image/image_setup.h"

#include "planner/files/base_view.h"
#include "planner/files/guest.h"

namespace hutch::planner {
namespace {

// Debian's and Alpine's /etc/profile set PATH anew. That file is left alone, since root must be able to change it.
Steps keep_images_path(const ImageRoot& root) {
  constexpr const char* script = R"(hutch_path=$(tr '\0\n' '\n ' 2>/dev/null </proc/$$/environ | sed -n 's/^PATH=//p')
hutch_rest=$PATH:
while [ -n "$hutch_rest" ]; do
  case ":$hutch_path:" in *":${hutch_rest%%:*}:"*) ;; *) hutch_path=${hutch_path:+$hutch_path:}${hutch_rest%%:*} ;; esac
  hutch_rest=${hutch_rest#*:}
done
PATH=$hutch_path
unset hutch_path hutch_rest
)";
  const Resolved folder = root.files->resolve("/etc/profile.d");
  if (!folder.is_directory() || !folder.links.empty()) return {};
  return {generated_step(folder.path / "00-hutch.sh", script, root.step.origin)};
}

// Where root is the usual user, agents still type it out of habit.
MountStep sudo_step(const Policy& policy, const Site& site, const Origin& origin) {
  const Path path(plan::sudo_program);
  if (guest_kind(policy, site) == plan::Guest::machine) {
    return {.target = path,
            .source = site.facts.executable,
            .read_only = true,
            .purpose = Purpose::helper,
            .origin = origin};
  }
  constexpr const char* script = R"(#!/bin/sh
while :; do
  case $1 in
    -E | -H | -n | -S | --preserve-env* | --non-interactive | --) shift ;;
    -*) echo "sudo: you are root already; for $1, install the real sudo" >&2; exit 1 ;;
    *) exec env "$@" ;;
  esac
done
)";
  MountStep step = generated_step(path, script, origin);
  step.mode = 0755;
  return step;
}

void add_devcontainers_variables(std::map<std::string, std::string>& values, const ImageSource& source,
                                 const Site& site, Notes& notes) {
  for (const auto& variable : source.variables) {
    std::string value = variable.value;
    const auto fill = [&](const std::string& slot, const std::string& text) {
      if (const size_t at = value.find(slot); at != std::string::npos) value.replace(at, slot.size(), text);
    };
    for (const auto& [name, text] : values) fill(sys::format("${{containerEnv:{}}}", name), text);
    for (const char* slot : {"${containerWorkspaceFolder}", "${localWorkspaceFolder}"}) fill(slot, site.project);
    if (value.find("${") == std::string::npos && variable.name.find('=') == std::string::npos) {
      values[variable.name] = value;
    } else {
      notes.warnings.push_back(
          sys::format("the devcontainer's {0} is not set, since it takes a value from outside; add --env {0}",
                      sys::shell_word(variable.name)));
    }
  }
  if (!source.ignored.empty()) {
    notes.warnings.push_back(
        sys::format("only the devcontainer's image and environment are used, and not {}", sys::listed(source.ignored)));
  }
}

}  // namespace

std::vector<plan::Variable> image_variables(const ImageRoot& root, const ImageSource& source, const Policy& policy,
                                            const Site& site, Notes& notes) {
  const Origin& origin = source.origin;
  std::map<std::string, std::string> values{{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}};
  const std::string own =
      root.image.stored.empty() ? "" : site.files.read(root.image.stored / "environment", sys::mebibyte).value_or("");
  for (const auto& entry : sys::split(own, '\0')) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      values[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  add_devcontainers_variables(values, source, site, notes);

  // The caller's entries come last, for the programs that were granted.
  const bool has_callers_programs = !policy.is_guest || !policy.files.program_names.empty();
  for (const auto& entry : has_callers_programs ? site.caller.environment.search_path() : Strings()) {
    if (!sys::contains(sys::split(values["PATH"], ':'), entry)) values["PATH"] += ":" + entry;
  }
  const std::string shell(policy.is_guest ? "/bin/bash" : site.caller.environment.get("SHELL").value_or("/bin/bash"));
  values["SHELL"] = root.files->exists(shell) ? shell : root.files->exists("/bin/bash") ? "/bin/bash" : "/bin/sh";
  values.erase("HOME");
  if (policy.process.root) {
    values["USER"] = "root";
    // Only root can use the real sudo, so in a machine the stand-in comes first.
    const std::string folder = sys::parent_path(plan::sudo_program);
    std::string& path = values["PATH"];
    path = guest_kind(policy, site) == plan::Guest::machine ? folder + ":" + path : path + ":" + folder;
  }
  std::vector<plan::Variable> variables;
  for (const auto& [name, value] : values) {
    if (!name.empty()) variables.push_back({name, value, false, origin});
  }
  return variables;
}

Steps plan_image_files(const ImageRoot& root, const Policy& policy, const Site& site, const Path& home) {
  const Origin& origin = root.step.origin;
  const config::Caller& caller = site.caller;
  Steps steps = keep_images_path(root);
  if (!policy.process.root) {
    if (policy.user_inside(caller).find_first_of(":\n") != std::string::npos) return steps;
    const auto with_line = [&](const char* file, const std::string& line) {
      steps.push_back(generated_step(Path(file), line + root.files->read(file, sys::mebibyte).value_or(""), origin));
    };
    with_line("/etc/passwd",
              sys::format("{}:x:{}:{}::{}:/bin/sh\n", policy.user_inside(caller), caller.uid, caller.gid, home));
    with_line("/etc/group", sys::format("{}:x:{}:\n", policy.user_inside(caller), caller.gid));
    return steps;
  }
  steps.push_back(sudo_step(policy, site, origin));
  // apt checks that it has really become another user.
  if (!root.other_ids && root.files->resolve("/etc/apt/apt.conf.d").is_directory())
    steps.push_back(generated_step(Path("/etc/apt/apt.conf.d/99hutch"), "APT::Sandbox::User \"root\";\n", origin));
  return steps;
}

}  // namespace hutch::planner
