#include <algorithm>

#include "cli/commands.h"
#include "plan/grant.h"

namespace hutch::cli {
namespace {

config::Option flag(std::string_view name, std::string_view help, char letter = 0) {
  return {config::Key::none, name, "", config::Option::Type::boolean, "", help, letter};
}

config::Option valued(std::string_view name, std::string_view value_name, std::string_view help, char letter = 0) {
  return {config::Key::none, name, "", config::Option::Type::scalar, value_name, help, letter};
}

config::Option repeated(std::string_view name, std::string_view value_name, std::string_view help, char letter = 0) {
  return {config::Key::none, name, "", config::Option::Type::list, value_name, help, letter};
}

std::vector<config::Option> with_broker(std::vector<config::Option> options) {
  options.insert(options.end(), {valued("nats", "URL", "the fleet's NATS server, as nats://HOST or tls://HOST"),
                                 valued("nats-creds", "FILE", "a NATS credentials file"),
                                 valued("nats-ca", "FILE", "require TLS, and trust this authority"),
                                 valued("nats-cert", "FILE", "a TLS client certificate"),
                                 valued("nats-key", "FILE", "its private key")});
  return options;
}

std::vector<config::Option> with_grants(std::vector<config::Option> options) {
  for (const auto& option : config::policy_options()) {
    if (std::ranges::count(plan::Grant::flags, option.flag) > 0) options.push_back(option);
  }
  return options;
}

}  // namespace

std::vector<Command> all_commands() {
  const auto no_saved = flag("no-saved", "leave out the project's own profile");
  const auto json = flag("json", "print JSON");
  const auto interactive = flag("interactive", "choose by file and by hunk", 'i');
  const auto detach = flag("detach", "run in the background, and print the name");
  const auto quiet = flag("quiet", "print only errors and warnings about safety", 'q');
  return {
      {.name = "run",
       .operands = "[--] [COMMAND...]",
       .help = "run a command, or a shell, in a sandbox",
       .run = run_command,
       .options = {detach, quiet, no_saved},
       .most_operands = SIZE_MAX,
       .takes_policy = true,
       .ends_in_command = true},
      {.name = "plan",
       .help = "show what a run would grant, and where each grant came from",
       .run = plan_command,
       .options = {json, detach, quiet, no_saved},
       .most_operands = SIZE_MAX,
       .takes_policy = true,
       .ends_in_command = true},
      {.name = "profiles",
       .operands = "[NAME]",
       .help = "list the profiles, or print one",
       .run = profiles_command,
       .most_operands = 1},
      {.name = "ps", .help = "list the live sandboxes", .run = ps_command, .options = {json}},
      {.name = "exec",
       .operands = "NAME [--] COMMAND...",
       .help = "run a command in a live sandbox",
       .run = exec_command,
       .least_operands = 2,
       .most_operands = SIZE_MAX,
       .ends_in_command = true},
      {.name = "logs",
       .operands = "NAME",
       .help = "print the output of a detached sandbox",
       .run = logs_command,
       .options = {flag("follow", "keep printing until the sandbox ends", 'f')},
       .least_operands = 1,
       .most_operands = 1},
      {.name = "stop",
       .operands = "NAME",
       .help = "end a sandbox, and verify that it is gone",
       .run = stop_command,
       .options = {valued("grace", "TIME", "the time between TERM and KILL; default: 5s")},
       .least_operands = 1,
       .most_operands = 1},
      {.name = "grant",
       .operands = "[NAME]",
       .help = "give a live sandbox a host, port or path",
       .run = grant_command,
       .options = with_grants({flag("save", "also write it to the project's own profile")}),
       .most_operands = 1},
      {.name = "revoke",
       .operands = "[NAME]",
       .help = "take a host or port from a live sandbox, and close its connections",
       .run = revoke_command,
       .options = with_grants({}),
       .most_operands = 1},
      {.name = "requests",
       .operands = "[NAME]",
       .help = "list what waits for your answer; on a terminal, answer it",
       .run = requests_command,
       .options = {json},
       .most_operands = 1},
      {.name = "refuse",
       .operands = "[NAME] ID",
       .help = "say no to a request",
       .run = refuse_command,
       .least_operands = 1,
       .most_operands = 2},
      {.name = "request",
       .help = "inside a sandbox with --ask: ask the user for more, and wait",
       .run = request_command,
       .options = with_grants({valued("reason", "TEXT", "what it is for")})},
      {.name = "why",
       .operands = "PATH|HOST[:PORT]",
       .help = "explain whether a run, or the live sandbox, reaches something",
       .run = why_command,
       .options = {json, no_saved},
       .least_operands = 1,
       .most_operands = 1,
       .takes_policy = true},
      {.name = "drafts", .help = "list the drafts", .run = drafts_command, .options = {json}},
      {.name = "diff",
       .operands = "[NAME] [--] [PATH...]",
       .help = "print what a run or draft changed, as a patch",
       .run = diff_command,
       .options = {flag("stat", "list the changed files instead"),
                   valued("from", "LABEL", "only what changed after this checkpoint"),
                   flag("all", "also ignored files, and those of any size"),
                   flag("no-pager", "print straight to the terminal")},
       .most_operands = SIZE_MAX},
      {.name = "apply",
       .operands = "NAME [PATH...]",
       .help = "land a draft's changes in the project",
       .run = apply_command,
       .options = {flag("merge", "merge the files that the host has changed too"),
                   flag("markers", "merge, and write conflict markers where that fails"), interactive},
       .least_operands = 1,
       .most_operands = SIZE_MAX},
      {.name = "discard",
       .operands = "NAME",
       .help = "remove a draft, or a run's checkpoints",
       .run = discard_command,
       .least_operands = 1,
       .most_operands = 1},
      {.name = "undo",
       .operands = "[NAME] [--] [PATH...]",
       .help = "take the project back to before a run",
       .run = undo_command,
       .options = {valued("to", "LABEL", "the checkpoint to go back to; default: start"),
                   flag("force", "also what changed after the run ended"), interactive},
       .most_operands = SIZE_MAX},
      {.name = "checkpoint",
       .operands = "[NAME] [LABEL]",
       .help = "save the state of a run or draft, and print its label",
       .run = checkpoint_command,
       .most_operands = 2},
      {.name = "checkpoints",
       .operands = "[NAME]",
       .help = "list the checkpoints of a run or draft, or else the project's runs",
       .run = checkpoints_command,
       .options = {json},
       .most_operands = 1},
      {.name = "fork",
       .operands = "NAME NEW",
       .help = "make a new draft from a draft or run",
       .run = fork_command,
       .options = {valued("from", "LABEL", "from this checkpoint")},
       .least_operands = 2,
       .most_operands = 2},
      {.name = "doctor",
       .help = "check that this host can sandbox, and quickly",
       .run = doctor_command,
       .options = {json, valued("max-setup-ms", "N", "fail if a launch takes this long; default: 1000")}},
      {.name = "audit",
       .help = "list the sockets and FIFOs that each profile can see",
       .run = audit_command,
       .options = {json, no_saved},
       .takes_policy = true},
      {.name = "__audit",
       .operands = "table|search",
       .run = audit_inside_command,
       .least_operands = 1,
       .most_operands = 1},
      {.name = "gc",
       .help = "remove what crashed runs left, and show what is kept",
       .run = gc_command,
       .options = {flag("caches", "also remove caches and agent state, logins included"),
                   flag("images", "also remove container image stores"),
                   flag("checkpoints", "also remove the checkpoints of ended runs"),
                   valued("project", "DIR", "only this project's", 'C'),
                   repeated("forget", "DIR",
                            "only this: trust links and programs in DIR, though a run could write there")}},
      {.name = "serve",
       .help = "provision and run agents for a platform, over HTTP or from a fleet's queue",
       .run = serve_command,
       .options =
           with_broker({valued("runtime-dir", "DIR", "where api.sock and the agents' sockets go"),
                        valued("state-dir", "DIR", "where the event store goes"),
                        repeated("projects", "DIR", "offer the projects under DIR; default: the current directory"),
                        repeated("profiles", "NAME", "offer this profile; default: every installed one"),
                        valued("retain-events", "N", "keep at most N events; default: 1000000"),
                        valued("retain-size", "SIZE", "keep at most this much event data; default: 1G"),
                        valued("retain-time", "TIME", "keep events this long; default: 720h"),
                        valued("agent-rate", "N", "requests a second for each agent; default: 500"),
                        valued("capacity", "N", "how many jobs to run at once; default: 1"),
                        valued("job-attempts", "N", "how often a job may be started; default: 3"),
                        valued("job-lease", "TIME", "how long a silent runner keeps a job; default: 30s")})},
      {.name = "submit",
       .operands = "[--] COMMAND...",
       .help = "queue a job for a fleet, and follow it",
       .run = submit_command,
       .options = with_broker({repeated("profile", "NAME", "a profile that the runners offer", 'p'),
                               valued("project", "DIR", "a project on the runners; default: their first", 'C')}),
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .ends_in_command = true},
      {.name = "__embed", .run = embed_command, .takes_policy = true},
  };
}

}  // namespace hutch::cli
