import json

import pytest

from harness import wait_until

TOKEN = "ghp_" + "f4ke" * 9
CLAUDE = ("-p", "claude")


def test_a_copy_arrives_is_kept_and_never_reaches_the_original(host):
    original = host.write("~/.tool/notes", "one")
    host.script("~/.tool/bin/hook", "echo ran")
    flags = ("--import", "~/.tool")
    assert not host.can("cat ~/.tool/notes")
    assert host.run("~/.tool/bin/hook; echo two > ~/.tool/notes; echo own > ~/.tool/own", *flags).stderr == ""
    assert host.out("cat ~/.tool/notes ~/.tool/own", *flags) == "two\nown" and original.read_text() == "one"


def test_changes_on_the_host_arrive_at_the_next_launch_and_nothing_is_lost(host):
    for name in ("edited", "both", "skill/removed"):
        host.write(f"~/.tool/{name}", "old")
    host.run("printf inside > ~/.tool/both", "--import", "~/.tool")
    host.sh("cd ~/.tool; printf new > edited; printf new > both; printf new > added; rm -r skill")
    result = host.run("cd ~/.tool; grep -r '' | sort; ls", "--import", "~/.tool")
    assert result.stdout.split() == ["added:new", "both:new", "edited:new", "added", "both", "edited"]
    assert open(result.stderr.split("now at ")[1].strip()).read() == "inside"


@pytest.mark.parametrize(
    "name, text, saved",
    [
        ("a.json", '{{"model": "{}", "theme": "dark"}}', '{"model": "a", "theme": "light"}'),
        ("a.toml", 'model = "{}"\ntheme = "dark"\n', 'model = "a"\ntheme = "light"'),
    ],
)
def test_a_single_file_can_be_saved_by_rename_and_merges_key_by_key(host, name, text, saved):
    host.write(f"~/{name}", text.format("a"))
    assert host.run(f"cat > ~/next; mv ~/next ~/{name}", "--import", f"~/{name}", input=saved).stderr == ""
    host.write(f"~/{name}", text.format("b"))
    merged = host.out(f"cat ~/{name}", "--import", f"~/{name}")
    assert '"b"' in merged and '"light"' in merged


def test_secrets_stay_out_the_plan_says_which_and_the_user_is_told_once(host):
    host.profile("claude", 'include = ["claude"]\nmcp.s.inside = true')
    server = {"command": "true", "env": {"API_TOKEN": "fake-one", "MODE": "fast", "FROM": "${MINE}"}}
    host.write("~/.claude.json", json.dumps({"mcpServers": {"s": server}, "oauthAccount": {"email": "fake-two"}}))
    host.write("~/.claude/.credentials.json", "fake-three")
    host.write("~/.claude/skills/a/.env", "fake-four")
    host.write("~/.claude/skills/a/SKILL.md", f"Call it with {TOKEN}.")
    host.write("~/.claude/skills/a/deep.json", '{"password": "fake-five", "size": 1}')
    first, second = (host.run("grep -rh '' ~/.claude", *CLAUDE) for _ in range(2))
    assert all(kept in first.stdout for kept in ("fast", "${MINE}", "Call it with", '"size":1'))
    assert not host.call(["grep", "-r", "-e", "fake-", "-e", TOKEN, host.home / ".local"], check=1).stdout
    assert first.stderr.count("\n") == 1 and "hutch plan" in first.stderr and second.stderr == ""
    text = host.hutch("plan", *CLAUDE).stdout
    assert all(place in text for place in ("mcpServers.s.env.API_TOKEN", "a/.env", "SKILL.md", "deep.json: password"))
    assert "fake-" not in text + json.dumps(host.plan(*CLAUDE))


def test_a_file_that_cannot_be_searched_stays_out_and_is_named(host):
    host.write("~/.claude/settings.json", '{"apiKey": "fake" oops}')
    result = host.run("ls -A ~/.claude", *CLAUDE)
    assert "settings.json" not in result.stdout and "settings.json is not valid" in result.stderr


def test_a_file_as_windows_saves_it_reads_the_same(host):
    host.write("~/.codex/config.toml", b'\xef\xbb\xbfmodel = "caf\xc3\xa9"\r\n')
    assert 'model = "café"' in host.out("cat ~/.codex/config.toml", "-p", "codex")


def test_credentials_and_the_home_are_refused_with_the_flag(host):
    host.write("~/.ssh/id")
    assert "--ro ~/.ssh" in host.refusal("--import", "~/.ssh")
    assert "your home" in host.refusal("--import", "~")
    assert "no such file" in host.refusal("--import", "~/missing")


def test_links_into_dotfiles_arrive_but_none_to_credentials_or_from_a_sandbox(host):
    host.write("~/dotfiles/claude/CLAUDE.md", "notes")
    host.write("~/dotfiles/skill/SKILL.md", "skill")
    host.write("~/.ssh/config", "fake")
    host.write("~/diary", "fake")
    host.run("mkdir shared; echo shared > shared/SKILL.md; ln -s ~/diary shared/planted")
    host.sh(
        "ln -s dotfiles/claude ~/.claude; mkdir ~/.claude/skills; cd ~/.claude/skills;"
        "ln -s ~/dotfiles/skill one; ln -s ~/project/shared two; ln -s ~/.ssh ssh; ln -s ~ home; ln -s . loop"
    )
    assert sorted(host.out("cd ~/.claude; grep -rh '' *.md skills", *CLAUDE).split()) == ["notes", "shared", "skill"]


def test_links_that_the_command_plants_in_its_copy_redirect_nothing(host):
    precious = host.write("~/precious/file", "mine")
    host.write("~/.claude/skills/file", "old")
    host.write("~/.claude/settings.json", "{}")
    host.write("~/other.json", '{"private": 1}')
    host.run(
        "cd ~/.claude; rm -r skills settings.json; ln -s ~/precious skills; ln -s ~/other.json settings.json", *CLAUDE
    )
    host.write("~/.claude/skills/file", "new")
    host.write("~/.claude/settings.json", '{"a": 1}')
    assert host.out("cat ~/.claude/skills/file ~/.claude/settings.json", *CLAUDE) == 'new{"a": 1}'
    assert precious.read_text() == "mine"


@pytest.mark.parametrize("flag", ["--rw", "--ro"])
def test_a_flag_beats_a_profiles_state(host, flag):
    host.write("~/.claude/history", "the host's")
    assert not host.can("cat ~/.claude/history", *CLAUDE)
    assert host.out("cat ~/.claude/history", *CLAUDE, flag, "~/.claude") == "the host's"
    assert host.can("touch ~/.claude/new", *CLAUDE, flag, "~/.claude") == (flag == "--rw")


def test_the_callers_own_config_directory_is_followed(host):
    host.write("~/work/CLAUDE.md", "work")
    host.write("~/work/.claude.json", '{"theme": "light"}')
    host.write("~/.claude/CLAUDE.md", "private")
    host.env["CLAUDE_CONFIG_DIR"] = str(host.home / "work")
    assert host.out("cd $CLAUDE_CONFIG_DIR; cat CLAUDE.md .claude.json", *CLAUDE) == 'work{"theme":"light"}'


def test_defaults_come_and_go_with_the_relay_and_yield_to_the_user(host):
    show = "cat ~/.gemini/settings.json"
    host.env["GEMINI_API_KEY"] = "fake"
    assert "gemini-api-key" in host.out(show + "; sed -i 's/^{/{\"own\":1,/' ~/.gemini/settings.json", "-p", "gemini")
    del host.env["GEMINI_API_KEY"]
    assert set(json.loads(host.out(show, "-p", "gemini"))) == {"own", "general", "context"}
    host.env["GEMINI_API_KEY"] = "fake"
    host.write("~/.gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    assert "gemini-api-key" not in host.out(show, "-p", "gemini")


@pytest.mark.parametrize("crash", [False, True])
def test_no_mount_point_outlives_its_run(host, crash):
    host.profile("made", 'files.generate."~/kept/made" = "text"')
    process = host.start("read x; cat ~/kept/made; echo; read x", "-p", "made", "--state", "~/kept")
    host.run("true", "-p", "made", "--state", "~/kept")
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "text\n"
    process.kill() if crash else process.stdin.close()
    process.wait()
    wait_until(lambda: host.out("ls -A ~/kept", "--state", "~/kept") == "")


def test_a_server_that_cannot_start_inside_is_named_with_its_flag(host):
    host.write("~/Documents/file")
    servers = {"files": {"command": "cat", "args": [str(host.home / "Documents")]}, "gone": {"command": "absent"}}
    host.write("~/.claude.json", json.dumps({"mcpServers": servers}))
    said = host.run("true", *CLAUDE).stderr
    assert "--ro ~/Documents" in said and "gone needs absent: it is not on your PATH" in said


def test_a_server_that_the_command_defines_earns_no_grant(host):
    host.script("~/private/tool", "echo ran")
    definition = json.dumps({"mcpServers": {"s": {"command": str(host.home / "private/tool")}}})
    host.run("cat > ~/.claude/.claude.json", *CLAUDE, input=definition)
    assert not host.can("cat ~/private/tool", *CLAUDE)
    assert host.plan(*CLAUDE)["mcp"] == []
    host.write("~/.claude.json", definition)
    assert host.out("hutch __mcp s", *CLAUDE) == "ran"
