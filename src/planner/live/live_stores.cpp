#include "planner/live/live_stores.h"

#include <algorithm>

namespace hutch::planner {

const MountStep* generated_in(const plan::Plan& live, const Path& path) {
  const auto found = std::ranges::find_if(live.view.steps, [&](const MountStep& step) {
    return step.target == path && step.purpose == Purpose::generated;
  });
  return found == live.view.steps.end() ? nullptr : &*found;
}

std::string variable_in(const plan::Plan& live, std::string_view name) {
  const auto found = std::ranges::find(live.process.environment, name, &plan::Variable::name);
  return found == live.process.environment.end() ? "" : found->value;
}

MountStep store_step(const plan::Plan& live, const Path& path, std::string content, const Origin& origin) {
  if (const MountStep* known = generated_in(live, path)) content = known->content;
  MountStep step = generated_step(path, std::move(content), origin);
  step.kind = MountStep::Kind::data;
  step.read_only = true;
  return step;
}

void attach(plan::ViewChange& change, const Layout& layout, MountStep step) {
  const MountStep& holder = layout.cover(step.target);
  change.trees.push_back(
      {.top = {{.target = step.target}, holder.kind == MountStep::Kind::tmpfs ? holder.target : Path()}});
  change.steps.push_back(std::move(step));
}

}  // namespace hutch::planner
