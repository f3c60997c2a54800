#include <algorithm>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "protocol/names.h"
#include "protocol/state_paths.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

bool is_granted_by_name(Planning& planning, std::string_view key) {
  return std::ranges::any_of(planning.policy.list(key), [&](const Setting& setting) {
    const auto path = planning.absolute(setting);
    // "." in a profile is meant for ordinary projects, and doesn't show that the user wants this one.
    const bool deliberate = setting.from_flag || setting.value.find_first_of("/~") == 0;
    return deliberate && path && planning.resolver.resolve(*path).path == planning.plan.project;
  });
}

void check_not_home(Planning& planning) {
  const protocol::Plan& plan = planning.plan;
  if (!sys::is_within(planning.resolver.resolve(planning.caller.home).path, plan.project)) return;
  if (is_granted_by_name(planning, "files.rw") ||
      (plan.project_mode == "ro" && is_granted_by_name(planning, "files.ro")))
    return;
  throw sys::Error("the project " + plan.project +
                   " holds your whole home directory; run from a project's directory, or grant it with --rw " +
                   sys::shell_word(plan.project));
}

MountStep draft_step(Planning& planning, const std::string& origin) {
  protocol::Plan& plan = planning.plan;
  if (sys::is_within(plan.state_directory, plan.project)) {
    throw sys::Error("cannot draft " + plan.project + ": drafts are kept inside it, in " + plan.state_directory +
                     "; point XDG_STATE_HOME elsewhere");
  }
  if (plan.name.empty()) plan.name = protocol::generate_name(plan.project);
  const std::string draft = protocol::drafts_directory(plan.state_directory) + "/" + plan.name;
  return {.kind = MountStep::Kind::overlay,
          .target = plan.project,
          .source = draft + "/upper",
          .unsynced = true,
          .layers = {plan.project},
          .work = draft + "/work",
          .label = "project",
          .origin = origin};
}

}  // namespace

void plan_project(Planning& planning) {
  protocol::Plan& plan = planning.plan;
  const auto named = planning.policy.scalar("project");
  if (named && named->value.empty()) refuse_value(*named, "a directory");
  const Resolved project =
      planning.resolver.resolve(sys::join_path(planning.caller.directory, named ? named->value : "."));
  if (!S_ISDIR(project.mode))
    sys::fail("use " + project.path + " as the project", project.exists() ? ENOTDIR : project.error);
  plan.project = project.path;

  const auto mode = planning.policy.scalar("files.project");
  if (mode && !sys::contains({"rw", "ro", "draft", "none"}, mode->value)) refuse_value(*mode, "rw, ro, draft or none");
  plan.project_mode = mode ? mode->value : "rw";
  plan.process.directory = plan.project_mode == "none" ? planning.home : plan.project;
  if (plan.project_mode == "none") return;

  check_not_home(planning);
  for (const char* kernel : {"/proc", "/sys"}) {
    if (sys::is_within(plan.project, kernel))
      throw sys::Error("a project can't be in " + std::string(kernel) + "; name another with -C");
  }
  const std::string origin = mode ? mode->origin : "profile " + plan.base;
  planning.tainted.push_back(plan.project);
  planning.layout.add_links(project.links, origin);
  planning.layout.place(plan.project_mode == "draft"
                            ? draft_step(planning, origin)
                            : host_step(plan.project, plan.project_mode == "ro", "project", origin));
}

}  // namespace hutch::policy
