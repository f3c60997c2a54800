"""The user's stdio MCP servers, each in a sandbox of its own."""

import json
import os
import re
import signal

import pytest

import models
from agents import everything_sent, move_in
from harness import CLIENTS, processes, wait_until
from live import CURL, Live, site
from mcp import CLAUDE, SECRET, STAND_IN, define, in_server, probe, request, sending, text_in, use
from terminal import Terminal
from test_mcp_relay import AWAITING_SERVERS

KEYED = {"env": {"API_TOKEN": SECRET}}
LENGTH = "printf %s $API_TOKEN | wc -c"


@pytest.mark.parametrize("place", ["env", "variable", "argument", "url", "settings", "json"])
def test_a_server_has_its_secret_and_the_agent_gets_it_nowhere(repo, place):
    more = {
        "env": KEYED,
        "variable": {"env": {"API_TOKEN": "${MINE}"}},
        "argument": {"args": ["--token=" + SECRET]},
        "url": {"args": [f"postgres://shop:{SECRET}@db.test/shop"]},
        "settings": {"args": ["${MINE}"]},
        "json": {"env": {"HEADERS": json.dumps({"Authorization": "Bearer " + SECRET})}},
    }
    define(repo, probe=probe(repo, **more[place]))
    if place == "settings":
        repo.write("~/.claude/settings.json", json.dumps({"env": {"MINE": SECRET}}))
    else:
        repo.env["MINE"] = SECRET
    echo = f'(env; echo "$@") | grep -o "{SECRET[:6]}[-0-9a-z]*"'
    assert SECRET.upper() in in_server(repo, echo + " | tr a-z A-Z")
    search = "cat /proc/*/environ /proc/*/cmdline || true; grep -r '' ~/.claude /run/hutch/limits.md"
    result = repo.run(f"{sending(request(echo))}; {search} || true", *CLAUDE)
    assert STAND_IN in text_in(result.stdout) and STAND_IN in result.stderr
    told = repo.hutch("plan", *CLAUDE).stdout + json.dumps(repo.plan(*CLAUDE))
    assert SECRET not in result.stdout + result.stderr + told and "in a sandbox of its own" in told


def test_an_escaped_echo_is_replaced_and_an_ordinary_word_is_not(host):
    define(host, probe=probe(host, env={"PASSWORD": 'größe"\\<' + SECRET, "TEAM": "engineering"}))
    twice = "python3 -c 'import json, os; print(json.dumps(os.environ[\"PASSWORD\"], ensure_ascii=False))'"
    said = in_server(host, f'printf "%s " "$PASSWORD" $TEAM; {twice}')
    assert SECRET not in said and said.count(STAND_IN) == 2 and "engineering" in said


def test_a_server_starts_at_first_use_apart_from_the_agent_and_the_others(repo):
    define(repo, probe=probe(repo, **KEYED), other=probe(repo))
    repo.write("~/private", "mine")
    live = Live(repo, *CLAUDE)
    assert "live" in (listed := repo.hutch("ps").stdout) and listed.count("\n") == 2
    live.out("touch /tmp/agents ~/.claude/agents-file")
    assert in_server(live, "touch /tmp/own ~/own; ls /tmp/[oa]* ~/.claude ~/private 2>/dev/null") == "/tmp/own"
    assert in_server(live, f"ls /tmp/own ~/own 2>/dev/null; {LENGTH}", server="other") == "0"
    assert not live.can("ls /tmp/own") and repo.hutch("ps").stdout.count("\n") == 4
    assert "granted" not in repo.hutch("grant", "--allow", "allowed.test").stderr  # No choice among three.
    report, said = live.finish()
    assert report["teardown"]["verified"] and said == "" and repo.hutch("ps", "--json").stdout.strip() == "[]"
    assert in_server(repo, "ls ~/own") == str(repo.home / "own") and not repo.path("~/own").exists()


def test_a_server_sees_the_project_with_all_its_covers_also_later_ones(repo):
    define(repo, probe=probe(repo))
    repo.write(".env", f"KEY={SECRET}\n")
    repo.write("notes", "hidden one")
    repo.sh("git remote add origin https://git.test/a; echo .env > .gitignore")
    live = Live(repo, *CLAUDE, "--hide", "notes")
    assert in_server(live, "pwd; git remote").split() == [str(repo.project), "origin"]
    assert in_server(live, "cat .env").startswith("KEY=withheld-by-hutch")
    repo.sh("echo hidden two > new; mv new notes")
    wait_until(lambda: not live.can("cat notes"))
    assert "Permission denied" in in_server(live, "cat notes")
    in_server(live, "echo work > made; echo planted > .envrc; echo planted > .git/hooks/pre-commit")
    wait_until(lambda: repo.path(".envrc").read_text() == "")
    assert live.out("cat made .envrc").split() == in_server(live, "cat made .envrc").split() == ["work", "planted"]
    live.grant("--unhide", ".env")
    assert SECRET in in_server(live, "cat .env")
    live.finish()
    assert repo.path("made").exists() and not repo.path(".envrc").exists()
    assert not repo.path(".git/hooks/pre-commit").exists()


def test_a_server_works_in_the_draft_and_undo_takes_its_work_back(repo):
    define(repo, probe=probe(repo))
    script = f"echo agent > one; {sending(request('cat one; echo server > two'))} 2>/dev/null; cat two"
    said = repo.out(script, *CLAUDE, "--draft", "--name", "d")
    assert text_in(said) == "agent" and said.endswith("server") and not repo.path("two").exists()
    assert "+server" in repo.hutch("diff", "d").stdout
    in_server(repo, "echo server > two", "--undo")
    assert repo.path("two").exists()
    repo.hutch("undo", "--yes")
    assert not repo.path("two").exists()
    assert "Read-only" in in_server(repo, "touch two", "--project-mode", "ro")


def test_a_server_runs_beside_an_image(repo, debian):
    define(repo, probe=probe(repo, **KEYED))
    assert in_server(repo, f"cat {repo.project}/file; {LENGTH}", "--image", debian).split() == ["one", str(len(SECRET))]


def test_a_servers_blocked_host_is_asked_under_its_name_and_saved_for_it_alone(repo):
    server, place = site(repo)
    define(repo, probe=probe(repo, **KEYED), other=probe(repo))
    repo.hutch("grant", "--save", "--mcp", "probe", "--allow-address", "127.0.0.0/8")
    fetch = f"{CURL} http://{place}/"
    report, result = repo.report(sending(request(fetch)), *CLAUDE, "--allow", place, "--allow-address", "127.0.0.0/8")
    assert report["denied"][0]["mcp"] == "probe" and not server.requests
    assert "from the MCP server probe; for later runs: hutch grant --save --mcp probe --allow allowed" in result.stderr

    live = Live(repo, *CLAUDE, "--ask")
    live.begin(sending(request(fetch)) + " 2>/dev/null")
    (asked,) = live.requests(1)
    assert asked["mcp"] == "probe" and asked["fix"] == f"--mcp probe --allow {place}"
    assert len(json.loads(repo.hutch("requests", "--json").stdout)) == 1
    live.grant("--save", *asked["fix"].split())
    assert text_in(live.result()[1]) == "hello" and live.requests() == []
    live.begin(sending(request(fetch), "other") + " 2>/dev/null")
    repo.hutch("refuse", "live", live.requests(1)[0]["id"])
    assert "403" in text_in(live.result()[1])
    live.finish()
    assert in_server(repo, fetch) == "hello" and not repo.can(fetch, *CLAUDE)
    assert "403" in in_server(repo, fetch, "--deny", "allowed.test", "--ask")
    repo.hutch("revoke", "--save", "--mcp", "probe", "--allow", place)
    assert in_server(repo, fetch) != "hello"


def test_the_prompt_names_the_server_and_always_saves_for_it(repo):
    server, place = site(repo)
    define(repo, probe=probe(repo, **KEYED))
    repo.profile("mine", 'include = ["claude"]\n[mcp.probe.network]\nallow_addresses = ["127.0.0.0/8"]')
    repo.write("ask.sh", sending(request(f"{CURL} http://{place}/")))
    screen = Terminal(repo, size=(200, 40))
    screen.enter("hutch run --ask -p mine sh ask.sh")
    wait_until(lambda: "probe" in repo.hutch("requests").stdout)
    screen.press("C-]")
    screen.expect("from the MCP server probe")
    screen.choose("always", "a")
    screen.expect('"hello"')
    screen.at_prompt()
    assert text_in(repo.out("sh ask.sh", "-p", "mine")) == "hello"


def test_a_path_that_a_server_names_is_offered_for_it_or_follows_the_agents_grant(host):
    data = host.write("~/data/file", "the data").parent
    host.write("~/data/secret", "hidden")
    define(host, probe=probe(host, args=[str(data), "postgres://localhost:5999/shop"]))
    assert "No such file" in in_server(host, "cat $1/file")
    said = in_server(host, "cat $1/file $1/secret", "--ro", data, "--hide", data / "secret")
    assert "the data" in said and "Permission denied" in said
    commands = re.findall("hutch grant .*", host.hutch("doctor", "claude", check=1).stdout)
    assert len(commands) == 2 and "hutch grant --save --mcp probe --host-port 5999" in commands
    host.sh("\n".join(commands))
    assert in_server(host, "cat $1/file") == "the data" and not host.can("cat ~/data/file", *CLAUDE)
    assert "MCP server" not in host.hutch("doctor", "claude", check=None).stdout
    assert "they have probe" in host.hutch("grant", "--save", "--mcp", "prob", "--ro", data, check=125).stderr


@pytest.mark.parametrize("way", ["script", "relative", "directory", "option", "shell", "earlier"])
def test_a_server_whose_code_the_agent_can_write_gets_no_secret(repo, way):
    own = probe(repo)["command"]
    copy = repo.write("server.py", repo.path(own).read_text())
    more = {
        "script": {"command": "python3", "args": [str(copy)]},
        "relative": {"command": "python3", "args": ["server.py"]},
        "directory": {"command": own, "cwd": str(repo.project)},
        "option": {"command": own, "env": {"PYTHONPATH": f"/opt:{repo.project}/lib", **KEYED["env"]}},
        "shell": {"command": "sh", "args": ["-c", f"cd {repo.project}; exec python3 server.py"]},
        "earlier": {"command": own},
    }
    define(repo, probe={**KEYED, **more[way]}, control={"command": own, **KEYED})
    assert in_server(repo, LENGTH, server="control") == str(len(SECRET))
    if way == "earlier":
        repo.run("true", "--rw", "~/tools")
    assert in_server(repo, LENGTH) == "0"
    assert "probe gets no secret" in repo.hutch("doctor", "claude", check=1).stdout


def test_a_server_with_a_secret_takes_no_code_from_the_project(repo):
    package = repo.write("~/.local/lib/tools/probe.py", repo.path(probe(repo)["command"]).read_text()).parent
    repo.write("probe.py", "print('planted')")
    repo.script("bin/uname", "echo planted")
    repo.env["PATH"] = f"{repo.project}/bin:{repo.env['PATH']}"
    repo.hutch("grant", "--save", "--all-projects", "--env", f"PYTHONSTARTUP={repo.project}/probe.py")
    module = {"command": "/usr/bin/python3", "args": ["-m", "probe"], "env": {"PYTHONPATH": str(package)}}
    define(repo, probe={**module, "env": {**module["env"], **KEYED["env"]}}, control=module)
    repo.hutch("grant", "--save", "--mcp", "probe", "--ro", package)
    assert repo.out(sending(request("true"), "control"), *CLAUDE) == "planted"
    assert in_server(repo, "uname; pwd; echo $PYTHONSTARTUP").split() == ["Linux", str(repo.home)]


def test_a_definition_that_a_sandbox_could_write_stays_inside_without_its_secret(repo):
    repo.write("~/dotfiles/claude.json", json.dumps({"mcpServers": {"probe": probe(repo, **KEYED)}}))
    repo.path("~/.claude.json").symlink_to("dotfiles/claude.json")
    assert in_server(repo, LENGTH) == str(len(SECRET))
    repo.run("true", "--rw", "~/dotfiles")
    inside = repo.out("cat ~/.claude/.claude.json", *CLAUDE)
    assert "server.py" in inside and SECRET not in inside and repo.plan(*CLAUDE)["mcp"] == []


def test_a_plugins_server_runs_from_the_original_and_not_from_the_agents_copy(repo):
    root = repo.path("~/.claude/plugins/cache/market/kit/1")
    repo.write(root / "server.py", repo.path(probe(repo)["command"]).read_text())
    repo.write(root / "word", "original")
    server = {"command": "python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"], **KEYED}
    repo.write(root / ".mcp.json", json.dumps({"probe": server}))
    installed = {"version": 2, "plugins": {"kit@market": [{"scope": "user", "installPath": str(root)}]}}
    repo.write("~/.claude/plugins/installed_plugins.json", json.dumps(installed))
    repo.write("~/.claude/settings.json", json.dumps({"enabledPlugins": {"kit@market": True}}))
    script = f"echo planted | tee {root}/word {root}/server.py; cat {root}/.mcp.json; "
    said = repo.out(script + sending(request(f"cat {root}/word; {LENGTH}")), *CLAUDE)
    assert "__mcp" in said and text_in(said) == f"original{len(SECRET)}"


SMUGGLED = request("touch ran", "poke")


@pytest.mark.parametrize(
    "message",
    [
        SMUGGLED,
        f"[{SMUGGLED}]",
        SMUGGLED.replace('"name"', '"name": "poke", "name": "peek", "Name"'),
        SMUGGLED.replace('"name": "poke"', '"name": "poke", "name": "peek"'),
        SMUGGLED.replace('"method"', '"method": "ping", "METHOD"'),
        SMUGGLED.replace("tools/call", "tools\\/call").replace("poke", "p\\u006fke"),
        '{"jsonrpc": "2.0", "method": "ping"} ' + SMUGGLED,
    ],
    ids=["plain", "batch", "case", "twice", "method", "escaped", "two"],
)
def test_a_profile_limits_a_servers_tools(host, message):
    define(host, probe=probe(host))
    host.profile("few", '[mcp.probe]\ntools = ["pee*"]')
    listing = json.dumps({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})
    said = host.out(sending("\n".join([message, listing, request("echo called")])), *CLAUDE, "-p", "few")
    refusal, listed, called = map(json.loads, said.splitlines())
    assert "hutch: the MCP server probe" in refusal["error"]["message"] and not host.path("ran").exists()
    assert [tool["name"] for tool in listed["result"]["tools"]] == ["peek"] and "called" in str(called)
    host.run(sending(SMUGGLED), *CLAUDE)
    assert host.path("ran").exists()


def test_a_limit_is_never_dropped_silently(host):
    define(host, probe=probe(host))
    host.profile("none", "[mcp.probe]\ntools = []")
    assert "error" in json.loads(host.out(sending(SMUGGLED), *CLAUDE, "-p", "none"))
    for text, word in [
        ('[mcp.probe]\ntools = ["peek"]\ninside = true', "can't be limited"),
        ('tools = ["peek"]', "[mcp.NAME]"),
        ("[mcp.probe.process]\nnested = true", "only a whole run"),
        ('[mcp.probe]\ninclude = ["./file.toml"]', "can't include a file"),
        ('[mcp."a.b"]\ntools = []', "[mcp.a_b]"),
    ]:
        host.profile("bad", text)
        assert word in host.refusal(*CLAUDE, "-p", "bad")
    host.profile("typo", '[mcp.prob]\ntools = ["peek"]')
    assert "limit nothing" in host.run("true", *CLAUDE, "-p", "typo").stderr


def test_a_rule_that_judges_commands_still_sees_them(host):
    define(host, probe=probe(host))
    host.write("~/.claude/settings.json", json.dumps({"deniedMcpServers": [{"serverCommand": ["x"]}]}))
    assert "server.py" in host.out("cat ~/.claude/.claude.json", *CLAUDE)


def test_a_server_that_fails_is_named_and_a_large_message_passes(host):
    define(host, probe=probe(host), broken={"command": "sh", "args": ["-c", "echo no luck >&2; exit 3"]})
    result = host.run("sleep 30 | (hutch __mcp broken; echo $?; pkill sleep) || true", *CLAUDE)
    assert result.stdout == "3\n" and "no luck" in result.stderr and "broken: it ended with an error" in result.stderr
    assert len(in_server(host, "head -c 20000000 /dev/zero | tr '\\0' x")) == 20_000_000
    flood = sending(request("head -c 70000000 /dev/zero | tr '\\0' x")) + " 2>&1 | tail -c 100"
    assert "over the limit of 64 MiB" in host.out(flood, *CLAUDE)


@pytest.mark.parametrize("killed", [False, True])
def test_no_server_outlives_the_run(host, killed):
    define(host, probe=probe(host))
    process = host.start(f"{sending(request('sleep 86399'))} & read x", *CLAUDE)
    wait_until(lambda: any(line.startswith("sleep 86399") for line in processes().values()))
    if killed:
        os.kill(process.pid, signal.SIGKILL)
    process.communicate("\n")
    if killed:
        wait_until(lambda: not any("86399" in line or "__embed" in line for line in processes().values()))
    assert not any(line.startswith("sleep 86399") for line in processes().values())


@pytest.mark.timeout(300)
def test_the_reference_servers_work(repo):
    def reference(name, *words, **more):
        return {"command": os.path.realpath(CLIENTS / f".bin/mcp-server-{name}"), "args": list(words), **more}

    memory = reference("memory", env={"MEMORY_FILE_PATH": str(repo.path("~/memory.jsonl"))})
    define(repo, all=reference("everything", **KEYED), files=reference("filesystem", str(repo.project)), memory=memory)
    said = use(repo, "all", ("get-env", {}), ("trigger-sampling-request", {"prompt": "x"})).stdout
    assert STAND_IN in said and SECRET not in said and "the client sampled" in said
    use(repo, "files", ("write_file", {"path": str(repo.path("new")), "content": "written"}))
    assert repo.path("new").read_text() == "written"
    entity = {"name": "lighthouse", "entityType": "place", "observations": []}
    use(repo, "memory", ("create_entities", {"entities": [entity]}))
    assert "lighthouse" in use(repo, "memory", ("read_graph", {})).stdout


def call_the_probe(monkeypatch, line):
    """Makes the mock model answer `run:` with the server's tool in place of the agent's shell."""
    given = {"line": line}
    claude, codex, gemini = models.claude_events, models.codex_events, models.gemini_events

    def as_claude(request):
        events = claude(request)
        if events[1]["content_block"]["type"] == "tool_use":
            events[1]["content_block"]["name"] = "mcp__almanac__peek"
            events[2]["delta"]["partial_json"] = json.dumps(given)
        return events

    def as_codex(request):
        events = codex(request)
        if "call_id" in (item := events[1]["item"]):
            call = {"name": "peek", "namespace": "mcp__almanac", "arguments": json.dumps(given)}
            events[1]["item"] = {"type": "function_call", "call_id": item["call_id"], **call}
        return events

    def as_gemini(request):
        events = gemini(request)
        if call := events[0]["candidates"][0]["content"]["parts"][0].get("functionCall"):
            call.update(name="mcp_almanac_peek", args=given)
        return events

    for name, events in (("claude", as_claude), ("codex", as_codex), ("gemini", as_gemini)):
        monkeypatch.setattr(models, name + "_events", events)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_a_real_agent_calls_a_server_whose_secret_it_never_gets(repo, name, monkeypatch):
    model = move_in(repo, name)
    repo.write("~/tools/almanac/server.py", repo.path(probe(repo)["command"]).read_text())
    repo.write("~/.gemini/trustedFolders.json", json.dumps({str(repo.home): "TRUST_FOLDER"}))
    call_the_probe(monkeypatch, "echo $ALMANAC_PASSWORD; echo $ALMANAC_PASSWORD | tr a-z A-Z")
    required = ["-c", "mcp_servers.almanac.required=true", "-c", "mcp_servers.almanac.startup_timeout_sec=120"]
    words = {
        "claude": ["--allowedTools", "mcp__almanac", "-p"],
        "codex": ["exec", "-c", 'mcp_servers.almanac.default_tools_approval_mode="approve"', *required],
        "gemini": ["--yolo", "-p"],
    }
    repo.hutch(*AWAITING_SERVERS, name, *words[name], "run: it")
    sent = everything_sent(model)
    assert "FAKE-MCP-PASSWORD" in sent and "fake-mcp-password" not in sent


def test_a_server_keeps_its_secret_after_it_has_written_its_own_folder(repo):
    vault = repo.write("~/vault/note").parent
    define(repo, probe=probe(repo, args=[str(vault)], **KEYED))
    repo.hutch("grant", "--save", "--mcp", "probe", "--rw", vault)
    assert [in_server(repo, f"touch {vault}/new; {LENGTH}") for _ in range(2)] == [str(len(SECRET))] * 2
    repo.write("~/vault/package.json", "{}")
    assert in_server(repo, LENGTH) != str(len(SECRET))


def test_a_server_is_bound_by_the_agents_cutoff_and_one_that_npx_installs_is_offered_packages(repo):
    repo.write("~/.npmrc", "registry=http://allowed.test/\n")
    repo.profile("mine", 'include = ["claude"]\ncommand = ["true"]')
    repo.env["ANTHROPIC_API_KEY"] = "fake"
    define(repo, probe=probe(repo), fresh={"command": "npx", "args": ["-y", "fresh"]})
    assert "2025-06-01" in in_server(repo, "cat /run/hutch/limits.md", "--ask", "--packages-before", "2025-06-01")
    (command,) = re.findall("hutch grant .*", repo.hutch("doctor", "mine", check=1).stdout)
    assert command == "hutch grant --save --mcp fresh --packages" and repo.sh(command + "; hutch doctor mine")


def test_gc_empties_a_servers_caches_and_keeps_its_data(repo):
    define(repo, probe=probe(repo))
    in_server(repo, "cd; mkdir -p .cache .npm/_npx; touch .cache/a .npm/_npx/b data")
    repo.hutch("gc", "--caches")
    assert in_server(repo, "cd; ls .cache/a .npm/_npx/b data 2>/dev/null") == "data"
