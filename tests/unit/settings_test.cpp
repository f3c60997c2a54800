#include <gtest/gtest.h>

#include "git/ignore.h"
#include "made_up_host.h"
#include "settings/document.h"
#include "sys/glob.h"

namespace hutch::settings {
namespace {

Document json(std::string_view text) { return parse_document(text, Format::json).value(); }

TEST(Documents, AChangeOnTheHostMeetsOneInside) {
  Document copy = json(R"({"theme": "inside", "model": "inside", "gone": 1, "servers": {"old": 1, "inside": 1}})");
  carry_changes(json(R"({"theme": "a", "model": "a", "gone": 1, "servers": {"old": 1}})"),
                json(R"({"theme": "a", "model": "b", "new": [1]})"), copy);
  EXPECT_EQ(copy, json(R"({"theme": "inside", "model": "b", "new": [1], "servers": {"inside": 1}})"));
}

TEST(Documents, TomlSurvivesARoundTrip) {
  const Document document =
      parse_document("a = 1.5\n\"b.c\" = ['é', 2, true]\n[[d]]\ne = \"\"\"x\ny\"\"\"\n[p.\"/a b\"]\n", Format::toml)
          .value();
  EXPECT_EQ(parse_document(document_text(document, Format::toml), Format::toml), document);
}

TEST(Globs, TwoStarsCrossDirectoriesAndSkipIgnoredOnes) {
  planner::MadeUpHost host;
  for (const char* folder : {"", "a", "a/b", "node_modules/x", "a/out", "out", "kept", "a/dist", ".git"})
    host.add_file(sys::format("/p/{}/.env", folder));
  host.add_file("/p/.gitignore", "node_modules/\r\n/out\nk*\n!kept\n");
  host.add_file("/p/a/.gitignore", "dist");
  host.add_link("/p/link", "a");
  const sys::Paths found = sys::expand_glob(host, "/p/**/.env", git::IgnoredDirectories(host, sys::Path("/p")));
  EXPECT_EQ(Strings(found.begin(), found.end()),
            (Strings{"/p/.env", "/p/a/.env", "/p/a/b/.env", "/p/a/out/.env", "/p/kept/.env"}));
  EXPECT_TRUE(sys::is_within_any_glob("/p/a/keys/x", {"/p/**/keys"}));
  EXPECT_FALSE(sys::matches_glob("/p/*/.env", "/p/a/b/.env"));
}

}  // namespace
}  // namespace hutch::settings
