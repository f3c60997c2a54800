#pragma once

#include "gateway/credentials/aws_signature.h"
#include "gateway/credentials/vault.h"

namespace hutch::gateway {

// For Google, only the token and the project that pays.
struct CloudKeys : AwsKeys {
  std::string quota_project;
  bool operator==(const CloudKeys&) const = default;
};

// Only the user can get new ones, so there is no use in trying again.
struct NoCloudKeys : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Keeps the user's credentials for the clouds until they are about to end. Relays with one source share them, and
// requests that come together wait for one answer. The gateway's event loop owns it.
class CloudKeyring : public asio::execution_context::service {
 public:
  using key_type = CloudKeyring;

  explicit CloudKeyring(asio::execution_context& owner) : service(owner) {}
  static CloudKeyring& of(Context& context);

  // Never those that the cloud has `rejected`.
  Task<CloudKeys> get(Context& context, Vault& vault, uint32_t relay, std::optional<CloudKeys> rejected);
  // The cloud has refused a request, and that may have been for its keys.
  void doubt(const Context& context, uint32_t relay);

  size_t held_bytes = 0;  // Of the bodies that wait for a signature.

 private:
  struct Kept {
    CloudKeys keys;
    int64_t since = 0;  // In Unix time, which goes on while the machine sleeps.
    int64_t until = 0;
    int64_t next_renewal = 0;
    std::exception_ptr failure;
    std::unique_ptr<asio::steady_timer> arrival;  // Set while they are being fetched.
  };

  void shutdown() override {}
  Kept& kept_for(const Context& context, uint32_t relay);
  static Task<> fetch_into(Kept& kept, Context& context, Vault& vault, uint32_t relay,
                           std::optional<CloudKeys> rejected);
  static Task<> fetch_or_renew(Kept& kept, Context& context, Vault& vault, uint32_t relay,
                               std::optional<CloudKeys> rejected);

  std::map<size_t, Kept> kept_;
};

}  // namespace hutch::gateway
