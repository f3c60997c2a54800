#pragma once

#include <unordered_map>

#include "gateway/packages/fetcher.h"
#include "gateway/packages/listings.h"

namespace hutch::gateway {

// What the registries of npm, Python and cargo list: which files there are, on which hosts, and since when.
class Catalogue {
 public:
  struct Download {
    uint32_t registry = 0;
    Link link;
    Release release;  // Without its files.
    Clock::time_point until;
  };

  // How the client wants a listing.
  struct Wish {
    bool wants_json = true;  // Or for npm, the abbreviated form.
    beast::fields conditions;
  };

  static constexpr size_t max_download_hosts = 64;
  static constexpr size_t max_downloads = 200'000;

  Catalogue(Context& context, Fetcher& fetcher) : context_(context), fetcher_(fetcher) {}

  // As the client may see it.
  Task<Fetcher::Page> listing(const LoggedConnection& logged, uint32_t registry, std::string package, Wish wish);
  // A cargo registry's config.json, which no longer asks for a token.
  Task<Fetcher::Page> cargo_settings(const LoggedConnection& logged, uint32_t registry);
  // Nothing unless a registry lists that file.
  Task<std::optional<Download>> find(const LoggedConnection& logged, Link asked);

  // A lock file leads a client to a download's host before it has read any listing. So this asks each registry where it
  // keeps one well-known package, and waits at most 10 s.
  Task<> find_download_hosts();
  [[nodiscard]] const std::vector<plan::Endpoint>& download_hosts() const { return hosts_; }

  void name_undated(const std::vector<Release>& releases, uint32_t registry);

 private:
  enum class Reading : uint8_t { for_client, for_download, for_sample };

  Task<Fetcher::Page> read_listing(const LoggedConnection& logged, uint32_t registry, std::string package, Wish wish,
                                   Reading why);
  Task<Strings> packages_of(const LoggedConnection& logged, uint32_t registry, std::string path);
  Task<> sample(uint32_t registry);
  void learn(const std::vector<Release>& releases, uint32_t registry);
  void learn_host(const plan::Endpoint& server, uint32_t registry);
  [[nodiscard]] std::optional<Download> known(const Link& link) const;

  Context& context_;
  Fetcher& fetcher_;
  const plan::Packages& packages_ = context_.plan.packages;
  std::unordered_map<std::string, Download> downloads_;
  std::vector<plan::Endpoint> hosts_;
  std::map<uint32_t, std::set<std::string>> pointing_;  // The other servers that each registry has named.
  std::map<uint32_t, std::string> crate_patterns_;
  std::map<uint32_t, Clock::time_point> next_samples_;
  std::optional<asio::steady_timer> first_samples_;  // It expires when they are done.
  size_t samples_under_way_ = 0;
  size_t undated_named_ = 0;
};

}  // namespace hutch::gateway
