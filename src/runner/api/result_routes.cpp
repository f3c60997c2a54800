#include "runner/api/result_routes.h"

#include "plan/json.h"
#include "runner/agents/own_files.h"

namespace hutch::runner {
namespace {

// False if the agent's draft has gone because it had no changes.
bool with_history(const AgentRecord& agent, const std::function<void()>& work) try {
  work();
  return true;
} catch (const Error& error) {
  if (error.code() != ErrorCode::not_found) throw;
  if (Fields(agent.status).flag("draft")) return false;
  throw ApiError(
      409, "no_history",
      agent.spec.id + R"( keeps no record of its changes; give its policy "files": {"project": "draft"}, or "undo")");
}

void note_result(Service& service, const AgentRecord& agent, const char* type, const boost::json::object& data) {
  service.store.append_eventually({agent.spec.id, agent.spec.job, type, boost::json::serialize(data)});
}

}  // namespace

Strings write_patch(const Service& service, const AgentRecord& agent, DiffOptions options) {
  Strings notes;
  with_history(agent, [&] { notes = service.host.diff(agent.spec.sandbox, options).notes; });
  return notes;
}

void send_patch(const Service& service, const AgentRecord& agent, const Request& request, http::Stream& connection) {
  const Parameters parameters(request, {"from", "all", "path"});
  const sys::Fd file = open_scratch_file(service);
  Strings notes = write_patch(service, agent,
                              {parameters.all("path"), parameters.text("from"), parameters.flag("all"), file.get()});
  // They hold names from inside, and a header takes only ASCII.
  std::string text = sys::join(notes, "; ").substr(0, 4000);
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '?');
  Reply head{.content_type = "text/x-diff"};
  if (!text.empty()) head.fields["Hutch-Notes"] = text;
  connection.send_file(head, file.get(), 0, sys::stat_of(file.get()).st_size);
}

Reply apply_changes(Service& service, const AgentRecord& agent, const std::string& body) {
  const Fields fields(body, {"paths", "merge", "markers"});
  Applied applied;
  with_history(agent, [&] {
    applied =
        service.host.apply(agent.spec.sandbox, {fields.texts("paths"), fields.flag("merge"), fields.flag("markers")});
  });
  const boost::json::object result{{"files", applied.files},
                                   {"merged", applied.merged},
                                   {"with_markers", json_of(applied.with_markers)},
                                   {"notes", json_of(applied.notes)},
                                   {"incomplete", applied.incomplete}};
  note_result(service, agent, "hutch.applied", result);
  return json_reply(200, result);
}

Reply list_checkpoints(const Service& service, const AgentRecord& agent) {
  boost::json::array list;
  with_history(agent, [&] {
    for (const auto& one : service.host.checkpoints(agent.spec.sandbox))
      list.push_back({{"label", one.label}, {"time", one.time}, {"by", one.by}});
  });
  return json_reply(200, boost::json::object{{"checkpoints", list}});
}

Reply take_checkpoint(Service& service, const AgentRecord& agent, const std::string& body) {
  std::string label = Fields(body, {"label"}).word("label");
  if (!with_history(agent, [&] { label = service.host.checkpoint(agent.spec.sandbox, label); }))
    throw ApiError(409, "sandbox_ended", agent.spec.id + " has ended without a change, so there is nothing to keep");
  const boost::json::object result{{"label", label}};
  note_result(service, agent, "hutch.checkpoint", result);
  return json_reply(201, result);
}

std::shared_ptr<Agent> provision_fork(const Service& service, Agents& agents, AgentSpec spec, const Fields& request) {
  const Fields from = request.part("from", {"agent", "checkpoint"});
  const AgentRecord source = agents.record(from.text("agent"));
  const std::string label = from.word("checkpoint");
  if (source.spec.is_guest)
    throw ApiError(409, "no_history", source.spec.id + " has no project; fork it through E2B's API");
  if (!request.has("project")) spec.project = source.spec.project;
  if (!request.has("profiles")) spec.profiles = source.spec.profiles;
  if (!request.has("policy")) spec.policy = source.spec.policy;
  boost::json::object files = Fields(spec.policy).object("files");
  if (request.has("policy") && files.contains("project") && files.at("project") != "draft") {
    throw ApiError(400, "bad_policy",
                   "an agent that is made \"from\" another works in a draft; leave out files.project");
  }
  files["project"] = "draft";
  spec.policy["files"] = std::move(files);
  return agents.provision(std::move(spec), [&](const AgentSpec& made) {
    const bool has_changes = with_history(source, [&] { service.host.fork(source.spec.sandbox, made.sandbox, label); });
    if (!has_changes && !label.empty() && label != "start") {
      throw ApiError(422, "sandbox_refused",
                     sys::format("{} has no checkpoint {}", source.spec.id, label.substr(0, 80)));
    }
  });
}

}  // namespace hutch::runner
