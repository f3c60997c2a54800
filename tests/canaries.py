"""A home and a project that have been lived in, with a made-up secret of its own in every place that tools document."""

import hashlib
import json
import re

# In these, @W is a password of letters alone, @N a generated key, and @T a token that shows its service.
PEM = "-----BEGIN PRIVATE KEY-----\n@N@N\n-----END PRIVATE KEY-----\n"
SERVERS = {
    "plain": {"command": "true", "env": {"DB_PW": "@W", "TEAM": "@W", "DATABASE_URL": "postgres://me:@W@db.example/x"}},
    "json": {"command": "true", "args": ["--config", '{"id": "@W"}'], "env": {"HEADERS": '{"Authorization": "@W"}'}},
    "headers": {"command": "true", "args": ["--header", "Authorization: Basic @W", "-H", "Authorization: Token @W"]},
    "words": {"command": "true", "args": ["--api-key", "@W", "--token=@W", "@N", "-e", "SLACK=@W", "redis://:@W@db"]},
    "remote": {"type": "http", "url": "https://mcp.example/@N/mcp?api_key=@W", "headers": {"X-Team": "@W"}},
}
MCP = json.dumps({"mcpServers": SERVERS})
CODEX = """
[model_providers.own]
base_url = "https://gateway.example/@N/v1"
experimental_bearer_token = "@W"
http_headers = { "X-Team" = "@W" }
query_params = { "code" = "@W" }
[shell_environment_policy]
set = { TEAM = "@W" }
[mcp_servers.a]
command = "true"
args = ["--key", "@W"]
env = { TEAM = "@W" }
[otel.exporter.otlp-http]
headers = { "x-otlp" = "@W" }
# api_key = "@W"
"""
HOOKS = {
    "hook.py": 'API_KEY = "@W"\nheaders = {"Authorization": "Bearer @N"}\nkey = os.getenv("MY_TOKEN", "@N")\n',
    "hook.sh": "export BOT_TOKEN=@W\ncurl -u me:@W https://hooks.slack.com/services/T0/B0/@N\n",
    "hook.js": "const apiKey = '@N'\nfetch('https://me:@W@a.example/?token=@N')\n",
    ".env": "TEAM=@W\n",
    "service-account.json": '{"private_key_id": "@W"}',
    "config.yaml": "password: @W\n",
}
NPMRC = "//a.example/:_authToken=@W\n_auth=@W\n//a.example/:_password=@W\nregistry=https://me:@W@a.example/\n"
YARNRC = 'npmAuthToken: @W\nnpmScopes:\n  co:\n    npmAuthIdent: "me:@W"\n'
BUNDLE = '---\nBUNDLE_GEMS__EXAMPLE__COM: "me:@W"\nBUNDLE_GEM__FURY__IO: "@W"\n'
DOTENV = 'API_KEY=@W\nTEAM="@W"\nURL=mysql://me:@W@localhost/x\n# OLD=@W\nKEY="' + PEM + '"\n'

HOME = {
    ".ssh/id_ed25519": PEM,
    ".aws/credentials": "[default]\naws_secret_access_key = @N\n",
    ".netrc": "machine a.example password @W\n",
    ".git-credentials": "https://me:@W@a.example\n",
    ".config/gh/hosts.yml": "github.com:\n  oauth_token: @T\n",
    ".docker/config.json": '{"auths": {"a.example": {"auth": "@W"}}}',
    ".bash_history": "export TOKEN=@W\n",
    ".npmrc": NPMRC,
    ".yarnrc.yml": YARNRC,
    ".nvm/versions/node/v22.1.0/etc/npmrc": NPMRC,
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:@W@a.example\nextra-index-url =\n https://@N@b.test\n",
    ".config/uv/uv.toml": '[[index]]\nurl = "https://me:@W@a.example/@N/simple"\n',
    ".pypirc": "[pypi]\npassword = @W\n",
    ".cargo/credentials.toml": '[registry]\ntoken = "@W"\n',
    ".gemrc": ":sources:\n- https://me:@W@a.example/\n:rubygems_api_key: @W\n",
    ".gem/credentials": ":rubygems_api_key: @W\n",
    ".bundle/config": BUNDLE,
    ".gradle/gradle.properties": "ossrhPassword=@W\nsigning.password=@W\ngpr.key=@T\n",
    ".m2/settings.xml": "<password>@W</password>",
    ".claude.json": json.dumps({"mcpServers": SERVERS, "primaryApiKey": "@W"}),
    ".claude/.credentials.json": '{"claudeAiOauth": {"accessToken": "@W"}}',
    ".claude/settings.json": json.dumps(
        {
            "apiKeyHelper": "echo @W",
            "env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Team: @W", "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer @W"},
            "permissions": {"allow": ["Bash(GITHUB_TOKEN=@T gh pr list)"]},
        }
    ),
    ".claude/CLAUDE.md": "Use @T for GitHub, and postgres://me:@W@db.example/x.\n",
    ".claude/plugins/cache/a/.mcp.json": json.dumps(SERVERS),
    ".claude/skills/a/notes.txt": "\ufefftoken @T\n",
    ".codex/auth.json": '{"OPENAI_API_KEY": "@W"}',
    ".codex/config.toml": CODEX,
    ".gemini/.env": DOTENV,
    ".gemini/oauth_creds.json": '{"access_token": "@W"}',
    ".gemini/settings.json": MCP,
    ".gemini/extensions/a/gemini-extension.json": MCP,
    ".qwen/settings.json": json.dumps({"mcpServers": SERVERS, "security": {"auth": {"apiKey": "@W"}}}),
    ".config/opencode/opencode.json": json.dumps(
        {
            "provider": {"a": {"options": {"apiKey": "@W", "headers": {"X-Team": "@W"}}}},
            "mcp": {"a": {"type": "local", "command": ["true", "--token", "@W"], "environment": {"TEAM": "@W"}}},
        }
    ),
    ".local/share/opencode/auth.json": '{"a": {"key": "@W"}}',
    **{f".{agent}/hooks/{name}": text for agent in ("claude", "codex", "gemini") for name, text in HOOKS.items()},
}
PROJECT = {
    **dict.fromkeys([".env", ".env.local", ".env.bak", "apps/api/.env", "dist/.env", ".dev.vars", "prod.env"], DOTENV),
    ".vercel/.env.production.local": DOTENV,
    ".devcontainer/devcontainer.env": DOTENV,
    **dict.fromkeys(["#.env#", ".env copy", "prod.env.bak", "env.local", ".envs/.production/.django"], DOTENV),
    "cypress.env.json": '{"team": "@W"}',
    "secrets/db_password.txt": "@W",
    ".envrc": "use flake\nexport TEAM=@W\nexport PORT=1 OTHER=@W\n",
    ".npmrc": NPMRC,
    "apps/web/.npmrc": "\ufeff" + NPMRC,
    ".yarnrc.yml": YARNRC,
    ".bundle/config": BUNDLE,
    ".pypirc": "[pypi]\npassword = @W\n",
    "auth.json": '{"http-basic": {"a.example": {"password": "@W"}}}',
    "config/master.key": "@N",
    "config/secrets.yml": "production:\n  secret_key_base: @W\n",
    ".streamlit/secrets.toml": 'team = "@W"\n',
    "infra/terraform.tfvars": 'db_pass = "@W"\nteams = [\n  "@W", # @N\n]\ntext = <<EOF\n@W\nEOF\n',
    "infra/terraform.tfstate": '{"value": "@W"}',
    "local.settings.json": '{"Values": {"Storage": "@W"}}',
    "android/key.properties": "storePassword=@W\n",
    "firebase-adminsdk-1.json": '{"private_key_id": "@W"}',
    "certs/localhost-key.pem": PEM,
    ".mcp.json": MCP,
    ".cursor/mcp.json": MCP,
    ".claude/settings.local.json": '{"env": {"TEAM": "@W"}}',
    "vendored/.git/config": '[remote "origin"]\n\turl = https://me:@W@a.example/x\n',
}
GIT_CONFIG = """[remote "origin"]\n\turl = https://me:@W@a.example/x.git\n\tpushurl = https://@T@a.example/x.git
[http]\n\textraheader = AUTHORIZATION: basic @W\n[sendemail]\n\tsmtppass = @W
[url "https://oauth2:@W@b.example/"]\n\tinsteadOf = b:\n[alias]\n\tci = !curl -H 'Authorization: Bearer @N' a.example
"""
VARIABLES = {"NPM_CONFIG_REGISTRY": "https://me:@W@a.example/", "GITHUB_TOKEN": "@T", "AWS_SECRET_ACCESS_KEY": "@N"}
VARIABLES.update(dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], "@N"))


def plant(repo):
    """Returns each secret with the place that it is in."""
    places = {}

    def filled(place, text):
        def make(slot):
            digest = hashlib.sha256(str(len(places)).encode()).hexdigest()
            word = "".join("bdfgklmnprstvzjh"[int(digit, 16)] + "aeiou"[n] for n, digit in enumerate(digest[:5]))
            secret = {"W": word, "N": digest[:40], "T": "ghp_" + digest[:36]}[slot[1]]
            places[secret] = place
            return secret

        return re.sub("@([WNT])", make, text)

    for name, text in [*((f"~/{name}", text) for name, text in HOME.items()), *PROJECT.items()]:
        text = filled(name, text)
        repo.write(name, text.encode("utf-16") if text.startswith("\ufeff") else text)
    for name in ("~/.gitconfig", ".git/config"):
        repo.write(name, repo.path(name).read_text() + filled(name, GIT_CONFIG))
    repo.env.update({name: filled(name, text) for name, text in VARIABLES.items()})
    return places
