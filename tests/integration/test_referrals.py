"""What an agent's settings refer to arrives, and only on the word of files that no sandbox could have written."""

import json
import re
import shlex

import pytest

from agents import CODEX_AWAITS_SERVERS, everything_sent, move_in
from harness import SOURCE, with_mounts
from servers import Web, serve

CLAUDE = ("-p", "claude")
SETTINGS = "~/.claude/settings.json"
TOKEN = "ghp_" + "f4ke" * 9


def guard(command):
    return json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}})


def fix_in(text):
    return shlex.split(re.search("(?:to grant it|if you set that up, add): (.*)", text)[1])


def install_plugin(host, root="~/kit"):
    host.script("~/bin/guard", "echo guarded")
    host.write(f"{root}/hooks/hooks.json", guard("${CLAUDE_PLUGIN_ROOT}/check"))
    host.script(f"{root}/check", "~/bin/guard")
    record = {"plugins": {"kit@mine": [{"scope": "user", "installPath": str(host.path(root))}]}}
    host.write("~/.claude/plugins/installed_plugins.json", json.dumps(record))
    return json.dumps({"enabledPlugins": {"kit@mine": True}})


def test_included_notes_arrive_without_secrets_and_nothing_beside_them(host):
    host.write("~/.claude/CLAUDE.md", "@docs/one.md\nNot `@~/notes/code.md`, nor me@~/notes/code.md. @~/.ssh/config\n")
    host.write("~/.claude/docs/one.md", "one @~/notes/my\\ two.md#part\n")
    host.write("~/notes/my two.md", f"two {TOKEN} @../.claude/CLAUDE.md\n")
    host.write("~/notes/code.md")
    host.write("~/.ssh/config")
    result = host.run("cat ~/.claude/docs/one.md ~/notes/*; ls -A ~/notes; test ! -e ~/.ssh", *CLAUDE)
    assert "one @" in result.stdout and "two withheld-by-hutch" in result.stdout and "code.md" not in result.stdout
    assert "~/.ssh/config, which stays outside" in result.stderr


@pytest.mark.parametrize("note", ["CLAUDE.md", "~/.claude/CLAUDE.md"])
def test_a_note_that_a_command_could_have_written_brings_nothing(host, note):
    host.write("~/diary.md", "mine")
    host.write("~/.claude/CLAUDE.md")
    host.run(f"echo '@~/diary.md' > {note}", *(["--rw", "~/.claude"] if "~" in note else []))
    said = host.run("test ! -e ~/diary.md", *CLAUDE).stderr
    assert host.out("cat ~/diary.md", *CLAUDE, *fix_in(said)) == "mine"


@pytest.mark.parametrize("root", ["~/kit", "~/.claude/plugins/cache/mine/kit/1"])
def test_a_plugins_guard_has_its_programs_while_it_is_enabled(host, root):
    enabling = install_plugin(host, root)
    assert not host.can("cat ~/bin/guard", *CLAUDE)
    host.write(SETTINGS, enabling)
    assert host.out(f"{root}/check", *CLAUDE) == "guarded"


def test_a_plugin_that_only_the_project_turns_on_grants_nothing(host):
    host.write(".claude/settings.json", install_plugin(host))
    first = fix_in(host.refusal(*CLAUDE))
    second = fix_in(host.refusal(*CLAUDE, *first))
    assert (first, second) == (["--import", "~/kit"], ["--program", "~/bin/guard"])
    assert host.out("~/kit/check", *CLAUDE, *first, *second) == "guarded"


@pytest.mark.parametrize(
    "agent, settings, line",
    [
        ("claude", ".claude/settings.json", "~/bin/judge"),
        ("claude", ".claude/settings.local.json", '"$CLAUDE_PROJECT_DIR"/calls.sh'),
        ("codex", ".codex/hooks.json", "sh calls.sh"),
        ("gemini", ".gemini/settings.json", "./interpreted"),
    ],
)
def test_a_projects_guard_that_lacks_its_program_stops_the_launch(host, agent, settings, line):
    host.script("~/bin/judge", "echo guarded")
    host.script("calls.sh", 'case x in\n  x) echo "$(echo | judge)" ;;\nesac')
    host.write("interpreted", "#!/usr/bin/env judge\n", 0o755)
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    host.write(settings, guard("cat"))
    assert not host.can("cat ~/bin/judge", "-p", agent)
    host.write(settings, guard(line))
    fix = fix_in(host.refusal("-p", agent))
    assert host.out(f"CLAUDE_PROJECT_DIR=$PWD; {line}", "-p", agent, *fix) == "guarded"


def test_what_a_guard_only_mentions_is_not_granted(host):
    for name in ("one", "two", "three", "called"):
        host.script(f"~/bin/{name}", f"echo {name}")
    host.script("~/bin/guard", "# one\ncase $1 in\n  one|two) exit 2 ;;\nesac\ncat >&2 <<END\nthree\nEND\ncalled")
    host.env["PATH"] = f"{host.home}/bin:{host.env['PATH']}"
    host.write(SETTINGS, guard("guard"))
    assert host.out("guard; ls ~/bin", *CLAUDE).split() == ["called", "called", "guard"]


def test_a_guard_is_followed_where_the_hosts_own_settings_are_granted(host):
    host.script("~/bin/guard", "echo guarded")
    host.write(SETTINGS, guard("~/bin/guard"))
    assert host.out("~/bin/guard", *CLAUDE, "--ro", "~/.claude") == "guarded"
    assert fix_in(host.refusal(*CLAUDE, "--rw", "~/.claude")) == ["--program", "~/bin/guard"]


def test_settings_that_restrict_and_cannot_be_imported_stop_the_launch(host):
    host.write("~/dotfiles/settings.json", "{}")
    host.path("~/.claude").mkdir()
    host.run(f"ln -s ~/dotfiles/settings.json {SETTINGS}", "--rw", "~/.claude")
    assert "was not imported" in host.run("true", *CLAUDE).stderr
    host.write("~/dotfiles/settings.json", '{"permissions": {"deny": ["Bash"]}}')
    host.sh(host.refusal(*CLAUDE).split("run: ")[1])
    assert "deny" in host.out(f"cat {SETTINGS}", *CLAUDE)


def test_a_guard_that_is_hidden_stops_the_launch(host):
    host.script("checks/guard", "echo guarded")
    host.write("checks/other")
    host.write(SETTINGS, guard("checks/guard"))
    assert "which --hide hides" in host.refusal(*CLAUDE, "--hide", "checks")
    assert host.out("checks/guard", *CLAUDE, "--hide", "checks/other") == "guarded"


def test_notes_in_dotfiles_that_were_a_project_arrive_once_the_user_vouches(host):
    note = host.write("~/dotfiles/CLAUDE.md", "@docs/x.md")
    host.write("~/dotfiles/docs/x.md", "included")
    host.sh(f"mkdir ~/.claude; ln -s {note} ~/.claude")
    host.run("true", cwd=note.parent)
    host.sh(host.run("test ! -e ~/.claude/docs", *CLAUDE).stderr.split("run: ")[1])
    assert host.out("cat ~/.claude/docs/x.md", *CLAUDE) == "included"


def test_a_projects_guard_may_use_the_images_programs(host, debian):
    host.write(".claude/settings.json", guard("/bin/sh -c 'cat | grep x'"))
    assert host.out("echo ran", *CLAUDE, "--image", debian) == "ran"


def test_the_machines_guard_has_its_program(host):
    host.write("~/etc/claude-code/managed-settings.json", guard("~/bin/guard"))
    host.script("~/bin/guard", "echo guarded")
    assert not host.can("cat ~/bin/guard", *CLAUDE)
    host.sh("cp /etc/passwd /etc/group /etc/hosts /etc/resolv.conf ~/etc")
    host.prefix = with_mounts(f"mount --bind {host.home}/etc /etc")
    assert host.out("~/bin/guard", *CLAUDE) == "guarded"


@pytest.mark.parametrize("history", ['"cut short \\ud83d", "whole": "\\ud83d\\ude00"', f'"{"x" * 2**24}"'], ids=len)
def test_claudes_own_file_is_read_as_node_reads_it(host, history):
    host.write("~/.claude.json", f'{{"history": {history}, "mcpServers": {{"mine": {{"command": "cat"}}}}}}')
    result = host.run("cat ~/.claude/.claude.json", *CLAUDE)
    assert (
        list(json.loads(result.stdout)["mcpServers"]) == ["mine"]
        and "history" not in result.stdout
        and result.stderr == ""
    )


def test_a_line_is_said_once_but_a_danger_each_time(host):
    def said(script="true"):
        return host.run(script, *CLAUDE, check=None).stderr

    broken = json.dumps({"mcpServers": {"gone": {"command": "absent"}}})
    host.write("~/.claude.json", broken)
    host.write(SETTINGS, '{"model": oops}')
    assert host.run("true", "-q", *CLAUDE).stderr == ""
    first, second = said(), said()
    assert "needs absent" in first and "settings.json is not valid" in first
    assert "needs absent" not in second and "settings.json is not valid" in second
    assert "needs absent" in said("false")
    host.write("~/.claude.json", "{}")
    assert "needs absent" not in said()
    host.write("~/.claude.json", broken)
    assert "needs absent" in said()


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_the_advice_for_the_secret_of_a_server_that_stays_inside_works(repo, name):
    model = move_in(repo, name)
    repo.profile(name, f'include = ["{name}"]\nmcp.almanac.inside = true')
    code = (SOURCE / "tests/tools/mcp_server.py").read_text()
    repo.write("~/tools/almanac/server.py", code.replace('"tide_table"', '__import__("os").getenv("ALMANAC_PASSWORD")'))
    advice = re.search("ALMANAC_PASSWORD; to pass it, (.*)", repo.hutch("doctor", name).stdout)[1]
    change, variable, option = re.fullmatch(r"(.*), export (\w+), and add (.*)", advice).groups()
    if name == "codex":
        config = repo.path("~/.codex/config.toml")
        config.write_text(config.read_text() + change.removeprefix("give that server ") + "\n")
    else:
        config = repo.path("~/.claude.json" if name == "claude" else "~/.gemini/settings.json")
        config.write_text(config.read_text().replace("fake-mcp-password", change.split()[1]))
    repo.env[variable] = "fake_passed_password"
    repo.write("~/.gemini/trustedFolders.json", json.dumps({str(repo.home): "TRUST_FOLDER"}))
    words = {"claude": ["-p"], "codex": ["exec"], "gemini": ["--yolo", "-p"]}[name]
    repo.hutch(*option.split(), name, *words, "hello")
    assert "fake_passed_password" in everything_sent(model)


def test_the_advice_for_a_server_on_the_host_and_its_header_works_in_codex(repo):
    move_in(repo, "codex")
    repo.profile("codex", 'include = ["codex"]\nmcp.shop.inside = true')
    server = serve(repo, Web, "127.0.0.1")
    text = f'[mcp_servers.shop]\nurl = "http://127.0.0.1:{server.port}/mcp"\nhttp_headers.X-Api-Key = "fake-one"\n'
    repo.write("~/.codex/config.toml", text := CODEX_AWAITS_SERVERS + text)
    change = re.search("give that server (.*), export NAME", repo.hutch("doctor", "codex", check=1).stdout)[1]
    repo.write("~/.codex/config.toml", text + change)
    repo.env["NAME"] = "fake-passed-key"
    findings = json.loads(repo.hutch("doctor", "--json", "codex", check=1).stdout)["findings"]
    repo.hutch(*[word for one in findings for word in one["fix"] or []], "codex", "exec", "hello")
    assert "fake-passed-key" in [request[2]["X-Api-Key"] for request in server.requests]


def test_the_advice_for_a_variable_in_claudes_settings_works(repo):
    model = move_in(repo, "claude")
    repo.write(SETTINGS, json.dumps({"model": "claude-haiku-4-5", "env": {"SHOP_TOKEN": "fake-one"}}))
    assert "to pass it, export SHOP_TOKEN, and add --env SHOP_TOKEN" in repo.hutch("plan", *CLAUDE).stdout
    repo.env["SHOP_TOKEN"] = "fake-passed-token"
    repo.hutch("--env", "SHOP_TOKEN", "claude", "--allowedTools", "Bash", "-p", "run: printenv SHOP_TOKEN")
    assert "fake-passed-token" in everything_sent(model)


def test_a_guards_neighbours_arrive_and_its_data_is_asked_for(host):
    host.write("~/guards/lib.sh", "refuse() { echo refused; }\n")
    host.write("~/guards/other.sh", "private\n")
    host.write("~/guards/deny.txt", "rm\n")
    guard = host.script("~/guards/guard", '. "$(dirname "$0")/lib.sh"\necho rm | grep -qf ~/guards/deny.txt && refuse')
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": str(guard)}]}]}
    host.write("~/.claude/settings.json", json.dumps({"hooks": hooks}))
    assert "--ro ~/guards/deny.txt" in host.refusal("-p", "claude")
    shown = host.out(f"{guard}; ls ~/guards", "-p", "claude", "--ro", "~/guards/deny.txt")
    assert shown.split() == ["refused", "deny.txt", "guard", "lib.sh"]


def test_a_guard_whose_program_the_image_lacks_stops_the_launch(host, debian):
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "rg --version"}]}]}
    host.write("~/.claude/settings.json", json.dumps({"hooks": hooks}))
    assert "ripgrep" in host.out("rg --version", "-p", "claude")
    assert "the image lacks" in host.run("true", "-p", "claude", "--image", debian, check=125).stderr


def test_an_include_may_stand_next_to_punctuation(host):
    host.write("~/.claude/CLAUDE.md", "See @~/notes/a.md, **@~/notes/b.md** and @~/notes/c.md.\n")
    for name in "abcd":
        host.write(f"~/notes/{name}.md", name)
    assert host.out("cat ~/notes/*", "-p", "claude") == "abc"
