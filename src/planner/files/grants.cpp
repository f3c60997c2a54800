#include "planner/files/grants.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using config::Feature;

enum class Access : uint8_t { read, write, socket, device };

struct Wanted {
  Access access;
  Origin origin;
  Path spelled;
  Resolved resolved;
};

std::string type_fault(const Wanted& wanted) {
  const mode_t mode = wanted.resolved.mode;
  const bool is_device = S_ISCHR(mode) || S_ISBLK(mode);
  if (wanted.resolved.path.is_within(Path("/proc"))) return "the host's /proc would lead out of the sandbox";
  if (wanted.access == Access::socket) return S_ISSOCK(mode) ? "" : "not a socket";
  if (wanted.access == Access::device) return is_device ? "" : "not a device node";
  if (S_ISSOCK(mode)) return "it is a socket; grant it with --socket";
  return is_device ? "it is a device; grant it with --device" : "";
}

std::optional<Wanted> look_up(const PathSpec& spec, Access access, const Site& site, Notes& notes) {
  const auto spelled = site.locate(spec, notes);
  if (!spelled) return std::nullopt;
  Wanted wanted{access, spec.origin, Path(*spelled), site.files.resolve(*spelled)};
  if (!wanted.resolved.exists()) {
    notes.skip_or_refuse(spec.origin, "grant", site.caller, wanted.spelled, sys::describe_errno(wanted.resolved.error));
    return std::nullopt;
  }
  if (const std::string fault = type_fault(wanted); !fault.empty()) {
    throw sys::Error(
        sys::format("cannot grant {}: {} (from {})", site.caller.shown(wanted.spelled), fault, spec.origin.text));
  }
  return wanted;
}

// A grant through a link that a command could have planted may only lead where the command can go anyway.
bool passes_link_check(const Wanted& wanted, const Site& site, const Layout& undoubted, Notes& notes) {
  const sys::Link* link = site.planted_link(wanted.resolved);
  const Path& path = wanted.resolved.path;
  if (link == nullptr) return true;
  if (wanted.access == Access::read ? undoubted.shows_host(path)
                                    : undoubted.can_write_host(path) || undoubted.is_drafted(path))
    return true;
  notes.skip_or_refuse(wanted.origin, "grant", site.caller, wanted.spelled, site.doubt(*link, "grant", path));
  return false;
}

// A mount of the host's own tree inside a draft would bypass the draft, or hide its changes.
Steps grant_in_draft(const Wanted& wanted, const std::vector<Wanted>& all, const Site& site) {
  const Path& path = wanted.resolved.path;
  const auto has_grant = [&](Access access, auto is_placed) {
    return std::ranges::any_of(
        all, [&](const Wanted& other) { return other.access == access && is_placed(other.resolved.path); });
  };
  if (wanted.access == Access::read) {
    if (path == site.project || has_grant(Access::write, [&](const Path& other) { return other == path; })) return {};
    return {host_step(path, true, Purpose::path, wanted.origin)};
  }
  if (path == site.project) {
    throw sys::Error(wanted.origin.text +
                     " makes the project writable, which would bypass the draft; drop one of them");
  }
  if (has_grant(Access::read, [&](const Path& other) {
        return path.is_within(other) && other != path && other != site.project && other.is_within(site.project);
      })) {
    throw sys::Error(sys::format(
        "cannot grant {} (from {}): in a draft, nothing below a read-only grant can be written; drop one of them",
        site.caller.shown(path), wanted.origin.text));
  }
  return {};  // It is writable already, in the draft.
}

Steps grant(const Wanted& wanted, const std::vector<Wanted>& all, const Policy& policy, const Site& site,
            const Layout& layout) {
  const Path& path = wanted.resolved.path;
  Steps steps;
  if (wanted.access == Access::socket || wanted.access == Access::device) {
    const bool is_socket = wanted.access == Access::socket;
    policy.check_permitted(is_socket ? Feature::sockets : Feature::devices, wanted.origin);
    steps.emplace_back(host_step(path, true, is_socket ? Purpose::socket : Purpose::device, wanted.origin)).devices =
        !is_socket;
  } else if (policy.files.project_mode.value == plan::ProjectMode::draft && path.is_within(site.project)) {
    steps = grant_in_draft(wanted, all, site);
  } else if (wanted.access == Access::write && layout.is_drafted(path)) {
    throw sys::Error(
        sys::format("{} makes the project's git directory writable, which would bypass the draft; drop one of them",
                    wanted.origin.text));
  } else {
    steps.push_back(host_step(path, wanted.access == Access::read, Purpose::path, wanted.origin));
  }
  add_links(steps, wanted.resolved.links, wanted.origin);
  return steps;
}

MountStep moved_socket(const Wanted& socket, const Path& inside, const Layout& layout) {
  if (layout.cover(inside).kind != MountStep::Kind::tmpfs || layout.cover(inside).target == inside) {
    throw sys::Error(
        sys::format("cannot use {} for {}: expected a new path inside that is not the host's, such as one under /run",
                    inside, socket.origin.text));
  }
  return {.target = inside,
          .source = socket.resolved.path,
          .read_only = true,
          .purpose = Purpose::socket,
          .origin = socket.origin};
}

Path plan_helper(const std::optional<config::Asked<std::string>>& asked, const Site& site, ExecHelpers& helpers) {
  if (!asked || asked->value.empty()) return {};
  const auto& [spelled, origin] = *asked;
  const auto refusal = [&](std::string_view expected) {
    return sys::Error(sys::format("cannot use '{}' for {}: expected {}", asked->value, asked->origin.text, expected));
  };
  if (!spelled.starts_with('/')) throw refusal("an absolute path");
  const Resolved helper = site.files.resolve(spelled);
  if (!site.files.is_executable(helper)) throw refusal("an executable regular file");
  if (const sys::Link* link = site.planted_link(helper); link != nullptr && !site.is_writable_now(helper.path)) {
    throw sys::Error(
        sys::format("cannot use {} (from {}): {}", spelled, origin.text, site.doubt(*link, "name", helper.path)));
  }
  add_links(helpers.steps, helper.links, origin);
  helpers.steps.push_back(host_step(helper.path, true, Purpose::helper, origin));
  helpers.trusted.push_back({helper.path, origin});
  for (const auto& link : helper.links) helpers.trusted.push_back({link.path, origin});
  return Path(spelled);
}

std::string overruled_by(const MountStep& holder, bool wants_write, const Site& site) {
  const bool is_hidden = conceals(holder);
  const bool is_protected = holder.purpose == Purpose::protect;
  if (wants_write && holder.purpose == Purpose::hold) {
    return sys::format("{} holds its changes for review; add --unprotect {}", holder.origin.text,
                       site.caller.pasted(holder.target));
  }
  if (!is_hidden && !(wants_write && holder.read_only)) return "";
  if (!is_hidden && !is_protected) return "it is protected; drop that entry, or lift a profile's with --unprotect";
  const std::string path = site.caller.pasted(holder.target);
  const std::string fix =
      holder.origin.is_flag() ? "drop one of them" : sys::format("add --un{} {}", is_hidden ? "hide" : "protect", path);
  if (is_hidden && holder.origin.kind == Origin::Kind::hutch) return "it is hidden by " + holder.origin.text;
  return sys::format("it is {} by {}; {}", is_hidden ? "hidden" : "protected", holder.origin.text, fix);
}

}  // namespace

Steps plan_grants(const Policy& policy, const Site& site, const Layout& given, Notes& notes) {
  const Policy::Files& files = policy.files;
  std::vector<Wanted> all;
  for (const auto& [specs, access] : {std::pair{&files.rw, Access::write},
                                      {&files.ro, Access::read},
                                      {&files.sockets, Access::socket},
                                      {&files.devices, Access::device}}) {
    for (const auto& spec : *specs) {
      if (auto wanted = look_up(spec, access, site, notes)) all.push_back(std::move(*wanted));
    }
  }
  if (all.empty() && files.sockets_at.empty()) return {};
  Layout undoubted = given;
  for (const auto& wanted : all) {
    if (site.planted_link(wanted.resolved) == nullptr) undoubted.add(grant(wanted, all, policy, site, given));
  }
  Steps steps;
  for (const auto& wanted : all) {
    if (passes_link_check(wanted, site, undoubted, notes))
      std::ranges::move(grant(wanted, all, policy, site, given), std::back_inserter(steps));
  }
  for (const auto& [spec, inside] : files.sockets_at) {
    policy.check_permitted(Feature::sockets, spec.origin);
    const auto socket = look_up(spec, Access::socket, site, notes);
    if (socket && passes_link_check(*socket, site, undoubted, notes))
      steps.push_back(moved_socket(*socket, inside, undoubted));
  }
  return steps;
}

MountStep state_step(const Policy& policy, const Site& site, const Path& target, mode_t type, const Origin& origin) {
  const Path store = plan::base_state_directory(site.kept, policy.base) / plan::encode_as_path(target);
  const sys::Node& kept = site.files.inspect(store);
  const mode_t mode = S_ISREG(kept.error == 0 ? kept.mode : type) ? S_IFREG : S_IFDIR;
  return {.target = target, .source = store, .mode = mode, .purpose = Purpose::state, .origin = origin};
}

Steps plan_state(const Policy& policy, const Site& site, const Layout& granted, Notes& notes) {
  Steps steps;
  for (const auto& spec : policy.files.state) {
    const auto spelled = site.locate(spec, notes);
    if (!spelled) continue;
    const Resolved target = site.files.resolve(*spelled);
    const MountStep& holder = granted.cover(target.path);
    const auto skip = [&](const std::string& reason) {
      notes.skip_or_refuse(spec.origin, "keep state at", site.caller, Path(*spelled), reason);
    };
    if (target.path == site.project || target.path.is_root()) {
      throw sys::Error(sys::format("cannot use '{}' for state (from {}): expected a path other than the project or /",
                                   spec.text(), spec.origin.text));
    }
    if (site.planted_link(target) != nullptr) {
      skip("it leads through a link that a sandboxed command could have made; name its target");
    } else if (!target.exists() && granted.shows_host(target.path)) {
      skip("it does not exist, and hutch makes no placeholder on the host; create it first");
    } else if (holder.target == target.path && holder.purpose == Purpose::path && holder.origin.is_option() &&
               !spec.origin.is_option()) {
      skip(holder.origin.text + " grants the host's own instead");
    } else {
      add_links(steps, target.links, spec.origin);
      steps.push_back(state_step(policy, site, target.path, target.mode, spec.origin));
    }
  }
  return steps;
}

ExecHelpers plan_exec_helpers(const Policy& policy, const Site& site) {
  const bool is_explicit = policy.process.wrapper || policy.process.killer;
  const auto from_variable = [&](const char* name) {
    return config::Asked<std::string>{std::string(site.caller.environment.get(name).value_or("")), Origin::flag(name)};
  };
  ExecHelpers helpers;
  helpers.wrapper =
      plan_helper(is_explicit ? policy.process.wrapper : from_variable("HUTCH_EXEC_WRAPPER"), site, helpers);
  helpers.killer = plan_helper(is_explicit ? policy.process.killer : from_variable("HUTCH_EXEC_KILLER"), site, helpers);
  return helpers;
}

void note_overruled_grants(const Policy& policy, const Site& site, const Layout& layout, Notes& notes) {
  const Policy::Files& files = policy.files;
  for (const auto* specs : {&files.rw, &files.ro, &files.state, &files.sockets, &files.devices}) {
    for (const auto& spec : *specs) {
      if (!spec.origin.is_flag()) continue;
      const Path path = site.files.resolve(site.locate(spec).value()).path;
      const MountStep& holder = layout.cover(path);
      std::string reason = overruled_by(holder, specs == &files.rw || specs == &files.state, site);
      if (reason.empty() && specs != &files.state && holder.purpose == Purpose::state) {
        reason = "--state keeps a private one there; drop one of them";
      } else if (reason.empty() && specs == &files.ro && !holder.read_only) {
        reason = sys::format("{} makes it writable; use --protect instead", holder.origin.text);
      }
      if (!reason.empty()) notes.no_effect(spec.origin, site.caller.shown(path), reason);
    }
  }
}

}  // namespace hutch::planner
