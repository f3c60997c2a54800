#pragma once

#include "gateway/credentials/relay.h"
#include "gateway/git/push_check.h"
#include "gateway/proxy/forwarder.h"

namespace hutch::gateway {

// As the log and the report call it.
std::string credential_name(const plan::GitRemote& remote, bool writes);

// Throws Refused unless the remote takes pushes.
void check_takes_pushes(const plan::GitRemote& remote);

// Git over https, to the project's remotes, with what the user's credential helper gives.
class SmartHttp {
 public:
  struct Addressed {
    uint32_t remote = 0;
    Target rest;  // What follows the remote's own path.

    [[nodiscard]] bool is_for_lfs() const { return rest.path.starts_with("/info/lfs/"); }
  };

  struct Password {
    std::string authorization;  // Empty until the server has asked for one.
    Strings secrets;
  };

  SmartHttp(Context& context, Vault& vault) : context_(context), vault_(vault) {}

  // Nothing unless it is git's request to a remote. Throws Refused at a push to another repository on a remote's host.
  [[nodiscard]] std::optional<Addressed> find(const rules::HostPort& place, const Target& target) const;

  Task<bool> serve(Forwarder& connection, Forwarder::Request& request, Addressed addressed);

  [[nodiscard]] Password password(uint32_t remote) { return passwords_[remote]; }
  // After a 401. Throws if the helper has none.
  Task<Password> ask_for_password(uint32_t remote);

 private:
  // The answer to a push that must not go on.
  static Task<std::optional<UpstreamAnswer>> judge_push(Forwarder& connection, Forwarder::Request& request,
                                                        PushCheck& check);

  // True if a redirect of the list of refs only spells the remote's path anew, which is then used from here on.
  bool follows_redirect(const Addressed& addressed, std::string_view location);

  Context& context_;
  Vault& vault_;
  std::map<uint32_t, Password> passwords_;
  std::map<uint32_t, std::string> paths_;  // As the servers want them.
};

}  // namespace hutch::gateway
