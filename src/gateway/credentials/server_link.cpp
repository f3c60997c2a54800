#include "gateway/credentials/server_link.h"

#include <boost/url/parse.hpp>

#include "sys/text.h"

namespace hutch::gateway {

std::optional<ServerLink> ServerLink::parse(std::string_view text, const std::optional<rules::HostPort>& origin) {
  if (!sys::is_plain_text(text) || text.find(' ') != std::string_view::npos) return std::nullopt;
  if (origin && text.starts_with('/') && !text.starts_with("//")) return ServerLink{*origin, std::string(text)};
  // Signed links hold characters that a strict URL can't, so only the origin is parsed.
  const size_t path_start = std::min(text.find('/', std::string_view("https://").size()), text.size());
  const auto url = boost::urls::parse_absolute_uri(text.substr(0, path_start));
  const auto host =
      url && url->scheme_id() == boost::urls::scheme::https ? rules::canonical_host(url->host_address()) : std::nullopt;
  if (!host) return std::nullopt;
  return ServerLink{{*host, url->has_port() ? url->port_number() : uint16_t{443}},
                    std::string(text.substr(path_start))};
}

}  // namespace hutch::gateway
