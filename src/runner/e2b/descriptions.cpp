#include "runner/e2b/descriptions.h"

#include <sys/statvfs.h>

#include <cmath>

#include "runner/agents/housekeeping.h"

namespace hutch::runner::e2b {
namespace {

struct Size {
  int64_t cpus = std::thread::hardware_concurrency();
  uint64_t memory = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  uint64_t disk = 0;
};

// Where it has no limit, the host's.
Size size_of(const Sandboxes& sandboxes, const std::string& id) {
  Size size{.disk = sandboxes.service.options.agent_disk};
  if (struct statvfs disk{}; size.disk == 0 && ::statvfs(sandboxes.service.options.state_directory.c_str(), &disk) == 0)
    size.disk = disk.f_blocks * disk.f_frsize;
  const auto agent = sandboxes.agents.try_find(id);
  if (agent && agent->facts().cpus != 0) size.cpus = std::llround(std::ceil(agent->facts().cpus));
  if (agent && agent->facts().memory != 0) size.memory = agent->facts().memory;
  return size;
}

boost::json::object identity_of(const Sandboxes& sandboxes, const AgentSpec& spec) {
  const Fields settings(spec.e2b);
  const std::string name = settings.has("template") ? settings.text("template") : "agent";
  return {{"sandboxID", spec.id},
          {"templateID", name},
          {"alias", name},
          {"clientID", sandboxes.service.name},
          {"envdVersion", envd_version}};
}

}  // namespace

boost::json::object summary_of(const Sandboxes& sandboxes, const AgentRecord& record) {
  const Size size = size_of(sandboxes, record.spec.id);
  boost::json::object summary = identity_of(sandboxes, record.spec);
  summary.insert({{"startedAt", iso_time(record.spec.created)},
                  {"endAt", iso_time(Fields(record.spec.e2b).number("end_ms", INT64_MAX, INT64_MAX))},
                  {"state", is_paused(record) ? "paused" : "running"},
                  {"metadata", json_of(record.spec.labels)},
                  {"cpuCount", size.cpus},
                  {"memoryMB", size.memory / sys::mebibyte},
                  {"diskSizeMB", size.disk / sys::mebibyte},
                  {"volumeMounts", boost::json::array()}});
  return summary;
}

boost::json::object details_of(const Sandboxes& sandboxes, const AgentRecord& record) {
  const Fields settings(record.spec.e2b);
  boost::json::object details = summary_of(sandboxes, record);
  details["envdAccessToken"] = sandboxes.access_token(record.spec);
  details["lifecycle"] = {{"onTimeout", settings.flag("auto_pause") ? "pause" : "kill"},
                          {"autoResume", settings.flag("auto_resume")}};
  if (settings.has("network")) details["network"] = settings.object("network");
  if (settings.has("allow_internet_access")) details["allowInternetAccess"] = settings.flag("allow_internet_access");
  return details;
}

boost::json::object credentials_of(const Sandboxes& sandboxes, const AgentSpec& spec) {
  boost::json::object credentials = identity_of(sandboxes, spec);
  credentials["envdAccessToken"] = sandboxes.access_token(spec);
  if (!has_public_ports(spec)) credentials["trafficAccessToken"] = sandboxes.traffic_token(spec);
  return credentials;
}

boost::json::array sample_metrics(Sandboxes& sandboxes, const AgentRecord& record) {
  constexpr size_t most_samples = 120;
  const auto agent = sandboxes.agents.try_find(record.spec.id);
  if (!agent) return {};
  const Size size = size_of(sandboxes, agent->id);
  const ProcessUsage usage = agent->process_usage();
  const uint64_t disk = measure_disk(sandboxes.service, *agent);
  const int64_t now = unix_milliseconds();
  const auto activity = sandboxes.activity_of(*agent);
  const std::scoped_lock lock(activity->mutex);
  const auto [then, cpu_then] = std::exchange(activity->last_cpu_sample, {now, usage.cpu_ms});
  const double busy = static_cast<double>(usage.cpu_ms - std::min(cpu_then, usage.cpu_ms)) /
                      static_cast<double>(std::max<int64_t>(now - std::max(then, record.spec.created), 10) * size.cpus);
  boost::json::array& samples = activity->samples;
  if (samples.size() == most_samples) samples.erase(samples.begin());
  samples.push_back({{"timestamp", iso_time(now)},
                     {"timestampUnix", now / 1000},
                     {"cpuCount", size.cpus},
                     {"cpuUsedPct", std::min(100.0, 100 * busy)},
                     {"memUsed", usage.memory},
                     {"memCache", usage.cached},
                     {"memTotal", size.memory},
                     {"diskUsed", disk},
                     {"diskTotal", size.disk}});
  return samples;
}

}  // namespace hutch::runner::e2b
