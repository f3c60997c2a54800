#pragma once

#include "runner/agents/agent_spec.h"
#include "runner/service.h"

// What the operator's ceiling gives to templates.
namespace hutch::runner::templates {

bool is_image_offered(const Service& service, const std::string& image);
// With root and containers if the ceiling has them. Throws a 403 unless the image is offered.
boost::json::object policy_for_image(const Service& service, const std::string& image);
// If the ceiling has them.
void add_containers(const Service& service, boost::json::object& policy);
// By its policy or its profiles.
bool has_root(const Service& service, const AgentSpec& spec);
// What the operator must write for builds from this image.
std::string fix_for_image(const std::string& image);

// Each sets the limit in the spec's policy, or else returns why it is not enforced.
std::optional<std::string> limit_processors(const Service& service, AgentSpec& spec, int64_t count);
std::optional<std::string> limit_memory(const Service& service, AgentSpec& spec, int64_t mebibytes);

}  // namespace hutch::runner::templates
