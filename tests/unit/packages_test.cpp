#include <gtest/gtest.h>

#include "gateway/packages/installs.h"
#include "gateway/packages/listings.h"
#include "planner/packages/registry_settings.h"
#include "sys/error.h"

namespace hutch {
namespace {

using plan::Ecosystem;

plan::Registry made_up_registry() { return {.server = {.host = "r.example"}, .path = "/top/"}; }

// The login that one file gives its first registry.
std::string first_login(void (*read)(std::string_view, planner::RegistrySettings&), std::string_view text) {
  constexpr std::array variables{"TOKEN=from-variable"};
  const config::Caller caller{.environment = config::Environment(variables)};
  planner::RegistrySettings found(Ecosystem::npm, caller);
  read(text, found);
  found.finish();
  if (found.registries.empty()) return "no registry";
  const plan::RegistryLogin* login = found.login_for(found.registries[0]);
  return login == nullptr               ? "none"
         : login->authorization.empty() ? login->user + ':' + login->password
                                        : login->authorization;
}

TEST(Packages, TimesCountFromUtc) {
  EXPECT_EQ(plan::parse_time("1970-01-02"), 86400);
  EXPECT_EQ(plan::parse_time("1970-01-02T02:00:01.999+02:00"), 86401);
  EXPECT_EQ(plan::time_text(plan::parse_time("2024-02-29T23:00:00-01:00").value()), "2024-03-01T00:00:00Z");
  for (const char* bad : {"", "2025-6-1", "2025-02-29", "2025-06-01T", "2025-06-01T24:00:00Z", "2025-06-01T00:00:00+2"})
    EXPECT_FALSE(plan::parse_time(bad)) << bad;
}

TEST(Packages, ALoginGoesOnlyToItsOwnRegistry) {
  using namespace planner;
  const std::string registry = "registry=https://r.example/top/\n";
  EXPECT_EQ(first_login(read_npmrc, registry + "//r.example/:_authToken=a\n//r.example/top/:_authToken=\"${TOKEN}\""),
            "Bearer from-variable");
  for (const char* other : {"//r.example/to", "//r.example/top/more/", "//r.example:8443/", "//r.example.org/"})
    EXPECT_EQ(first_login(read_npmrc, registry + other + ":_authToken=a"), "none") << other;
  EXPECT_EQ(first_login(read_npmrc, registry + "; //r.example/:_authToken=a"), "none");
  EXPECT_EQ(first_login(read_pip_conf, "[global]\r\nindex-url: https://me:p%40ss@r.example/simple\r\n"), "me:p@ss");
  EXPECT_EQ(
      first_login(read_yarnrc_yaml, "npmScopes: {co: {npmRegistryServer: 'https://r.example', npmAuthIdent: 'a:b'}}"),
      "a:b");
  EXPECT_EQ(first_login(read_cargo_toml, "registry.token = 'a'\nsource.m.registry = 'sparse+https://r.example/'"),
            "none");
  EXPECT_EQ(first_login(read_bundler_config, "BUNDLE_BUILD__PG: --with-x\nBUNDLE_PATH: a:b"), "no registry");
  EXPECT_EQ(first_login(read_maven_settings, "<settings><mirrors>"), "no registry");
}

TEST(Packages, APathIsJudgedAsServersReadIt) {
  const plan::Registry registry = made_up_registry();
  const auto within = [&](const char* path) { return gateway::Link::at(registry.server, path).within(registry); };
  EXPECT_EQ(within("/top/@co%2Flib"), "@co/lib");
  EXPECT_EQ(within("/top/lib/"), "lib/");
  for (const char* bad : {"/top", "/topper/a", "/top/a/..", "/top/a/%2e%2e/b", "/top//a", "/top/a;b", "/top/a%252f",
                          "/top/a%5cb", "/top/a%0a"})
    EXPECT_FALSE(within(bad)) << bad;
}

TEST(Packages, OnlyInstallsHaveAKind) {
  using enum Ecosystem;
  for (const auto& [ecosystem, path] : {std::pair{npm, "@co/lib/-/@co/lib-1.0.0.tgz"},
                                        {cargo, "se/rd/serde"},
                                        {go, "sumdb/s.example/supported"},
                                        {ruby, "info/rake"},
                                        {maven, "org/x/maven-metadata.xml.sha1"}})
    EXPECT_TRUE(gateway::install_at(ecosystem, path, "")) << path;
  for (const auto& [ecosystem, path] : {std::pair{npm, "-/whoami"},
                                        {npm, "-/user/org.couchdb.user:me"},
                                        {npm, "_session"},
                                        {python, "a/b/"},
                                        {cargo, "api/v1/me"},
                                        {go, "api/tokens"},
                                        {ruby, "api/v1/api_key"},
                                        {maven, "api/security/token/x"}})
    EXPECT_FALSE(gateway::install_at(ecosystem, path, "")) << path;
}

TEST(Packages, AFilesPathSuggestsItsPackage) {
  EXPECT_EQ(gateway::npm_package_of("/download/@co/lib/1.0.0/0123abcd"), "@co/lib");
  EXPECT_EQ(gateway::npm_package_of("/a/b/lib/-/lib-1.0.0.tgz"), "lib");
  EXPECT_EQ(gateway::python_file_of("/x/Zope.Interface-5.0.tar.gz").value().project, "zope-interface");
  EXPECT_EQ(
      gateway::crates_of("https://d.example/{prefix}/{crate}-{version}.crate", "/ba/se/base-64-1.0.0-rc.1.crate").at(0),
      "base-64");
  EXPECT_EQ(gateway::crates_of("https://d.example/crates", "/other/lib/1.0.0/download"), Strings{});
}

TEST(Packages, LatestFallsBackToTheHighestReleaseBelowIt) {
  const plan::Registry registry = made_up_registry();
  const char* packument = R"({"dist-tags": {"latest": "1.11.0"},
    "versions": {"1.10.0": {}, "1.9.0": {}, "2.0.0": {}, "1.10.1-rc.1": {}, "1.11.0": {}},
    "time": {"1.10.0": "2020-01-01", "1.9.0": "2020-01-02", "2.0.0": "2020-01-01", "1.10.1-rc.1": "2020-01-01", "1.11.0": "2022-01-01"}})";
  const auto read = [&](const char* cutoff) {
    return gateway::read_packument(packument, gateway::Link::below(registry, "lib"), registry, "lib",
                                   plan::parse_time(cutoff))
        .text;
  };
  EXPECT_EQ(gateway::tags_in(read("2021-01-01")), R"({"latest":"1.10.0"})");
  EXPECT_EQ(read("2019-01-01"), "");
}

TEST(Packages, APublisherCannotListAnyUrlAsATarball) {
  const plan::Registry registry = made_up_registry();
  const char* packument = R"({"versions": {"1.0.0": {"dist": {"tarball": "https://r.example/top/-/npm/v1/tokens"}}}})";
  const auto listing = gateway::read_packument(packument, gateway::Link::below(registry, "lib"), registry, "lib", {});
  ASSERT_EQ(listing.releases.at(0).files.size(), 1U);
  EXPECT_EQ(listing.releases[0].files[0].text(), "https://r.example/top/lib/-/lib-1.0.0.tgz");
}

}  // namespace
}  // namespace hutch
