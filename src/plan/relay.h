#pragma once

#include "plan/origin.h"
#include "rules/routes.h"
#include "sys/path.h"
#include "sys/text.h"

// An HTTP API that the command uses with a credential that it never holds.
namespace hutch::plan {

// What the command holds in place of a relay's secret.
constexpr std::string_view secret_stand_in = "hutch-relay-placeholder";

struct Secret {
  std::string variable;  // At most one of these four is set.
  sys::Path login;       // Its directory.
  sys::Path file;
  Strings setting;  // If the file is one of settings: the keys that lead to the secret.
  Strings command;
  std::string search_path;  // The command's PATH, free of entries that the sandbox can write.
  bool is_given = false;    // In place of those: the runner's API sets it.
  // Only the broker knows these.
  std::string file_name;  // Which tells its format, and may be a link's.
  std::string script;     // The last word of the command, which may hold a key.
  std::string header;     // If the source is a list of headers: the one to take,
  std::string separator;  // and what parts them, besides line feeds.

  bool operator==(const Secret&) const = default;
  void fields(auto& each) { each(variable, login, file, setting, command, search_path, is_given); }

  [[nodiscard]] bool exists() const {
    return is_given || !variable.empty() || !login.empty() || !file.empty() || !command.empty();
  }
};

struct Relay {
  // What becomes of a request that brings a credential other than the stand-in.
  enum class OwnCredential : uint8_t { replaced, passed_on, refused };

  // Another header that the user's agent would send.
  struct Extra {
    // A key is left out where the command brings its own. What is plain is not searched for in answers.
    enum class Kind : uint8_t { key, secret, plain };

    std::string header;
    std::string value;  // Holds "{secret}".
    Secret secret;      // If there is none, the relay's.
    Kind kind = Kind::secret;
    void fields(auto& each) { each(header, value, secret, kind); }
  };

  std::string name;
  bool tls = true;
  std::string host;
  uint16_t port = 443;
  std::string base_path;  // Prepended to each request's path.
  std::vector<rules::Route> routes;
  std::string header;
  std::string header_value;  // Holds "{secret}".
  Secret secret;
  OwnCredential own_credential = OwnCredential::replaced;
  sys::Path ca_file;
  Origin origin;

  // What a login's token endpoint does for the command.
  enum class Tokens : uint8_t { none, renews, issues };

  std::vector<rules::Route> quiet_routes;  // Refused, and not worth a word.
  bool intercepts = false;
  Tokens tokens = Tokens::none;
  bool is_github = false;
  bool is_requested = false;  // Not the caller's own choice, so the rules for addresses bind its upstream.
  Strings repositories;       // On GitHub: the project's, as OWNER/NAME in lower case.
  Strings push_repositories;  // Those of them that take pull requests and comments.
  std::vector<Extra> extras;
  bool leads_to_model = false;  // An agent's way there, at whatever address, even if it intercepts.

  // That of the extra header, or with no name the relay's own. Null if there is no such header.
  [[nodiscard]] const Secret* secret_of(std::string_view extra) const;

  void fields(auto& each) {
    each(name, tls, host, port, base_path, routes, header, header_value, secret, own_credential, ca_file, origin,
         intercepts, quiet_routes, tokens, is_github, is_requested, repositories, push_repositories, extras,
         leads_to_model);
  }
};

}  // namespace hutch::plan
