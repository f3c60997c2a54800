#include "gateway/packages/catalogue.h"

#include <boost/json/serialize.hpp>

#include "gateway/credentials/json_text.h"
#include "gateway/packages/installs.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

using plan::Ecosystem;

// Only the whole packument, and the JSON of a simple page, are sure to have dates.
std::string_view listing_types(Ecosystem ecosystem, bool wants_json, bool needs_dates) {
  if (ecosystem == Ecosystem::npm) {
    return wants_json && !needs_dates ? "application/vnd.npm.install-v1+json, application/json;q=0.8, */*;q=0.1"
                                      : "application/json";
  }
  if (ecosystem != Ecosystem::python) return "*/*";
  return wants_json || needs_dates
             ? "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
             : "text/html";
}

}  // namespace

void Catalogue::name_undated(const std::vector<Release>& releases, uint32_t registry) {
  constexpr size_t most_warnings = 10;
  Strings names;
  for (const auto& release : releases) {
    if (!release.date) names.push_back(release.name.substr(0, 100));
  }
  if (names.empty() || !packages_.before || ++undated_named_ > most_warnings) return;
  context_.connections.warn(
      sys::format("--packages-before hides {}, since {} gives no date; to install all the same, use --packages",
                  sys::listed(names, 3), packages_.registries.at(registry).url()));
}

void Catalogue::learn_host(const plan::Endpoint& server, uint32_t registry) {
  if (pointing_[registry].size() < max_download_hosts) pointing_[registry].insert(server.text());
  const auto is_there = [&](const plan::Endpoint& host) { return host.is_at(server.host, server.port); };
  if (!server.is_localhost() && packages_.registry_at(server.host, server.port) == nullptr &&
      hosts_.size() < max_download_hosts && std::ranges::none_of(hosts_, is_there))
    hosts_.push_back(server);
}

// Links may be signed for a while only.
void Catalogue::learn(const std::vector<Release>& releases, uint32_t registry) {
  if (downloads_.size() + releases.size() > max_downloads) downloads_.clear();
  const auto until = Clock::now() + std::chrono::minutes(5);
  for (const auto& release : releases) {
    for (const auto& file : release.files) {
      learn_host(file.server, registry);
      downloads_[file.key()] = {registry, file, {release.name, release.date}, until};
    }
  }
}

Task<Fetcher::Page> Catalogue::cargo_settings(const LoggedConnection& logged, uint32_t registry) {
  Fetcher::Order order{registry, Link::below(packages_.registries.at(registry), "config.json")};
  Fetcher::Page page = co_await fetcher_.read(logged, std::move(order), true);
  if (page.status != 200) co_return page;
  json::object settings = object_in(page.body);
  const std::string pattern = text_at(settings, "dl");
  const auto example =
      pattern.size() <= max_install_path_bytes ? page.link.follow(crate_url(pattern, "a", "1", "0")) : std::nullopt;
  if (pattern.empty() || !example) throw sys::Error("the registry's config.json names no place for downloads");
  learn_host(example->server, registry);
  crate_patterns_[registry] = pattern;
  settings.erase("auth-required");
  page.body = json::serialize(settings);
  page.fields.clear();
  page.fields.set(beast::field::content_type, "application/json");
  co_return page;
}

Task<Fetcher::Page> Catalogue::listing(const LoggedConnection& logged, uint32_t registry, std::string package,
                                       Wish wish) {
  return read_listing(logged, registry, std::move(package), std::move(wish), Reading::for_client);
}

Task<Fetcher::Page> Catalogue::read_listing(const LoggedConnection& logged, uint32_t registry, std::string package,
                                            Wish wish, Reading why) {
  const plan::Registry& planned = packages_.registries.at(registry);
  const Ecosystem ecosystem = planned.ecosystem;
  const Cutoff& cutoff = packages_.before;
  if (ecosystem == Ecosystem::cargo && !crate_patterns_.contains(registry)) {
    Fetcher::Page settings = co_await cargo_settings(logged, registry);
    if (settings.status != 200) co_return settings;
  }
  // A page that is written anew has no validators, so that no client keeps it for a run with another cut-off.
  const bool stays = !cutoff && ecosystem != Ecosystem::python;
  Fetcher::Order order{registry, Link::below(planned, listing_path(ecosystem, package))};
  if (ecosystem == Ecosystem::npm)
    order.link.path = planned.path + sys::replace_all(percent_encoded(package, "@/-._~!"), "/", "%2f");
  if (stays) order.fields = std::move(wish.conditions);
  order.fields.set(beast::field::accept, listing_types(ecosystem, wish.wants_json, cutoff.has_value()));
  Fetcher::Page page = co_await fetcher_.read(logged, std::move(order), why == Reading::for_sample);
  if (page.status != 200) {
    if (cutoff) page.body = sys::format("hutch: the registry answered {}\n", page.status);
    co_return page;
  }
  if (stays && why == Reading::for_client && ecosystem == Ecosystem::npm &&
      !may_point_elsewhere(page.body, planned.url()))
    co_return page;
  Listing read = ecosystem == Ecosystem::npm ? read_packument(page.body, page.link, planned, package, cutoff)
                 : ecosystem == Ecosystem::python
                     ? read_simple_page(page.body, page.link, wish.wants_json, cutoff)
                     : read_crate_index(page.body, page.link, crate_patterns_.at(registry), cutoff);
  learn(read.releases, registry);
  if (why == Reading::for_client) name_undated(read.releases, registry);
  if (stays) co_return page;
  page.fields.clear();
  page.fields.set(beast::field::content_type, read.content_type);
  page.fields.set(beast::field::cache_control, "no-store");
  page.body = std::move(read.text);
  if (!page.body.empty() || !cutoff) co_return page;
  page.status = 404;
  page.body = json::serialize(json::object{
      {"error", sys::format("hutch: {} has no version from before {}", package, plan::time_text(*cutoff))}});
  co_return page;
}

std::optional<Catalogue::Download> Catalogue::known(const Link& link) const {
  const auto found = downloads_.find(link.key());
  if (found == downloads_.end() || found->second.until < Clock::now()) return std::nullopt;
  return found->second;
}

Task<Strings> Catalogue::packages_of(const LoggedConnection& logged, uint32_t registry, std::string path) {
  const Ecosystem ecosystem = packages_.registries.at(registry).ecosystem;
  if (ecosystem == Ecosystem::cargo && !crate_patterns_.contains(registry)) co_await cargo_settings(logged, registry);
  Strings names = crate_patterns_.contains(registry) ? crates_of(crate_patterns_.at(registry), path) : Strings();
  if (const auto name = ecosystem == Ecosystem::npm ? npm_package_of(path) : std::nullopt) names.push_back(*name);
  if (const auto file = ecosystem == Ecosystem::python ? python_file_of(path) : std::nullopt)
    names.push_back(file->project);
  co_return names;
}

Task<std::optional<Catalogue::Download>> Catalogue::find(const LoggedConnection& logged, Link asked) {
  // A wheel's metadata is beside it.
  constexpr std::string_view beside = ".metadata";
  const bool is_metadata = asked.path.ends_with(beside);
  if (is_metadata) asked.path.resize(asked.path.size() - beside.size());
  std::optional<Download> found = known(asked);
  // Its own server's registries are asked first. The others hear of a name only if they have pointed there.
  for (const bool own : {true, false}) {
    for (uint32_t index = 0; !found && index < packages_.registries.size(); ++index) {
      if (packages_.registries[index].server.is_same(asked.server) != own || asked.path.size() > max_install_path_bytes)
        continue;
      if (!own && !pointing_[index].contains(asked.server.text())) continue;
      const Strings names = co_await packages_of(logged, index, plan::percent_decoded(asked.path));
      for (size_t i = 0; !found && i < names.size(); ++i) {
        Wish wish;
        co_await read_listing(logged, index, names[i], std::move(wish), Reading::for_download);
        found = known(asked);
      }
    }
  }
  if (found && is_metadata) found->link.path += beside;
  co_return found;
}

Task<> Catalogue::sample(uint32_t registry) {
  const plan::Registry& planned = packages_.registries.at(registry);
  const LoggedConnection logged(context_.connections, Via::relay, planned.server.host, planned.server.port);
  try {
    Wish wish;
    if (planned.ecosystem == Ecosystem::python)
      co_await read_listing(logged, registry, "pip", std::move(wish), Reading::for_sample);
    if (planned.ecosystem == Ecosystem::cargo) co_await cargo_settings(logged, registry);
    if (planned.ecosystem == Ecosystem::npm) {
      Fetcher::Order order{registry, Link::below(planned, "npm/latest")};
      const Fetcher::Page page = co_await fetcher_.read(logged, std::move(order), true);
      if (const auto file = page.link.follow(text_at(object_at(object_in(page.body), "dist"), "tarball")))
        learn_host(file->server, registry);
    }
  } catch (const std::exception&) {
    logged->outcome = ConnectionOutcome::failed;
    next_samples_[registry] = Clock::now() + std::chrono::seconds(30);
  }
  if (--samples_under_way_ == 0) first_samples_->expires_at(Clock::time_point());
}

Task<> Catalogue::find_download_hosts() {
  if (!first_samples_) first_samples_.emplace(context_.io, std::chrono::seconds(10));
  std::vector<uint32_t> due;
  for (uint32_t index = 0; index < packages_.registries.size(); ++index) {
    const Ecosystem ecosystem = packages_.registries[index].ecosystem;
    const bool may_point_elsewhere =
        ecosystem == Ecosystem::npm || ecosystem == Ecosystem::python || ecosystem == Ecosystem::cargo;
    if (!may_point_elsewhere || Clock::now() < next_samples_[index]) continue;
    next_samples_[index] = Clock::time_point::max();
    due.push_back(index);
  }
  samples_under_way_ += due.size();
  for (const uint32_t index : due) context_.start(sample(index));
  ErrorCode ignored;
  if (samples_under_way_ > 0) co_await first_samples_->async_wait(into(ignored));
}

}  // namespace hutch::gateway
