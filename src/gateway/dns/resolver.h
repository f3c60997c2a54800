#pragma once

#include <map>

#include "http/asio.h"
#include "sys/address.h"

namespace hutch::gateway {

// Asks the host's own resolver, on a thread for each name, so that a slow answer holds up only those
// who asked for that name. An answer serves for a second, so that a burst of connections costs one lookup.
class Resolver {
 public:
  explicit Resolver(http::asio::io_context& io) : io_(io) {}

  // Empty if the name does not resolve. An address resolves to itself.
  http::Task<std::vector<sys::Address>> resolve(std::string host);

 private:
  struct Lookup;

  std::shared_ptr<Lookup> begin_lookup(const std::string& host);

  http::asio::io_context& io_;
  std::map<std::string, std::shared_ptr<Lookup>> pending_;
  std::map<std::string, std::vector<sys::Address>> recent_;
  Clock::time_point recent_until_;
};

}  // namespace hutch::gateway
