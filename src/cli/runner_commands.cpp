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
#include "plan/json.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

// The options go by descriptor, which also takes a password in the broker's URL off the command line.
[[noreturn]] void become_runner(const std::string& verb, const auto& options) {
  ipc::WireWriter writer;
  writer(ipc::wire_version, options);
  const sys::Fd file = sys::duplicate(sys::memory_file(writer.take()).get(), 4);
  sys::must("pass the options", ::dup2, file.get(), 3);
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
  if (const auto replicas = arguments.get("nats-replicas")) {
    broker.replicas = config::parse_count(*replicas);
    if (broker.url.empty()) throw sys::Error("--nats-replicas needs --nats URL");
    if (broker.replicas > 5) config::refuse_value(*replicas, "1 to 5");
  }
  return broker;
}

ipc::BrokerOptions required_broker(const Arguments& arguments) {
  ipc::BrokerOptions broker = broker_options(arguments, sys::get_env("NATS_URL"));
  if (broker.url.empty()) throw sys::Error("no broker is named; give --nats URL, or set NATS_URL");
  return broker;
}

ipc::Labels pairs_of(const Arguments& arguments, const std::string& flag) {
  ipc::Labels pairs;
  for (const auto& setting : arguments.all(flag)) {
    const size_t equals = setting.value.find('=');
    if (equals == 0 || equals == std::string::npos || !sys::is_plain_text(setting.value))
      config::refuse_value(setting, "NAME=VALUE, in plain text");
    if (!pairs.emplace(setting.value.substr(0, equals), setting.value.substr(equals + 1)).second)
      config::refuse_value(setting, "each name only once");
  }
  return pairs;
}

// A name stays one, and a file gets its absolute path.
std::string profile_reference(const std::string& reference, const config::Caller& caller) {
  const config::ProfileText found = config::find_profile(reference, caller);
  return found.name == reference && reference.find('/') == std::string::npos ? reference : found.file.text();
}

ipc::ListenOptions listen_options(const Arguments& arguments, const config::Caller& caller) {
  for (const auto& [flag, needed] : {std::pair{"listen", "token-file"},
                                     {"token-file", "listen"},
                                     {"tls-cert", "listen"},
                                     {"tls-cert", "tls-key"},
                                     {"tls-key", "tls-cert"},
                                     {"e2b", "listen"},
                                     {"template", "e2b"},
                                     {"advertise", "e2b"},
                                     {"advertise", "nats"},
                                     {"label", "nats"}}) {
    if (arguments.has(flag) && !arguments.has(needed)) throw sys::Error(sys::format("--{} needs --{}", flag, needed));
  }
  const auto setting = arguments.get("listen");
  if (!setting) return {};
  const auto place = rules::split_host_port(setting->value);
  const auto address =
      place ? sys::Address::parse(place->host == "localhost" ? "127.0.0.1" : place->host) : std::nullopt;
  if (!place || !address || place->port == 0) config::refuse_value(*setting, "ADDRESS:PORT, such as 127.0.0.1:8700");
  if (rules::scope_of(*address) != rules::AddressScope::loopback && !arguments.has("tls-cert"))
    throw sys::Error("beyond loopback, the token would travel in the clear; add --tls-cert and --tls-key");
  const auto file = [&](const std::string& flag) {
    const auto given = arguments.get(flag);
    return given ? existing_path(*given, S_IFREG) : "";
  };
  ipc::ListenOptions listen{.address = address->text(),
                            .port = place->port,
                            .token_file = file("token-file"),
                            .certificate_file = file("tls-cert"),
                            .key_file = file("tls-key"),
                            .speaks_e2b = arguments.has("e2b")};
  for (const auto& [name, profile] : pairs_of(arguments, "template"))
    listen.templates[name] = profile_reference(profile, caller);
  if (const auto advertised = arguments.get("advertise")) {
    if (rules::split_host_port(advertised->value).value_or(rules::HostPort{}).port == 0)
      config::refuse_value(*advertised, "HOST:PORT");
    listen.advertised = advertised->value;
  } else if (listen.speaks_e2b && arguments.has("nats") && sys::is_one_of(listen.address, {"0.0.0.0", "::"})) {
    throw sys::Error("the other runners need an address for this one; add --advertise HOST:PORT");
  }
  return listen;
}

// The flags of a policy as the profile that they stand for, in JSON.
std::string policy_of(const std::vector<config::Setting>& flags) {
  boost::json::value policy;
  const auto place = [&](std::string_view key) -> boost::json::value& {
    boost::json::value* at = &policy;
    for (const auto& part : sys::split(key, '.'))
      at = &(at->is_object() ? at->get_object() : at->emplace_object())[part];
    return *at;
  };
  for (const auto& flag : flags) {
    const config::Option& option = config::option_for(flag.key);
    const size_t equals = flag.value.find('=');
    if (flag.key == config::Key::draft) {
      place("files.project") = "draft";
    } else if (flag.key == config::Key::env_pass && equals != std::string::npos) {
      boost::json::value& table = place("env.set");
      (table.is_object() ? table.get_object() : table.emplace_object())[flag.value.substr(0, equals)] =
          flag.value.substr(equals + 1);
    } else if (option.type == config::Option::Type::list) {
      boost::json::value& list = place(option.profile_key);
      (list.is_array() ? list.get_array() : list.emplace_array()).emplace_back(flag.value);
    } else {
      place(option.profile_key) =
          option.type == config::Option::Type::boolean ? boost::json::value(true) : boost::json::value(flag.value);
    }
  }
  return flags.empty() ? "" : plan::json_line(policy);
}

std::map<std::string, std::string> files_to_put(const Arguments& arguments) {
  std::map<std::string, std::string> files;
  for (config::Setting setting : arguments.all("put")) {
    const size_t colon = setting.value.rfind(':');
    if (colon == 0 || colon == std::string::npos || setting.value.ends_with(':') || setting.value.ends_with('/'))
      config::refuse_value(setting, "FILE:PATH, such as fix.patch:/testbed/fix.patch");
    const std::string path = setting.value.substr(colon + 1);
    if (files.contains(path)) config::refuse_value(setting, "each PATH only once");
    setting.value.resize(colon);
    files[path] = existing_path(setting, S_IFREG);
  }
  if (files.size() > ipc::SubmitOptions::most_files)
    throw sys::Error(sys::format("a job takes at most {} files; pack them with tar", ipc::SubmitOptions::most_files));
  return files;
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
                            .listen = listen_options(arguments, caller),
                            .broker = broker_options(arguments, std::nullopt),
                            .labels = pairs_of(arguments, "label")};
  if (const auto ceiling = arguments.get("ceiling")) options.ceiling = profile_reference(ceiling->value, caller);
  for (const auto& setting : arguments.all("projects")) options.projects.push_back(existing_path(setting, S_IFDIR));
  if (options.projects.empty() && !sys::is_within(sys::real_path(caller.home).value_or(caller.home), caller.directory))
    options.projects = {caller.directory};
  // E2B's sandboxes need no project.
  if (options.projects.empty() && !options.listen.speaks_e2b) {
    throw sys::Error(sys::format(
        "serving from {} would offer all of your home directory to agents; name the projects with --projects DIR",
        caller.directory));
  }
  for (const auto& setting : arguments.all("profiles")) {
    if (!sys::contains(config::profile_names(caller), setting.value))
      config::refuse_value(setting, "a name that `hutch profiles` lists");
    options.profiles.push_back(setting.value);
    const config::MergedSettings alone =
        config::merge_settings({config::Setting::flag(config::Key::profile, setting.value)}, caller);
    if (alone.base != "workspace") options.bases.push_back(setting.value);
  }
  if (sys::contains(options.profiles, "workspace")) options.bases.clear();
  read("retain-events", config::parse_count, options.retention.events);
  read("retain-size", config::parse_size, options.retention.bytes);
  read("retain-time", config::parse_duration, options.retention.age);
  read("agent-rate", config::parse_count, options.agent_rate);
  read("agent-share", config::parse_count, options.retention.agent_percent);
  read("retain-drafts", config::parse_duration, options.retention.drafts);
  read("max-agents", config::parse_count, options.max_agents);
  read("agent-disk", config::parse_size, options.agent_disk);
  read("keep-agents", config::parse_duration, options.keep_agents);
  read("drain", config::parse_duration, options.drain);
  if (options.retention.agent_percent > 100) throw sys::Error("--agent-share must be from 1 to 100");
  if (options.keep_agents > std::chrono::days(30)) throw sys::Error("--keep-agents must be at most 30d");
  read("capacity", config::parse_count, options.capacity);
  read("job-attempts", config::parse_count, options.job_attempts);
  read("job-lease", config::parse_duration, options.job_lease);
  if (options.job_lease < std::chrono::seconds(1)) throw sys::Error("--job-lease must be at least 1s");
  become_runner("serve", options);
}

int submit_command(const Arguments& arguments) {
  ipc::SubmitOptions options{.broker = required_broker(arguments),
                             .project = arguments.get("project").value_or(config::Setting{}).value,
                             .command = arguments.operands,
                             .policy = policy_of(arguments.settings),
                             .labels = pairs_of(arguments, "label"),
                             .needs = pairs_of(arguments, "needs"),
                             .detaches = arguments.has("detach"),
                             .files = files_to_put(arguments)};
  if (const auto folder = arguments.get("diff")) {
    if (!folder->value.starts_with('/'))
      config::refuse_value(*folder, "an absolute path in the image, such as /testbed");
    options.diff_folder = folder->value;
  }
  for (const auto& setting : arguments.all("profile")) options.profiles.push_back(setting.value);
  become_runner("submit", options);
}

int jobs_command(const Arguments& arguments) {
  using enum ipc::JobsOptions::Verb;
  const std::map<std::string, ipc::JobsOptions::Verb> verbs{
      {"cancel", cancel}, {"diff", diff}, {"logs", logs}, {"wait", wait}};
  const Strings& words = arguments.operands;
  if (!words.empty() && (!verbs.contains(words[0]) || words.size() < 2 || (words.size() > 2 && words[0] != "wait") ||
                         arguments.has("json")))
    throw sys::Error("usage: hutch jobs [--json | cancel ID | diff ID | logs ID | wait ID...]");
  ipc::JobsOptions options{.broker = required_broker(arguments), .as_json = arguments.has("json")};
  if (!words.empty()) {
    options.verb = verbs.at(words[0]);
    options.ids.assign(words.begin() + 1, words.end());
  }
  become_runner("jobs", options);
}

}  // namespace hutch::cli
