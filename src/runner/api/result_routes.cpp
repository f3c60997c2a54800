#include "runner/api/result_routes.h"

#include "plan/json.h"
#include "runner/agents/image_folder.h"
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

// An absolute path may also be one of the project's, or of a held file.
bool means_image(const Agents& agents, const AgentRecord& record, const std::string& path) {
  if (!path.starts_with('/')) return false;
  const auto agent = agents.try_find(record.spec.id);
  if (!agent) return !Fields(record.status).flag("draft") && !sys::is_within(path, record.spec.project);
  return is_in_image(*agent, path) || !(agent->facts().is_draft || agent->facts().has_undo);
}

Strings write_asked_patch(const Service& service, const Agents& agents, const AgentRecord& record,
                          const DiffOptions& asked) {
  if (std::ranges::none_of(asked.paths, [&](const auto& path) { return means_image(agents, record, path); }))
    return write_patch(service, record, asked);
  if (asked.paths.size() > 1 || !asked.from.empty()) {
    throw ApiError(400, "bad_request",
                   "a folder of the image is compared alone, and only with the image; give one path, and no from");
  }
  return write_folder_patch(service, *agents.find(record.spec.id), asked.paths[0], asked.all, asked.output);
}

}  // namespace

Strings write_patch(const Service& service, const AgentRecord& agent, DiffOptions options) {
  Strings notes;
  with_history(agent, [&] { notes = service.host.diff(agent.spec.sandbox, options).notes; });
  return notes;
}

void send_patch(const Service& service, const Agents& agents, const std::string& id, const Request& request,
                http::Stream& connection) {
  const AgentRecord agent = agents.record(id);
  const Parameters parameters(request, {"from", "all", "path"});
  const sys::Fd file = open_scratch_file(service);
  Strings notes = write_asked_patch(
      service, agents, agent, {parameters.all("path"), parameters.text("from"), parameters.flag("all"), file.get()});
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

}  // namespace hutch::runner
