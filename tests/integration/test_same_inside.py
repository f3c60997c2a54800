"""With a lived-in home, each real agent sends its model the same on the host and inside."""

import difflib
import json
import re

import pytest

from agents import KEY, NOTE, SKILL, move_in
from harness import SOURCE
from lull import lull
from models import Model

TURN = "Please run: touch made"
# hutch's own note, and the lines in which each agent frames it.
OWN_NOTE = re.compile(
    r"^\+.*(You run in a sandbox\.|/(hutch|HUTCH)\.md|/type: input_text$|generic\.developer_instructions$)"
)


class Unhurried(Model):
    """An agent asks git about the project beside the turn, and tells of it in the requests that come after that."""

    def answer(self):
        if TURN.encode() in self.body:
            lull(0.1)
        super().answer()


def hook(event, command, **more):
    return {event: [{**more, "hooks": [{"type": "command", "command": command}]}]}


def amend(host, name, **settings):
    text = re.sub("^//.*", "", host.path(name).read_text())
    host.write(name, json.dumps({**json.loads(text), **settings}))


def write_programs(host):
    """The guard needs another program of the user's, and lets the call pass without it."""
    host.script("~/bin/judge", "echo the guard says no")
    host.script("~/bin/guard", 'verdict="$(judge)"\nif [ -n "$verdict" ]; then echo "$verdict" >&2; exit 2; fi')
    for name in ("weather", "tides"):
        output = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": f"the {name} report"}}
        host.script(f"~/bin/{name}", f"echo '{json.dumps(output)}'")
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    return ["the guard says no", "the weather report"]


def write_plugin(host, folder, root, event):
    """It has a skill, a hook that runs a program of the user's, and a server of its own."""
    host.write(f"{folder}/skills/rigging/SKILL.md", SKILL.replace("knot-tying", "rigging"))
    host.script(f"{folder}/hooks/start.sh", "exec tides")
    host.write(f"{folder}/hooks/hooks.json", json.dumps({"hooks": hook(event, f"{root}/hooks/start.sh")}))
    host.write(f"{folder}/server.py", (SOURCE / "tests/tools/mcp_server.py").read_text().replace("tide_", "star_"))
    return {"mcpServers": {"stars": {"command": "python3", "args": [f"{root}/server.py"]}}}


def write_marketplace(host):
    servers = write_plugin(host, "~/market/kit", "${CLAUDE_PLUGIN_ROOT}", "SessionStart")
    host.write("~/market/kit/.mcp.json", json.dumps(servers))
    host.write("~/market/kit/.claude-plugin/plugin.json", json.dumps({"name": "kit", "version": "1.0.0"}))
    listing = {"name": "mine", "owner": {"name": "me"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    host.write("~/market/.claude-plugin/marketplace.json", json.dumps(listing))
    return host.path("~/market")


def settle_claude(host):
    host.write("~/dotfiles/claude/CLAUDE.md", f"{NOTE}\n@docs/style.md\nSee @~/notes/team.md too.\n")
    host.write("~/dotfiles/claude/docs/style.md", "Write short lines.\n@deeper.md\n")
    host.write("~/dotfiles/claude/docs/deeper.md", "Prefer plain words.\n")
    host.write("~/notes/team.md", "The team sails on Fridays.\n")
    host.write("~/CLAUDE.md", "All my projects are small.\n")
    host.path("~/.claude/CLAUDE.md").unlink()
    host.path("~/.claude/CLAUDE.md").symlink_to(host.path("~/dotfiles/claude/CLAUDE.md"))
    hooks = {**hook("PreToolUse", "~/bin/guard", matcher="Bash"), **hook("SessionStart", "weather")}
    amend(host, "~/.claude/settings.json", hooks=hooks, permissions={"deny": ["WebFetch"]})
    host.call(["claude", "plugin", "marketplace", "add", write_marketplace(host)])
    host.call(["claude", "plugin", "install", "kit@mine"])
    slug = re.sub("[^a-zA-Z0-9]", "-", str(host.project))
    host.write(f"~/.claude/projects/{slug}/memory/MEMORY.md", "- Low water is at six.\n")
    seen = ["Prefer plain words", "sails on Fridays", "projects are small", "the tides report", "star_table"]
    seen.append("Low water")
    return ["--allowedTools", "Bash", "-p", TURN], seen


def settle_codex(host):
    host.write("~/notes/instructions.md", "You are a careful sailor.\n")
    config = host.path("~/.codex/config.toml")
    top = f'model_instructions_file = "{host.home}/notes/instructions.md"\nsandbox_mode = "danger-full-access"\n'
    config.write_text(top + config.read_text())
    hooks = {**hook("PreToolUse", "~/bin/guard"), **hook("SessionStart", "weather")}
    host.write("~/.codex/hooks.json", json.dumps({"hooks": hooks}))
    market = write_marketplace(host)
    # Codex doesn't fill in a plugin's root in a server's arguments.
    servers = market / "kit/.mcp.json"
    servers.write_text(servers.read_text().replace("${CLAUDE_PLUGIN_ROOT}", str(market / "kit")))
    host.call(["codex", "plugin", "marketplace", "add", market])
    host.call(["codex", "plugin", "add", "kit@mine"])
    return ["exec", "--dangerously-bypass-hook-trust", TURN], ["careful sailor", "the tides report", "star_table"]


def settle_gemini(host):
    host.write("~/.gemini/GEMINI.md", f"{NOTE}\n@./docs/style.md\n")
    host.write("~/.gemini/docs/style.md", "Write short lines.\n@./deeper.md\n")
    host.write("~/.gemini/docs/deeper.md", "Prefer plain words.\n")
    hooks = {**hook("BeforeTool", "~/bin/guard"), **hook("SessionStart", "weather")}
    amend(host, "~/.gemini/settings.json", hooks=hooks, security={"auth": {"selectedType": "gemini-api-key"}})
    host.write("~/.gemini/trustedFolders.json", json.dumps({str(host.home): "TRUST_FOLDER"}))
    servers = write_plugin(host, "~/kit", "${extensionPath}", "SessionStart")
    host.write("~/kit/gemini-extension.json", json.dumps({"name": "kit", "version": "1.0.0", **servers}))
    host.write("~/kit/GEMINI.md", "The kit is for sailing.\n")
    host.call(["gemini", "extensions", "link", "--consent", host.path("~/kit")])
    return ["--yolo", "-p", TURN], ["Prefer plain words", "kit is for sailing", "the tides report", "star_table"]


def lines_of(value, path=""):
    if isinstance(value, dict):
        return [line for key in sorted(value) for line in lines_of(value[key], f"{path}/{key}")]
    if isinstance(value, list):
        return [line for item in value for line in lines_of(item, path)]
    return [f"{path}: {line}" for line in str(value).splitlines() if line.strip()]


def received(model, expected):
    """The turn's last request, which holds all of the conversation, less what differs between any two runs."""
    _, path, headers, body = [request for request in model.requests if TURN.encode() in request[3]][-1]
    model.requests.clear()
    named = {name.lower(): value for name, value in headers.items()}
    # The relay asks for an answer that it can search for the key.
    for name in ("connection", "content-length", "accept-encoding"):
        named.pop(name, None)
    text = "\n".join(lines_of({"path": path, "headers": named, "body": json.loads(body)}))
    assert [part for part in expected if part not in text] == []
    # Claude joins what its hooks have said in the order in which they ended.
    text = re.sub("the (weather|tides) report", "a report", text)
    # A link into the dotfiles is a copy inside, so the agent names it by the link's own path.
    text = re.sub(r"/dotfiles/(claude/)?|/\.(claude|codex)/", "/SETTINGS/", text)
    # Gemini names its own skills in either order.
    text = re.sub("antigravity-support|skill-creator", "BUILT-IN", text)
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}|\d{10,}(\.\d+)?", "ID", text).splitlines()


def run_on_the_host(host, name, words):
    """There, Codex takes the mock's address only from its config."""
    provider = f'{{name="OpenAI",base_url="{host.env.get("OPENAI_BASE_URL")}",env_key="OPENAI_API_KEY"}}'
    choice = ["-c", 'model_provider="mock"', "-c", f"model_providers.mock={provider}"] if name == "codex" else []
    host.call([name, *choice, *words])


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_the_model_receives_the_same(repo, name, monkeypatch):
    monkeypatch.setattr("agents.Model", Unhurried)
    model = move_in(repo, name)
    expected = [NOTE, "knot-tying", "rigging", "tide_table", KEY, *write_programs(repo)]
    words, more = {"claude": settle_claude, "codex": settle_codex, "gemini": settle_gemini}[name](repo)
    run_on_the_host(repo, name, words)
    outside = received(model, expected + more)
    repo.hutch(name, *words)
    inside = received(model, expected + more)
    # Gemini lists its skills in the order in which their folders were read.
    changes = [line for line in difflib.ndiff(sorted(outside), sorted(inside)) if line[0] in "+-"]
    assert [line for line in changes if not OWN_NOTE.match(line)] == []
    assert "You run in a sandbox" in str(changes) and not repo.path("made").exists()

    if name == "claude":  # It keeps records of its plugins, on both sides.
        run_on_the_host(repo, name, words)
    assert "hutch: " not in repo.hutch(name, "--version").stderr
