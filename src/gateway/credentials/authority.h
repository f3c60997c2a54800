#pragma once

#include "http/asio.h"
#include "ipc/messages.h"
// After asio.h.
#include <boost/asio/ssl/context.hpp>

namespace hutch::gateway {

// A certificate authority that only this sandbox trusts.
class Authority {
 public:
  // Adds itself to the order's stores. Unless it is for registries, it is valid only for the order's names, and its key
  // is gone once it has signed one certificate for them.
  explicit Authority(ipc::Authority& order);

  // Null unless the order named the host.
  http::asio::ssl::context* named_identity(const std::string& host);
  // Null unless it is for registries.
  http::asio::ssl::context* new_identity(const std::string& host);

 private:
  [[nodiscard]] http::asio::ssl::context make_identity(const Strings& hosts) const;

  Strings names_;
  std::shared_ptr<EVP_PKEY> key_;
  std::shared_ptr<X509> root_;
  std::optional<http::asio::ssl::context> named_;
  std::map<std::string, http::asio::ssl::context> others_;
};

}  // namespace hutch::gateway
