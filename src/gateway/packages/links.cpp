#include "gateway/packages/links.h"

#include <algorithm>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>

namespace hutch::gateway {

std::string percent_encoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte < 0x80 && std::isalnum(byte) != 0) || kept.find(c) != std::string_view::npos) {
      encoded += c;
    } else {
      encoded += sys::format("%{:02X}", byte);
    }
  }
  return encoded;
}

Link Link::below(const plan::Registry& registry, std::string_view plain) {
  return {.server = registry.server, .path = registry.path + percent_encoded(plain, "/-._~@!+")};
}

Link Link::at(const plan::Endpoint& server, std::string_view target) {
  const size_t query = std::min(target.find('?'), target.size());
  return {server, std::string(target.substr(0, query)), std::string(target.substr(query))};
}

std::optional<Link> Link::follow(std::string_view reference) const {
  namespace urls = boost::urls;
  if (reference.size() > max_bytes) return std::nullopt;
  // Pages leave characters in their links that a strict URL can't hold.
  const std::string own = server.text() + path;
  const std::string strict = percent_encoded(sys::trim(reference), "-._~:/?#@!$&'()*+,;=%[]");
  const auto base = urls::parse_uri(own);
  const auto relative = urls::parse_uri_reference(strict);
  if (!base || !relative) return std::nullopt;
  urls::url url;
  if (relative->has_scheme()) {
    url = *relative;
  } else if (urls::resolve(*base, *relative, url).has_error()) {
    return std::nullopt;
  }
  const bool tls = url.scheme_id() == urls::scheme::https;
  const auto place = rules::split_host_port(std::string(url.encoded_host_and_port()));
  const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
  if (!host || (!tls && url.scheme_id() != urls::scheme::http)) return std::nullopt;
  Link link{.server = {tls, *host, place->port != 0 ? place->port : static_cast<uint16_t>(tls ? 443 : 80)}};
  link.path = url.encoded_path().empty() ? "/" : std::string(url.encoded_path());
  if (url.has_query()) link.query = "?" + std::string(url.encoded_query());
  if (relative->has_fragment()) link.fragment = "#" + std::string(relative->encoded_fragment());
  return link;
}

std::optional<std::string> Link::within(const plan::Registry& registry) const {
  const std::string plain = plan::percent_decoded(path);
  const std::string top = plan::percent_decoded(registry.path);
  if (!server.is_same(registry.server) || !plain.starts_with(top)) return std::nullopt;
  const std::string framed = plain.substr(top.size() - 1) + '/';
  const auto is_odd = [](char c) {
    return c <= ' ' || c > '~' || std::string_view("\\%;?#").find(c) != std::string_view::npos;
  };
  if (std::ranges::any_of(framed, is_odd) || framed.find("/../") != std::string::npos ||
      framed.find("/./") != std::string::npos || framed.find("//") < framed.size() - 2)
    return std::nullopt;
  return plain.substr(top.size());
}

std::string Link::key() const {
  return sys::format("{} {} {}", server.is_localhost() ? "localhost" : server.host, server.port,
                     plan::percent_decoded(path));
}

}  // namespace hutch::gateway
