#include <gtest/gtest.h>

#include "git/ignore.h"
#include "made_up_host.h"
#include "settings/secrets.h"
#include "sys/glob.h"

namespace hutch::settings {
namespace {

Document json(std::string_view text) { return parse_document(text, Format::json).value(); }

TEST(Secrets, StayOutWhereverTheyStand) {
  const std::string token = "ghp_" + std::string(30, '7');
  for (const auto& [format, text] : std::vector<std::pair<Format, std::string>>{
           {Format::json, R"({"env": {"GITHUB_TOKEN": "FAKE"}})"},
           {Format::json, R"({"provider": {"options": {"apiKey": "FAKE"}}})"},
           {Format::json, R"({"env": {"INNOCENT": "FAKE0123456789abcdefghij"}})"},
           {Format::json, R"({"headers": {"X-Team": "FAKE"}})"},
           {Format::json, R"({"args": ["--api-key", "FAKE"]})"},
           {Format::json, R"({"args": ["--token=FAKE"]})"},
           {Format::json, R"({"args": ["-e", "DB_PASSWORD=FAKE"]})"},
           {Format::json, R"({"args": ["--header", "Authorization: Bearer FAKE"]})"},
           {Format::json, R"({"args": ["postgres://me:FAKE@db.example/x"]})"},
           {Format::json, R"({"url": "https://mcp.example/sse?a=1&api_key=FAKE"})"},
           {Format::json, R"({"token": "${UNSET:-FAKE}"})"},
           {Format::json, R"({"tokens": {"id": "FAKE"}})"},
           {Format::json, R"({"password": "FAKE" "broken"})"},
           {Format::json, "// \"apiKey\": \"FAKE\"\n{}"},
           {Format::toml, "experimental_bearer_token = 'FAKE'"},
           {Format::toml, "# api_key = 'FAKE'\n"},
           {Format::lines, "//mirror.example/:_authToken=FAKE\r\n"},
           {Format::lines, "  npmAuthToken: FAKE"},
           {Format::lines, "index-url = https://me:FAKE@mirror.example/simple"},
           {Format::lines, "export SERVICE_API_KEY=\"FAKE\"\n"},
           {Format::other, "Use " + token + "FAKE for that."},
           {Format::other, "-----BEGIN OPENSSH PRIVATE KEY-----\nFAKE"}}) {
    EXPECT_EQ(without_secrets(text, format).content.value_or("").find("FAKE"), std::string::npos) << text;
  }
}

TEST(Secrets, SettingsThatOnlyLookLikeThemStayByteForByte) {
  for (
      const auto& [format, text] : std::vector<std::pair<Format, std::string>>{
          {Format::json,
           R"({"env": {"MAX_THINKING_TOKENS": "8000", "ANTHROPIC_MODEL": "claude-sonnet-4-5-20250929", "TOKEN": "${TOKEN}"}})"},
          {Format::json,
           R"({"headers": {"Authorization": "Bearer ${TOKEN}"}, "key": "ctrl+k", "apiKeyHelper": "~/bin/key"})"},
          {Format::json, "\xEF\xBB\xBF// Mine.\r\n{\"security\": {\"auth\": {\"selectedType\": \"oauth-personal\"}},}"},
          {Format::json, R"j({"allow": ["Bash(git push:*)"], "url": "ssh://git@host.example/x"})j"},
          {Format::toml, "# Mine.\nenv_key = 'KEY'\nbearer_token_env_var = 'TOKEN'\nmodel_max_output_tokens = 5\n"},
          {Format::lines,
           "always-auth=true\n//mirror.example/:_authToken=${NPM_TOKEN}\nnpm_config_registry_mirror=x\n"},
          {Format::other, "Never print a token=value pair, or a task-list-of-more-than-20-letters."}}) {
    const Filtered filtered = without_secrets(text, format);
    EXPECT_EQ(filtered.content, text);
    EXPECT_EQ(filtered.withheld, Strings{}) << text;
  }
}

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
