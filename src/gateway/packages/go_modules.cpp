#include "gateway/packages/go_modules.h"

#include "gateway/credentials/json_text.h"
#include "sys/error.h"

namespace hutch::gateway {

std::string escaped_for_go(std::string_view text) {
  std::string escaped;
  for (const char c : text)
    escaped += c >= 'A' && c <= 'Z' ? std::string{'!', static_cast<char>(c - 'A' + 'a')} : std::string{c};
  return escaped;
}

Task<GoModules::Resolved> GoModules::ask(const LoggedConnection& logged, uint32_t registry, std::string module,
                                         std::string version) {
  const std::string path = version.empty() ? module + "/@latest" : sys::format("{}/@v/{}.info", module, version);
  Fetcher::Order order{registry, Link::below(context_.plan.packages.registries.at(registry), path)};
  Resolved resolved;
  resolved.page = co_await fetcher_.read(logged, std::move(order));
  resolved.page.fields.clear();
  const json::object info = resolved.page.status == 200 ? object_in(resolved.page.body) : json::object();
  resolved.version = escaped_for_go(text_at(info, "Version"));
  resolved.release.name = sys::format("{}@{}", module, resolved.version.empty() ? version : resolved.version);
  resolved.release.date = release_date(text_at(info, "Time"));
  co_return resolved;
}

Task<> GoModules::date_some(const LoggedConnection& logged, Dating& dating) {
  while (dating.next < dating.versions.size()) {
    const size_t at = dating.next++;
    const std::string version = escaped_for_go(dating.versions[at]);
    Release& release = dating.releases[at];
    release.name = sys::format("{}@{}", dating.module, version);
    const std::string key = sys::format("{} {}", dating.registry, release.name);
    if (const auto known = dates_.find(key); known != dates_.end()) release.date = known->second;
    if (release.date || !install_at(plan::Ecosystem::go, sys::format("m/@v/{}.info", version), "")) continue;
    const Resolved resolved = co_await ask(logged, dating.registry, dating.module, version);
    release.date = resolved.release.date;
    if (dates_.size() == Catalogue::max_downloads) dates_.clear();
    if (release.date) dates_[key] = *release.date;
  }
}

Task<Fetcher::Page> GoModules::date_all(const LoggedConnection& logged, Dating& dating) {
  const plan::Registry& registry = context_.plan.packages.registries.at(dating.registry);
  Fetcher::Order order{dating.registry, Link::below(registry, listing_path(registry.ecosystem, dating.module))};
  Fetcher::Page page = co_await fetcher_.read(logged, std::move(order));
  page.fields.clear();
  if (page.status != 200) co_return page;
  if (std::ranges::count(page.body, '\n') > static_cast<ptrdiff_t>(max_versions)) {
    throw sys::Error(
        sys::format("{} has over {} versions to date; name the one to install", dating.module, max_versions));
  }
  for (const auto& line : sys::split(std::exchange(page.body, ""), '\n')) {
    if (const Strings words = sys::split(sys::trim(line), ' '); !words.empty()) dating.versions.push_back(words[0]);
  }
  dating.releases.resize(dating.versions.size());

  constexpr size_t at_once = 8;
  size_t running = at_once;
  std::exception_ptr failure;
  asio::steady_timer done(context_.io, Clock::time_point::max());
  for (size_t i = 0; i < at_once; ++i) {
    asio::co_spawn(context_.io, date_some(logged, dating), [&](const std::exception_ptr& thrown) {
      if (thrown) failure = thrown;
      if (--running == 0) done.cancel();
    });
  }
  ErrorCode ignored;
  while (running > 0) co_await done.async_wait(into(ignored));
  if (failure) std::rethrow_exception(failure);

  catalogue_.name_undated(dating.releases, dating.registry);
  for (size_t i = 0; i < dating.versions.size(); ++i) {
    if (dating.releases[i].exists_before(context_.plan.packages.before)) page.body += dating.versions[i] + '\n';
  }
  co_return page;
}

Task<Fetcher::Page> GoModules::list(const LoggedConnection& logged, uint32_t registry, std::string module) {
  Dating dating{registry, std::move(module)};
  co_return co_await date_all(logged, dating);
}

Task<GoModules::Resolved> GoModules::resolve(const LoggedConnection& logged, uint32_t registry, std::string module,
                                             std::string version) {
  const Cutoff& cutoff = context_.plan.packages.before;
  Resolved resolved = co_await ask(logged, registry, module, version);
  if (!version.empty() || resolved.page.status != 200 || resolved.release.exists_before(cutoff)) co_return resolved;
  Dating dating{registry, module};
  co_await date_all(logged, dating);
  const auto newest = std::ranges::max_element(dating.releases, {}, [&](const Release& release) {
    return release.exists_before(cutoff) ? release.date : std::nullopt;
  });
  if (newest == dating.releases.end() || !newest->exists_before(cutoff)) co_return resolved;
  version = escaped_for_go(dating.versions.at(newest - dating.releases.begin()));
  co_return co_await ask(logged, registry, module, version);
}

}  // namespace hutch::gateway
