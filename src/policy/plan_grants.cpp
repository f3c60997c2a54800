#include "policy/planning.h"
#include "policy/quantities.h"
#include "protocol/state_paths.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

struct Wanted {
  Setting setting;
  std::string spelled;
  Resolved resolved;
};

std::string type_fault(const Wanted& wanted) {
  const std::string& key = wanted.setting.key;
  const mode_t mode = wanted.resolved.mode;
  const bool is_device = S_ISCHR(mode) || S_ISBLK(mode);
  if (sys::is_within(wanted.resolved.path, "/proc")) return "the host's /proc would lead out of the sandbox";
  if (key == "files.sockets" || key == "socket_at") return S_ISSOCK(mode) ? "" : "not a socket";
  if (key == "files.devices") return is_device ? "" : "not a device node";
  if (S_ISSOCK(mode)) return "it is a socket; grant it with --socket";
  return is_device ? "it is a device; grant it with --device" : "";
}

void collect(Planning& planning, const Setting& setting, std::vector<Wanted>& into) {
  const auto path = planning.absolute(setting);
  if (!path) return;
  Wanted wanted{.setting = setting, .spelled = *path, .resolved = planning.resolver.resolve(*path)};
  if (!wanted.resolved.exists()) {
    planning.skip_or_refuse(setting, "grant", *path, sys::describe_errno(wanted.resolved.error));
  } else if (const std::string fault = type_fault(wanted); !fault.empty()) {
    throw sys::Error("cannot grant " + planning.caller.shown(*path) + ": " + fault + " (from " + setting.origin + ")");
  } else {
    into.push_back(std::move(wanted));
  }
}

// A grant through a link that a command could have planted may only lead where the command can go anyway.
bool widens(const Planning& planning, const Wanted& wanted) {
  const std::string& path = wanted.resolved.path;
  if (wanted.setting.key == "files.ro") return !planning.layout.shows_host(path);
  return !planning.layout.can_write_host(path);
}

bool refuse_planted(Planning& planning, const Wanted& wanted) {
  const Link* link = planning.planted_link(wanted.resolved);
  if (link == nullptr || !widens(planning, wanted)) return false;
  planning.skip_or_refuse(wanted.setting, "grant", wanted.spelled,
                          planning.caller.shown(link->path) +
                              " is a link that a sandboxed command could have made; if you mean its target, grant " +
                              sys::shell_word(wanted.resolved.path));
  return true;
}

void add_grant(Planning& planning, const Wanted& wanted) {
  const std::string& key = wanted.setting.key;
  MountStep step = host_step(wanted.resolved.path, key != "files.rw", "path", wanted.setting.origin);
  if (key == "files.sockets") step.label = "socket";
  if (key == "files.devices") step.label = "device";
  step.devices = key == "files.devices";
  if (step.label != "path") planning.policy.check_permitted(step.label + "s", wanted.setting);
  planning.layout.add_links(wanted.resolved.links, step.origin);
  if (step.target == planning.plan.project && planning.plan.project_mode == "draft") {
    if (step.read_only) return;
    throw sys::Error(step.origin + " makes the project writable, which would bypass the draft; drop one of them");
  }
  planning.layout.grant(std::move(step));
}

void add_moved_socket(Planning& planning, Setting setting) {
  const size_t equals = setting.value.find('=');
  if (equals == std::string::npos || !setting.value.starts_with('/')) refuse_value(setting, "/PATH/INSIDE=SOCKET");
  const std::string inside = sys::normal_path(setting.value.substr(0, equals));
  planning.policy.check_permitted("sockets", setting);
  if (planning.layout.cover(inside).kind != MountStep::Kind::tmpfs || planning.layout.cover(inside).target == inside) {
    refuse_value(setting, "a new path inside that is not the host's, such as one under /run");
  }
  setting.value.erase(0, equals + 1);
  std::vector<Wanted> found;
  collect(planning, setting, found);
  if (refuse_planted(planning, found.at(0))) return;
  MountStep step = host_step(found[0].resolved.path, true, "socket", setting.origin);
  step.target = inside;
  planning.layout.place(std::move(step));
}

void add_state(Planning& planning, const Setting& setting) {
  const auto path = planning.absolute(setting);
  if (!path) return;
  const Resolved target = planning.resolver.resolve(*path);
  if (planning.planted_link(target) != nullptr) {
    planning.skip_or_refuse(setting, "keep state at", *path,
                            "it leads through a link that a sandboxed command could have made; name its target");
    return;
  }
  if (!target.exists() && planning.layout.shows_host(target.path)) {
    planning.skip_or_refuse(setting, "keep state at", *path,
                            "it does not exist, and hutch makes no placeholder on the host; create it first");
    return;
  }
  protocol::Plan& plan = planning.plan;
  if (target.path == plan.project || target.path == "/") refuse_value(setting, "a path other than the project or /");
  const std::string store = protocol::project_state_directory(plan.state_directory, plan.project) + "/state/" +
                            protocol::encode_as_path("@" + plan.base) + "/" + protocol::encode_as_path(target.path);
  const Resolved kept = planning.resolver.resolve(store);
  (S_ISREG(kept.exists() ? kept.mode : target.mode) ? plan.host_files : plan.host_directories).push_back(store);
  planning.layout.add_links(target.links, setting.origin);
  planning.layout.place({.target = target.path, .source = store, .label = "state", .origin = setting.origin});
}

std::string plan_helper(Planning& planning, std::string_view key, const std::string& variable, bool is_explicit) {
  Setting setting = planning.policy.scalar(key).value_or(Setting{});
  if (!is_explicit) setting = {.value = sys::get_env(variable).value_or(""), .origin = variable, .from_flag = true};
  if (setting.value.empty()) return "";
  if (!setting.value.starts_with('/')) refuse_value(setting, "an absolute path");
  const Wanted wanted{.setting = {.key = "files.ro", .origin = setting.origin, .from_flag = true},
                      .spelled = setting.value,
                      .resolved = planning.resolver.resolve(setting.value)};
  const Resolved& helper = wanted.resolved;
  if (!S_ISREG(helper.mode) || ::access(helper.path.c_str(), X_OK) != 0)
    refuse_value(setting, "an executable regular file");
  refuse_planted(planning, wanted);
  planning.layout.add_links(helper.links, setting.origin);
  for (const auto& link : helper.links) planning.layout.pin(link.path, setting.origin);
  planning.layout.place(host_step(helper.path, true, "helper", setting.origin));
  planning.trusted.push_back({.path = helper.path, .origin = setting.origin});
  return sys::normal_path(setting.value);
}

}  // namespace

void plan_grants(Planning& planning) {
  std::vector<Wanted> all;
  for (const char* key : {"files.rw", "files.ro", "files.sockets", "files.devices"}) {
    for (const auto& setting : planning.policy.list(key)) collect(planning, setting, all);
  }
  for (const auto& wanted : all) {
    if (wanted.setting.key == "files.rw") planning.tainted.push_back(wanted.resolved.path);
  }
  // Grants through doubtful links are judged against all the others.
  for (const bool doubtful : {false, true}) {
    for (const auto& wanted : all) {
      if ((planning.planted_link(wanted.resolved) != nullptr) != doubtful) continue;
      if (!refuse_planted(planning, wanted)) add_grant(planning, wanted);
    }
  }
  for (const auto& setting : planning.policy.list("files.state")) add_state(planning, setting);
  for (const auto& setting : planning.policy.list("socket_at")) add_moved_socket(planning, setting);
}

void plan_exec_helpers(Planning& planning) {
  const bool is_explicit = planning.policy.scalar("exec_wrapper") || planning.policy.scalar("exec_killer");
  planning.plan.process.wrapper = plan_helper(planning, "exec_wrapper", "HUTCH_EXEC_WRAPPER", is_explicit);
  planning.plan.process.killer = plan_helper(planning, "exec_killer", "HUTCH_EXEC_KILLER", is_explicit);
}

}  // namespace hutch::policy
