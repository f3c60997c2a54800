#include "gateway/ssh/agent.h"

#include <algorithm>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>
#include <set>

#include "gateway/fields.h"
#include "gateway/ssh/messages.h"
#include "http/base64.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

constexpr const char* agent_failure = "\5";
constexpr const char* agent_success = "\6";
constexpr char identities_answer = 12;
constexpr char signature_answer = 14;

Task<std::string> read_agent_message(Socket& socket) {
  std::string bytes(4, '\0');
  co_await asio::async_read(socket, asio::buffer(bytes), asio::use_awaitable);
  bool ignored = false;
  const size_t size = HeaderFields(bytes, ignored).number(4);
  if (size > AgentRequest::max_bytes) throw sys::Error("an ssh-agent message is over the limit of 16 KiB");
  bytes.resize(size);
  co_await asio::async_read(socket, asio::buffer(bytes), asio::use_awaitable);
  co_return bytes;
}

Task<> write_agent_message(Socket& socket, std::string message) {
  message = sized_field(message);
  co_await asio::async_write(socket, asio::buffer(message), asio::use_awaitable);
}

class AgentConnection {
 public:
  AgentConnection(Context& context, Vault& vault)
      : context_(context), vault_(vault), logged_(context.connections, Via::ssh_agent) {}

  Task<> serve(Socket client) {
    while (logged_.has_room()) {
      const std::string message = co_await read_agent_message(client);
      std::string reply = agent_failure;
      try {
        reply = co_await answer(message);
      } catch (const sys::Error& error) {
        logged_->outcome = ConnectionOutcome::denied;
        context_.connections.warn(sys::format("--ssh-key: {}", error.what()));
      }
      co_await write_agent_message(client, reply);
    }
  }

 private:
  Task<std::string> answer(const std::string& message) {
    const AgentRequest request = parse_agent_request(message);
    const auto& keys = context_.plan.lending.ssh_keys;
    if (request.kind == AgentRequest::Kind::list) {
      std::string list = identities_answer + big_endian(keys.size(), 4);
      for (const auto& key : keys) list += sized_field(http::from_base64(key.base64)) + sized_field(key.file.name());
      co_return list;
    }
    if (request.kind == AgentRequest::Kind::login) co_return co_await sign_login(request, message);
    if (request.kind != AgentRequest::Kind::bind || !bind_message_.empty()) {
      throw sys::Error(
          "the agent inside only signs logins; it adds, removes and forwards nothing, and for commits there is "
          "--git-sign");
    }
    // Not every user's agent checks this.
    if (!is_ssh_signature(request.host_key, request.signature, request.session))
      throw sys::Error("the server did not prove a plain host key; host certificates and SHA-1 are not supported");
    bound_ = request;
    bind_message_ = message;
    co_return agent_success;
  }

  // The allowed host to which the command is connected, and whose key this is.
  Task<rules::HostPort> find_host(std::string key) {
    constexpr size_t most_lookups = 16;
    std::vector<rules::HostPort> places = context_.connections.open_tunnels();
    std::ranges::reverse(places);
    std::ranges::stable_partition(places,
                                  [](const rules::HostPort& place) { return place.port != 443 && place.port != 80; });
    std::set<std::string> tried;
    for (const auto& place : places) {
      if (tried.size() == most_lookups || context_.plan.rules.check_host(place.host, place.port) ||
          !tried.insert(rules::host_port_text(place.host, place.port)).second)
        continue;
      const std::vector<HostKey> known = co_await known_host_keys(vault_, place);
      if (std::ranges::count(known, key, &HostKey::base64) > 0) co_return place;
    }
    throw sys::Error("a login was not signed, since your known_hosts lacks that server's key; ssh to it once outside");
  }

  Task<std::string> sign_login(const AgentRequest& request, const std::string& message) {
    const auto& keys = context_.plan.lending.ssh_keys;
    const auto key = std::ranges::find(keys, http::to_base64(request.key), &plan::SshKey::base64);
    if (key == keys.end()) throw sys::Error("a login was not signed, since it is for a key that is not lent");
    if (bind_message_.empty() || request.session != bound_.session ||
        (!request.host_key.empty() && request.host_key != bound_.host_key)) {
      throw sys::Error(
          "a login was not signed, since the client did not say which server it is for; use OpenSSH 8.9 or later");
    }
    const rules::HostPort place = co_await find_host(http::to_base64(bound_.host_key));
    logged_.aim_at(place.host, place.port);

    Vault::Result opened = co_await vault_.run(Vault::Kind::open_agent);
    Socket agent(context_.io, http::protocol_of(AF_UNIX), opened.descriptor.release());
    // For a key that the user has limited to some hosts. Other agents refuse it, and sign all the same.
    co_await write_agent_message(agent, bind_message_);
    co_await read_agent_message(agent);
    co_await write_agent_message(agent, message);
    std::string reply = co_await read_agent_message(agent);
    if (!reply.starts_with(signature_answer))
      throw sys::Error(sys::format("your ssh-agent would not sign with {}; ssh-add that key", key->file));
    logged_.count_use("ssh-key " + key->file.text());
    co_return reply;
  }

  Context& context_;
  Vault& vault_;
  LoggedConnection logged_;
  AgentRequest bound_;
  std::string bind_message_;
};

}  // namespace

Task<> serve_ssh_agent(Context& context, Vault& vault, Socket client) {
  AgentConnection connection(context, vault);
  co_await connection.serve(std::move(client));
}

std::optional<rules::HostPort> place_of_known_host(std::string_view spelled) {
  const size_t end = spelled.starts_with('[') ? spelled.find("]:") : std::string_view::npos;
  const bool has_port = end != std::string_view::npos;
  const auto host = rules::canonical_host(has_port ? spelled.substr(1, end - 1) : spelled);
  const uint16_t port = has_port ? sys::parse_number<uint16_t>(spelled.substr(end + 2)).value_or(0) : 22;
  return host && port != 0 ? std::optional(rules::HostPort{*host, port}) : std::nullopt;
}

Task<std::vector<HostKey>> known_host_keys(const Vault& vault, rules::HostPort place) {
  const std::string spelled = place.port == 22 ? place.host : sys::format("[{}]:{}", place.host, place.port);
  const Vault::Result found = co_await vault.run(Vault::Kind::known_host, 0, spelled);
  std::vector<HostKey> keys;
  Strings revoked;
  for (std::string line : sys::split(found.text, '\n')) {
    std::ranges::replace_if(line, [](char c) { return c == '\t' || c == '\r'; }, ' ');
    const Strings words = sys::split(line, ' ');
    if (words.size() >= 4 && words[0] == "@revoked") revoked.push_back(words[3]);
    if (words.size() >= 3 && words[0][0] != '#' && words[0][0] != '@') keys.push_back({words[1], words[2]});
  }
  std::erase_if(keys, [&](const HostKey& key) { return sys::contains(revoked, key.base64); });
  co_return keys;
}

}  // namespace hutch::gateway
