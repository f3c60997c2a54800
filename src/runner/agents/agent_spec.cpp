#include "runner/agents/agent_spec.h"

#include "runner/api/fields.h"

namespace hutch::runner {

AgentSpec AgentSpec::parse(const std::string& id, const std::string& stored) {
  const Fields fields(stored, {});
  AgentSpec spec{
      .id = id, .project = fields.text("project"), .profiles = fields.texts("profiles"), .job = fields.text("job")};
  spec.policy = fields.object("policy");
  spec.labels = fields.pairs("labels");
  spec.sandbox = fields.text("sandbox");
  spec.created = fields.number("created", 0, INT64_MAX);
  spec.is_guest = fields.flag("guest");
  spec.e2b = fields.object("e2b");
  if (const Fields rules = fields.part("egress"); fields.has("egress"))
    spec.egress = {rules.texts("allow"), rules.texts("deny"), rules.texts("addresses"), rules.texts("host_ports")};
  return spec;
}

std::string AgentSpec::stored() const {
  boost::json::object record{{"project", sys::as_utf8(project)},
                             {"profiles", json_of(profiles)},
                             {"job", job},
                             {"policy", policy},
                             {"labels", json_of(labels)},
                             {"sandbox", sandbox},
                             {"created", created},
                             {"guest", is_guest},
                             {"e2b", e2b}};
  if (egress) {
    record["egress"] = {{"allow", json_of(egress->allow)},
                        {"deny", json_of(egress->deny)},
                        {"addresses", json_of(egress->addresses)},
                        {"host_ports", json_of(egress->host_ports)}};
  }
  return boost::json::serialize(record);
}

}  // namespace hutch::runner
