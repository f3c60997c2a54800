"""What the user has set up for an agent holds inside: hooks, the provider, and PATH."""

import json

import pytest

from agents import KEY, VARIABLES, everything_sent, move_in
from lending import DUMP
from models import ANSWER

SETTINGS = "~/.claude/settings.json"


def set_hook(host, command, event="PreToolUse"):
    hooks = {event: [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]}
    host.write(SETTINGS, json.dumps({"model": "claude-haiku-4-5", "hooks": hooks}))


def test_a_guard_in_the_home_blocks_the_call_inside_too(repo):
    model = move_in(repo, "claude")
    words = ("claude", "--allowedTools", "Bash", "-p", "run: touch made")
    repo.script("~/bin/guard", "echo the guard says no >&2; exit 2")
    set_hook(repo, "~/bin/guard")
    repo.hutch(*words)
    assert "the guard says no" in everything_sent(model) and not repo.path("made").exists()
    repo.script("~/bin/guard", "exit 0")
    repo.hutch(*words)
    assert repo.path("made").exists()


@pytest.mark.parametrize(
    "line",
    [
        "guard",
        '"$HOME/bin/guard" --strict',
        "LEVEL=2 ${HOME}/bin/guard 2>/dev/null </dev/null",
        "true && echo x | timeout 5 ~/bin/guard",
        "if true; then guard; fi",
        "sh ~/tools/check.sh",
        "bash -ec 'true; guard'",
        "~/.claude/hooks/check",
        "~/.claude/bin/guard",
    ],
)
def test_what_a_hook_runs_is_inside_and_nothing_beside_it(host, line):
    for name in ("~/bin/guard", "~/tools/check.sh", "~/.claude/bin/guard"):
        host.script(name, "echo guarded")
    host.write("~/.claude/hooks/check", "#!/usr/bin/env guard\n", 0o755)
    host.script("~/bin/other", "echo other")
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    assert "guarded" not in host.run(line, "-p", "claude", check=None).stdout
    set_hook(host, line)
    assert host.out(line, "-p", "claude") == "guarded" and not host.can("cat ~/bin/other", "-p", "claude")


def test_a_notifier_and_a_status_line_arrive_without_their_secrets(host):
    program = host.script("~/bin/tell", "BOT_TOKEN=fake-one; echo $BOT_TOKEN")
    host.write("~/.codex/config.toml", f'notify = ["{program}", "done"]\n')
    host.write(SETTINGS, json.dumps({"statusLine": {"type": "command", "command": "~/bin/tell"}}))
    for agent in ("codex", "claude"):
        assert host.out("~/bin/tell", "-p", agent) == "withheld-by-hutch"
    assert host.out("~/bin/tell", "-p", "claude", "--unhide", "~/bin/tell") == "fake-one"


def test_a_guard_that_cannot_be_granted_stops_the_launch(host):
    host.script("~/bin/guard", "echo guarded")
    set_hook(host, "~/bin/guard")
    host.run("true", "--rw", "~/.claude")
    assert "--program ~/bin/guard" in host.refusal("-p", "claude")
    assert host.out("~/bin/guard", "-p", "claude", "--program", "~/bin/guard") == "guarded"
    set_hook(host, "~/bin/guard", "Stop")
    assert "your Stop hook needs ~/bin/guard" in host.run("! test -e ~/bin/guard", "-p", "claude").stderr


def test_a_file_that_a_hook_reads_is_named(host):
    host.write("~/rules.yml", "rule\n")
    set_hook(host, "cat ~/rules.yml")
    assert "--ro ~/rules.yml" in host.refusal("-p", "claude")
    assert host.out("cat ~/rules.yml", "-p", "claude", "--ro", "~/rules.yml") == "rule"
    set_hook(host, "cat ~/rules.yml", "Stop")
    assert "--ro ~/rules.yml" in host.run("! test -e ~/rules.yml", "-p", "claude").stderr


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
def test_claudes_gateway_and_key_can_be_in_its_settings(repo, variable):
    model = move_in(repo, "claude")
    key, url, _ = VARIABLES["claude"]
    given = {variable: repo.env.pop(key), url: repo.env.pop(url)}
    repo.write(SETTINGS, json.dumps({"model": "claude-haiku-4-5", "env": given}))
    assert ANSWER in repo.hutch("claude", "-p", "hello").stdout
    assert model.requests and all(KEY in str(request[2]) for request in model.requests)
    dump = repo.out(f"{{ {DUMP}; }} 2>/dev/null || true", "-p", "claude")
    assert "claude-haiku-4-5" in dump and KEY not in dump and KEY not in json.dumps(repo.plan("-p", "claude"))


def test_codex_keeps_to_the_gateway_in_its_config(repo):
    model = move_in(repo, "codex")
    url = repo.env.pop("OPENAI_BASE_URL")
    config = repo.path("~/.codex/config.toml")
    config.write_text(f'openai_base_url = "{url}"\n' + config.read_text())
    assert "api.openai.com" not in json.dumps(repo.plan("-p", "codex")["network"]["relays"])
    assert ANSWER in repo.hutch("codex", "exec", "hello").stdout and KEY in str(model.requests[0][2])


def test_a_provider_that_a_command_could_have_set_is_refused(host):
    host.env["ANTHROPIC_API_KEY"] = KEY
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}})
    host.write(SETTINGS, "{}")
    host.run(f"echo '{settings}' > {SETTINGS}", "--rw", "~/.claude")
    assert "export ANTHROPIC_BASE_URL" in host.refusal("-p", "claude")
    host.env["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:9"
    assert host.out("echo ran", "-p", "claude") == "ran"


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_login_shell_finds_granted_programs(host, shell):
    host.script("~/my tools/tool", "echo found")
    host.env["PATH"] = f"{host.home}/my tools:{host.env['PATH']}"
    assert host.out(f"{shell} -lc 'tool; command -v hutch'", "--program", "tool", "--undo").split()[0] == "found"
