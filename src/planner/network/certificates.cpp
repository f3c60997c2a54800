#include "planner/network/certificates.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::planner {
namespace {

bool holds_key(const Site& site, const Path& file) {
  const auto text = site.files.read(file, 16 * sys::mebibyte);
  return !text || text->find("PRIVATE KEY") != std::string::npos || text->find("-----BEGIN ") == std::string::npos;
}

// A directory is granted entry by entry: OpenSSL reads only the names that are hashes.
std::vector<Resolved> bundles_at(const Resolved& place, const Site& site) {
  if (!place.is_directory()) return {place};
  std::vector<Resolved> bundles;
  for (const auto& entry : site.files.list(place.path)) {
    if (entry.name.find_first_not_of("0123456789abcdef") == 8 && entry.name[8] == '.')
      bundles.push_back(site.files.resolve(place.path / entry.name));
  }
  return bundles;
}

// Returns why it can't be granted, or nothing.
std::string grant_bundles(const Resolved& place, const Origin& origin, const Site& site, const Layout& layout,
                          Steps& steps) {
  if (layout.reaches(place)) return "";
  if (!place.exists()) return sys::describe_errno(place.error);
  Steps granted;
  add_links(granted, place.links, origin);
  for (const auto& bundle : bundles_at(place, site)) {
    if (site.planted_link(place) != nullptr || site.planted_link(bundle) != nullptr)
      return "a sandboxed command could have made a link on the way";
    if (!bundle.is_file()) continue;
    if (!layout.shows_host(bundle.path) && holds_key(site, bundle.path)) return "it holds more than certificates";
    add_links(granted, bundle.links, origin);
    if (!layout.shows_host(bundle.path)) granted.push_back(host_step(bundle.path, true, Purpose::path, origin));
  }
  std::ranges::move(granted, std::back_inserter(steps));
  return "";
}

}  // namespace

Certificates plan_certificates(const Site& site, const Layout& layout, bool with_network, Notes& notes) {
  Certificates result;
  for (const char* name : {"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
                           "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NIX_SSL_CERT_FILE"}) {
    const auto path = site.caller.environment.path(name);
    if (!path) continue;
    const Origin origin = Origin::hutch(name);
    const Resolved place = site.files.resolve(*path);
    const std::string fault = grant_bundles(place, origin, site, layout, result.steps);
    if (fault.empty()) {
      result.variables.push_back({.name = name, .value = *path, .passed = true, .origin = origin});
      continue;
    }
    notes.skipped.push_back({*path, fault, origin});
    if (place.exists() && with_network) {
      notes.warnings.push_back(sys::format("{0} was not passed: {1}; to pass it anyway: --env {0} --ro {2}", name,
                                           fault, site.caller.pasted(place.path)));
    }
  }
  // Some distributions keep theirs under /var/lib, and link to them.
  for (const auto& path : with_network ? Strings{"/etc/ssl/certs", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
                                                 "/etc/ssl/certs/ca-certificates.crt"}
                                       : Strings{}) {
    const Resolved place = site.files.resolve(path);
    if (!place.exists() || layout.reaches(place) || !place.path.is_within(Path("/var/lib")) ||
        site.planted_link(place) != nullptr)
      continue;
    const Origin origin = Origin::hutch("the system's certificates");
    add_links(result.steps, place.links, origin);
    result.steps.push_back(host_step(place.path, true, Purpose::system, origin));
  }
  return result;
}

}  // namespace hutch::planner
