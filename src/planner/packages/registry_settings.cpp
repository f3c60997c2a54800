#include "planner/packages/registry_settings.h"

#include <algorithm>

#include "settings/values.h"

namespace hutch::planner {
namespace {

struct RegistryUrl {
  plan::Registry place;
  std::optional<plan::RegistryLogin> login;
};

std::optional<RegistryUrl> parse_registry_url(std::string_view text) {
  const size_t slashes = text.find("//");
  const std::string scheme = sys::lowercase(text.substr(0, slashes));
  if (slashes == std::string_view::npos || !sys::is_one_of(scheme, {"https:", "http:", ""})) return std::nullopt;
  text.remove_prefix(slashes + 2);
  text = text.substr(0, text.find_first_of("?#"));
  std::string_view authority = text.substr(0, text.find('/'));
  std::string path(text.substr(authority.size()));
  RegistryUrl url;
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    const size_t colon = std::min(authority.find(':'), at);
    url.login = {.user = plan::percent_decoded(authority.substr(0, colon)),
                 .password = plan::percent_decoded(authority.substr(0, at).substr(std::min(colon + 1, at)))};
    authority.remove_prefix(at + 1);
  }
  const auto place = rules::split_host_port(authority);
  const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
  const auto is_odd = [](char c) { return c <= ' ' || c > '~' || c == '\\' || c == '{'; };
  if (!host || std::ranges::any_of(path, is_odd)) return std::nullopt;
  const bool tls = scheme != "http:";
  url.place.server = {tls, *host, place->port != 0 ? place->port : static_cast<uint16_t>(tls ? 443 : 80)};
  url.place.path = path.ends_with('/') ? path : path + '/';
  return url;
}

bool is_in_variable_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

}  // namespace

void RegistrySettings::add(std::string_view url, plan::Ecosystem ecosystem) {
  url = sys::trim(url);
  auto parsed = url.starts_with("//") ? std::nullopt : parse_registry_url(url);
  if (!parsed) return;
  plan::Registry& registry = parsed->place;
  if (parsed->login) logins_.push_back({.place = registry, .login = std::move(*parsed->login)});
  registry.ecosystem = ecosystem;
  registry.source = source;
  const auto is_same = [&](const plan::Registry& other) {
    return other.server.is_same(registry.server) && other.path == registry.path && other.ecosystem == ecosystem;
  };
  if (std::ranges::any_of(registries, is_same)) return;
  if (settings::harmless_option("", registry.url()) != registry.url()) {
    remarks.push_back(sys::format(
        "nothing installs from the registry at {}, since its path holds a key; give that as a login instead",
        registry.server.authority()));
  } else if (registries.size() == max_registries) {
    remarks.push_back(sys::format("nothing installs from {}, since one toolchain has at most {} registries",
                                  registry.url(), max_registries));
  } else {
    registries.push_back(std::move(registry));
  }
}

void RegistrySettings::add_login(std::string_view url, plan::RegistryLogin login, bool any_port) {
  const auto parsed = parse_registry_url(sys::trim(url));
  if (parsed && !(login.authorization + login.user + login.password).empty())
    logins_.push_back({parsed->place, url.starts_with("//"), any_port, std::move(login)});
}

void RegistrySettings::finish() {
  for (const auto& [name, url] : urls_by_name) {
    if (logins_by_name.contains(name)) add_login(url, logins_by_name.at(name));
  }
  source = "a login in your settings";
  for (const auto& url : std::exchange(implied, {})) {
    const auto parsed = parse_registry_url(url);
    const auto is_below = [&](const plan::Registry& known) {
      return known.server.authority() == parsed->place.server.authority() && known.path.starts_with(parsed->place.path);
    };
    if (!parsed || std::ranges::any_of(registries, is_below)) continue;
    add(!url.starts_with("//") ? url : (parsed->place.server.is_localhost() ? "http:" : "https:") + url);
  }
  for (auto& registry : registries) registry.has_login = login_for(registry) != nullptr;
}

std::string RegistrySettings::expanded(std::string_view text, bool bare) {
  std::string result;
  for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$')) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const bool is_braced = text.starts_with('{');
    const size_t close = is_braced ? text.find('}') : 0;
    if (close == std::string_view::npos) return result.append("$").append(text);
    const std::string_view inner = is_braced ? text.substr(1, close - 1) : text;
    const std::string name(inner.begin(), std::ranges::find_if_not(inner, is_in_variable_name));
    if (name.empty() || (!is_braced && !bare)) {
      result += '$';
      continue;
    }
    const size_t dash = is_braced ? inner.find('-') : std::string_view::npos;
    result += caller.environment.get(name).value_or(dash == std::string_view::npos ? "" : inner.substr(dash + 1));
    if (!sys::contains(variables, name)) variables.push_back(name);
    text.remove_prefix(is_braced ? close + 1 : name.size());
  }
  return result.append(text);
}

const plan::RegistryLogin* RegistrySettings::login_for(const plan::Registry& registry) const {
  const Login* best = nullptr;
  for (const auto& one : logins_) {
    const plan::Endpoint& server = one.place.server;
    const bool is_there = one.any_port     ? server.host == registry.server.host
                          : one.any_scheme ? server.authority() == registry.server.authority()
                                           : server.is_same(registry.server);
    if (is_there && registry.path.starts_with(one.place.path) &&
        (best == nullptr || one.place.path.size() > best->place.path.size()))
      best = &one;
  }
  return best != nullptr ? &best->login : nullptr;
}

Strings urls_in(std::string_view text) {
  Strings urls;
  for (size_t at = text.find("http"); at != std::string_view::npos; at = text.find("http", at)) {
    const std::string_view rest = text.substr(at);
    const bool is_url = rest.starts_with("http://") || rest.starts_with("https://");
    const std::string_view word = rest.substr(0, is_url ? rest.find_first_of(" \t\r\n\"'`)>\\") : 1);
    if (is_url) urls.emplace_back(word);
    at += word.size();
  }
  return urls;
}

}  // namespace hutch::planner
