#pragma once

#include "gateway/context.h"
// After asio.h.
#include <boost/asio/ssl/context.hpp>

namespace hutch::gateway {

// The gateway's way to the broker, which has the user's files and programs, and to what each upstream must prove.
class Vault {
 public:
  using Kind = ipc::Errand::Kind;

  struct Result : ipc::Done {
    sys::Fd descriptor;
  };

  // Reads the certificates, so it must come before the gateway confines itself.
  Vault(Context& context, ipc::BrokerChannel broker);

  // For a live grant. An earlier broker ends with its channel, so that stays open.
  void take_broker(ipc::BrokerChannel broker, const ipc::NewBroker& order);

  // An errand ends if the channel for its answer is closed.
  [[nodiscard]] ipc::AnswerChannel begin(const ipc::Errand& errand, int stream = -1) const;
  Task<Result> finish(ipc::AnswerChannel answer) const;
  Task<Result> run(Kind kind, uint32_t index = 0, std::string text = "") const;

  // Of a relay that is no login. A command is not run again for each request, if the relay intercepts or is an
  // agent's. `extra` names one of its other headers.
  Task<std::string> secret(uint32_t relay, std::string extra = "");
  void forget_secret(uint32_t relay) { kept_.erase(relay); }
  // From now on, in place of the relay's own source.
  void give_secret(uint32_t relay, std::string secret) { given_[relay] = std::move(secret); }

  // `ca_file` is one from the plan, or empty for the system's.
  asio::ssl::context& trust(const sys::Path& ca_file);

 private:
  void load_trust(const sys::Path& ca_file);

  struct Kept {
    std::string secret;
    Clock::time_point until;
  };

  Context& context_;
  ipc::BrokerChannel broker_;
  std::vector<ipc::BrokerChannel> earlier_brokers_;
  std::map<sys::Path, asio::ssl::context> trust_;
  std::map<uint32_t, std::map<std::string, Kept>> kept_;
  std::map<uint32_t, std::string> given_;
};

}  // namespace hutch::gateway
