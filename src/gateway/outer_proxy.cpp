#include "gateway/outer_proxy.h"

#include <openssl/evp.h>

#include <algorithm>
#include <boost/url/parse.hpp>

#include "sys/error.h"
#include "sys/process.h"

namespace hutch::gateway {
namespace {

std::string base64(const std::string& text) {
  std::vector<unsigned char> encoded((text.size() * 2) + 8);
  const int size = ::EVP_EncodeBlock(encoded.data(), reinterpret_cast<const unsigned char*>(text.data()),
                                     static_cast<int>(text.size()));
  return {encoded.begin(), encoded.begin() + size};
}

std::optional<std::string> either_case(const std::string& variable) {
  const auto lower = sys::get_env(sys::lowercase(variable));
  return lower ? lower : sys::get_env(variable);
}

}  // namespace

OuterProxy OuterProxy::parse(const std::string& url) {
  const std::string full = url.find("://") == std::string::npos ? "http://" + url : url;
  const auto parsed = boost::urls::parse_uri(full);
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http || parsed->host_address().empty()) {
    throw sys::Error("cannot use the host's proxy setting: it must look like http://proxy.example:3128");
  }
  return {.host = parsed->host_address(),
          .port = parsed->has_port() ? parsed->port_number() : uint16_t{80},
          .authorization = parsed->has_userinfo() ? "Basic " + base64(parsed->user() + ":" + parsed->password()) : ""};
}

bool bypasses_proxy(std::string_view no_proxy, const std::string& host, uint16_t port) {
  const auto address = sys::Address::parse(host);
  if (host == "localhost" || (address && protocol::scope_of(*address) == protocol::Scope::loopback)) return true;
  return std::ranges::any_of(sys::split(no_proxy, ','), [&](const std::string& spelled) {
    const std::string_view entry = sys::trim(spelled);
    if (const auto range = protocol::AddressRange::parse(entry)) return address && range->contains(*address);
    const auto place = protocol::split_host_port(entry.substr(std::min(entry.find_first_not_of("*."), entry.size())));
    const auto name = place ? protocol::canonical_host(place->host) : std::nullopt;
    return entry == "*" || (name && (place->port == 0 || place->port == port) && ("." + host).ends_with("." + *name));
  });
}

std::optional<OuterProxy> outer_proxy_for(const std::string& variable, const std::string& host, uint16_t port) {
  const auto url = either_case(variable);
  if (!url || bypasses_proxy(either_case("NO_PROXY").value_or(""), host, port)) return std::nullopt;
  return OuterProxy::parse(*url);
}

}  // namespace hutch::gateway
