#include "supervisor/summary.h"

#include <algorithm>
#include <span>

#include "rules/host_rules.h"

namespace hutch::supervisor {
namespace {

std::string describe(const plan::Denial& denial) {
  const std::string what = denial.port == 0 ? sys::counted(denial.count, "lookup") + " of "
                                            : sys::counted(denial.count, "connection") + " to ";
  std::string line = sys::format("blocked {}{}", what, rules::host_port_text(denial.host, denial.port));
  const auto& [reason, fix, missing, value] = denial.refusal;
  if (!denial.server.empty()) line += " from the MCP server " + denial.server;
  if (!reason.empty()) line += ": " + reason;
  if (!denial.server.empty() && !fix.empty())
    return sys::format("{}; for later runs: hutch grant --save --mcp {} {}", line, denial.server, fix);
  if (missing == rules::Refusal::Missing::remote)
    return sys::format("{}; for git: {}; for anything else: --allow {}", line, fix, sys::shell_word(value));
  if (missing == rules::Refusal::Missing::registry)
    return sys::format("{}; to install: {}; for anything else: --allow {}", line, fix, sys::shell_word(value));
  if (!fix.empty()) line += sys::format("; to permit {}: {}", denial.count == 1 ? "it" : "them", fix);
  return line;
}

}  // namespace

Strings summarize(const plan::Report& report, bool quiet) {
  constexpr size_t most_denials = 10;
  Strings lines;
  if (!quiet) {
    auto denied = report.denied;
    std::erase_if(denied, [](const plan::Denial& denial) { return denial.expected; });
    for (size_t i = 0; i < std::min(denied.size(), most_denials); ++i) lines.push_back(describe(denied[i]));
    if (denied.size() > most_denials) {
      lines.push_back(
          sys::format("blocked {}; --report lists them", sys::counted(denied.size() - most_denials, "more host")));
    }
    if (report.limit != plan::Limit::none)
      lines.push_back("the run reached its limit; to raise it: --" + name_of(report.limit));
  }
  constexpr size_t most_pushes = 20;
  for (const auto& push : std::span(report.pushed).first(std::min(report.pushed.size(), most_pushes))) {
    lines.push_back(sys::format("pushed {} to {}: {}", push.ref.substr(push.ref.starts_with("refs/heads/") ? 11 : 0),
                                push.remote,
                                push.from.empty() ? sys::format("new, at {:.12}", push.to)
                                                  : sys::format("from {:.12} to {:.12}", push.from, push.to)));
  }
  if (report.pushed.size() > most_pushes) {
    lines.push_back(
        sys::format("pushed {}; --report lists them", sys::counted(report.pushed.size() - most_pushes, "more ref")));
  }
  if (!report.teardown.verified) lines.emplace_back("warning: teardown could not be verified");
  for (const auto& survivor : report.teardown.survivors)
    lines.push_back(sys::format("warning: process {} survived: {}", survivor.pid, survivor.command));
  return lines;
}

}  // namespace hutch::supervisor
