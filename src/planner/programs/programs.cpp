#include "planner/programs/programs.h"

#include <algorithm>

#include "planner/programs/finder.h"
#include "planner/programs/hook_programs.h"
#include "planner/programs/references.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

// What keeps the server from starting, with the fix; empty if nothing does.
std::string add_server(const ImportedServer& imported, const Site& site, const Layout& layout, ProgramFinder& finder) {
  const auto& [name, command] = imported.server;
  const Origin origin = Origin::hutch("MCP server " + name);
  for (const auto& word : command) {
    const bool is_first = &word == command.data();
    const std::string path = word.starts_with("~/") ? site.caller.home.text() + word.substr(1) : word;
    if (!path.starts_with('/') && (!is_first || path.find('/') != std::string::npos)) continue;
    const Resolved named = path.starts_with('/') ? site.files.resolve(path) : Resolved{};
    if (path.starts_with('/') &&
        (layout.store_of(named.path) || (!is_first && (!named.exists() || layout.reaches(named)))))
      continue;
    const std::string shown = path.starts_with('/') ? site.caller.pasted(Path(path)) : sys::shell_word(path);
    // An argument may be a script to run, or data that only the user can grant.
    if (!is_first && !(named.is_file() && is_script_name(path)))
      return sys::format("names {0}, which is not inside; to grant it: --ro {0}", shown);
    if (!imported.is_untouched) {
      return sys::format(
          "is defined in a file that a sandboxed command could have written; to grant its program: --program {}",
          shown);
    }
    if (const std::string fault = finder.add(path, origin); !fault.empty())
      return sys::format("needs {}: {}", shown, fault);
  }
  return "";
}

}  // namespace

void note_hidden_programs(const Layout& granted, const Layout& restricted, const Site& site, Notes& notes) {
  for (const MountStep* step : granted.mounts_within(Path("/"))) {
    if (step->purpose == Purpose::program && !restricted.shows_host(step->target)) {
      notes.no_effect(step->origin, site.caller.shown(step->target), "it is hidden; drop one of them");
    }
  }
}

Programs plan_programs(const Policy& policy, const Site& site, const Layout& layout, const Imports& imports,
                       Notes& notes) {
  std::vector<config::Asked<std::string>> wanted = policy.files.program_names;
  for (const auto& spec : policy.files.program_paths) {
    if (auto path = site.locate(spec, notes)) wanted.push_back({std::move(*path), spec.origin});
  }
  if (wanted.empty() && imports.servers.empty() && imports.hooks.empty()) return {};
  std::ranges::sort(wanted);
  ProgramFinder finder(site, layout);
  for (const auto& [program, origin] : wanted) {
    const std::string fault = finder.add(program, origin);
    if (fault.empty()) continue;
    if (origin.is_flag()) {
      throw sys::Error(
          sys::format("cannot grant the program {}: {} (from {})", site.caller.shown(program), fault, origin.text));
    }
    notes.skipped.push_back({program, fault, origin});
  }
  Programs result;
  for (const auto& server : imports.servers) {
    const std::string fault = add_server(server, site, layout, finder);
    if (fault.empty()) continue;
    result.notices.emplace_back(server.import, sys::format("the MCP server {} {}", server.server.name, fault));
    notes.skipped.push_back({"MCP server " + server.server.name, "it " + fault, Origin::hutch("your settings")});
  }
  for (const auto& hook : imports.hooks) {
    const auto [scripts, faults] = add_hook_programs(hook, imports.imports, site, layout, finder);
    finder.packages.insert(finder.packages.end(), scripts.begin(), scripts.end());
    for (const auto& fault : faults) {
      result.notices.emplace_back(hook.import, fault);
      notes.skipped.push_back({"hook " + hook.hook.name, fault, Origin::hutch("your settings")});
    }
  }
  for (const auto& step : finder.steps) {
    const MountStep& holder = layout.cover(step.target);
    if (holder.purpose == Purpose::state && holder.target == step.target) {
      notes.no_effect(step.origin, site.caller.shown(step.target),
                      holder.origin.text + " makes it private state; drop one of them");
    }
  }
  result.steps = std::move(finder.steps);
  result.packages = std::move(finder.packages);
  result.variables = std::move(finder.variables);
  return result;
}

}  // namespace hutch::planner
