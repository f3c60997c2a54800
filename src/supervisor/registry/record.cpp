#include "supervisor/registry/record.h"

#include <boost/json/parse.hpp>

#include "plan/json.h"
#include "sys/files.h"

namespace hutch::supervisor {
namespace {

constexpr int record_version = 1;

}  // namespace

boost::json::array ports_json(const std::vector<plan::Published>& ports) {
  boost::json::array list;
  for (const auto& [inside, host] : ports) list.push_back({{"inside", inside}, {"host", host}});
  return list;
}

std::string serialize(const Record& record) {
  using plan::json_text;
  using plan::json_texts;
  boost::json::array processes;
  for (const auto& process : record.processes) {
    processes.push_back(
        {{"pid", process.pid}, {"start_time", process.start_time}, {"pid_namespace", process.pid_namespace}});
  }
  return plan::json_line({{"version", record_version},
                          {"name", record.name},
                          {"pid", record.pid},
                          {"project", json_text(record.project)},
                          {"profiles", json_texts(record.profiles)},
                          {"command", json_texts(record.command)},
                          {"started", record.started},
                          {"pid_space", record.pid_space},
                          {"processes", processes},
                          {"cgroup", json_text(record.cgroup)},
                          {"guards", json_texts(record.guards)},
                          {"guarded_paths", json_texts(record.guarded_paths)},
                          {"placeholders", json_texts(record.placeholders)},
                          {"held_draft", json_text(record.held_draft)},
                          {"watch", json_text(record.watch)},
                          {"granted", plan::granted_json(record.granted)},
                          {"terminal", static_cast<int>(record.terminal)},
                          {"history", static_cast<int>(record.history)},
                          {"ports", ports_json(record.ports)}});
}

std::optional<Record> parse_record(std::string_view text) try {
  const boost::json::value json = boost::json::parse(text);
  if (json.at("version") != record_version) return std::nullopt;
  const auto string = [&](const char* key) { return std::string(json.at(key).as_string()); };
  const auto strings = [&](const char* key) { return plan::strings_of(json.at(key)); };
  Record record{.name = string("name"),
                .pid = json.at("pid").to_number<pid_t>(),
                .project = string("project"),
                .profiles = strings("profiles"),
                .command = strings("command"),
                .started = string("started"),
                .pid_space = string("pid_space"),
                .cgroup = string("cgroup"),
                .guards = strings("guards"),
                .guarded_paths = strings("guarded_paths")};
  if (json.as_object().contains("placeholders")) {
    record.placeholders = strings("placeholders");
    record.held_draft = string("held_draft");
    for (const auto& change : json.at("granted").as_array()) {
      record.granted.push_back(
          {plan::Grant::of_any(change.at("option").as_string(), std::string(change.at("value").as_string()))
               .value_or(plan::Grant{}),
           std::string(change.at("time").as_string()), change.at("revoked").as_bool()});
    }
  }
  if (json.as_object().contains("watch")) record.watch = string("watch");
  if (json.as_object().contains("terminal"))
    record.terminal = static_cast<Presence>(json.at("terminal").to_number<uint8_t>());
  if (json.as_object().contains("ports")) {
    record.history = static_cast<Record::History>(json.at("history").to_number<uint8_t>());
    for (const auto& ports : json.at("ports").as_array())
      record.ports.push_back({ports.at("inside").to_number<uint16_t>(), ports.at("host").to_number<uint16_t>()});
  }
  for (const auto& process : json.at("processes").as_array()) {
    record.processes.push_back({.pid = process.at("pid").to_number<pid_t>(),
                                .start_time = process.at("start_time").to_number<uint64_t>(),
                                .pid_namespace = std::string(process.at("pid_namespace").as_string())});
  }
  return record;
} catch (const std::exception&) {
  return std::nullopt;
}

std::string current_pid_space() {
  return sys::format("{} {}", sys::trim(sys::try_read_file("/proc/sys/kernel/random/boot_id").value_or("")),
                     sys::read_link("/proc/self/ns/pid").value_or(""));
}

}  // namespace hutch::supervisor
