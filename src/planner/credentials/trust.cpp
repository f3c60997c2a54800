#include "planner/credentials/trust.h"

#include <algorithm>

#include "planner/image/image.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

constexpr size_t max_store_bytes = 2 * sys::mebibyte;

Origin trust_origin() { return Origin::hutch("the run's certificate authority"); }

void add_store(Trust& trust, const Path& target, std::string content, bool is_for_java = false) {
  if (std::ranges::count(trust.stores, target, &plan::TrustStore::target) > 0) return;
  trust.steps.push_back(generated_step(target, std::move(content), trust_origin()));
  trust.stores.push_back({.target = target, .is_for_java = is_for_java});
}

}  // namespace

Trust plan_trust(const Site& site, const Layout& layout, const std::vector<plan::Variable>& passed) {
  const Path folder("/run/hutch/trust");
  if (layout.cover(folder).kind != MountStep::Kind::tmpfs) {
    throw sys::Error(
        sys::format("cannot intercept TLS, since {} covers {}; grant less", layout.cover(folder).origin.text, folder));
  }

  Trust trust;
  std::string system;
  for (const char* bundle :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "/etc/ca-certificates/extracted/tls-ca-bundle.pem"}) {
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
  add_store(trust, folder / "bundle.pem", system);
  for (const std::string name : {"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                                 "GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE"}) {
    const auto own = std::ranges::find(passed, name, &plan::Variable::name);
    const Resolved file = own == passed.end() ? Resolved{.error = ENOENT} : site.files.resolve(own->value);
    // Node adds these to its own, and takes its time over each.
    const bool is_apart = file.is_file() || name == "NODE_EXTRA_CA_CERTS";
    const Path target = folder / (is_apart ? sys::lowercase(name) + ".pem" : "bundle.pem");
    const bool may_copy = file.is_file() && site.planted_link(file) == nullptr;
    add_store(trust, target, may_copy ? site.files.read(file.path, max_store_bytes).value_or("") : "");
    trust.variables.push_back({name, target, false, trust_origin()});
  }
  return trust;
}

void add_java_trust(Trust& trust, const Site& site, const Layout& layout) {
  Strings stores{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"};
  if (const auto home = site.caller.environment.path("JAVA_HOME")) stores.push_back(*home / "lib/security/cacerts");
  if (const auto java = find_on_path(site.files, site.trusted_search_path(), "java"))
    stores.push_back(site.files.resolve(*java).path / "../../lib/security/cacerts");
  if (const auto java = site.image != nullptr ? find_on_path(*site.image, {"/opt/java/openjdk/bin", "/usr/bin"}, "java")
                                              : std::nullopt)
    stores.push_back(site.image->resolve(*java).path / "../../lib/security/cacerts");
  for (const auto& store : stores) {
    const auto file = find_system_file(store, site, layout);
    if (!file || !file->can_be_covered) continue;
    // Only JKS can be added to. Java reads it under any name, so another format gives way to the system's list.
    add_store(trust, file->path,
              file->content.starts_with("\xFE\xED\xFE\xED") ? file->content : trust.steps.at(0).content, true);
  }
}

}  // namespace hutch::planner
