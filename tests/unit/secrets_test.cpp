#include "settings/secrets.h"

#include <gtest/gtest.h>

#include "settings/dotenv.h"
#include "settings/secret_files.h"

namespace hutch::settings {
namespace {

using Samples = std::vector<std::pair<Format, std::string>>;

// In a sample, WORD is a password of letters alone, and NOISE a generated key.
std::string with_secrets(std::string text) {
  for (const auto& [slot, secret] : {std::pair{"WORD", "fakeword"}, {"NOISE", "fake7Qx2Lm9Zr4Tb8Kw1Vn6Hs3Jd5Pg0"}}) {
    for (size_t at = 0; (at = text.find(std::string("@") + slot, at)) != std::string::npos;)
      text.replace(at, std::strlen(slot) + 1, secret);
  }
  return text;
}

TEST(Secrets, LeaveTheSyntaxAndEveryNameAroundThem) {
  EXPECT_EQ(
      without_secrets("tags = {\n  \"Team\" = \"one\"\n}\nregion = [\"eu\"]\ncount = 2\n", Format::terraform_variables)
          .content,
      "tags = {\n  \"Team\" = \"withheld-by-hutch\"\n}\nregion = [\"eu\"]\ncount = 2\n");
  EXPECT_EQ(without_secrets("export A_KEY=one PORT=3000\n", Format::environment_script).content,
            "export A_KEY=withheld-by-hutch PORT=3000\n");
  const std::string harmless =
      "RUST_LOG=info,sqlx=warn\nREDIS=localhost:6379\nA=0.0.0.0:8000\nB=file:./dev.db\nFLASK_APP=app.py\nC=http://"
      "localhost:4873/@co/lib\nCRON=\"0 * * * *\"\n";
  EXPECT_EQ(without_secrets(harmless, Format::dotenv).content, harmless);
}

TEST(Secrets, StayOutWhereverTheyStand) {
  const std::string key =
      "-----BEGIN OPENSSH PRIVATE KEY-----\n@NOISE@NOISE\nfake==\n-----END OPENSSH PRIVATE KEY-----\n";
  for (const auto& [format, sample] : Samples{
           {Format::json, R"({"env": {"GITHUB_TOKEN": "@WORD", "DB_PW": "@WORD", "INNOCENT": "@WORD"}})"},
           {Format::json, R"({"env": {"HOST": "@NOISE", "DATABASE_URL": "postgres://me:@WORD@db.example/x"}})"},
           {Format::json, R"({"env": {"HEADERS": "{\"Authorization\": \"Bearer @WORD\"}"}})"},
           {Format::json, R"({"env": {"DB_CONNECTION": "Server=db;User Id=me;Password=@WORD"}})"},
           {Format::json, R"({"provider": {"options": {"apiKey": "@WORD"}}})"},
           {Format::json, R"({"headers": {"X-Team": "@WORD"}})"},
           {Format::json, R"({"apiKeyHelper": "echo @WORD"})"},
           {Format::json, R"({"args": ["--api-key", "@WORD", "--token=@WORD", "-k", "@WORD", "@NOISE"]})"},
           {Format::json, R"({"args": ["-e", "DB_PASSWORD=@WORD", "-e", "OTHER=@WORD", "-u", "me:@WORD"]})"},
           {Format::json, R"({"args": ["--header", "Authorization: Basic @WORD", "-H", "X-Team:@WORD"]})"},
           {Format::json, R"({"args": ["--header", "Authorization: Token @WORD", "Authorization:Bearer @WORD"]})"},
           {Format::json, R"({"args": ["--config", "{\"team\": \"@WORD\"}", "--with={\"a\": [\"@WORD\"]}"]})"},
           {Format::json, R"({"args": ["postgres://me:@WORD/x@db.example/x", "me:@WORD@tcp(db)/x"]})"},
           {Format::json, R"({"args": ["-c", "TOKEN=@WORD exec server --password @WORD"]})"},
           {Format::json, R"({"mcpServers": {"a": {"url": "https://mcp.example/sse?a=1&api_key=@WORD"}}})"},
           {Format::json, R"({"mcpServers": {"a": {"httpUrl": "https://mcp.example/@NOISE/sse"}}})"},
           {Format::json, R"({"mcp": {"a": {"command": ["server", "@NOISE"]}}})"},
           {Format::json, R"({"hooks": [{"type": "command", "command": "curl -H 'Authorization: Bearer @NOISE' x"}]})"},
           {Format::json, R"({"token": "${UNSET:-@WORD}"})"},
           {Format::json, R"({"tokens": {"id": "@WORD"}})"},
           {Format::json, R"({"password": "@WORD" "broken"})"},
           {Format::json, "// \"apiKey\": \"@WORD\"\n{}"},
           {Format::json, R"j({"allow": ["Bash(mysql -uroot -p@WORD:*)"]})j"},
           {Format::dotenv, "A=pg://me:P@@WORD#1@db/x\nB=pg://me:P@@WORD/1@db/x\nC=pg://me:123?@WORD@db/x"},
           {Format::terraform_variables, "a = { b = \"@WORD\", c = [\"x\\\"@WORD\"] }\nd = \"@WORD\ne = \"\\"},
           {Format::dotenv, "# Old Macs.\rA=1\rB=\"@WORD\"\r"},
           {Format::registry, "fund=false\r_auth=@WORD\r"},
           {Format::toml, "experimental_bearer_token = '@WORD'"},
           {Format::toml,
            "[shell_environment_policy.set]\nTEAM = '@WORD'\n[[index]]\nurl = 'https://a.example/@NOISE/simple'"},
           {Format::toml, "# api_key = '@WORD'\n"},
           {Format::registry, "//mirror.example/:_authToken=@WORD\r\n_auth = @WORD\n; _password=@WORD"},
           {Format::registry, "  npmAuthToken: @WORD\n  npmAuthIdent: \"me:@WORD\"\nnpmAuthToken:\n  @WORD\n"},
           {Format::registry, "BUNDLE_GEMS__EXAMPLE__COM: \"me:@WORD\"\nBUNDLE_GEM__FURY__IO: @WORD\n"},
           {Format::registry, "index-url = https://me:@WORD@mirror.example/simple\nregistry=https://a.example/@NOISE/"},
           {Format::registry,
            "ossrhPassword=@WORD\ngpr.key=@WORD\n:rubygems_api_key: @WORD\n- https://@NOISE@a.example"},
           {Format::registry, std::string("\xFF\xFE_\0a\0=\0", 8) + "@WORD"},
           {Format::lines, "[client]\npassword = @WORD\noauth_token: @WORD\n"},
           {Format::git_config,
            "[remote \"origin\"]\nurl = https://me:@WORD@a.example/x\npushurl = https://@NOISE@a.example/x"},
           {Format::git_config,
            "[http]\nextraheader = X-Team: @WORD\nproxy = me:@WORD@proxy:80\n[sendemail]\nsmtppass = @WORD"},
           {Format::git_config,
            "[url \"https://me:@WORD@a.example/\"]\ninsteadOf = a:\n# url = https://me:@WORD@a.example"},
           {Format::git_config, "[credential]\nhelper = \"!f() { echo password=@WORD; }; f\""},
           {Format::dotenv, "A=@WORD\nexport B='@WORD'\nC = \"x\n@WORD\"\n# D=@WORD\nPORT=1 # token: @WORD\n@WORD\n"},
           {Format::dotenv,
            "KEY=" + key + "REDIS_URL=redis://:@WORD@localhost\nHOOK_URL=https://a.example/x/@WORD\nPIN=1#@WORD"},
           {Format::dotenv,
            "DSN=https://@NOISE@a.example/1\nHOST=@NOISE\nA=\"@WORD\nB=${A:-@WORD}\nURLS=http://a/,http://b:@WORD@c"},
           {Format::environment_script, "use nix\nexport TEAM=@WORD\nexport A_TOKEN=\"@WORD\"\n"},
           {Format::secret_json, R"({"type": "service_account", "private_key_id": "@WORD", "a": [{"b": "@WORD"}]})"},
           {Format::secret_lines, "production:\n  team: @WORD\n  list:\n    - @WORD\n[db]\npass = \"@WORD\"\n"},
           {Format::certificates, "Bag Attributes\n" + key},
           {Format::other, "export SERVICE_API_KEY=\"@WORD\"\nTOKEN=${TOKEN:-@WORD}\ncurl -u me:@WORD --token=@WORD x"},
           {Format::other, "API_KEY = \"@WORD\"\npassword = '@WORD'\nconst openaiKey = `@NOISE`\n{'token': '@NOISE'}"},
           {Format::other,
            "API_KEY: str = \"@NOISE\"\nos.getenv(\"API_KEY\", \"@NOISE\")\nKEY = \"\"\"" + key + R"(""")"},
           {Format::other,
            "curl -H \"Authorization: Basic @WORD\" 'https://a.example/?key=@NOISE' https://me:@WORD@a.example"},
           {Format::other, "Use ghp_@NOISE, and https://hooks.slack.com/services/T0/B0/@NOISE."},
           {Format::other, key}}) {
    const Filtered filtered = without_secrets(with_secrets(sample), format);
    EXPECT_EQ(filtered.content.value_or("").find("fake"), std::string::npos) << filtered.content.value_or("");
    EXPECT_NE(filtered.withheld, Strings{}) << sample;
  }
}

TEST(Secrets, WhatOnlyLooksLikeOneStaysByteForByte) {
  for (const auto& [format, text] : Samples{
           {Format::json,
            R"({"env": {"MAX_THINKING_TOKENS": "8000", "ANTHROPIC_MODEL": "claude-sonnet-4-5-20250929"}})"},
           {Format::json,
            R"({"env": {"TOKEN": "${TOKEN}", "A": "${NAME:-}", "NODE_OPTIONS": "--max-old-space-size=4096"}})"},
           {Format::json,
            R"({"headers": {"Authorization": "Bearer ${TOKEN}", "X-MCP-Readonly": "true"}, "key": "ctrl+k"})"},
           {Format::json,
            R"({"args": ["-y", "@modelcontextprotocol/server-filesystem@2025.1.14", "/tmp/a.Xy3Z9q/b", "."]})"},
           {Format::json,
            R"({"args": ["run", "-i", "--rm", "-e", "GITHUB_TOKEN", "-p", "80:80", "ghcr.io/a/b-mcp:v1.2"]})"},
           {Format::json,
            R"({"args": ["mcp-remote", "https://mcp.example/v1/sse", "--header", "Authorization:${AUTH}"]})"},
           {Format::json,
            R"({"args": ["--transport", "stdio", "--browser=chrome", "@upstash/context7-mcp", "-v", "/srv/a:/b:ro"]})"},
           {Format::json,
            R"({"dependencies": {"cookie": "^0.7.1", "jsonwebtoken": "9.0.2"}, "password": "Enter a password"})"},
           {Format::json,
            "\xEF\xBB\xBF// Mine.\r\n{\"security\": {\"auth\": {\"selectedType\": \"oauth-personal\"}},}"},
           {Format::json, R"j({"allow": ["Bash(git push:*)"], "url": "ssh://git@host.example/x"})j"},
           {Format::toml, "# Mine.\nenv_key = 'KEY'\nbearer_token_env_var = 'TOKEN'\nmodel_max_output_tokens = 5\n"},
           {Format::registry,
            "always-auth=true\n//mirror.example/:_authToken=${NPM_TOKEN}\n@co:registry=https://a.example/npm/\n"},
           {Format::registry,
            "org.gradle.jvmargs=-Xmx2048m -Dfile.encoding=UTF-8\nBUNDLE_BUILD__PG: \"--with-pg-dir=/opt/pg\"\n"},
           {Format::lines, "token: ${{ secrets.GITHUB_TOKEN }}\npermissions:\n  id-token: write\nkey: deps-linux\n"},
           {Format::git_config,
            "[remote \"a\"]\n\turl = https://me@a.example/x\n[user]\n\tsigningkey = 0123456789ABCDEF\n"},
           {Format::dotenv,
            "\xEF\xBB\xBF# The app's own settings!\r\nPORT=3000\r\nDEBUG=true\nNODE_ENV=development\nAPI_KEY=\n"},
           {Format::dotenv,
            "APP_NAME=\"My Shop\"\nAPI_URL=http://localhost:8080/api/v1\nB=${A}\nJWT_EXPIRES_IN=7d\nDB_USER=shop"},
           {Format::environment_script,
            "use flake\nexport PATH=\"$PWD/bin:$PATH\"\nexport PORT=3000\nif [ a = b ]; then :; fi\n"},
           {Format::other,
            "if [ \"$pass\" = 1 ]; then KEY=$1; fi\nTOKEN=$(cat ~/.token)\nPASS=0\ncurl -u \"me:$TOKEN\" x\n"},
           {Format::other, "token = lexer.next_token()\nclient = Client(api_key=api_key, token=os.environ['TOKEN'])\n"},
           {Format::other,
            "export API_KEY=\"your-api-key\"\nAuthorization: Bearer <token>\npostgres://user:password@host/db\n"},
           {Format::other,
            "Never print a token=value pair, or a task-list-of-more-than-20-letters. Pass --token TOKEN."},
           {Format::other, "A key starts with -----BEGIN RSA PRIVATE KEY----- and sk-your-own-key-goes-right-here."}}) {
    const Filtered filtered = without_secrets(text, format);
    EXPECT_EQ(filtered.content, text);
    EXPECT_EQ(filtered.withheld, Strings{}) << text;
  }
}

TEST(Secrets, AMaskedUrlStillParses) {
  EXPECT_EQ(masked_dotenv("DATABASE_URL=\"postgres://shop:fake@localhost:5432/shop?sslmode=disable\"\n").content,
            "DATABASE_URL=\"postgres://shop:withheld-by-hutch@localhost:5432/shop?sslmode=disable\"\n");
}

TEST(Secrets, AnEditOfAMaskedCopyOnlyAdds) {
  const std::string real = "KEY=fake\nPORT=1\nEMPTY=\nGONE=2";
  const DotenvEdits edits =
      judge_dotenv_edits(real, masked_dotenv(real).content.value_or(""),
                         "KEY=other\nPORT=1\nEMPTY=x\nNEW=3\nCOPY=withheld-by-hutch\nLEAK=${KEY}");
  EXPECT_EQ(edits.added, "\nEMPTY=x\nNEW=3\n");
  EXPECT_EQ(edits.refused, (Strings{"KEY", "COPY", "LEAK", "GONE"}));
}

TEST(Secrets, TemplatesAndSourcesAreNoPlaceForThem) {
  for (const char* name : {".env", ".env.local", ".env~", "prod.env", ".envrc", ".npmrc", "my-service-account.json"})
    EXPECT_TRUE(secret_format_of("app", name)) << name;
  for (const char* name :
       {".env.example", ".env.local.sample", "example.env", ".env.d.ts", "id_rsa.pub", "package.json"})
    EXPECT_FALSE(secret_format_of("app", name)) << name;
}

}  // namespace
}  // namespace hutch::settings
