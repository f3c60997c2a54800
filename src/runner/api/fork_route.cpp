#include "runner/api/fork_route.h"

#include "plan/stack_paths.h"
#include "runner/agents/own_files.h"

namespace hutch::runner {
namespace {

// By its policy, or else by its profiles.
std::string setting_of(const Service& service, const AgentSpec& spec, config::Key key) {
  const Bounds bounds = bounds_of(service, spec);
  for (const auto& settings : {config::parse_json_profile(spec.policy).settings, bounds.profiles().settings}) {
    if (const auto found = std::ranges::find(settings, key, &config::Setting::key); found != settings.end())
      return found->value;
  }
  return "";
}

void ask_for_project_mode(AgentSpec& spec, const char* mode, bool is_requests_policy) {
  boost::json::object files = Fields(spec.policy).object("files");
  if (is_requests_policy && files.contains("project") && files.at("project") != mode) {
    throw ApiError(
        400, "bad_policy",
        sys::format(R"(an agent that is made "from" this one has the project mode {}; leave out files.project)", mode));
  }
  files["project"] = mode;
  spec.policy["files"] = std::move(files);
}

void fork_project(const Service& service, const AgentRecord& source, const std::string& sandbox,
                  const std::string& label) try {
  service.host.fork(source.spec.sandbox, sandbox, label);
} catch (const Error& error) {
  if (error.code() != ErrorCode::not_found) throw;
  // A draft goes when it ends without a change.
  if (!Fields(source.status).flag("draft")) {
    throw ApiError(409, "no_history",
                   source.spec.id +
                       R"( keeps no record of its changes; give its policy "files": {"project": "draft"}, or "undo")");
  }
  if (!label.empty() && label != "start")
    throw ApiError(422, "sandbox_refused", sys::format("{} has no checkpoint {}", source.spec.id, label.substr(0, 80)));
}

// Empty unless it has an image or containers. No checkpoint has those, so they are as they are now.
Layers::Held take_state(const Service& service, Agents& agents, const AgentRecord& source) {
  const bool has_image = !setting_of(service, source.spec, config::Key::image).empty();
  const sys::Path own = own_files_of(service, source.spec.sandbox);
  if (sys::try_lstat(has_image ? own : plan::containers_directory(own))) return agents.take_layer(source.spec.id);
  if (!has_image) return nullptr;
  const sys::Path state(sys::real_path(service.caller.state_directory).value_or(service.caller.state_directory));
  for (const auto& kept : {plan::stack_directory(state, source.spec.sandbox),
                           plan::project_state_directory(state, sys::Path(source.spec.project))}) {
    if (!plan::encoded_names_in(plan::root_changes_directory(kept)).empty()) return agents.layers.take_roots(kept);
    // A draft with a policy starts with nothing of its project's.
    if (Fields(source.status).flag("draft") && !source.spec.policy.empty()) break;
  }
  return nullptr;
}

}  // namespace

std::shared_ptr<Agent> provision_from(const Service& service, Agents& agents, AgentSpec spec, const Fields& request) {
  const Fields from = request.part("from", {"agent", "checkpoint"});
  const AgentRecord source = agents.record(from.text("agent"));
  const std::string label = from.word("checkpoint");
  if (source.spec.is_guest)
    throw ApiError(409, "no_history", source.spec.id + " has no project; fork it through E2B's API");
  const bool has_project = setting_of(service, source.spec, config::Key::project_mode) != "none";
  if (!has_project && !label.empty())
    throw ApiError(409, "no_history", source.spec.id + " has no project, and so no checkpoint; leave that out");
  if (!request.has("project")) spec.project = source.spec.project;
  if (!request.has("profiles")) spec.profiles = source.spec.profiles;
  if (!request.has("policy")) spec.policy = source.spec.policy;
  // Such a draft has its root and its container store in itself, and a fork has copies.
  const bool is_plain_draft = Fields(source.status).flag("draft") && source.spec.policy.empty() &&
                              spec.policy.empty() && spec.profiles == source.spec.profiles;
  if (!is_plain_draft) ask_for_project_mode(spec, has_project ? "draft" : "none", request.has("policy"));

  // Before the new id is held, since the source's is held meanwhile.
  Layers::Held layer = is_plain_draft ? nullptr : take_state(service, agents, source);
  try {
    return agents.provision(std::move(spec), [&](const AgentSpec& made) {
      if (has_project) fork_project(service, source, made.sandbox, label);
      if (layer) agents.layers.start_state(made.sandbox, layer);
    });
  } catch (const std::exception&) {
    layer.reset();
    agents.layers.collect();
    throw;
  }
}

}  // namespace hutch::runner
