"""An editor that speaks the Agent Client Protocol to a sandboxed agent."""

import json
import subprocess

import pytest

from agents import KEY, everything_sent, install, move_in
from harness import CLIENTS, HUTCH, SOURCE
from mcp import SECRET, probe, request, text_in
from models import ANSWER
from servers import Web, serve

NODE = CLIENTS.parent / "node/bin"


class Editor:
    """Both ends by hand: the test is the editor, and tells the agent inside what to say."""

    # Lines for it begin with "say" or "run"; it tells of all the others.
    AGENT = """
import json, subprocess, sys
for line in sys.stdin:
    order = json.loads(line)
    if order.get("method") == "say":
        print(order["params"], flush=True)
        continue
    if order.get("method") == "run":
        order = subprocess.run(order["params"], shell=True, capture_output=True, text=True).stdout
    print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": {"rawInput": order}}), flush=True)
"""

    def __init__(self, host, *flags, words=()):
        command = [HUTCH, "run", *flags, "--", "/usr/bin/python3", "-c", self.AGENT, *words]
        self.process = host.spawn(command, stdin=subprocess.PIPE)

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self.process.stdin.flush()

    def hear(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def agent_hears(self, **message):
        if message:
            self.send(**message)
        return self.hear()["params"]["rawInput"]

    def agent_says(self, **message):
        self.send(method="say", params=json.dumps({"jsonrpc": "2.0", **message}))

    def finish(self):
        rest, said = self.process.communicate()
        assert rest == "" and self.process.returncode == 0, said
        return said


@pytest.mark.parametrize(
    "method, parameters",
    [
        ("fs/read_text_file", {"path": "/made/up/key"}),
        ("fs/write_text_file", {"path": "/made/up/rc", "content": ""}),
        ("terminal/create", {"command": "true"}),
        ("elicitation/create", {"mode": "url", "url": "https://site.test/"}),
        ("mcp/connect", {}),
        ("_editor/new_service", {}),
    ],
)
def test_the_editors_services_and_whatever_is_unknown_are_refused(host, method, parameters):
    editor = Editor(host, "--acp")
    editor.agent_says(id=7, method=method, params=parameters)
    answer = editor.agent_hears()
    assert answer["id"] == 7 and "use your own tools" in answer["error"]["message"]
    editor.agent_says(method=method, params=parameters)
    editor.agent_says(id=8, method="session/request_permission", params={})
    assert editor.hear()["id"] == 8 and editor.agent_hears(id=8, result={})["result"] == {}
    assert editor.finish().count(f"the agent's {method} was kept from the editor") == 1

    unfiltered = Editor(host)
    unfiltered.agent_says(id=7, method=method, params=parameters)
    assert unfiltered.hear()["method"] == method


@pytest.mark.parametrize("flags, words", [((), ["--acp"]), ((), ["--experimental-acp"]), (("-p", "mine"), ["serve"])])
def test_the_filter_is_on_whenever_the_agent_is_told_to_speak_it(host, flags, words):
    host.profile("mine", 'acp_args = ["serve"]')
    editor = Editor(host, *flags, words=words)
    offered = {"fs": {"readTextFile": True}, "terminal": True, "auth": {"terminal": True}, "_meta": {"new": True}}
    heard = editor.agent_hears(id=1, method="initialize", params={"protocolVersion": 1, "clientCapabilities": offered})
    assert heard["params"] == {"protocolVersion": 1, "clientCapabilities": {}}


def test_no_disguise_passes(host):
    editor = Editor(host, "--acp")
    read = '"id":1,"method":"fs/read_text_file"'
    for line in (f"[{{{read}}}]", '{"result":{},"method":"","id":1}', '{"id":5,"result":{}}', f"x{{{read}}}"):
        editor.send(method="say", params=line)
    editor.send(method="say", params=f'{{{read},"method":"session/request_permission"}}')
    assert "fs/" not in editor.process.stdout.readline()
    assert editor.agent_hears(method="run", params=f"echo '{{{read}}}' > /proc/$PPID/fd/2; echo ran") == "ran\n"
    assert all(line.startswith(("hutch: ", "agent: ")) for line in editor.finish().splitlines())


def test_the_editor_is_given_no_command_for_a_login_and_no_file_outside_the_project(repo):
    repo.write(".env", f"KEY={SECRET}\n")
    editor = Editor(repo, "--acp", "--hide", ".env")
    editor.agent_hears(id=1, method="initialize", params={})
    logins = [
        {"id": "key", "name": "Key", "args": ["x"]},
        {"id": "a", "type": "terminal", "args": ["--rw", "/"]},
        {"id": "b", "_meta": {"terminal-auth": {"command": "sh"}}},
    ]
    editor.agent_says(id=1, result={"authMethods": logins})
    assert editor.hear()["result"] == {"authMethods": [{"id": "key", "name": "Key"}]}
    repo.sh("ln -s .env linked; ln -s ~ home")
    names = ("file", ".env", "~/.bashrc", "../.bashrc", "linked", "home/new")
    places = [{"path": str(repo.path(name))} for name in names]
    diffs = [{"type": "diff", **place} for place in places]
    editor.agent_says(method="session/update", params={"update": {"locations": places, "content": diffs}})
    assert editor.hear()["params"]["update"] == {"locations": places[:1], "content": diffs[:1]}


def test_an_attachment_that_the_agent_could_not_read_arrives_as_a_link(repo):
    repo.write(".env", f"KEY={SECRET}\n")
    editor = Editor(repo, "--acp")
    repo.sh("ln -s .env linked")
    uris = [f"file://{repo.path(name)}" for name in ("file#L1:2", ".env", "%2Eenv#L1", "~/private", "linked")]
    prompt = [{"type": "resource", "resource": {"uri": uri, "text": "its text"}} for uri in uris]
    first, *others = editor.agent_hears(id=1, method="session/prompt", params={"prompt": prompt})["params"]["prompt"]
    assert first == prompt[0] and [link["uri"] for link in others] == uris[1:] and "its text" not in str(others)


def test_exec_refuses_an_agent_that_it_could_not_filter(host):
    host.start("sleep 600", "--name", "live")
    for words in (["true", "--acp"], ["true", "acp"]):
        assert "use `hutch run`" in host.hutch("exec", "live", "--", *words, check=125).stderr
    assert host.hutch("exec", "live", "--", "echo", "about", "acp").stdout == "about acp\n"


def test_the_editors_mcp_servers_are_treated_as_the_users(repo):
    remote = serve(repo, Web, "127.0.0.1")
    passed = [
        {"name": "probe", **probe(repo), "args": [], "env": [{"name": "API_TOKEN", "value": SECRET}]},
        {
            "type": "http",
            "name": "far",
            "url": f"http://127.0.0.1:{remote.port}/mcp",
            "headers": [{"name": "Authorization", "value": "Bearer " + SECRET}],
        },
    ]
    editor = Editor(repo, "--acp")
    heard = editor.agent_hears(id=1, method="session/new", params={"mcpServers": passed})
    assert SECRET not in json.dumps(heard)
    near, far = heard["params"]["mcpServers"]
    call = f"echo '{request('printf %s $API_TOKEN | wc -c')}' | {near['command']} {' '.join(near['args'])}"
    assert text_in(editor.agent_hears(method="run", params=call)) == str(len(SECRET))
    editor.agent_hears(method="run", params=f"curl -s {far['url']} -d '{request('')}'")
    assert remote.requests[0][2]["Authorization"] == "Bearer " + SECRET
    assert editor.agent_hears(id=2, method="session/load", params={"mcpServers": passed})["params"] == heard["params"]
    assert SECRET not in editor.finish()


def test_a_message_past_the_limit_ends_the_link_with_a_word(host):
    result = host.run("head -c 68000000 /dev/zero | tr '\\0' x; echo", "--acp", check=None)
    assert result.stdout == "" and "the editor's link to the agent has ended" in result.stderr


def test_it_cannot_be_detached(host):
    assert "drop --detach" in host.refusal("--acp", "--detach")


@pytest.mark.parametrize(
    "agent, words",
    [
        ("gemini", "gemini --acp"),
        ("opencode", "opencode acp"),
        ("qwen", "qwen --acp --auth-type openai"),
        ("claude", "run -p claude --repo --undo claude-agent-acp"),
        ("codex", "run -p codex --repo --undo codex-acp"),
    ],
)
def test_the_real_agents_work_with_their_own_tools(repo, agent, words):
    model = move_in(repo, agent)
    if words.startswith("run"):
        if not NODE.exists():
            pytest.skip("needs micromamba, for a current Node.js")
        repo.env["PATH"] = f"{NODE}:{repo.env['PATH']}"
        install(repo, words.split()[-1])
    key = repo.write("~/.ssh/key", SECRET)
    repo.write("job.sh", f"cat {key}; echo the tool said $((6 * 7)); touch made")
    passed = [{"name": "probe", **probe(repo), "args": [], "env": [{"name": "API_TOKEN", "value": SECRET}]}]
    client = ["node", SOURCE / "tests/tools/acp_client.mjs", CLIENTS, json.dumps(passed), "run: sh job.sh"]
    result = repo.call([*client, HUTCH, *words.split()])
    heard = [json.loads(line) for line in result.stdout.splitlines()]
    assert {message["method"] for message in heard} <= {"session/update", "session/request_permission", "end"}
    assert heard[-1]["params"]["stopReason"] == "end_turn" and ANSWER in result.stdout and repo.path("made").exists()
    sent = everything_sent(model)
    assert "the tool said 42" in sent and SECRET not in sent + result.stdout and KEY not in result.stdout
    assert "kept from the editor" not in result.stderr
    repo.hutch("undo", "--yes")
    assert not repo.path("made").exists()
