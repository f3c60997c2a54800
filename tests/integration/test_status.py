"""`hutch status`, and what a launch says of work that waits."""

import json
import os
import pty
import re
import select
import signal
import subprocess
import termios

import pytest

from agents import everything_sent, move_in
from harness import HUTCH, wait_until
from live import Live
from terminal import Terminal
from test_agents import Claude, Codex, Gemini, Screen

# Each line that is typed is a command.
AGENT = """command = ["sh", "-c", 'echo ready; while read -r line; do eval "$line"; done']\n"""


def status(host, **options):
    return json.loads(host.hutch("status", "--json", **options).stdout)


def listed(host):
    return {one["name"]: one for one in json.loads(host.hutch("ps", "--json").stdout)}


def answered(host, *flags):
    """What `status` prints when no supervisor has been too late for it."""

    def attempt():
        text = host.hutch("status", *flags).stdout
        return not re.search('does not answer|"answers":false', text) and text

    return wait_until(attempt)


def await_state(host, name, state):
    wait_until(lambda: listed(host).get(name, {}).get("state") == state)


def test_a_command_without_hooks_is_judged_by_its_processor_time_and_output(host):
    host.run("exec sleep 600", "--detach", "--name", "sleeps")
    host.run("while sleep 0.2; do echo; done", "--detach", "--name", "prints")
    live = Live(host, name="spins")
    live.out("while :; do :; done & spinner=$!")
    await_state(host, "spins", "working")
    live.out("kill $spinner")
    for name, state in [("spins", "idle"), ("sleeps", "idle"), ("prints", "working")]:
        await_state(host, name, state)
    assert "next: hutch logs prints" in answered(host)


def test_a_request_waits_with_the_command_that_answers_it(repo):
    live = Live(repo, "--ask", "--undo")
    live.out("echo two >> file; echo new > \"$(printf 'a\\033[2Jb')\"")
    live.begin("hutch request --allow docs.test")
    await_state(repo, "live", "waiting")
    now = json.loads(answered(repo, "--json"))
    (sandbox,), (request,) = now["sandboxes"], now["requests"]
    assert sandbox["changes"] == {"files": 2, "insertions": 2, "deletions": 0, "paths": ["a\\x1b[2Jb", "file"]}
    assert request["fix"] == "--allow docs.test" and sandbox["next"] == request["next"] == ["hutch requests live"]
    text = answered(repo)
    assert text.startswith("waiting  live: ") and "2 files changed (+2 -0)" in text and "\x1b" not in text
    live.grant("--allow", "docs.test")
    assert live.result()[0] == 0
    await_state(repo, "live", "idle")


def test_drafts_and_held_changes_stay_until_their_next_commands_are_run(repo):
    assert repo.hutch("status").stdout == "nothing runs or waits in ~/project\n"
    repo.write(".git/hooks/pre-push", "old\n")
    repo.run("echo two >> file", "--draft", "--name", "a fix")
    repo.run("echo new > .git/hooks/pre-push; touch plain", "--undo", "--name", "hooked")
    sub = repo.write("sub/file").parent
    drafts = {one["name"]: one for one in status(repo, cwd=sub)["drafts"]}
    assert drafts["a fix"]["changes"]["paths"] == ["file"] and not drafts["a fix"]["held"]
    assert drafts["hooked"]["changes"]["paths"] == [".git/hooks/pre-push"] and drafts["hooked"]["held"]
    assert "next: hutch diff 'a fix', then hutch apply 'a fix'" in repo.hutch("status").stdout
    for draft in drafts.values():
        repo.sh("\n".join(draft["next"]), cwd=sub)
    assert repo.path("file").read_text() == "one\ntwo\n" and repo.path(".git/hooks/pre-push").read_text() == "new\n"
    assert status(repo)["drafts"] == []


def test_only_this_projects_work_is_shown(repo):
    other, sub = repo.write("~/other/file").parent, repo.write("sub/file").parent
    repo.run("touch new", "--draft", "--name", "theirs", cwd=other)
    repo.run("exec sleep 600", "--detach", "--name", "far", cwd=other)
    repo.run("exec sleep 600", "--detach", "--name", "near", cwd=sub)
    now = status(repo)
    assert [one["name"] for one in now["sandboxes"]] == ["near"] and now["drafts"] == []
    assert "other projects have 1 live sandbox" in repo.hutch("status").stdout
    now = status(repo, cwd=repo.write("~/other/below/file").parent)
    assert [one["name"] for one in now["sandboxes"] + now["drafts"]] == ["far", "theirs"]


def test_a_run_that_ended_while_detached_is_shown_until_its_log_is_read(host):
    for name in ("stopped", "killed"):
        host.run("exec sleep 600", "--detach", "--name", name)
    host.run("echo last words; exit 3", "--detach", "--name", "failed")
    host.hutch("stop", "--grace", "0", "stopped")
    os.kill(listed(host)["killed"]["pid"], signal.SIGKILL)
    wait_until(lambda: not listed(host))
    ended = {one["name"]: one for one in status(host)["ended"]}
    assert {name: one["exit_code"] for name, one in ended.items()} == {"failed": 3, "killed": None}
    assert "with status 3" in host.hutch("status").stdout
    assert host.sh(ended["failed"]["next"][0]) == "last words\n"
    assert [one["name"] for one in status(host)["ended"]] == ["killed"]
    assert "kept the log of killed" in host.hutch("gc").stdout
    host.hutch("logs", "killed")
    assert status(host)["ended"] == []


def test_a_supervisor_that_is_suspended_or_stalled_does_not_hang_it(host):
    suspended = Live(host, "--publish", "0:3000", name="suspended")
    suspended.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, suspended.process.pid, os.WSTOPPED)
    host.cleanup.callback(suspended.process.send_signal, signal.SIGCONT)
    # Nobody reads what this one has to say.
    reader, writer = os.pipe()
    host.cleanup.callback(os.close, reader)
    stalled = Live(host, "--ask", name="stalled", stderr=writer)
    os.set_blocking(writer, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writer, b"x")
    os.set_blocking(writer, True)
    os.close(writer)
    stalled.begin("hutch request --allow docs.test")
    wait_until(lambda: not any(one["answers"] for one in status(host)["sandboxes"]))
    wait_until(lambda: "it is suspended" in (text := host.hutch("status").stdout) and "does not answer" in text)
    assert listed(host)["suspended"]["ports"][0]["inside"] == 3000
    os.read(reader, 1 << 20)
    await_state(host, "stalled", "waiting")


def test_a_launch_mentions_what_waits_but_not_in_a_script(repo):
    repo.profile("agent-x", 'command = ["true"]\n')
    assert repo.hutch("agent-x").stderr == ""
    repo.run("touch new", "--draft", "--name", "fix")
    repo.run("true", "--detach", "--name", "over")
    wait_until(lambda: not listed(repo))
    live = Live(repo, "--ask")
    live.begin("hutch request --allow docs.test")
    live.requests(1)
    line = "1 sandbox that needs you, 1 draft to review, 1 run that ended while detached; see: hutch status\n"
    wait_until(lambda: repo.hutch("agent-x").stderr == "hutch: this project has " + line)
    assert repo.run("true").stderr == repo.hutch("-q", "agent-x").stderr == ""
    assert "draft to review" not in repo.hutch("--draft", "--name", "fix", "agent-x").stderr
    screen = Terminal(repo, size=(200, 40))
    screen.enter("hutch run true")
    screen.expect("1 draft to review")


def test_hooks_tell_of_turns_and_dialogs_and_an_interrupted_turn_ends(repo):
    repo.profile("agent-x", AGENT)
    screen = Terminal(repo)
    screen.enter("hutch --name x agent-x")
    screen.expect("ready")
    screen.enter("$HUTCH_CHECKPOINT --turn begins >/dev/null </dev/null; touch began")
    wait_until(repo.path("began").exists)
    await_state(repo, "x", "working")
    screen.enter("$HUTCH_CHECKPOINT --turn waits")
    await_state(repo, "x", "waiting")
    assert json.loads(answered(repo, "--json"))["sandboxes"][0]["next"] == ["hutch attach x"]
    screen.enter("")
    await_state(repo, "x", "idle")


@pytest.mark.parametrize("name, agent", [("claude", Claude), ("codex", Codex), ("gemini", Gemini)])
def test_a_real_agent_waits_at_its_dialog_works_and_is_interrupted(repo, name, agent):
    model = move_in(repo, name)
    repo.write("commit.sh", "touch began; sleep 600")
    screen = Screen(repo)
    screen.enter(f"hutch --name x {name}")
    agent.first_start(screen)
    screen.choose(agent.ready)
    screen.say("run: sh commit.sh", lambda: "sh commit.sh" in everything_sent(model))
    screen.expect(agent.permission)
    await_state(repo, "x", "waiting")
    screen.choose(agent.permission, "Enter")
    wait_until(repo.path("began").exists)
    await_state(repo, "x", "working")
    screen.press("Escape")
    await_state(repo, "x", "idle")


def test_the_watch_follows_answers_and_attaches(repo):
    repo.profile("agent-x", AGENT)
    repo.hutch("--detach", "--name", "agent", "agent-x")
    screen = Terminal(repo, size=(60, 20))
    screen.enter("hutch status --watch; echo left=$?")
    screen.expect("> idle     agent")
    live = Live(repo, "--ask")
    live.begin("hutch request --allow docs.test")
    screen.expect("request 1: --allow docs.test")
    screen.press("Down")
    screen.expect("> waiting  live")
    screen.press("a")
    screen.expect("[y] yes")
    screen.press("C-c")
    screen.expect("> waiting  live")
    screen.press("a")
    # The first question is still there, and what is typed before the second is dropped.
    screen.await_(lambda: screen.screen().count("[y] yes") == 2, "the question again")
    screen.enter("y")
    assert live.result()[0] == 0
    screen.expect("> idle     live")
    screen.press("Up", "Enter")
    screen.await_(lambda: screen.screen().startswith("ready"), "the agent's screen")
    screen.enter("echo two >> file; $HUTCH_CHECKPOINT --turn ends")
    screen.expect("turn-1")
    screen.press("C-]", "d")
    screen.expect("1 file changed (+1 -0): file")
    screen.press("C-z")
    screen.expect("Stopped")
    screen.enter("fg")
    screen.expect("q quit")
    screen.press("q")
    screen.await_(lambda: "q quit" not in screen.screen(), "the shell")


@pytest.mark.parametrize("way", [b"q", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_watch_draws_only_what_changes_and_gives_the_terminal_back(host, way):
    assert "needs a terminal" in host.hutch("status", "--watch", check=125).stderr
    master, slave = pty.openpty()
    host.cleanup.callback(os.close, master)
    host.cleanup.callback(os.close, slave)
    modes = termios.tcgetattr(slave)
    watch = host.spawn([HUTCH, "status", "--watch"], stdin=slave, stdout=slave, stderr=subprocess.PIPE)
    drawn = b""

    def await_text(text):
        nonlocal drawn
        while text not in drawn:
            assert select.select([master], [], [], 90)[0], drawn
            drawn += os.read(master, 4096)

    await_text(b"q quit")
    if way == b"q":
        host.run("touch new", "--draft", "--name", "fix")
        await_text(b"1 file changed")
    os.write(master, way) if way == b"q" else watch.send_signal(way)
    await_text(b"\x1b[?25h\x1b[?1049l")
    assert watch.wait() == (0 if way == b"q" else 128 + way) and termios.tcgetattr(slave) == modes
    assert drawn.count(b"q quit") == 1 and b"2J" not in drawn
