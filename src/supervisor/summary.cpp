#include "supervisor/summary.h"

#include <algorithm>

#include "protocol/host_rules.h"

namespace hutch::supervisor {
namespace {

std::string describe(const protocol::Denial& denial) {
  const std::string what = denial.port == 0 ? sys::counted(denial.count, "lookup") + " of "
                                            : sys::counted(denial.count, "connection") + " to ";
  std::string line = "blocked " + what + protocol::host_port_text(denial.host, denial.port);
  if (denial.reason != "not allowed") line += ": " + denial.reason;
  if (!denial.fix.empty()) line += std::string("; to permit ") + (denial.count == 1 ? "it: " : "them: ") + denial.fix;
  return line;
}

}  // namespace

Strings summarize(const protocol::Report& report, bool quiet) {
  constexpr size_t most_denials = 10;
  Strings lines;
  if (!quiet) {
    for (size_t i = 0; i < std::min(report.denied.size(), most_denials); ++i)
      lines.push_back(describe(report.denied[i]));
    if (report.denied.size() > most_denials) {
      lines.push_back("blocked " + sys::counted(report.denied.size() - most_denials, "more host") +
                      "; --report lists them");
    }
    if (!report.limit.empty()) lines.push_back("the run reached its limit; to raise it: --" + report.limit);
  }
  if (!report.teardown.verified) lines.emplace_back("warning: teardown could not be verified");
  for (const auto& survivor : report.teardown.survivors)
    lines.push_back("warning: process " + std::to_string(survivor.pid) + " survived: " + survivor.command);
  return lines;
}

}  // namespace hutch::supervisor
