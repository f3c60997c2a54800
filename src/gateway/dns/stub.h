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

 private:
  std::optional<std::string> answer(std::string_view packet);
  std::optional<sys::Address> address_for(const std::string& name);

  Context& context_;
  std::map<std::string, sys::Address> addresses_;
};

}  // namespace hutch::gateway
