#pragma once

#include "gateway/credentials/vault.h"
#include "gateway/mcp/oauth.h"

namespace hutch::gateway {

// The relay of the user's remote MCP servers. Each is at /KEY, and gets its headers and its login here.
class McpRelay {
 public:
  // What the broker has filled in.
  struct Access {
    WebUrl url;
    beast::fields headers;
    Strings secrets;
  };

  McpRelay(Context& context, Vault& vault) : context_(context), vault_(vault) {}

  Task<> serve(Socket client);

  // With the login's token, unless the settings have an Authorization of their own. A `doubted` one is renewed first.
  Task<Access> access_to(uint32_t server, std::string doubted);
  // For the next login to ask for.
  Task<> note_wanted_scope(uint32_t server, std::string scope);

  // A server of the older transport names a URL for each stream's requests. It gets a number, since it may hold a key.
  size_t add_endpoint(uint32_t server, WebUrl url);
  [[nodiscard]] const WebUrl* endpoint(uint32_t server, size_t number) const;

 private:
  struct Kept {
    Access access;
    Clock::time_point until;
  };

  Task<Vault::Result> run(Vault::Kind kind, uint32_t server, std::string text = "") const;
  Task<Access> settings_of(uint32_t server, bool anew);
  Task<std::string> token_of(uint32_t server, std::string doubted);
  Task<json::object> renew(uint32_t server, json::object login);

  Context& context_;
  Vault& vault_;
  std::map<uint32_t, Kept> kept_;
  std::map<size_t, std::pair<uint32_t, WebUrl>> endpoints_;
  size_t last_endpoint_ = 0;
  std::map<uint32_t, Clock::time_point> next_early_renewal_;
};

}  // namespace hutch::gateway
