#include "inspect/setup.h"

#include <algorithm>

#include "plan/json.h"
#include "planner/make_plan.h"
#include "planner/site.h"
#include "settings/referrals.h"
#include "settings/refresh.h"

namespace hutch::inspect {
namespace {

using Kind = Finding::Kind;

void add_lacks(const std::vector<plan::Lack>& lacks, std::vector<Finding>& found) {
  for (const auto& lack : lacks) found.push_back({lack.stops_launch ? Kind::refused : Kind::missing, lack});
}

void add_withheld(const plan::ImportedFile& file, const config::Caller& caller, std::vector<Finding>& found) {
  Strings others;
  for (const auto& place : settings::imported_content(file).withheld) {
    const std::string way = settings::way_to_pass(file.target, place);
    if (way.empty()) {
      others.push_back(place);
    } else {
      found.push_back(
          {Kind::withheld, {.problem = sys::format("{}: {}; to pass it, {}", caller.shown(file.source), place, way)}});
    }
  }
  if (!others.empty()) {
    found.push_back(
        {Kind::withheld, {.problem = sys::format("{}: {}", caller.shown(file.source), sys::listed(others))}});
  }
}

void add_plan(const plan::Plan& plan, const config::Caller& caller, std::vector<Finding>& found) {
  add_lacks(plan.lacks, found);
  for (const auto& line : plan.warnings) {
    const auto says_it = [&](const plan::Lack& lack) { return plan::text_of(lack, caller.home) == line; };
    if (std::ranges::none_of(plan.lacks, says_it))
      found.push_back({sys::contains(plan.dangers, line) ? Kind::missing : Kind::note, {.problem = line}});
  }
  for (const auto& line : plan.hints) found.push_back({Kind::note, {.problem = line}});
  for (const auto& import : plan.imports) {
    for (const auto& file : import.files) add_withheld(file, caller, found);
  }
}

}  // namespace

std::string_view name_of(Kind kind) {
  return std::array{"refused", "missing", "withheld", "note"}.at(static_cast<size_t>(kind));
}

std::vector<Finding> check_setup(const std::string& program, const std::function<plan::Plan()>& make_plan,
                                 const planner::Facts& facts) {
  std::vector<Finding> found;
  try {
    const plan::Plan plan = make_plan();
    if (!plan.image && program.find('/') == std::string::npos &&
        !planner::find_on_path(facts.files, facts.caller.environment.search_path(), program))
      found.push_back({Kind::missing, {.problem = program + " is not on your PATH; install it"}});
    add_plan(plan, facts.caller, found);
  } catch (const planner::MissingGuard& refusal) {
    add_lacks(refusal.lacks, found);
  } catch (const sys::Error& refusal) {
    found.push_back({Kind::refused, {.problem = refusal.what()}});
  }
  std::ranges::stable_sort(found, {}, &Finding::kind);
  return found;
}

}  // namespace hutch::inspect
