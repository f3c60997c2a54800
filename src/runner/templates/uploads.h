#pragma once

#include "runner/e2b/peers.h"

namespace hutch::runner::templates {

// The archives that COPY steps unpack, under the hashes that clients give them. Nothing here looks into one. Safe among
// threads.
class Uploads {
 public:
  Uploads(const Service& service, const e2b::Peers& peers);

  // Throws a 400 unless it can name one.
  static void check_hash(const std::string& hash);
  // `present`, and a `url` that takes the archive without a key, for a while.
  [[nodiscard]] boost::json::object link(const std::string& hash, const Request& request);
  // Empty if there is none.
  [[nodiscard]] sys::Fd open(const std::string& hash) const;

  // For such a URL. Its body must be left to `receive`.
  static bool is_upload(const Request& request);
  std::optional<Reply> receive(const Request& request, http::Stream& connection);

 private:
  [[nodiscard]] std::string signature(const std::string& runner, const std::string& hash, int64_t expiry) const;
  void reserve(uint64_t bytes);
  void store(const std::string& hash, http::Stream& connection) const;

  const Service& service_;
  const e2b::Peers& peers_;
  sys::Path folder_;
  std::mutex mutex_;
  uint64_t incoming_bytes_ = 0;
};

}  // namespace hutch::runner::templates
