#include "runner/e2b/control.h"

#include "runner/e2b/descriptions.h"
#include "runner/e2b/egress.h"
#include "runner/e2b/forks.h"
#include "runner/e2b/listings.h"
#include "runner/e2b/transfers.h"

namespace hutch::runner::e2b {
namespace {

Reply no_content() { return {.status = 204}; }

std::chrono::seconds timeout_in(const Fields& body, const char* name = "timeout") {
  return std::chrono::seconds(body.number(name, 300));
}

[[noreturn]] void refuse_as_unserved(const std::string& what) {
  const std::map<std::string, const char*> advice{
      {"templates",
       "this route for templates is not served; docs/platform/e2b.md lists those that are. Builds need an SDK that has "
       "Template.build"},
      {"volumes", "volumes are not served; grant a directory in the template's profile, with files.rw"},
      {"secrets",
       "stored secrets are not served; give the template a relay, and PUT its secret to /v1/agents/ID/secrets"},
      {"iam", "workload identities are not served; give the template a relay"},
      {"mcp", "the MCP gateway is not served; run the servers as commands"},
      {"logs", "logs are not served; read /v1/events?agent=ID"}};
  throw ApiError(
      501, "not_served",
      advice.contains(what) ? advice.at(what) : "this route is not served; docs/platform/e2b.md lists those that are");
}

boost::json::object settings_in(const Fields& body) {
  if (body.has("volumeMounts") && body.members().at("volumeMounts") != boost::json::array())
    refuse_as_unserved("volumes");
  for (const char* key : {"iam", "mcp"}) {
    if (body.has(key)) refuse_as_unserved(key);
  }
  boost::json::object settings{{"template", body.text("templateID")},
                               {"envs", json_of(body.pairs("envVars"))},
                               {"auto_pause", body.flag("autoPause")},
                               {"auto_pause_memory", body.flag("autoPauseMemory", true)},
                               {"auto_resume", body.part("autoResume").flag("enabled")}};
  if (body.has("allow_internet_access")) settings["allow_internet_access"] = body.flag("allow_internet_access");
  const Fields network = body.part("network", {"allowOut", "denyOut", "allowPublicTraffic", "maskRequestHost", "rules",
                                               "egressProxy", "httpsPorts"});
  if (!sys::is_plain_text(network.text("maskRequestHost")))
    throw ApiError(400, "bad_request", "maskRequestHost must be a host's name");
  if (!body.has("network")) return settings;
  settings["network"] = network.members();
  settings["network"].get_object()["allowPublicTraffic"] = network.flag("allowPublicTraffic", true);
  return settings;
}

}  // namespace

Reply Control::answer(const Request& request) {
  Strings path = request.path;
  if (!path.empty() && sys::is_one_of(path[0], {"v2", "v3"})) path.erase(path.begin());
  const std::string first = path.empty() ? "" : path[0];
  const std::string route = sys::format("{} {}", request.method, sys::join(path, "/"));
  if (route == "GET health") return no_content();
  if (route == "POST hutch/owns") return owns(Fields(request.body, {})) ? no_content() : Reply{.status = 404};
  if (route == "GET sandboxes") return list_sandboxes(sandboxes_, peers_, request);
  if (route == "POST sandboxes")
    return peers_.place(request, sandboxes_.agents.room(), [&] { return create(Fields(request.body, {})); });
  if (route == "GET snapshots") return list_snapshots(snapshots_, peers_, request);
  if (auto reply = first == "templates" ? templates_.answer({path.begin() + 1, path.end()}, request) : std::nullopt)
    return std::move(*reply);
  if (first != "sandboxes" || path.size() < 2 || path.size() > 3 || route == "GET sandboxes/metrics")
    refuse_as_unserved(first);
  const std::string& id = path[1];
  if (!sandboxes_.try_find(id)) {
    if (const auto owner = peers_.owner(request, {{"sandbox", sys::as_utf8(id)}})) return peers_.ask(*owner, request);
    // One that has ended by itself still has its files.
    const auto ended = request.method == "DELETE" ? sandboxes_.agents.try_record(id) : std::nullopt;
    if (ended && ended->spec.is_guest) sandboxes_.agents.remove(id, Milliseconds(0));
  }
  return answer_for(sandboxes_.find(id), sys::format("{} {}", request.method, path.size() == 3 ? path[2] : ""),
                    request);
}

Reply Control::answer_for(const AgentRecord& record, const std::string& route, const Request& request) {
  const std::string& id = record.spec.id;
  const Fields body(request.body, {});
  if (route == "GET ") return json_reply(200, details_of(sandboxes_, record));
  if (route == "GET metrics") return metrics(record, request);
  if (route == "POST connect" || route == "POST resume") return connect(id, body, route == "POST resume");
  if (route == "PUT network") return change_network(record, body);
  if (route == "POST fork") return fork_sandbox(sandboxes_, snapshots_, peers_, record, request);
  if (route == "POST snapshots") {
    templates_.catalog.check_free_for_snapshot(body.text("name"));
    const boost::json::object taken = snapshots_.take(record, SnapshotOptions{.name = body.text("name")});
    return json_reply(201, {{"snapshotID", taken.at("snapshotID")}, {"names", taken.at("names")}});
  }
  if (route == "DELETE ") {
    sandboxes_.agents.remove(id, Milliseconds(0));
  } else if (route == "POST pause") {
    if (!sandboxes_.pause(id, body.flag("memory", true)))
      throw ApiError(409, "agent_paused", "the sandbox is paused already");
  } else if (route == "POST timeout" || route == "POST refreshes") {
    if (is_paused(record)) throw ApiError(404, "not_found", "the sandbox is paused; connect to it first");
    sandboxes_.set_timeout(id, timeout_in(body, route == "POST timeout" ? "timeout" : "duration"),
                           route != "POST timeout");
  } else {
    refuse_as_unserved(request.path.back());
  }
  return no_content();
}

bool Control::owns(const Fields& question) const {
  if (question.has("sandbox")) return sandboxes_.try_find(question.text("sandbox")).has_value();
  if (question.has("snapshot")) return snapshots_.find(question.text("snapshot")).has_value();
  if (question.has("build")) return templates_.has_build(question.text("build"));
  const Strings parts = question.texts("signed");
  return parts.size() == 3 && signer_of(sandboxes_, {parts[0], parts[1], parts[2]});
}

Reply Control::create(const Fields& body) {
  AgentSpec spec{.id = new_id(), .project = "/", .is_guest = true};
  spec.labels = body.labels("metadata");
  spec.e2b = settings_in(body);
  const AgentSpec made = templates_.catalog.create(body.word("templateID"), spec, timeout_in(body));
  return json_reply(201, credentials_of(sandboxes_, made));
}

Reply Control::connect(const std::string& id, const Fields& body, bool must_be_paused) {
  const bool has_resumed = sandboxes_.resume(id, timeout_in(body), body.flag("memory", true));
  if (!has_resumed && must_be_paused) throw ApiError(409, "conflict", "the sandbox is running already");
  if (!has_resumed) sandboxes_.set_timeout(id, timeout_in(body), true);
  return json_reply(has_resumed ? 201 : 200, credentials_of(sandboxes_, sandboxes_.find(id).spec));
}

// What is left out is cleared, as E2B does it.
Reply Control::change_network(const AgentRecord& record, const Fields& body) {
  if (!record.spec.is_guest) throw ApiError(400, "bad_request", "this agent has a policy; use /v1/agents/ID/grants");
  if (is_paused(record)) throw ApiError(409, "agent_paused", "the sandbox is paused; connect to it first");
  const auto held = sandboxes_.agents.hold(record.spec.id);
  const auto agent = sandboxes_.agents.find(record.spec.id);
  AgentSpec next = agent->record().spec;
  boost::json::object network = Fields(next.e2b).object("network");
  for (const char* key : {"allowOut", "denyOut", "rules", "egressProxy"})
    body.has(key) ? static_cast<void>(network[key] = body.members().at(key)) : static_cast<void>(network.erase(key));
  next.e2b["network"] = std::move(network);
  next.e2b["allow_internet_access"] = body.flag("allow_internet_access", true);
  next.egress = egress_of(sandboxes_.service, next);
  agent->call(*next.egress);
  agent->amend([&](AgentSpec& spec) { spec = next; });
  agent->note("hutch.network", next.e2b.at("network"));
  return no_content();
}

Reply Control::metrics(const AgentRecord& record, const Request& request) {
  const Parameters parameters(request, {});
  boost::json::array samples;
  for (auto& sample : sample_metrics(sandboxes_, record)) {
    const auto time = sample.at("timestampUnix").to_number<int64_t>();
    // Clients round their times to the second.
    if (time + 1 >= parameters.number("start", 0, 0) && time - 1 <= parameters.number("end", time, 0))
      samples.push_back(std::move(sample));
  }
  return json_reply(200, samples);
}

}  // namespace hutch::runner::e2b
