// The commands that widen a live sandbox, ask for that, and explain it.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/live_sandbox.h"
#include "cli/mcp_commands.h"
#include "cli/output.h"
#include "cli/project_policy.h"
#include "cli/save_commands.h"
#include "cli/status_entries.h"
#include "ipc/plea.h"
#include "plan/json.h"
#include "planner/live/explain.h"
#include "supervisor/launch/registries.h"
#include "supervisor/terminal/prompt.h"
#include "sys/files.h"
#include "sys/format.h"
#include "sys/unix_socket.h"

namespace hutch::cli {
namespace {

std::string first_operand(const Arguments& arguments) {
  return arguments.operands.empty() ? "" : arguments.operands[0];
}

plan::Grants grants_in(const Arguments& arguments, std::string_view command) {
  plan::Grants grants;
  for (const auto& setting : arguments.settings) {
    auto grant = live_grant_of(setting);
    if (!grant) {
      throw sys::Error(
          sys::format("{} can't change in a live sandbox; for later runs, add --save", setting.origin.text));
    }
    grants.push_back(std::move(*grant));
  }
  if (arguments.has("all-projects")) throw sys::Error("--all-projects is for what is saved; add --save");
  if (grants.empty()) throw sys::Error(sys::format("nothing to {0}; try: hutch {0} --allow HOST", command));
  return grants;
}

// False if the user has gone.
bool ask_user(const std::string& name, const plan::Request& request) try {
  const auto answer = read_answer(request.grants.at(0).is_link()
                                      ? "[y] open it  [n] no  [Enter] later: "
                                      : "[y] yes, for this run  [a] always, for this project  [n] no  [Enter] later: ");
  if (!answer) return false;
  const bool saves = sys::is_one_of(*answer, {"a", "always"});
  if (saves || sys::is_one_of(*answer, {"y", "yes"})) change_sandbox(name, {.grants = request.grants, .saves = saves});
  if (sys::is_one_of(*answer, {"n", "no"})) answer_from<ipc::Changed>(name, ipc::Refuse{request.id});
  return true;
} catch (const sys::Error& error) {
  sys::tell(error.what());
  return true;
}

std::vector<std::pair<std::string, plan::Request>> find_requests(const std::string& named) {
  Strings names{named};
  if (named.empty()) {
    names.clear();
    for (const auto& run : open_registry().live()) {
      // An MCP server's requests are among its agent's.
      if (run.project.find("/@mcp/") == std::string::npos) names.push_back(run.name);
    }
  }
  std::vector<std::pair<std::string, plan::Request>> found;
  for (const auto& name : names) {
    try {
      for (auto& request : answer_from<ipc::WaitingRequests>(name, ipc::WaitingRequests{}).waiting)
        found.emplace_back(name, std::move(request));
    } catch (const sys::Error& error) {
      if (!named.empty()) throw;
      sys::tell(error.what());
    }
  }
  return found;
}

// A host, or an absolute path.
std::string subject_of(const std::string& word, const config::Caller& caller) {
  if (const size_t scheme = word.find("://"); scheme != std::string::npos && word.find('/') > scheme) {
    const std::string rest = word.substr(scheme + 3);
    const std::string place = rest.substr(0, rest.find_first_of("/?#"));
    const std::string host = place.substr(place.rfind('@') + 1);
    const bool has_port = rules::split_host_port(host).value_or(rules::HostPort{}).port != 0;
    return has_port ? host : host + (word.starts_with("http:") ? ":80" : word.starts_with("ssh:") ? ":22" : ":443");
  }
  if (word == "~" || word.starts_with("~/")) return caller.home.text() + word.substr(1);
  const std::string path = sys::join_path(caller.directory, word);
  return word.find('/') != std::string::npos || word.starts_with('.') || sys::try_lstat(path) ? path : word;
}

// The sandbox that --name names if that is live, or with no options the one that is here.
std::string sandbox_to_explain(const Arguments& arguments) {
  const auto& settings = arguments.settings;
  const auto named = std::ranges::find(settings, config::Key::name, &config::Setting::key);
  if (named == settings.end())
    return settings.empty() && !arguments.has("no-saved") && !sandboxes_here().empty() ? choose_sandbox("") : "";
  if (settings.size() > 1 && open_registry().is_live(named->value))
    throw sys::Error("that sandbox is live, so other options can't apply to it; give only --name, or leave --name out");
  return settings.size() == 1 ? named->value : "";
}

}  // namespace

int grant_command(const Arguments& arguments) {
  const Arguments aimed = aimed_at_server(arguments);
  if (const auto link = aimed.get("open")) {
    if (aimed.has("save") || !aimed.settings.empty())
      throw sys::Error("--open can't be combined with other grants or with --save; give it alone");
    const std::string server = aimed.has("mcp") ? plan::server_name(aimed.get("mcp")->value) : "";
    change_sandbox(choose_sandbox(first_operand(aimed)), {.grants = {{plan::Grant::Kind::open, link->value, server}}});
    return 0;
  }
  if (aimed.has("save")) {
    check_server_takes_grants(aimed);
    grant_and_save(aimed);
    return 0;
  }
  const plan::Grants grants = grants_in(aimed, "grant");
  change_sandbox(choose_sandbox(first_operand(aimed)), {.grants = grants});
  return 0;
}

int revoke_command(const Arguments& arguments) {
  const Arguments aimed = aimed_at_server(arguments);
  if (aimed.has("save")) {
    revoke_saved(aimed);
    return 0;
  }
  const plan::Grants grants = grants_in(aimed, "revoke");
  change_sandbox(choose_sandbox(first_operand(aimed)), {.grants = grants, .revokes = true});
  return 0;
}

int requests_command(const Arguments& arguments) {
  const auto found = find_requests(first_operand(arguments));
  if (arguments.has("json")) {
    boost::json::array list;
    for (const auto& [name, request] : found) list.push_back(request_json(name, request));
    print(plan::json_line(list));
    return 0;
  }
  if (found.empty()) print_line("no request is waiting");
  const bool can_ask = ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
  for (const auto& [name, request] : found) {
    print_line(sys::format("{}, request {}", name, request.id));
    for (const auto& line : supervisor::describe_request(request)) print_line("  " + line);
    if (can_ask && !ask_user(name, request)) break;
    if (!can_ask) {
      print_line(sys::format("  to answer: hutch grant {0} {1}, or: hutch refuse {0} {2}", sys::shell_word(name),
                             plan::text_of(request.grants), request.id));
    }
  }
  return 0;
}

int refuse_command(const Arguments& arguments) {
  const auto id = sys::parse_number<uint32_t>(arguments.operands.back());
  if (!id) throw sys::Error("usage: hutch refuse [NAME] ID, where `hutch requests` gives the ID");
  answer_from<ipc::Changed>(choose_sandbox(arguments.operands.size() == 2 ? arguments.operands[0] : ""),
                            ipc::Refuse{*id});
  return 0;
}

int request_command(const Arguments& arguments) {
  ipc::Plea plea{.grants = grants_in(arguments, "request"),
                 .reason = arguments.get("reason").value_or(config::Setting{}).value};
  for (auto& grant : plea.grants) {
    if (!grant.is_path()) continue;
    const bool is_in_home = grant.value == "~" || grant.value.starts_with("~/");
    grant.value = is_in_home ? sys::get_env("HOME").value_or("") + grant.value.substr(1)
                             : sys::join_path(sys::current_directory(), grant.value);
  }
  const auto answer = plead(plea);
  if (!answer) {
    throw sys::Error(
        "asking the user takes a sandbox with --ask, and this is not one; from outside, run: hutch grant " +
        plan::text_of(plea.grants));
  }
  if (answer == ipc::plea_granted) {
    for (auto& grant : plea.grants) {
      if (grant.is_path()) grant.value = sys::real_path(grant.value).value_or(grant.value);
    }
    print_line("granted: " + plan::text_of(plea.grants));
    return 0;
  }
  sys::tell(sys::format("not granted: {}", *answer));
  return 1;
}

int open_command(const Arguments& arguments) {
  if (arguments.operands[0].empty()) throw sys::Error("usage: xdg-open URL");
  const std::string answer = plead({.link = arguments.operands[0]}).value_or("this is not a sandbox that has --ask");
  sys::tell(answer == ipc::plea_granted ? "the user is asked whether to open that link"
                                        : "the link was not opened: " + answer);
  return answer == ipc::plea_granted ? 0 : 1;
}

int why_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const std::string subject = subject_of(arguments.operands[0], caller);
  const std::string name = sandbox_to_explain(arguments);
  plan::Explanation answer;
  if (name.empty()) {
    const sys::HostFiles files;
    const auto facts = planner::Facts::of_host(files, caller);
    ProjectPolicy asked(arguments, facts);
    if (!subject.starts_with('/')) supervisor::foresee_registries(asked.policy, facts, {});
    answer = planner::explain(subject, asked.policy, asked.make_plan(facts), facts);
  } else {
    answer = answer_from<plan::Explanation>(name, ipc::Why{subject});
  }
  const std::string fix = answer.fix.empty() || name.empty() ? answer.fix
                          : answer.is_grantable ? sys::format("hutch grant {} {}", sys::shell_word(name), answer.fix)
                                                : "start again with " + answer.fix;
  if (arguments.has("json")) {
    const auto text = [](const std::string& value) {
      return value.empty() ? boost::json::value() : plan::json_text(value);
    };
    print(plan::json_line({{"subject", text(answer.subject)},
                           {"sandbox", text(name)},
                           {"reachable", answer.reachable},
                           {"verdict", text(answer.verdict)},
                           {"rule", text(answer.rule)},
                           {"source", text(answer.source)},
                           {"fix", text(answer.fix)}}));
  } else {
    print_line(sys::format("{}: {}", answer.subject, answer.verdict));
    std::vector<Strings> rows{{"sandbox", name},
                              {"rule", answer.rule},
                              {"source", answer.source},
                              {answer.reachable ? "for more" : "fix", fix}};
    std::erase_if(rows, [](const Strings& row) { return row[1].empty(); });
    print_table(rows, "  ");
  }
  return answer.reachable ? 0 : 1;
}

}  // namespace hutch::cli
