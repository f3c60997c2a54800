#include <sys/mman.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "config/caller.h"
#include "config/merge.h"
#include "config/profile.h"
#include "config/quantities.h"
#include "ipc/runner_options.h"
#include "ipc/wire.h"
#include "plan/installation.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

// The options go by descriptor, which also takes a password in the broker's URL off the command line.
[[noreturn]] void become_runner(const std::string& verb, const auto& options) {
  ipc::WireWriter writer;
  writer(ipc::wire_version, options);
  const int file = sys::must("create a memory file", ::memfd_create, "options", 0);
  sys::write_all(file, writer.take());
  sys::must("rewind a memory file", ::lseek, file, 0, SEEK_SET);
  sys::must("pass the options", ::dup2, file, 3);
  sys::close_others({3});
  const Strings arguments{plan::helper_path("hutch-runner"), verb};
  ::execv(arguments[0].c_str(), sys::c_strings(arguments).data());
  sys::fail("start " + arguments[0]);
}

std::string existing_path(const config::Setting& setting, mode_t type) {
  const auto path = sys::real_path(setting.value);
  if (!path) sys::fail(sys::format("use {} (from {})", setting.value, setting.origin.text));
  if ((sys::try_lstat(*path).value_or(sys::Stat{}).st_mode & S_IFMT) != type)
    config::refuse_value(setting, type == S_IFDIR ? "a directory" : "a file");
  return *path;
}

ipc::BrokerOptions broker_options(const Arguments& arguments, const std::optional<std::string>& default_url) {
  const auto url = arguments.get("nats");
  ipc::BrokerOptions broker{.url = url ? url->value : default_url.value_or("")};
  if (url && broker.url.empty()) config::refuse_value(*url, "a URL such as nats://broker.example:4222");
  const auto file = [&](const std::string& flag) {
    const auto setting = arguments.get(flag);
    if (setting && broker.url.empty()) throw sys::Error(setting->origin.text + " needs --nats URL");
    return setting ? existing_path(*setting, S_IFREG) : "";
  };
  broker.credentials_file = file("nats-creds");
  broker.ca_file = file("nats-ca");
  broker.certificate_file = file("nats-cert");
  broker.key_file = file("nats-key");
  if (broker.certificate_file.empty() != broker.key_file.empty())
    throw sys::Error("--nats-cert and --nats-key go together; give both");
  return broker;
}

}  // namespace

int serve_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const auto directory = [&](const std::string& flag, const std::string& fallback) {
    const auto setting = arguments.get(flag);
    if (setting && setting->value.empty()) config::refuse_value(*setting, "a directory");
    return setting ? sys::normal_path(sys::join_path(caller.directory, setting->value)) : fallback;
  };
  const auto read = [&](const std::string& flag, auto parse, auto& into) {
    if (const auto setting = arguments.get(flag)) into = parse(*setting);
  };
  ipc::ServeOptions options{.executable = sys::own_executable(),
                            .runtime_directory = directory("runtime-dir", caller.runtime_directory / "runner"),
                            .state_directory = directory("state-dir", caller.state_directory / "v1/runner"),
                            .broker = broker_options(arguments, std::nullopt)};
  for (const auto& setting : arguments.all("projects")) options.projects.push_back(existing_path(setting, S_IFDIR));
  if (options.projects.empty()) {
    if (sys::is_within(sys::real_path(caller.home).value_or(caller.home), caller.directory)) {
      throw sys::Error(sys::format(
          "serving from {} would offer all of your home directory to agents; name the projects with --projects DIR",
          caller.directory));
    }
    options.projects = {caller.directory};
  }
  for (const auto& setting : arguments.all("profiles")) {
    if (!sys::contains(config::profile_names(caller), setting.value))
      config::refuse_value(setting, "a name that `hutch profiles` lists");
    options.profiles.push_back(setting.value);
    const config::Merged alone =
        config::merge_settings({config::Setting::flag(config::Key::profile, setting.value)}, caller);
    if (alone.base != "workspace") options.bases.push_back(setting.value);
  }
  if (sys::contains(options.profiles, "workspace")) options.bases.clear();
  read("retain-events", config::parse_count, options.retention.events);
  read("retain-size", config::parse_size, options.retention.bytes);
  read("retain-time", config::parse_duration, options.retention.age);
  read("agent-rate", config::parse_count, options.agent_rate);
  read("capacity", config::parse_count, options.capacity);
  read("job-attempts", config::parse_count, options.job_attempts);
  read("job-lease", config::parse_duration, options.job_lease);
  if (options.job_lease < std::chrono::seconds(1)) throw sys::Error("--job-lease must be at least 1s");
  become_runner("serve", options);
}

int submit_command(const Arguments& arguments) {
  ipc::SubmitOptions options{.broker = broker_options(arguments, sys::get_env("NATS_URL")),
                             .project = arguments.get("project").value_or(config::Setting{}).value,
                             .command = arguments.operands};
  if (options.broker.url.empty()) throw sys::Error("no broker is named; give --nats URL, or set NATS_URL");
  for (const auto& setting : arguments.all("profile")) options.profiles.push_back(setting.value);
  become_runner("submit", options);
}

}  // namespace hutch::cli
