#include "runner/api/grant_routes.h"

#include "plan/json.h"
#include "runner/api/fields.h"

namespace hutch::runner {
namespace {

plan::Grants admitted_grants(const Bounds& bounds, plan::Grants grants) try {
  for (auto& grant : grants)
    grant.value = bounds.admit(config::Setting::flag(config::key_of(grant), grant.value)).value;
  return grants;
} catch (const sys::Error& error) {
  throw ApiError(400, "bad_request", error.what());
}

}  // namespace

Reply change_grants(const Service& service, Agent& agent, const std::string& body, bool revokes) {
  const Strings options = Fields(body, {"options"}).texts("options");
  if (options.empty() || options.size() > 200)
    throw ApiError(400, "bad_request", R"("options" must be 1 to 200 words, such as ["--allow", "example.org"])");
  plan::Grants grants = client::grants_of(options);
  if (!revokes) grants = admitted_grants(bounds_of(service, agent.record().spec), std::move(grants));
  const ipc::ControlReceived answer = agent.call(ipc::ChangeGrants{grants, revokes});
  agent.note(revokes ? "hutch.revoked" : "hutch.granted", boost::json::object{{"options", json_of(options)}});
  return json_reply(200,
                    boost::json::object{{"notes", plan::json_texts(std::get<ipc::Changed>(answer.message).notes)}});
}

Reply refuse_request(Agent& agent, const std::string& number) {
  const uint32_t id = sys::parse_number<uint32_t>(number).value_or(0);
  agent.call(ipc::Refuse{id});
  const boost::json::object result{{"id", id}};
  agent.note("hutch.refused", result);
  return json_reply(200, result);
}

// No message here may quote the body.
Reply set_secret(Agent& agent, const std::string& relay, const std::string& body) {
  const std::string secret(sys::trim(Fields(body, {}).text("secret")));
  if (secret.empty() || secret.size() > ipc::max_secret_bytes || !sys::is_plain_text(secret))
    throw ApiError(400, "bad_request", R"(the body must be {"secret": "..."}, with one line of at most 16 KiB)");
  try {
    agent.call(ipc::SetSecret{relay}, {sys::memory_file(secret).get()});
  } catch (const Error& error) {
    if (error.system_error() != ENOENT) throw;
    throw ApiError(404, "not_found", error.what());
  }
  const boost::json::object result{{"name", relay}};
  agent.note("hutch.secret_set", result);
  return json_reply(200, result);
}

}  // namespace hutch::runner
