#include "supervisor/registry/endings.h"

#include <boost/json/parse.hpp>

#include "plan/json.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::supervisor {
namespace {

constexpr std::string_view ending_suffix = ".log.json";

std::string ending_path(const Registry& registry, const std::string& name) { return registry.log_path(name) + ".json"; }

std::optional<Ending> read_ending(const Registry& registry, const std::string& name) try {
  const boost::json::value json = boost::json::parse(sys::read_file(ending_path(registry, name), 16 * sys::mebibyte));
  const boost::json::value& status = json.at("status");
  return Ending{.name = name,
                .project = std::string(json.at("project").as_string()),
                .command = plan::strings_of(json.at("command")),
                .time = std::string(json.at("time").as_string()),
                .status = status.is_null() ? std::nullopt : std::optional(status.to_number<int>())};
} catch (const std::exception&) {
  return std::nullopt;
}

}  // namespace

void note_ending(const Registry& registry, const Record& run, std::optional<int> status) try {
  const std::string path = ending_path(registry, run.name);
  sys::make_directories(sys::parent_path(path));
  sys::replace_file(path,
                    plan::json_line({{"project", plan::json_text(run.project)},
                                     {"command", plan::json_texts(run.command)},
                                     {"time", status ? plan::timestamp() : ""},
                                     {"status", status ? boost::json::value(*status) : nullptr}}),
                    false);
} catch (const sys::Error&) {
  return;
}

void forget_ending(const Registry& registry, const std::string& name) { ::unlink(ending_path(registry, name).c_str()); }

std::vector<Ending> list_endings(const Registry& registry) {
  std::vector<Ending> endings;
  for (const auto& entry : sys::try_list_directory(sys::parent_path(registry.log_path("any")))) {
    if (!entry.name.ends_with(ending_suffix)) continue;
    const std::string name = entry.name.substr(0, entry.name.size() - ending_suffix.size());
    if (auto ending = registry.is_live(name) ? std::nullopt : read_ending(registry, name))
      endings.push_back(std::move(*ending));
  }
  return endings;
}

}  // namespace hutch::supervisor
