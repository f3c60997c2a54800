#include "bwrap/inner.h"

#include <fnmatch.h>
#include <sys/prctl.h>

#include <algorithm>
#include <map>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/landlock.h"

namespace hutch::bwrap {
namespace {

namespace landlock = sys::landlock;

enum class InnerReach : uint8_t { none, read, write };
using Reaches = std::map<sys::Path, InnerReach>;

// Landlock can't keep a folder read-only in one where files can be made, so a profile may waive some by name.
bool is_waived(const sys::Path& path) {
  static const Strings patterns =
      sys::split(sys::try_read_file(std::string(plan::inner_bwrap_waivers)).value_or(""), '\n');
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(("*/" + pattern).c_str(), path.c_str(), FNM_LEADING_DIR) == 0;
  });
}

InnerReach reach_above(const Reaches& reaches, sys::Path path) {
  while (!reaches.contains(path) && !path.is_root()) path = path.parent();
  return reaches.contains(path) ? reaches.at(path) : InnerReach::none;
}

Reaches reaches_of(const plan::View& view) {
  using enum plan::MountStep::Kind;
  Reaches reaches;
  for (const auto& step : view.steps) {
    const bool mounts = step.kind == bind || step.kind == tmpfs || step.kind == data || step.kind == proc;
    if (step.kind == overlay || (step.kind == bind && step.source != sys::Path("/dev/null") && !step.devices &&
                                 sys::real_path(step.target) != step.source.text())) {
      throw sys::Error(
          sys::format("cannot mount anything at {} in this hutch sandbox; start it with --nested", step.target));
    }
    const auto real = mounts && !step.target.is_within(sys::Path("/dev")) ? sys::real_path(step.target) : std::nullopt;
    if (!real) continue;
    const sys::Path path(*real);
    const bool shows_it = step.kind == proc || (step.kind == bind && step.source == path);
    const InnerReach reach = !shows_it                             ? InnerReach::none
                             : step.read_only || step.kind == proc ? InnerReach::read
                                                                   : InnerReach::write;
    const InnerReach above = reach_above(reaches, path);
    if (reach < above && is_waived(path) && (above == InnerReach::write || sys::try_list_directory(path).empty()))
      continue;
    std::erase_if(reaches, [&](const auto& entry) { return entry.first.is_within(path); });
    reaches[path] = reach;
  }
  return reaches;
}

// A rule holds for all that is below it, so a folder with an exception in it gets one for each of its other entries.
void allow_where(landlock::Ruleset& rules, const Reaches& reaches, InnerReach least, uint64_t rights,
                 const sys::Path& path) {
  const bool has_it = reach_above(reaches, path) >= least;
  const auto is_exception = [&](const auto& entry) {
    return entry.first.is_within(path) && (entry.second >= least) != has_it;
  };
  if (std::ranges::any_of(reaches, is_exception)) {
    for (const auto& entry : sys::try_list_directory(path))
      allow_where(rules, reaches, least, rights, path / entry.name);
  } else if (const sys::Fd place = has_it ? sys::try_open_exact(path, O_PATH) : sys::Fd()) {
    rules.allow(place.get(), S_ISDIR(sys::stat_of(place.get()).st_mode) ? rights : rights & landlock::on_files, path);
  }
}

void restrict_to(const Reaches& reaches, bool closes_network) {
  const uint64_t supported = landlock::supported_rights();
  if ((supported & landlock::truncate) == 0) {
    throw sys::Error(
        "cannot confine the command: this kernel lacks Landlock ABI 3; start the hutch sandbox with --nested");
  }
  const uint64_t writing = supported & landlock::writing;
  landlock::Ruleset rules(writing | landlock::read_file, landlock::supported_scopes() & landlock::scope_signals,
                          closes_network ? landlock::supported_connections() : 0);
  allow_where(rules, reaches, InnerReach::read, landlock::read_file, sys::Path("/"));
  allow_where(rules, reaches, InnerReach::write, writing, sys::Path("/"));
  rules.allow(sys::open_file("/dev", O_PATH).get(), writing | landlock::read_file, "/dev");
  sys::must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  rules.enforce();
  if (std::ranges::none_of(reaches, [](const auto& entry) { return entry.second == InnerReach::write; }))
    sys::load_filter(sys::read_only_filter());
}

}  // namespace

void run_without_namespaces(const plan::Plan& plan) {
  const plan::DirectCommand& command = plan.direct.value();  // NOLINT(bugprone-unchecked-optional-access): it throws.
  const Reaches reaches = reaches_of(plan.view);
  if (std::ranges::none_of(command.directories, [](const auto& directory) { return ::chdir(directory.c_str()) == 0; }))
    sys::fail("enter the working directory");
  restrict_to(reaches, (plan.process.namespaces & CLONE_NEWNET) != 0);
  for (const auto& filter : command.filters)
    sys::load_filter({reinterpret_cast<const sock_filter*>(filter.data()), filter.size() / sizeof(sock_filter)});
  if (command.new_session) ::setsid();
  if (command.die_with_parent) ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  ::execvpe(command.program.c_str(), sys::c_strings(command.arguments).data(),
            sys::c_strings(command.environment).data());
  sys::fail("run " + command.program);
}

}  // namespace hutch::bwrap
