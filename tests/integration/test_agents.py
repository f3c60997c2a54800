"""The real agents against a mock model, as a person who already uses them would run them."""

import json
import re

import pytest

from agents import KEY, LOGIN, MCP_SECRET, NOTE, everything_sent, move_in
from models import ANSWER
from servers import Web, certificate, serve
from terminal import Terminal

# The tool call. It also writes down all that it can find, for the test to search for secrets.
JOB = """echo edited >> ../file; git commit -qam 'by the agent'
{ env; cat /proc/*/environ; find ~ /tmp /run /etc/codex -type f -size -2M ! -name seen -exec cat {} +; } > seen 2>&1"""


class Screen(Terminal):
    def __init__(self, host):
        super().__init__(host, size=(200, 60))


class Claude:
    resume, quit, model, settings = "--continue", "/exit", "claude-haiku-4-5", "~/.claude/settings.json"
    ready, permission, saved = "? for shortcuts", "Do you want to proceed?", '"theme": "light"'

    def first_start(screen):
        screen.choose("Yes, I trust", "Down", "Enter")

    def save_setting(screen):
        screen.say("/theme", "Light mode")
        screen.choose("Light mode", "Down", "Enter")


class Codex:
    resume, quit, model, settings = "resume --last", "/quit", "my-model", "~/.codex/config.toml"
    ready, permission, saved = "my-model default", "Would you like to run", 'trust_level = "trusted"'

    def first_start(screen):
        screen.choose("Trust and continue", "Enter")

    def save_setting(screen):
        """Its trust screen has saved one."""


class Gemini:
    resume, quit, model, settings = "--resume latest", "/quit", "gemini-2.5-flash", "~/.gemini/settings.json"
    ready, permission, saved = "1 MCP server", "Allow once", '"theme": "Default Light"'

    def first_start(screen):
        screen.choose("Trust parent folder", "Down", "Enter")

    def save_setting(screen):
        screen.say("/theme", "Select Theme")
        screen.choose("Select Theme", "Down", "Enter")


def assert_a_turn_took_a_checkpoint(repo):
    (run,) = json.loads(repo.hutch("checkpoints", "--json").stdout)
    assert "turn-1" in repo.hutch("checkpoints", run["name"]).stdout


def assert_the_mock_saw_the_user(model):
    sent = everything_sent(model)
    assert NOTE in sent and "knot-tying" in sent and "tide_table" in sent and "/run/hutch/limits.md" in sent
    assert all(KEY in str(request[2]) for request in model.requests)


@pytest.mark.parametrize("name, agent", [("claude", Claude), ("codex", Codex), ("gemini", Gemini)])
def test_a_session_on_the_agents_own_screen(repo, name, agent):
    model = move_in(repo, name)
    original = repo.path(agent.settings).read_text()
    repo.write("sub/commit.sh", JOB)
    screen = Screen(repo)

    def leave():
        screen.choose(agent.ready)
        screen.say(agent.quit, "ended=0")

    screen.enter(f"cd sub; hutch {name}; echo ended=$?")
    agent.first_start(screen)
    screen.choose(agent.ready)
    screen.say("run: sh commit.sh", lambda: "sh commit.sh" in everything_sent(model))
    screen.choose(agent.permission, "Enter")
    screen.expect(ANSWER)
    agent.save_setting(screen)
    leave()
    unexpected = "hutch: (?!secrets in|2 files changed|where the agent's own sandbox)"
    assert not re.search(unexpected + "|Warning: ", screen.screen()), screen.screen()
    assert_a_turn_took_a_checkpoint(repo)

    assert repo.sh("git log -1 --format='%s, %an'; git diff") == "by the agent, Test User\n"
    assert_the_mock_saw_the_user(model)
    assert agent.model in everything_sent(model) + str([request[1] for request in model.requests])
    seen = repo.path("sub/seen").read_text(errors="replace")
    assert NOTE in seen and not [secret for secret in (KEY, LOGIN, MCP_SECRET) if secret in seen]
    assert agent.saved in repo.out(f"cat {agent.settings}", "-p", name, "--undo")
    assert repo.path(agent.settings).read_text() == original

    # No trust screen this time, and the conversation is back.
    model.requests.clear()
    screen.enter(f"clear; hutch {name} {agent.resume}; echo ended=$?")
    screen.await_(lambda: "ended=0" not in screen.screen(), "a clear screen")
    screen.choose(ANSWER)
    screen.choose(agent.ready)
    screen.say("and once more", lambda: "and once more" in everything_sent(model))
    screen.await_(lambda: screen.screen().count(ANSWER) >= 2, "the second answer")
    assert "sh commit.sh" in everything_sent(model)
    leave()
    assert "hutch: " not in screen.screen(), screen.screen()


@pytest.mark.parametrize("mode", ["read-only", "workspace-write", "danger-full-access"])
def test_codex_runs_tools_in_each_of_its_own_sandbox_modes(repo, mode):
    model = move_in(repo, "codex")
    config = repo.path("~/.codex/config.toml")
    config.write_text(f'sandbox_mode = "{mode}"\n' + config.read_text())
    repo.write("job.sh", "echo the tool said $((6 * 7)); touch made")
    repo.hutch("codex", "exec", "run: sh job.sh")
    assert "the tool said 42" in everything_sent(model) and repo.path("made").exists() == (mode != "read-only")


@pytest.mark.parametrize("flags", [[], ["--nested"]])
def test_codexs_own_sandbox_holds_with_and_without_nesting(repo, flags):
    model = move_in(repo, "codex")
    mode = repo.write("plain", "old\n", 0o644).stat().st_mode
    attempts = ["touch made", "echo new >> plain", "chmod +x plain", "mv plain moved", "touch /var/tmp/made"]
    repo.write("job.sh", "".join(f"({attempt}) 2>&- && echo did-{n}\n" for n, attempt in enumerate(attempts)))
    repo.write("job.sh", repo.path("job.sh").read_text() + "echo the tool said $((6 * 7))")

    def done_in(sandbox):
        model.requests.clear()
        repo.hutch(*flags, "codex", "exec", "--sandbox", sandbox, "run: sh job.sh")
        assert "the tool said 42" in everything_sent(model)
        return sorted(set(re.findall(r"did-(\d)", everything_sent(model))))

    assert done_in("read-only") == [] and repo.path("plain").stat().st_mode == mode
    assert done_in("workspace-write") == ["0", "1", "2", "3"]


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode", "qwen"])
def test_no_agent_gets_nesting_a_host_or_a_port(repo, name):
    plan = repo.plan("-p", name)
    assert not plan["process"]["nested"] and not plan["network"]["allow"] and not plan["network"]["callback_ports"]
    assert not repo.can("unshare -r true", "-p", name) and repo.can("unshare -r true", "-p", name, "--nested")


def test_a_profile_can_turn_off_the_nesting_that_another_prefers(repo):
    repo.profile("eager", '[process]\nprefer_nested = "it needs that"\n')
    repo.profile("calm", 'include = ["eager"]\n[process]\nnested = false\n')
    assert repo.can("unshare -r true", "-p", "eager") and not repo.can("unshare -r true", "-p", "calm")


def test_claudes_web_fetch_reaches_an_allowed_host(repo):
    model = move_in(repo, "claude")
    tls = certificate(repo, "allowed.test")
    site = serve(repo, Web, port=443, tls=tls)
    repo.env["NODE_EXTRA_CA_CERTS"] = str(tls[0])
    words = ("claude", "--allowedTools", "WebFetch", "-p", "fetch: https://allowed.test/page")
    assert "--allow allowed.test" in repo.hutch(*words).stderr and not site.requests
    repo.hutch("--allow", "allowed.test", "--allow-address", "127.0.0.0/8", *words)
    assert [request[1] for request in site.requests] == ["/page"] and "hello" in everything_sent(model)


def test_codex_saves_an_mcp_server(repo):
    move_in(repo, "codex")
    repo.hutch("codex", "mcp", "add", "second", "--", "true")
    assert {server["name"] for server in json.loads(repo.hutch("codex", "mcp", "list", "--json").stdout)} == {
        "almanac",
        "second",
    }


def test_geminis_web_fetch_reaches_an_allowed_host(repo):
    model = move_in(repo, "gemini")
    site = serve(repo, Web, port=80)
    settings = {"model": {"name": "gemini-2.5-flash"}, "experimental": {"directWebFetch": True}}
    repo.write("~/.gemini/settings.json", json.dumps(settings))
    allow = ("--allow", "allowed.test", "--allow-address", "127.0.0.0/8")
    repo.hutch(*allow, "gemini", "--skip-trust", "--yolo", "-p", "fetch: http://allowed.test/page")
    assert [request[1] for request in site.requests] == ["/page"] and "hello" in everything_sent(model)


@pytest.mark.parametrize("name, words", [("opencode", ["run"]), ("qwen", ["--yolo", "--auth-type", "openai", "-p"])])
def test_a_new_agent_is_only_a_profile(repo, name, words):
    model = move_in(repo, name)
    repo.write("sub/commit.sh", JOB)
    result = repo.hutch(name, *words, "run: sh commit.sh", cwd=repo.path("sub"))
    # opencode tries to install its plugin kit, which the profile does not allow.
    expected = "secrets in|blocked .* of registry" if name == "opencode" else "secrets in"
    assert ANSWER in result.stdout and not re.search(f"hutch: (?!2 files|{expected})", result.stderr), result.stderr
    assert_a_turn_took_a_checkpoint(repo)
    assert repo.sh("git log -1 --format=%s") == "by the agent\n"
    assert_the_mock_saw_the_user(model)
    assert KEY not in repo.path("sub/seen").read_text(errors="replace")
