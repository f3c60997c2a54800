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
  options.insert(
      options.end(),
      {valued("nats", "URL", "the fleet's NATS server, as nats://HOST or tls://HOST"),
       valued("nats-creds", "FILE", "a NATS credentials file"),
       valued("nats-ca", "FILE", "require TLS, and trust this authority"),
       valued("nats-cert", "FILE", "a TLS client certificate"), valued("nats-key", "FILE", "its private key"),
       valued("nats-replicas", "N", "copies of each new stream; default: 3 in a cluster, else 1")});
  return options;
}

// Those that a profile can set too, which travel as a job's policy.
std::vector<config::Option> with_job_policy(std::vector<config::Option> options) {
  for (const auto& option : config::policy_options()) {
    if (!option.flag.empty() && (!option.profile_key.empty() || option.key == config::Key::draft))
      options.push_back(option);
  }
  return options;
}

std::vector<config::Option> with_requestable(std::vector<config::Option> options) {
  for (const auto& option : config::policy_options()) {
    if (plan::Grant::of(option.flag, "")) options.push_back(option);
  }
  return options;
}

// All of `run`'s, in the words of a command that takes them back.
std::vector<config::Option> with_revocable(std::vector<config::Option> options) {
  for (config::Option option : config::policy_options()) {
    const auto grant = plan::Grant::of(option.flag, "");
    if (option.key != config::Key::project)
      option.help = grant && !grant->is_path() ? "take this rule back" : "with --save: take it back";
    if (!option.flag.empty()) options.push_back(option);
  }
  return options;
}

}  // namespace

std::vector<Command> all_commands() {
  const auto no_saved = flag("no-saved", "leave out what `hutch grant --save` has saved");
  const auto json = flag("json", "print JSON");
  const auto interactive = flag("interactive", "choose by file and by hunk", 'i');
  const auto dry_run = flag("dry-run", "show what would change, and change nothing");
  const auto detach = flag("detach", "run in the background, and print the name; an agent gets a terminal of its own");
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
      {.name = "status",
       .help = "show what runs in this project, what waits for you, and what is not yet applied",
       .run = status_command,
       .options = {json, flag("watch", "keep it current on this terminal, where a key attaches or answers")}},
      {.name = "attach",
       .operands = "[NAME]",
       .help = "show a live sandbox on this terminal; Ctrl-] d leaves it running",
       .run = attach_command,
       .most_operands = 1},
      {.name = "ps", .help = "list the live sandboxes", .run = ps_command, .options = {json}},
      {.name = "exec",
       .operands = "NAME [--] COMMAND...",
       .help = "run a command in a live sandbox",
       .run = exec_command,
       .options = {flag("clipboard", "let the command set the terminal's clipboard")},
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
       .help = "give a live sandbox a host, port, path or git remote; or save any option of run",
       .run = grant_command,
       .options = {flag("save", "also keep it for later runs in this project and its worktrees"),
                   flag("all-projects", "with --save: for every project"),
                   valued("mcp", "NAME", "give it to this MCP server, and not to the agent"),
                   valued("open", "URL", "instead: open a link that it has asked for")},
       .most_operands = 1,
       .takes_policy = true},
      {.name = "revoke",
       .operands = "[NAME]",
       .help = "take a host or port from a live sandbox, and close its connections; or take back what is saved",
       .run = revoke_command,
       .options = with_revocable({flag("save", "also take it out of what is saved for this project"),
                                  flag("all-projects", "with --save: out of what is saved for every project"),
                                  valued("mcp", "NAME", "take it from this MCP server")}),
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
       .options = with_requestable({valued("reason", "TEXT", "what it is for")})},
      {.name = "why",
       .operands = "PATH|HOST[:PORT]",
       .help = "explain whether a run, or the live sandbox, reaches something",
       .run = why_command,
       .options = {json, no_saved},
       .least_operands = 1,
       .most_operands = 1,
       .takes_policy = true},
      {.name = "login",
       .operands = "AGENT [ARGS...]",
       .help = "log an agent in once for all projects, and keep its tokens outside",
       .run = login_command,
       .options = {valued("mcp", "NAME", "log in to this MCP server instead; AGENT may then be left out")},
       .most_operands = SIZE_MAX,
       .takes_policy = true,
       .ends_in_command = true},
      {.name = "logout",
       .operands = "AGENT",
       .help = "remove that login",
       .run = logout_command,
       .options = {valued("mcp", "NAME", "the login of this MCP server instead; AGENT may then be left out")},
       .most_operands = 1},
      {.name = "export",
       .operands = "AGENT [ID...]",
       .help = "copy this project's conversations to the host, to resume them there",
       .run = export_command,
       .least_operands = 1,
       .most_operands = SIZE_MAX},
      {.name = "confirm",
       .operands = "[URL...]",
       .help = "let git remotes have your credentials, or list them",
       .run = confirm_command,
       .options = {flag("fetch", "only for fetching"),
                   valued("project", "DIR", "the project; default: the current repository", 'C')},
       .most_operands = SIZE_MAX},
      {.name = "__git-ssh", .run = git_ssh_command, .most_operands = SIZE_MAX, .ends_in_command = true},
      {.name = "__git-sign", .run = git_sign_command, .most_operands = SIZE_MAX, .ends_in_command = true},
      {.name = "__known-host", .run = known_host_command, .least_operands = 1, .most_operands = 1},
      {.name = "__open", .run = open_command, .least_operands = 1, .most_operands = 1},
      {.name = "__mcp", .run = mcp_server_command, .least_operands = 1, .most_operands = 1},
      {.name = "drafts", .help = "list the drafts", .run = drafts_command, .options = {json}},
      {.name = "diff",
       .operands = "[NAME] [--] [PATH...]",
       .help = "print what a run or draft changed, as a patch",
       .run = diff_command,
       .options = {flag("stat", "list the changed files instead"),
                   valued("from", "LABEL", "only what changed after this checkpoint"),
                   valued("to", "LABEL", "only what changed up to this checkpoint"),
                   flag("all", "also ignored files, and those of any size"),
                   flag("no-pager", "print straight to the terminal")},
       .most_operands = SIZE_MAX},
      {.name = "apply",
       .operands = "NAME [PATH...]",
       .help = "land a draft's changes in the project",
       .run = apply_command,
       .options = {flag("merge", "merge the files that the host has changed too"),
                   flag("markers", "merge, and write conflict markers where that fails"),
                   flag("no-protected", "refuse protected files, even if they are named"), dry_run, json, interactive},
       .least_operands = 1,
       .most_operands = SIZE_MAX},
      {.name = "rebase",
       .operands = "NAME",
       .help = "bring the project's newer work into a draft",
       .run = rebase_command,
       .options = {flag("markers", "write conflict markers in the draft where a merge fails")},
       .least_operands = 1,
       .most_operands = 1},
      {.name = "discard",
       .operands = "NAME",
       .help = "remove a draft, or a run's checkpoints",
       .run = discard_command,
       .least_operands = 1,
       .most_operands = 1},
      {.name = "undo",
       .operands = "[NAME] [--] [PATH...]",
       .help = "take the project back to before a run or an apply",
       .run = undo_command,
       .options = {valued("to", "LABEL", "the checkpoint to go back to; default: start"),
                   flag("last", "only the agent's last turn"),
                   flag("force", "also what changed after the run ended, or between its turns"), dry_run,
                   flag("yes", "don't ask, even on a terminal", 'y'), interactive},
       .most_operands = SIZE_MAX},
      {.name = "checkpoint",
       .operands = "[NAME] [LABEL]",
       .help = "save the state of a run or draft, and print its label",
       .run = checkpoint_command,
       .options = {valued("turn", "begins|waits|ends",
                          "inside, for an agent's hook: a turn begins, waits for the user, or ends")},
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
      {.name = "images",
       .operands = "[pull SOURCE | build NAME | reset [SOURCE] | remove SOURCE]",
       .help = "list the stored images; fetch, build or remove one; or drop what root changed in this project",
       .run = images_command,
       .options = {json, valued("file", "FILE", "for build; default: Containerfile or Dockerfile", 'f')},
       .most_operands = 2,
       .takes_policy = true},
      {.name = "doctor",
       .operands = "[AGENT]",
       .help = "check that this host can sandbox, or what of an agent's set-up won't work inside",
       .run = doctor_command,
       .options = {json, no_saved, valued("max-setup-ms", "N", "fail if a launch takes this long; default: 1000")},
       .most_operands = 1,
       .takes_policy = true},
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
       .options = {flag("caches", "also remove the caches that tools can fill again"),
                   flag("state", "also remove all state: caches, agents' conversations, and logins made inside"),
                   flag("images", "also remove images, what root changed in them, and container stores"),
                   flag("checkpoints", "also remove the checkpoints of ended runs"),
                   valued("project", "DIR", "only this project's", 'C'),
                   repeated("forget", "DIR",
                            "only this: trust links and programs in DIR, though a run could write there")}},
      {.name = "serve",
       .help = "provision and run agents for a platform, over HTTP or from a fleet's queue",
       .run = serve_command,
       .options = with_broker(
           {valued("runtime-dir", "DIR", "where api.sock and the agents' sockets go"),
            valued("state-dir", "DIR", "where the event store goes"),
            repeated("projects", "DIR", "offer the projects under DIR; default: the current directory"),
            repeated("profiles", "NAME", "offer this profile; default: every installed one"),
            valued("ceiling", "PROFILE", "the most that a request's own policy may ask for"),
            valued("max-agents", "N", "refuse more live agents than this"),
            valued("agent-disk", "SIZE", "end an agent that writes more than this"),
            valued("agent-share", "PERCENT", "of a full event store, the most that one agent keeps; default: 25"),
            valued("keep-agents", "TIME", "how long sandboxes wait for a restarted runner"),
            valued("drain", "TIME", "how long jobs get to finish after SIGTERM; default: 20s"),
            valued("listen", "ADDRESS:PORT", "also serve TCP; it needs a token, and beyond loopback, TLS"),
            valued("token-file", "FILE", "holds the bearer token"),
            valued("tls-cert", "FILE", "the certificate chain for --listen"),
            valued("tls-key", "FILE", "its private key"),
            flag("e2b", "also speak E2B's protocol on that port"),
            repeated("template", "NAME=PROFILE", "what an E2B template name means"),
            valued("advertise", "HOST:PORT", "where the fleet's other runners reach --listen"),
            repeated("label", "KEY=VALUE", "a label that jobs can ask for"),
            valued("retain-drafts", "TIME", "discard a draft this long after its agent is removed; default: never"),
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
       .options =
           with_job_policy(with_broker({repeated("profile", "NAME", "a profile that the runners offer", 'p'),
                                        valued("project", "DIR", "a project on the runners; default: their first", 'C'),
                                        repeated("needs", "KEY=VALUE", "only a runner with this label takes it"),
                                        repeated("label", "KEY=VALUE", "a label for the job and its agent"),
                                        flag("detach", "print the job's id, and don't follow it")})),
       .least_operands = 1,
       .most_operands = SIZE_MAX,
       .ends_in_command = true},
      {.name = "jobs",
       .operands = "[cancel ID | diff ID]",
       .help = "list a fleet's jobs; cancel one; or print its patch",
       .run = jobs_command,
       .options = with_broker({json}),
       .most_operands = 2},
      {.name = "__embed", .run = embed_command, .options = {flag("embedding", "")}, .takes_policy = true},
  };
}

}  // namespace hutch::cli
