"""A home in which someone has used the agents for a while, with a mock model in place of the vendors'."""

import json
import os

from harness import CLIENTS, SOURCE
from models import Model
from servers import serve

KEY = "fake-key-that-must-stay-outside"
MCP_SECRET = "fake-mcp-password"
LOGIN = "fake-login-token"
NOTE = "Always name branches after lighthouses."
SKILL = "---\nname: knot-tying\ndescription: How to tie a bowline\n---\nMake a loop.\n"

# Left to themselves, these two send the first prompt without the tools of a server that takes a second or two to start.
CLAUDE_AWAITS_SERVERS = {"env": {"CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000"}}
CODEX_AWAITS_SERVERS = "mcp_optional_startup_grace_ms = 0\n"

VARIABLES = {
    "claude": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", ""),
    "codex": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
    "gemini": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", ""),
    "opencode": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1"),
    "qwen": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "/v1"),
}


def install(host, agent):
    """As `npm link` leaves it: a link on PATH, to a package that is outside every sandbox's view."""
    link = host.path(f"~/.npm-packages/bin/{agent}")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.path.realpath(CLIENTS / ".bin" / agent))
    host.env["PATH"] = f"{link.parent}:{host.env['PATH']}"


def move_in(host, agent):
    """Installs the agent with the user's notes, skill, MCP server and secrets. Returns the mock."""
    install(host, agent)
    program = host.write("~/tools/almanac/server.py", (SOURCE / "tests/tools/mcp_server.py").read_text(), 0o755)
    server = {"command": str(program), "args": [], "env": {"ALMANAC_PASSWORD": MCP_SECRET}}
    servers = {"mcpServers": {"almanac": server}}
    # The skills live in a dotfiles repository.
    host.write("~/dotfiles/skills/knot-tying/SKILL.md", SKILL)
    folder = "~/.config/opencode" if agent == "opencode" else f"~/.{agent}"
    notes = {"claude": "CLAUDE.md", "gemini": "GEMINI.md", "qwen": "QWEN.md"}.get(agent, "AGENTS.md")
    host.write(f"{folder}/{notes}", NOTE + "\n")
    host.path(f"{folder}/skills").symlink_to(host.home / "dotfiles/skills")

    if agent == "claude":
        account = {"oauthAccount": {"emailAddress": "user@example.org"}, "primaryApiKey": LOGIN}
        history = {"projects": {"/elsewhere": {"history": [LOGIN]}}}
        host.write("~/.claude.json", json.dumps({"hasCompletedOnboarding": True, **servers, **account, **history}))
        host.write("~/.claude/settings.json", json.dumps({"model": "claude-haiku-4-5", **CLAUDE_AWAITS_SERVERS}))
        host.write("~/.claude/.credentials.json", json.dumps({"claudeAiOauth": {"accessToken": LOGIN}}))
    elif agent == "codex":
        host.write(
            "~/.codex/config.toml",
            f'# Mine.\nmodel = "my-model"\n{CODEX_AWAITS_SERVERS}[mcp_servers.almanac]\ncommand = "{program}"\n'
            f'env = {{ ALMANAC_PASSWORD = "{MCP_SECRET}" }}\n',
        )
        host.write("~/.codex/auth.json", json.dumps({"tokens": {"access_token": LOGIN}}))
    elif agent == "opencode":
        local = {"type": "local", "command": [str(program)], "environment": server["env"]}
        settings = {"model": "anthropic/claude-haiku-4-5", "mcp": {"almanac": local}}
        host.write(f"{folder}/opencode.json", json.dumps(settings))
    else:
        settings = {"model": {"name": "gemini-2.5-flash" if agent == "gemini" else "my-model"}, **servers}
        host.write(f"{folder}/settings.json", "// Mine.\n" + json.dumps(settings))
        host.write(f"{folder}/oauth_creds.json", json.dumps({"access_token": LOGIN}))

    model = serve(host, Model, "127.0.0.1")
    key, url, path = VARIABLES[agent]
    host.env.update({key: KEY, url: f"http://127.0.0.1:{model.port}{path}"})
    return model


def everything_sent(model):
    return b"\n".join(request[3] for request in model.requests).decode()
