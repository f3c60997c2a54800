#include "plan/json.h"

#include <boost/json/serialize.hpp>
#include <cmath>

namespace hutch::plan {
namespace {

namespace json = boost::json;

template <class T, class Convert>
json::array each(const std::vector<T>& items, Convert convert) {
  json::array array;
  for (const auto& item : items) array.emplace_back(convert(item));
  return array;
}

json::value or_null(const auto& number) { return number == 0 ? json::value() : json::value(number); }
json::value text_or_null(const std::string& text) { return text.empty() ? json::value() : json_text(text); }

json::object unenforced_json(const Unenforced& gap) {
  return {{"id", gap.id}, {"reason", json_text(gap.reason)}, {"fix", json_text(gap.fix)}};
}

json::object grant_json(const MountStep& step) {
  json::object grant{{"kind", kind_of(step)},
                     {"path", json_text(step.target)},
                     {"access", access_of(step)},
                     {"source", json_text(step.origin.text)}};
  if (!step.source.empty() && step.source != step.target) grant["from"] = json_text(step.source);
  if (step.kind == MountStep::Kind::symlink) grant["from"] = json_text(step.content);
  if (step.kind == MountStep::Kind::tmpfs && step.size != 0 && step.size != Limits::lifted) grant["size"] = step.size;
  if (step.disowned) grant["id_mapped"] = true;
  return grant;
}

json::value secret_json(const Secret& secret) {
  if (!secret.variable.empty()) return json::object{{"env", json_text(secret.variable)}};
  if (!secret.login.empty()) return json::object{{"login", json_text(secret.login.name())}};
  if (!secret.file.empty()) return json::object{{"file", json_text(secret.file)}};
  return secret.command.empty() ? json::value() : json::object{{"command", json_texts(secret.command)}};
}

json::object import_json(const Import& import) {
  const auto file_json = [](const ImportedFile& file) {
    return json::object{
        {"path", json_text(file.target)}, {"from", text_or_null(file.source)}, {"withheld", json_texts(file.withheld)}};
  };
  return {{"path", json_text(import.target)},
          {"files", each(import.files, file_json)},
          {"source", json_text(import.origin.text)}};
}

// Boost 1.81 has only scientific notation, so the containers are walked here and it gets the rest.
void append_json(std::string& text, const json::value& value) {
  if (const auto* object = value.if_object()) {
    text += '{';
    for (const auto& member : *object) {
      text += (&member == object->begin() ? "" : ",") + json::serialize(member.key()) + ':';
      append_json(text, member.value());
    }
    text += '}';
  } else if (const auto* array = value.if_array()) {
    text += '[';
    for (const auto& item : *array) append_json(text += &item == array->begin() ? "" : ",", item);
    text += ']';
  } else {
    text += value.is_double() ? sys::format("{}", value.get_double()) : json::serialize(value);
  }
}

json::value aws_json(const Relay::Cloud& cloud) {
  if (cloud.kind != Relay::Cloud::Kind::aws) return nullptr;
  return json::object{{"service", json_text(cloud.service)},
                      {"region", json_text(cloud.region)},
                      {"actions", json_texts(cloud.actions)}};
}

json::object relay_json(const Relay& relay) {
  return {{"name", json_text(relay.name)},
          {"upstream", upstream_url(relay)},
          {"routes", each(relay.routes, [](const rules::Route& route) { return route.text(); })},
          {"intercept", relay.intercepts},
          {"header", json_text(relay.header)},
          {"parameter", text_or_null(relay.parameter)},
          {"aws", aws_json(relay.cloud)},
          {"secret", secret_json(relay.secret)},
          {"own_credentials", relay.own_credential == Relay::OwnCredential::passed_on},
          {"ca_file", text_or_null(relay.ca_file)},
          {"source", json_text(relay.origin.text)}};
}

json::object git_json(const Lending& lending) {
  const auto remote_json = [](const GitRemote& remote) {
    return json::object{{"url", json_text(remote.url)}, {"push", remote.takes_pushes}};
  };
  return {{"remotes", each(lending.remotes, remote_json)},
          {"push", json_texts(lending.push_patterns)},
          {"force", json_texts(lending.force_patterns)},
          {"sign", text_or_null(lending.signer ? lending.signer->key : "")}};
}

json::value packages_json(const Packages& packages) {
  const auto registry_json = [](const Registry& registry) {
    return json::object{{"ecosystem", name_of(registry.ecosystem)},
                        {"url", json_text(registry.url())},
                        {"login", registry.has_login},
                        {"source", json_text(registry.source)}};
  };
  if (!packages.is_on) return {};
  return json::object{{"registries", each(packages.registries, registry_json)},
                      {"before", text_or_null(packages.before ? time_text(*packages.before) : "")}};
}

json::object network_json(const NetworkPlan& network) {
  const auto rule_text = [](const auto& rule) { return rule.text(); };
  json::array host_ports;
  json::array published;
  for (const auto& listener : network.listeners) {
    if (listener.role == Listener::Role::host_port && listener.address.is_v4()) host_ports.emplace_back(listener.port);
    if (listener.on_host()) published.push_back({{"host_port", listener.port}, {"port", listener.target}});
  }
  return {{"host", !network.isolated},
          {"allow", each(network.rules.allow, rule_text)},
          {"deny", each(network.rules.deny, rule_text)},
          {"allow_addresses", each(network.rules.addresses, rule_text)},
          {"host_ports", host_ports},
          {"publish", published},
          {"callback_ports", each(network.callback_ports, std::identity())},
          {"quiet", each(network.quiet, rule_text)},
          {"relays", each(network.relays, relay_json)},
          {"packages", packages_json(network.packages)},
          {"log", text_or_null(network.log)}};
}

json::object tools_json(const ToolLimit& tools) {
  return {{"allowed", each(tools.allowed, json_texts)}, {"refused", json_texts(tools.refused)}};
}

json::array servers_json(const Plan& plan) {
  json::array list;
  for (const auto& server : plan.servers) {
    list.push_back(json::object{{"name", server.name},
                                {"command", json_text(server.shown)},
                                {"directory", json_text(server.directory)},
                                {"secrets", server.gets_secrets},
                                {"tools", tools_json(server.tools)}});
  }
  for (const auto& server : plan.network.servers) {
    list.push_back(json::object{{"name", server.name},
                                {"host", json_text(server.host)},
                                {"port", server.port},
                                {"tools", tools_json(server.tools)}});
  }
  return list;
}

json::object limits_json(const Limits& limits) {
  return {{"timeout_ms", or_null(limits.timeout.count())},
          {"memory", or_null(limits.memory)},
          {"pids", or_null(limits.pids)},
          {"cpus", or_null(limits.cpus)},
          {"tmp_size", or_null(limits.tmp_size)},
          {"cgroup", text_or_null(limits.cgroup_parent)}};
}

json::object process_json(const Plan& plan) {
  const ProcessPlan& process = plan.process;
  return {{"directory", json_text(process.directory)},
          {"nested", process.filter != SyscallFilter::standard},
          {"blocks_host_sockets", process.block_host_sockets},
          {"containers", plan.containers.has_value()},
          {"root", process.is_root},
          {"faked_ids", process.is_root && !process.other_ids},
          {"exec_wrapper", text_or_null(process.wrapper)},
          {"exec_killer", text_or_null(process.killer)},
          {"ask", plan.asking.is_on},
          {"acp", plan.speaks_acp},
          {"ide", plan.network.ide.has_value()},
          {"paste", plan.paste.has_value()},
          {"clipboard", plan.may_set_clipboard},
          {"learn", text_or_null(plan.learn_file)}};
}

}  // namespace

json::value json_text(std::string_view text) { return json::value(sys::printable(text, "\t\n")); }

json::array json_texts(const Strings& texts) { return each(texts, json_text); }

Strings strings_of(const json::value& array) {
  Strings strings;
  for (const auto& item : array.as_array()) strings.emplace_back(item.as_string());
  return strings;
}

std::string timestamp() { return time_text(std::chrono::system_clock::to_time_t(std::chrono::system_clock::now())); }

std::string json_line(const json::value& value) {
  std::string text;
  append_json(text, value);
  return text + '\n';
}

std::string_view name_of(Purpose purpose) {
  // clang-format off
  switch (purpose) {
    case Purpose::path: return "path";
    case Purpose::system: case Purpose::hardware: return "system";
    case Purpose::empty: return "empty";
    case Purpose::temporary: return "private";
    case Purpose::project: return "project";
    case Purpose::program: return "program";
    case Purpose::state: return "state";
    case Purpose::socket: return "socket";
    case Purpose::device: case Purpose::standard_device: return "device";
    case Purpose::helper: return "helper";
    case Purpose::images: return "images";
    case Purpose::link: return "link";
    case Purpose::generated: return "generated";
    case Purpose::copy: return "copy";
    case Purpose::hold: return "hold";
    case Purpose::mask: return "mask";
    case Purpose::hide: return "hide";
    case Purpose::protect: return "protect";
    case Purpose::pin: return "pin";
  }
  // clang-format on
  return "";
}

std::string_view kind_of(const MountStep& step) {
  return step.kind == MountStep::Kind::tmpfs && !step.layers.empty() ? "image" : name_of(step.purpose);
}

std::string describe_source(const Secret& secret) {
  if (secret.is_given) return "the runner's API";
  if (!secret.variable.empty()) return "the variable " + secret.variable;
  if (!secret.login.empty()) return "hutch login " + secret.login.name();
  if (!secret.setting.empty()) return sys::format("{} in {}", sys::join(secret.setting, "."), secret.file);
  if (!secret.file.empty()) return "the file " + secret.file.text();
  return secret.command.empty() ? "none" : "the command " + sys::shell_words(secret.command);
}

std::string access_of(const MountStep& step) {
  if (step.kind == MountStep::Kind::hide) return "none";
  if (step.kind == MountStep::Kind::overlay || step.purpose == Purpose::hold) return "draft";
  if (step.devices || step.purpose == Purpose::socket) return "rw";  // Their mounts are read-only; their use is not.
  return step.read_only || step.kind == MountStep::Kind::symlink ? "ro" : "rw";
}

std::string upstream_url(const Relay& relay) {
  return (relay.tls ? "https://" : "http://") + rules::host_port_text(relay.host, relay.port) + relay.base_path;
}

std::string text_of(const std::vector<Lack::Option>& options, const sys::Path& home) {
  Strings words;
  if (!options.empty() && !options[0].server.empty()) words = {"--mcp", options[0].server};
  for (const auto& [flag, value, server] : options) {
    words.push_back("--" + flag);
    if (!value.empty())
      words.push_back(value.starts_with('/') ? sys::shell_path(sys::Path(value), home) : sys::shell_word(value));
  }
  return sys::join(words, " ");
}

std::string text_of(const Lack& lack, const sys::Path& home) {
  if (lack.fix.empty()) return lack.problem;
  const std::string options = text_of(lack.fix, home);
  if (!lack.fix[0].server.empty()) {
    return sys::format("{}; {}: hutch grant --save {}", lack.problem,
                       lack.is_doubted ? "if you mean that, run" : "to grant it", options);
  }
  return sys::format("{}; {}: {}", lack.problem, lack.is_doubted ? "if you set that up, add" : "to grant it", options);
}

json::array granted_json(const std::vector<Granted>& changes) {
  return each(changes, [](const Granted& one) {
    return json::object{{"option", one.grant.flag()},
                        {"value", json_text(one.grant.value)},
                        {"mcp", text_or_null(one.grant.server)},
                        {"time", one.time},
                        {"revoked", one.revoked}};
  });
}

json::array credentials_json(const std::vector<CredentialUse>& uses) {
  return each(
      uses, [](const CredentialUse& use) { return json::object{{"name", json_text(use.name)}, {"count", use.count}}; });
}

std::string to_json(const Report& report) {
  const auto survivor_json = [](const Survivor& one) {
    return json::object{{"pid", one.pid}, {"command", json_text(one.command)}};
  };
  const auto denial_json = [](const Denial& one) {
    json::object denial{{"host", json_text(one.host)},
                        {"port", or_null(one.port)},
                        {"count", one.count},
                        {"reason", json_text(one.refusal.explained())},
                        {"fix", text_or_null(one.refusal.fix)}};
    if (one.expected) denial["expected"] = true;
    if (!one.server.empty()) denial["mcp"] = one.server;
    return denial;
  };
  const auto pushed_json = [](const Pushed& one) {
    return json::object{{"remote", json_text(one.remote)},
                        {"ref", json_text(one.ref)},
                        {"from", text_or_null(one.from)},
                        {"to", one.to}};
  };
  const Teardown& teardown = report.teardown;
  return json_line({{"version", 1},
                    {"name", report.name},
                    {"exit_code", report.exit_code},
                    {"signal", or_null(report.signal.value_or(0))},
                    {"timed_out", report.timed_out},
                    {"limit", text_or_null(name_of(report.limit))},
                    {"setup_ms", std::round(report.setup_ms * 100) / 100},
                    {"teardown",
                     {{"verified", teardown.verified},
                      {"killed", teardown.killed},
                      {"survivors", each(teardown.survivors, survivor_json)}}},
                    {"denied", each(report.denied, denial_json)},
                    {"protected_changed", json_texts(report.protected_changed)},
                    {"unenforced", each(report.unenforced, unenforced_json)},
                    {"warnings", json_texts(report.warnings)},
                    {"lost", json_texts(report.lost)},
                    {"granted", granted_json(report.granted)},
                    {"credentials", credentials_json(report.credentials)},
                    {"pushed", each(report.pushed, pushed_json)}});
}

std::string to_json(const Plan& plan) {
  const auto variable_json = [](const Variable& variable) {
    json::object entry{{"name", json_text(variable.name)}, {"source", json_text(variable.origin.text)}};
    if (!variable.passed) entry["value"] = json_text(variable.value);
    return entry;
  };
  const auto skipped_json = [](const Skipped& one) {
    return json::object{
        {"path", json_text(one.path)}, {"reason", json_text(one.reason)}, {"source", json_text(one.origin.text)}};
  };
  return json_line(
      {{"version", 1},
       {"project", text_or_null(plan.project)},
       {"project_mode", name_of(plan.project_mode)},
       {"base", json_text(plan.base)},
       {"profiles", json_texts(plan.profiles)},
       {"image", plan.image
                     ? json::object{{"name", json_text(plan.image->name)}, {"digest", text_or_null(plan.image->digest)}}
                     : json::value()},
       {"grants", each(plan.view.steps, grant_json)},
       {"imports", each(plan.imports, import_json)},
       {"skipped", each(plan.skipped, skipped_json)},
       {"env", each(plan.process.environment, variable_json)},
       {"process", process_json(plan)},
       {"network", network_json(plan.network)},
       {"mcp", servers_json(plan)},
       {"git", git_json(plan.network.lending)},
       {"ssh_keys", each(plan.network.lending.ssh_keys, [](const SshKey& key) { return json_text(key.file); })},
       {"limits", limits_json(plan.limits)},
       {"undo", plan.undo.is_on
                    ? json::object{{"size", plan.undo.bounds.size}, {"keep_ms", plan.undo.bounds.keep.count()}}
                    : json::value()},
       {"unenforced", each(plan.unenforced, unenforced_json)},
       {"warnings", json_texts(plan.warnings)}});
}

}  // namespace hutch::plan
