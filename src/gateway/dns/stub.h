#pragma once

#include <map>

#include "gateway/context.h"

namespace hutch::gateway {

// The resolver inside. It gives each allowed name a local address, on which the gateway then listens.
class Stub {
 public:
  static constexpr size_t max_names = 2048;

  explicit Stub(Context& context) : context_(context) {}

  Task<> serve_udp(sys::Fd listener);
  Task<> serve_tcp(Socket client);

  // Under --ask: every name gets an address, and the tripwire tells which of its ports a client wants.
  void set_tripwire(sys::Fd tripwire);
  // Listens on the ports that new rules allow.
  void hear_new_rules();

 private:
  struct Name {
    sys::Address address;
    std::map<uint16_t, std::shared_ptr<http::Acceptor>> ports;  // Null where it could not listen.
    bool was_dialled = false;
  };

  std::optional<std::string> answer(std::string_view packet);
  std::optional<sys::Address> address_for(const std::string& name);
  void listen(const std::string& name, uint16_t port);
  Task<> serve_tripwire(sys::Fd tripwire);
  Task<> listen_for_a_while(std::string name, uint16_t port);
  Task<> report_unless_dialled(std::string name);

  Context& context_;
  std::map<std::string, Name> names_;
  std::map<sys::Address, std::string> by_address_;
  bool has_tripwire_ = false;
  size_t brief_listeners_ = 0;
};

}  // namespace hutch::gateway
