#include "runner/templates/offers.h"

#include "runner/api/fields.h"
#include "runner/policy/permitted.h"

namespace hutch::runner::templates {
namespace {

using config::Key;
using config::Setting;

bool is_turned_on(const config::MergedSettings& merged, Key key) {
  return std::ranges::any_of(merged.settings,
                             [&](const Setting& one) { return one.key == key && one.value == "true"; });
}

boost::json::object& table_in(boost::json::object& policy, const char* name) {
  return policy.emplace(name, boost::json::object()).first->value().as_object();
}

bool has_memory_cgroup(const Service& service) {
  const Policy trial{.project = service.real_state_directory, .options = {"--project-mode=none", "--memory=1G"}};
  const boost::json::value plan = boost::json::parse(service.host.plan(trial));
  return std::ranges::none_of(plan.at("unenforced").as_array(),
                              [](const boost::json::value& gap) { return gap.at("id") == "memory-total"; });
}

}  // namespace

bool is_image_offered(const Service& service, const std::string& image) {
  return Bounds(service.ceiling, {}, sys::Path("/"), service.caller).permits(Setting::flag(Key::image, image));
}

std::string fix_for_image(const std::string& image) {
  return sys::format(
      "have the operator start `hutch serve` with --ceiling FILE, and put `image.source = \"{}\"` and `process.root = "
      "true` in that profile. A source that ends in * offers all references that start so",
      image.substr(0, 200));
}

boost::json::object policy_for_image(const Service& service, const std::string& image) {
  if (!is_image_offered(service, image)) {
    throw ApiError(
        403, "beyond_ceiling",
        sys::format("this runner does not offer the image {}; {}", image.substr(0, 200), fix_for_image(image)));
  }
  boost::json::object policy;
  table_in(policy, "image")["source"] = image;
  if (is_turned_on(service.ceiling, Key::root)) table_in(policy, "process")["root"] = true;
  add_containers(service, policy);
  return policy;
}

void add_containers(const Service& service, boost::json::object& policy) {
  if (is_turned_on(service.ceiling, Key::containers)) table_in(policy, "process")["containers"] = true;
}

bool has_root(const Service& service, const AgentSpec& spec) {
  return Fields(spec.policy).part("process").flag("root") ||
         is_turned_on(bounds_of(service, spec).profiles(), Key::root);
}

std::optional<std::string> limit_processors(const Service& service, AgentSpec& spec, int64_t count) {
  if (const unsigned present = std::thread::hardware_concurrency(); count > present)
    return sys::format("this machine has {}", sys::counted(present, "processor"));
  if (!bounds_of(service, spec).permits(Setting::flag(Key::cpus, std::to_string(count))))
    return "the operator's lower limit holds; raise limits.cpus in --ceiling";
  table_in(spec.policy, "limits")["cpus"] = count;
  return std::nullopt;
}

std::optional<std::string> limit_memory(const Service& service, AgentSpec& spec, int64_t mebibytes) {
  const std::string size = sys::format("{}M", mebibytes);
  if (!bounds_of(service, spec).permits(Setting::flag(Key::memory, size)))
    return "the operator's lower limit holds; raise limits.memory in --ceiling";
  // The other way counts what a process only reserves, and would end programs that fit a machine of this size.
  static const bool can_count = has_memory_cgroup(service);
  if (!can_count) return "the runner has no delegated cgroup; `hutch doctor` says how to get one";
  table_in(spec.policy, "limits")["memory"] = size;
  return std::nullopt;
}

}  // namespace hutch::runner::templates
