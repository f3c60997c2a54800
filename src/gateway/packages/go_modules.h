#pragma once

#include "gateway/packages/catalogue.h"
#include "gateway/packages/installs.h"

namespace hutch::gateway {

// A Go proxy under a cut-off. Its lists have no dates, so each version is asked for its own.
class GoModules {
 public:
  static constexpr size_t max_versions = 5000;

  // What a version, a branch or `@latest` stands for.
  struct Resolved {
    Fetcher::Page page;
    Release release;
    std::string version;
  };

  GoModules(Context& context, Fetcher& fetcher, Catalogue& catalogue)
      : context_(context), fetcher_(fetcher), catalogue_(catalogue) {}

  Task<Fetcher::Page> list(const LoggedConnection& logged, uint32_t registry, std::string module);
  // With no version, the latest that is old enough, if any is. The version is escaped as in a path.
  Task<Resolved> resolve(const LoggedConnection& logged, uint32_t registry, std::string module, std::string version);

 private:
  struct Dating {
    uint32_t registry = 0;
    std::string module;
    Strings versions;
    std::vector<Release> releases;  // One for each of those.
    size_t next = 0;
  };

  Task<Resolved> ask(const LoggedConnection& logged, uint32_t registry, std::string module, std::string version);
  Task<> date_some(const LoggedConnection& logged, Dating& dating);
  // Leaves only the versions that are old enough in the page.
  Task<Fetcher::Page> date_all(const LoggedConnection& logged, Dating& dating);

  Context& context_;
  Fetcher& fetcher_;
  Catalogue& catalogue_;
  std::unordered_map<std::string, int64_t> dates_;
};

// A capital letter becomes `!` and the small one.
std::string escaped_for_go(std::string_view text);

}  // namespace hutch::gateway
