"""Claude Code's /ide, when hutch is started from an editor's terminal."""

import json
import subprocess

import pytest

from agents import everything_sent, move_in
from harness import HUTCH, wait_until
from ide import TOKEN, Ide
from mcp import CLAUDE, SECRET
from models import ANSWER
from terminal import Terminal

# Finds the editor as Claude Code does. It sends each line, unless that is empty, and prints the next message.
CLIENT = """
import json, os, sys, websocket
port = os.environ["CLAUDE_CODE_SSE_PORT"]
token = json.load(open(os.path.expanduser(f"~/.claude/ide/{port}.lock")))["authToken"]
link = websocket.create_connection(f"ws://127.0.0.1:{port}", header={"x-claude-code-ide-authorization": token})
print("{}", flush=True)
for line in sys.stdin:
    if line.strip():
        link.send(line)
    print(link.recv(), flush=True)
"""


class Inside:
    def __init__(self, host, *flags):
        command = [HUTCH, "run", *CLAUDE, "--name", "live", *flags, "--", "/usr/bin/python3", "-c", CLIENT]
        self.process = host.spawn(command, stdin=subprocess.PIPE)
        assert self.process.stdout.readline(), self.process.stderr.read()

    def exchange(self, line=""):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def ask(self, method, **parameters):
        return self.exchange(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}))

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def diff(self, path):
        return self.call("openDiff", old_file_path=str(path), new_file_path=str(path), new_file_contents="new\n")


def paths_of_last_diff(ide):
    return {value for key, value in ide.calls("openDiff")[-1].items() if key.endswith("_path")}


@pytest.fixture
def ide(repo):
    repo.write(".env", f"KEY={SECRET}\n")
    repo.write("~/private", SECRET)
    repo.sh("echo .env > .gitignore; ln -s ~/private link")
    return Ide(repo)


def test_nothing_that_runs_code_saves_or_is_unknown_reaches_the_editor(repo, ide):
    inside = Inside(repo)
    listed = {tool["name"] for tool in inside.ask("tools/list")["result"]["tools"]}
    assert {"openDiff", "getDiagnostics"} <= listed and not listed & {"executeCode", "saveDocument"}
    for tool in ("executeCode", "saveDocument", "newTool"):
        assert "the editor does no" in inside.call(tool, filePath=str(repo.path("file")))["error"]["message"]
    assert "error" in inside.ask("resources/read", uri="file:///") and "error" in inside.call("close_tab", tab_name="a")
    assert "result" in inside.call("openFile", filePath=str(repo.path("file")), command="run")
    assert len(ide.heard) == 2 and ide.calls("openFile") == [{"filePath": str(repo.path("file"))}]


def test_a_diff_is_only_of_a_file_that_the_sandbox_could_change(repo, ide):
    inside = Inside(repo)
    closed = ["~/private", "../private", "link", ".env", ".git/config", ".git/hooks/pre-commit", ".envrc"]
    for name in [*closed, ".vscode/tasks.json"]:
        inside.diff(repo.path(name))
        assert paths_of_last_diff(ide) == {"/dev/null"}, name
        assert "error" in inside.call("openFile", filePath=str(repo.path(name)))
    for name in ("file", "new/file"):
        assert inside.diff(repo.path(name))["result"]["content"][0]["text"] == "FILE_SAVED"
        assert paths_of_last_diff(ide) == {str(repo.path(name))}


@pytest.mark.parametrize("flags", [["--draft"], ["--project-mode", "ro"]])
def test_the_editor_saves_nothing_past_a_draft_or_a_read_only_project(repo, ide, flags):
    inside = Inside(repo, *flags)
    assert "result" in inside.diff(repo.path("file")) and paths_of_last_diff(ide) == {"/dev/null"}


def test_selections_and_diagnostics_are_only_of_the_projects_visible_files(repo, ide):
    inside = Inside(repo)
    ide.troubled = [repo.path(name) for name in ("file", ".env", "~/private", "link")]
    (told,) = json.loads(inside.call("getDiagnostics")["result"]["content"][0]["text"])
    assert told["diagnostics"][0]["message"] == "trouble in file"
    assert "error" in inside.call("getDiagnostics", uri=f"file://{repo.project}/%2eenv")
    for path in ide.troubled:
        ide.select(path, "words")
        assert inside.exchange()["params"]["text"] == ("words" if path.name == "file" else "")
    ide.notify("at_mentioned", filePath=str(repo.path("~/private")))
    ide.notify("something_new", text=SECRET)
    ide.notify("at_mentioned", filePath=str(repo.path("file")))
    assert inside.exchange()["params"] == {"filePath": str(repo.path("file"))}


def test_the_token_and_the_editors_port_stay_outside(repo, ide):
    seen = repo.out("env; cat ~/.claude/ide/*; grep -r '' ~/.claude /run/hutch/limits.md", *CLAUDE)
    assert "Visual Studio Code" in seen and TOKEN not in seen + json.dumps(repo.plan(*CLAUDE))
    assert not repo.can(f"curl -sS --noproxy '*' 127.0.0.1:{ide.port}", *CLAUDE)
    del repo.env["CLAUDE_CODE_SSE_PORT"]
    assert repo.out("find ~/.claude -name '*.lock'", *CLAUDE) == ""


def test_claude_code_gets_the_selection_and_shows_its_diff_in_the_editor(repo, ide):
    model = move_in(repo, "claude")
    screen = Terminal(repo, size=(160, 50))
    screen.enter("hutch claude")
    screen.choose("Yes, I trust", "Down", "Enter")
    screen.await_(lambda: any(m.get("method") == "tools/list" for m in ide.heard), "a link to the editor")
    screen.choose("for shortcuts")
    ide.select(repo.path("file"), "the chosen words")
    screen.expect("selected")
    screen.say(order := f"write: {repo.path('made')}", lambda: order in everything_sent(model))
    screen.expect(ANSWER)
    assert "the chosen words" in everything_sent(model) and "mcp__ide__getDiagnostics" in everything_sent(model)
    assert "executeCode" not in everything_sent(model)
    assert repo.path("made").read_text() == "written\ntouched up in the editor\n"
    wait_until(lambda: ide.calls("close_tab"))
