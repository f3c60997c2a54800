#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "plan/names.h"
#include "rules/host_rules.h"
#include "rules/routes.h"
#include "sys/error.h"
#include "sys/path.h"
#include "sys/text.h"

namespace hutch::rules {
namespace {

using plan::check_name;

std::string random_text(const std::string& alphabet) {
  return *rc::gen::container<std::string>(rc::gen::elementOf(alphabet));
}

std::string random_name() {
  const auto label = [] { return "a" + random_text("bcXY").substr(0, 20); };
  return label() + "." + label();
}

HostRule rule(const std::string& text) { return HostRule::parse(text).value(); }
sys::Address address(const std::string& text) { return sys::Address::parse(text).value(); }

TEST(HostRules, CaseAndTrailingDotNeverMatter) {
  EXPECT_TRUE(rc::check([] {
    const std::string name = random_name();
    RC_ASSERT(canonical_host(name + ".") == std::optional(sys::lowercase(name)));
    RC_ASSERT(rule(name + ".").covers(sys::lowercase(name)));
  }));
}

TEST(HostRules, AWildcardMatchesOnlyBelowItsSuffix) {
  EXPECT_TRUE(rc::check([] {
    const std::string name = sys::lowercase(random_name());
    const HostRule wildcard = rule("*." + name);
    RC_ASSERT(wildcard.covers("x." + name) && wildcard.covers("x.y." + name));
    RC_ASSERT(!wildcard.covers(name) && !wildcard.covers("x" + name) && !wildcard.covers("x." + name + ".z"));
  }));
}

TEST(HostRules, DenyBeatsAllowAndOnlyListedPortsPass) {
  EXPECT_TRUE(rc::check([] {
    const std::string name = sys::lowercase(random_name());
    const auto port = *rc::gen::weightedOneOf<uint16_t>(
        {{1, rc::gen::element<uint16_t>(80, 443)}, {1, rc::gen::nonZero<uint16_t>()}});
    HostRules rules{.allow = {rule(name)}};
    RC_ASSERT(!rules.check_host(name, port) == (port == 80 || port == 443));
    rules = {.allow = {rule("*"), rule(host_port_text(name, port))}, .deny = {rule(name)}};
    RC_ASSERT(rules.check_host(name, port).has_value());
  }));
}

TEST(HostRules, ACanonicalHostIsStableAndSafeToPaste) {
  EXPECT_TRUE(rc::check([] {
    const auto host = canonical_host(random_text("aZ0.x:-_ $;\x1b\xff").substr(0, *rc::gen::inRange(0, 8)));
    if (host) RC_ASSERT(canonical_host(*host) == host && sys::shell_word(*host) == *host);
  }));
}

TEST(Addresses, EverySpellingIsJudgedAsTheAddress) {
  EXPECT_TRUE(rc::check([] {
    const uint32_t number = *rc::gen::resize(100, rc::gen::arbitrary<uint32_t>());
    const sys::Address plain = sys::Address::v4(number);
    for (const auto& text : {std::to_string(number), "::ffff:" + plain.text(), "[::FFFF:" + plain.text() + "]"}) {
      RC_ASSERT(address(text) == plain && canonical_host(text) == std::optional(plain.text()));
    }
  }));
}

TEST(Addresses, AreClassified) {
  for (const char* text : {"169.254.169.254", "fe80::1", "::ffff:169.254.0.1", "0xa9fea9fe", "fd00:ec2::254", "0.0.0.0",
                           "::", "224.0.0.1"}) {
    EXPECT_EQ(scope_of(address(text)), AddressScope::unreachable) << text;
  }
  for (const char* text : {"10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fc00::1"})
    EXPECT_EQ(scope_of(address(text)), AddressScope::internal) << text;
  for (const char* text : {"127.1", "0177.0.0.1", "::1"})
    EXPECT_EQ(scope_of(address(text)), AddressScope::loopback) << text;
  for (const char* text : {"172.32.0.1", "11.0.0.1", "2600::1"})
    EXPECT_EQ(scope_of(address(text)), AddressScope::global) << text;
}

TEST(Addresses, NoGrantReachesLinkLocalAndOnlyAGrantReachesPrivate) {
  EXPECT_TRUE(rc::check([] {
    const uint32_t low = *rc::gen::arbitrary<uint16_t>();
    const sys::Address link_local = sys::Address::v4(0xA9FE0000 | low);
    const sys::Address internal = sys::Address::v4(0x0A000000 | low);
    const HostRules wide{.allow = {rule("*"), {.host = link_local.text()}},
                         .addresses = {AddressRange::parse("0.0.0.0/0").value()}};
    RC_ASSERT(wide.check_address(link_local, 80).has_value() && !wide.check_address(internal, 80));
    RC_ASSERT(HostRules{.allow = {rule("*")}}.check_address(internal, 80).has_value());
  }));
}

TEST(Routes, NoSpellingLeavesAnAllowedPrefix) {
  const Route route = Route::parse("GET /v1/*").value();
  EXPECT_TRUE(rc::check([&] {
    const auto pieces = *rc::gen::container<Strings>(
        rc::gen::element<std::string>("/", "/", "..", ".", "%2e", "%2E", "v1", "a", "%61"));
    const auto path = normal_request_path("/v1/" + sys::join(pieces, ""));
    if (!path) return;
    RC_ASSERT(normal_request_path(*path) == path && !route.matches("POST", *path));
    const Strings segments = sys::split(*path, '/');
    RC_ASSERT(!sys::contains(segments, "..") && !sys::contains(segments, ".") && path->find('%') == std::string::npos);
    RC_ASSERT(!route.matches("GET", *path) || path->starts_with("/v1/"));
  }));
  EXPECT_TRUE(route.matches("GET", normal_request_path("/x/%2e%2e//v1/a").value()));
  EXPECT_FALSE(normal_request_path("/v1/..%2fadmin"));
}

bool passes(const std::string& route, const std::string& path) {
  const auto normal = normal_request_path(path);
  return normal && Route::parse("GET " + route).value().matches("GET", *normal);
}

TEST(Routes, HarmlessEscapesAreSentAsTheyCame) {
  for (const char* path : {"/@co%2flib", "/branches/agent%2Fx", "/app/%5Bid%5D/page.tsx", "/labels/C%23", "/100%25.txt",
                           "/a%20b", "/why%3F", "/queues/%2F", "/main...agent%2Fx"}) {
    EXPECT_EQ(normal_request_path(path), path);
    EXPECT_TRUE(passes("/*", path)) << path;
  }
  EXPECT_EQ(normal_request_path("/app/[id]/{größe}"), "/app/%5Bid%5D/%7Bgr%C3%B6%C3%9Fe%7D");
}

TEST(Routes, AWayUpIsRefusedHoweverItIsSpelled) {
  for (const char* path :
       {"/a/b%2F..", "/a/%2e%2e%2fb", "/a/b%2F.%2Fc", "/a/..%3Bx/b", "/a/..;/b", "/a/..%3F", "/a/..%23", "/a/..%5Cb",
        "/a/..\\b", "/a/..%252Fb", "/a/%25%32%65%25%32%65/b", "/a/%25u002e", "/a%00", "/a%2", "/a b", "/a#b"})
    EXPECT_EQ(normal_request_path(path), std::nullopt) << path;
}

TEST(Routes, OnlyAFinalStarOrTheRouteItselfTakesAnEscapedDivider) {
  const std::string model = "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A123%3Ainference-profile%2Fus.x/invoke";
  EXPECT_TRUE(passes("/model/*%2F*/invoke", model));
  EXPECT_TRUE(passes("/model/arn%3aaws%3abedrock%3a*%2fus.*/invoke", model));
  EXPECT_FALSE(passes("/model/*/invoke", model));
  EXPECT_FALSE(passes("/model/*/*/invoke", model));
  for (const char* path :
       {"/model/a/b/invoke", "/model/a%2Fb%2Fc/invoke", "/model/a%2F/invoke", "/model/a%2Fb%2Finvoke"})
    EXPECT_FALSE(passes("/model/*%2F*/invoke", path)) << path;
  for (const char* path : {"/issues/3%2Flock/comments", "/issues/3%3F/comments", "/issues/3%23comments/comments"})
    EXPECT_FALSE(passes("/issues/*/comments*", path)) << path;
  EXPECT_FALSE(passes("/repos/acme/shop/*", "/repos/acme%2Fshop/x"));
  EXPECT_FALSE(passes("/repos/acme/shop", "/repos/acme/shop%2Fkeys"));
}

TEST(Routes, WhatMatchesIsOnTheRouteForEveryKindOfServer) {
  const auto decoded = [](std::string path) {
    for (const auto& [escape, plain] : {std::pair{"%2F", "/"}, {"%2e", "."}, {"%23", "#"}, {"%25", "%"}})
      path = sys::replace_all(path, escape, plain);
    return path.substr(0, path.find('#'));
  };
  EXPECT_TRUE(rc::check([&] {
    const auto part = rc::gen::resize(5, rc::gen::container<Strings>(rc::gen::element<std::string>(
                                             "a", "b", "/", "%2F", "..", "%2e", "%23", "%25", "2F")));
    const std::string spelled = "/v1/" + sys::join(*part, "") + "/b" + sys::join(*part, "");
    if (!passes("/v1/*/b*", spelled)) return;
    const std::string sent = normal_request_path(spelled).value();
    for (const auto& read : {sent, decoded(sent), decoded(decoded(sent))}) {
      const Strings segments = sys::split(sys::normal_path(read), '/');
      RC_ASSERT(segments.size() >= 3 && segments[0] == "v1" && segments[2].starts_with('b'));
    }
  }));
}

TEST(Text, AnyBytesBecomeSafeToPrint) {
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    RC_ASSERT(sys::is_plain_text(sys::printable(bytes)) && sys::is_plain_text(sys::shell_word(bytes)));
    RC_ASSERT(sys::as_utf8(sys::as_utf8(bytes)) == sys::as_utf8(bytes));
  }));
}

TEST(Names, AreOneSafePathElement) {
  const std::string override_direction{'\xe2', '\x80', '\xae'};
  for (const auto& name : Strings{"", ".", "..", "a/b", "a\\b", "-a", "a\n", "\xff", "\xc2\x9b", "\xed\xa0\x80",
                                  override_direction, std::string(65, 'a')}) {
    EXPECT_THROW(check_name(name), sys::Error) << sys::printable(name);
  }
  for (const auto& name : Strings{"a", "é b", "...", std::string(64, 'a')}) EXPECT_NO_THROW(check_name(name));
}

}  // namespace
}  // namespace hutch::rules
