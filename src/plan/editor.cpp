#include "plan/editor.h"

#include <algorithm>

#include "rules/host_rules.h"
#include "sys/error.h"

namespace hutch::plan {

bool EditorScope::shows(std::string_view path) const {
  if (project.empty() || !path.starts_with('/') || !sys::is_plain_text(path) ||
      sys::contains(sys::split(path, '/'), ".."))
    return false;
  const sys::Path file(path);
  return file.is_within(project) &&
         std::ranges::none_of(concealed, [&](const sys::Path& hidden) { return file.is_within(hidden); });
}

Link Link::parse(std::string_view url) {
  if (url.size() > max_bytes) throw sys::Error(sys::format("a link has at most {} bytes", max_bytes));
  const size_t colon = url.find("://");
  Link link{.scheme = sys::lowercase(url.substr(0, colon))};
  if (colon == std::string_view::npos || !sys::is_one_of(link.scheme, {"http", "https"}))
    throw sys::Error("only http and https links are opened");
  const std::string_view after = url.substr(colon + 3);
  const std::string_view authority = after.substr(0, after.find_first_of("/?#"));
  const auto place = rules::split_host_port(authority);
  const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
  // Browsers read a backslash as a slash, and people take a login for the host.
  if (!host || authority.find_first_of("@%") != std::string_view::npos ||
      std::ranges::any_of(url, [](unsigned char c) { return c <= ' ' || c > '~' || c == '\\'; })) {
    throw sys::Error(
        "a link must be plain ASCII, with a host and no login, space or backslash; escape the rest with %");
  }
  link.host = *host;
  link.port = place->port != 0 ? place->port : link.scheme == "https" ? 443 : 80;
  link.rest = after.substr(authority.size());
  return link;
}

bool Link::is_local() const {
  const auto address = sys::Address::parse(host);
  return address ? rules::scope_of(*address) == rules::AddressScope::loopback || sys::is_one_of(host, {"0.0.0.0", "::"})
                 : ("." + host).ends_with(".localhost");
}

std::string Link::on_port(uint16_t other) const {
  // A name stays, since cookies and logins go by it.
  return sys::format("{}://{}:{}{}", scheme, sys::Address::parse(host) ? "127.0.0.1" : host, other, rest);
}

}  // namespace hutch::plan
