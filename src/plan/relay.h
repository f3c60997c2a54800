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
  // What its source holds. A cloud's credentials reach the gateway as JSON.
  enum class Form : uint8_t { line, aws_json, aws_variables, aws_profile, google, nothing };

  // A variable that the user has set in a file of settings.
  struct Variable {
    std::string name;
    sys::Path file;
    std::string file_name;
    Strings setting;
    bool operator==(const Variable&) const = default;
  };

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
  Form form = Form::line;
  std::string aws_profile;
  std::vector<Variable> environment;  // Beats the caller's.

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
    // A renewal is no header, but the user's command that logs in to a cloud again.
    enum class Kind : uint8_t { key, secret, plain, renewal };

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
  std::string parameter;        // Of the query, which takes the secret. There may then be no header.

  // Set if its secret is the user's credentials for a cloud.
  struct Cloud {
    // The last has no secret. It stands in for Google's token endpoint, and hands out the stand-in.
    enum class Kind : uint8_t { none, aws, google, google_tokens };

    Kind kind = Kind::none;
    std::string service;  // These two are the scope of an AWS signature.
    std::string region;
    Strings actions;  // Patterns for what a request may ask of AWS besides its route.
    std::string fix;  // For credentials that have ended.
    void fields(auto& each) { each(kind, service, region, actions, fix); }
  };
  Cloud cloud;

  // That of the extra header, or with no name the relay's own. Null if there is no such header.
  [[nodiscard]] const Secret* secret_of(std::string_view extra) const;

  void fields(auto& each) {
    each(name, tls, host, port, base_path, routes, header, header_value, secret, own_credential, ca_file, origin,
         intercepts, quiet_routes, tokens, is_github, is_requested, repositories, push_repositories, extras,
         leads_to_model, parameter, cloud);
  }
};

}  // namespace hutch::plan
