#pragma once

#include "planner/files/layout.h"

// How clients inside come to trust the run's certificate authority.
namespace hutch::planner {

struct Trust {
  Steps steps;  // Each holds what was trusted so far.
  std::vector<plan::TrustStore> stores;
  std::vector<plan::Variable> variables;
};

// The variables by which clients find authorities.
inline constexpr std::array trust_variables{"SSL_CERT_FILE",  "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
                                            "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",      "NIX_SSL_CERT_FILE"};
// Where distributions keep the system's authorities, and Java's.
inline constexpr std::array system_bundles{"/etc/ssl/certs/ca-certificates.crt",
                                           "/etc/pki/tls/certs/ca-bundle.crt",
                                           "/etc/ssl/ca-bundle.pem",
                                           "/etc/ssl/cert.pem",
                                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                           "/etc/ca-certificates/extracted/tls-ca-bundle.pem"};
Strings java_stores(const Site& site);
// Only JKS can be added to. Java reads it under any name, so another format gives way to the system's list.
inline bool is_java_key_store(std::string_view content) { return content.starts_with("\xFE\xED\xFE\xED"); }

// `passed` are the caller's variables that name certificates.
Trust plan_trust(const Site& site, const Layout& layout, const std::vector<plan::Variable>& passed);

// For a client whose own setting would beat those variables. `name` is a variable that beats that setting.
void add_own_trust(Trust& trust, const std::string& name, std::string authorities);

// For a run that intercepts nothing, but may be granted --packages at the prompt. A running program's variables can't
// change, so the clients that bring their own authorities are pointed now at files that can be covered then.
Trust plan_later_trust(const Policy& policy, const Site& site, const Layout& layout,
                       const std::vector<plan::Variable>& passed);

// Java reads no such variable. `layout` must have the programs.
void add_java_trust(Trust& trust, const Site& site, const Layout& layout);

}  // namespace hutch::planner
