#pragma once

#include "gateway/credentials/json_text.h"
#include "gateway/git/smart_http.h"

namespace hutch::gateway {

// Git LFS. The server answers with a link and a token for each object, so the gateway keeps those, hands out
// links to itself, and carries the objects.
class Lfs {
 public:
  Lfs(Context& context, Vault& vault, SmartHttp& git) : context_(context), vault_(vault), git_(git) {}

  // Where git-lfs finds the API for a remote on ssh.
  static std::string url_for(uint32_t remote);

  // A request to a remote's API. The path starts with /info/lfs.
  Task<bool> serve(Forwarder& connection, Forwarder::Request& request, uint32_t remote, Target target);

  // A connection to the gateway's own port for LFS.
  Task<> serve_port(Socket client);

  // A request for one of the links that were handed out.
  Task<bool> carry(Forwarder& connection, Forwarder::Request& request, uint64_t number);

 private:
  struct Link {
    rules::HostPort place;
    std::string target;
    beast::fields fields;
    Strings secrets;
    beast::verb method = beast::verb::get;
    std::string credential;
  };

  [[nodiscard]] Link link_in(const json::object& action) const;
  std::string hand_out(Link link);
  [[nodiscard]] std::string judged_batch(const json::object& asked, const plan::GitRemote& remote, bool& writes) const;
  Task<Link> find_api(uint32_t remote, bool writes, bool renews);
  std::string with_own_links(const std::string& batch, const Link& api);

  Context& context_;
  Vault& vault_;
  SmartHttp& git_;
  std::map<uint64_t, Link> links_;
  uint64_t last_link_ = 0;
};

}  // namespace hutch::gateway
