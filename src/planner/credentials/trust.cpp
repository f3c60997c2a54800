#include "planner/credentials/trust.h"

#include <algorithm>

#include "planner/image/image.h"
#include "planner/packages/package_tools.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

constexpr size_t max_store_bytes = 2 * sys::mebibyte;

constexpr std::string_view trust_bundle = "/run/hutch/trust/bundle.pem";

Origin trust_origin() { return Origin::hutch("the run's certificate authority"); }

void add_store(Trust& trust, const Path& target, std::string content, bool is_for_java = false) {
  if (std::ranges::count(trust.stores, target, &plan::TrustStore::target) > 0) return;
  trust.steps.push_back(generated_step(target, std::move(content), trust_origin()));
  trust.stores.push_back({.target = target, .is_for_java = is_for_java});
}

// Nothing unless the variable names a file.
std::optional<std::string> passed_authorities(const std::string& name, const Site& site,
                                              const std::vector<plan::Variable>& passed) {
  const auto own = std::ranges::find(passed, name, &plan::Variable::name);
  const Resolved file = own == passed.end() ? Resolved{.error = ENOENT} : site.files.resolve(own->value);
  if (!file.is_file()) return std::nullopt;
  return site.planted_link(file) == nullptr ? site.files.read(file.path, max_store_bytes).value_or("") : "";
}

}  // namespace

Trust plan_trust(const Site& site, const Layout& layout, const std::vector<plan::Variable>& passed) {
  const Path folder = Path(trust_bundle).parent();
  if (layout.cover(folder).kind != MountStep::Kind::tmpfs) {
    throw sys::Error(
        sys::format("cannot intercept TLS, since {} covers {}; grant less", layout.cover(folder).origin.text, folder));
  }

  Trust trust;
  std::string system;
  for (const char* bundle : system_bundles) {
    const auto file = find_system_file(bundle, site, layout);
    // Many images have none, and then get the host's.
    if (!file && system.empty() && site.is_untouched(site.files.resolve(bundle)))
      system = site.files.read(bundle, max_store_bytes).value_or("");
    if (!file) continue;
    system = file->content;
    // For programs that are started without the variables.
    if (file->can_be_covered) add_store(trust, file->path, system);
    break;
  }
  // The variables that the caller lacks name this one, and their clients would have fallen back on SSL_CERT_FILE.
  const auto usual = passed_authorities("SSL_CERT_FILE", site, passed);
  add_store(trust, Path(trust_bundle), usual && *usual != system ? system + '\n' + *usual : system);
  for (const std::string name : trust_variables) {
    const auto own = passed_authorities(name, site, passed);
    // Node adds these to its own, and takes its time over each.
    const bool is_apart = own || name == "NODE_EXTRA_CA_CERTS";
    const Path target = is_apart ? folder / (sys::lowercase(name) + ".pem") : Path(trust_bundle);
    add_store(trust, target, own.value_or(""));
    trust.variables.push_back({name, target, false, trust_origin()});
  }
  return trust;
}

void add_own_trust(Trust& trust, const std::string& name, std::string authorities) {
  const Path target = Path(trust_bundle).parent() / (sys::lowercase(name) + ".pem");
  add_store(trust, target, std::move(authorities));
  trust.variables.push_back({name, target, false, trust_origin()});
}

Trust plan_later_trust(const Policy& policy, const Site& site, const Layout& layout,
                       const std::vector<plan::Variable>& passed) {
  Trust trust;
  const Origin origin = Origin::hutch("--ask");
  const auto is_unset = [&](const std::string& name) {
    return std::ranges::count(passed, name, &plan::Variable::name) == 0 &&
           std::ranges::count(policy.process.passed, name, &config::Asked<std::string>::value) == 0;
  };
  const auto* bundle = std::ranges::find_if(system_bundles, [&](const char* one) { return site.files.exists(one); });
  if (bundle == system_bundles.end()) return trust;
  const Path for_node = Path(trust_bundle).parent() / "node_extra_ca_certs.pem";
  if (has_add_on(policy, "node") && is_unset("NODE_EXTRA_CA_CERTS") &&
      layout.cover(for_node).kind == MountStep::Kind::tmpfs) {
    // Claude Code complains of an empty file, and a whole list slows each start of Node.js.
    constexpr std::string_view last_line = "-----END CERTIFICATE-----\n";
    std::string first = site.files.read(site.files.resolve(*bundle).path, 16 * sys::mebibyte).value_or("");
    first.resize(first.find(last_line) == std::string::npos ? 0 : first.find(last_line) + last_line.size());
    trust.steps.push_back(generated_step(for_node, first, origin));
    trust.variables.push_back({"NODE_EXTRA_CA_CERTS", for_node, false, origin});
  }
  if (!has_add_on(policy, "python") || site.image != nullptr) return trust;
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    if (is_unset(name)) trust.variables.push_back({name, *bundle, false, origin});
  }
  return trust;
}

Strings java_stores(const Site& site) {
  Strings stores{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};
  if (const auto home = site.caller.environment.path("JAVA_HOME")) stores.push_back(*home / "lib/security/cacerts");
  if (const auto java = find_on_path(site.files, site.trusted_search_path(), "java"))
    stores.push_back(site.files.resolve(*java).path / "../../lib/security/cacerts");
  if (const auto java = site.image != nullptr ? find_on_path(*site.image, {"/opt/java/openjdk/bin", "/usr/bin"}, "java")
                                              : std::nullopt)
    stores.push_back(site.image->resolve(*java).path / "../../lib/security/cacerts");
  return stores;
}

void add_java_trust(Trust& trust, const Site& site, const Layout& layout) {
  for (const auto& store : java_stores(site)) {
    const auto file = find_system_file(store, site, layout);
    if (!file || !file->can_be_covered) continue;
    add_store(trust, file->path, is_java_key_store(file->content) ? file->content : trust.steps.at(0).content, true);
  }
}

}  // namespace hutch::planner
