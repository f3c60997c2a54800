#pragma once

#include "runner/e2b/sandboxes.h"

// The route /files.
namespace hutch::runner::e2b {

// What a signed URL claims.
struct SignedUrl {
  static SignedUrl of(const Request& request);
  // It holds for one path, operation and user, until it expires.
  [[nodiscard]] bool is_signed_with(const std::string& access_token) const;
  [[nodiscard]] bool has_expired() const;

  std::string claim;
  std::string expiry;
  std::string signature;
};

// Such a URL need not name its sandbox.
std::optional<AgentRecord> signer_of(const Sandboxes& sandboxes, const SignedUrl& url);

void download(const Inside& sandbox, const Request& request, http::Stream& connection);
// `quota` is 0 for none.
Reply upload(const Inside& sandbox, const Request& request, http::Stream& connection, uint64_t quota);

}  // namespace hutch::runner::e2b
