#pragma once

#include <optional>

#include "plan/origin.h"
#include "rules/host_rules.h"
#include "sys/path.h"
#include "sys/text.h"

// The registries from which the command can install, with logins that it never holds.
namespace hutch::plan {

enum class Ecosystem : uint8_t { npm, python, cargo, go, go_checksums, ruby, maven };

std::string_view name_of(Ecosystem ecosystem);
// False if its registries don't say when a version appeared.
constexpr bool has_dates(Ecosystem ecosystem) { return ecosystem != Ecosystem::ruby && ecosystem != Ecosystem::maven; }

// Where a server of HTTP is.
struct Endpoint {
  bool tls = true;
  std::string host;
  uint16_t port = 443;

  // The host's loopback goes by three names. Port 0 asks about any port.
  [[nodiscard]] bool is_at(const std::string& other_host, uint16_t other_port) const;
  [[nodiscard]] bool is_localhost() const;
  [[nodiscard]] bool is_same(const Endpoint& other) const { return tls == other.tls && is_at(other.host, other.port); }
  // As in a URL, without a usual port.
  [[nodiscard]] std::string authority() const;
  [[nodiscard]] std::string text() const { return (tls ? "https://" : "http://") + authority(); }
  void fields(auto& each) { each(tls, host, port); }
};

struct Registry {
  Ecosystem ecosystem = Ecosystem::npm;
  Endpoint server;
  std::string path = "/";  // As in a URL. It starts and ends with a slash.
  std::string source;      // For people: the tool or the file that names it.
  bool has_login = false;
  sys::Paths settings;  // Where its login may be. Only the broker knows them.

  [[nodiscard]] std::string url() const { return server.text() + path; }
  void fields(auto& each) { each(ecosystem, server, path, source, has_login); }
};

// From the broker to the gateway: either the whole header, or a user and a password.
struct RegistryLogin {
  std::string authorization;
  std::string user;
  std::string password;
  bool is_base64 = false;  // The password, as npm stores it.

  void fields(auto& each) { each(authorization, user, password, is_base64); }
};

struct Packages {
  bool is_on = false;
  Origin origin;
  std::vector<Registry> registries;
  std::optional<int64_t> before;  // In seconds since 1970. What has appeared since does not exist.
  std::string authorities;        // What the registries may prove, beside the system's.

  // Null if none is there. Port 0 asks about any port.
  [[nodiscard]] const Registry* registry_at(const std::string& host, uint16_t port) const;
  void fields(auto& each) { each(is_on, registries, before, authorities); }
};

// A date, which starts at midnight in UTC, or a time as in RFC 3339. In seconds since 1970.
std::optional<int64_t> parse_time(std::string_view text);
std::string time_text(int64_t seconds);

// A percent sign that starts no escape stays.
std::string percent_decoded(std::string_view text);

}  // namespace hutch::plan
