"""Runs that outlive their terminal: --detach, attach, and the key that leaves."""

import json
import os
import pty
import signal

import pytest

from agents import move_in
from harness import HUTCH, children, processes, wait_until
from lull import lull
from models import ANSWER
from terminal import Terminal

DRAW = r"""printf '\033[1;31mred\033[0m \033[2mfaint\033[0m \033[38;2;1;2;3;48;5;200mcolours\033[0m\n'
printf '\033[4:3mcurly\033[4:0m \346\227\245\346\234\254 e\314\201 x\033[4b\n\033[44m\033[K\033[0m\n'
"""


class Window(Terminal):
    """One of several terminals."""

    def __init__(self, host, name, size=(100, 30)):
        self.name = name
        super().__init__(host, size=size)

    def tmux(self, *words):
        return self.host.call(["tmux", "-u", "-S", self.host.root / self.name, "-f", "/dev/null", *words]).stdout

    def detach(self):
        self.press("C-]", "d")
        self.expect("runs on; to return: hutch attach")
        self.at_prompt()


def agent_of(host, script):
    host.write("agent.sh", script)
    host.profile("tool", 'command = ["bash", "agent.sh"]')


def live(host):
    return {run["name"]: run for run in json.loads(host.hutch("ps", "--json").stdout)}


def test_a_detached_agent_has_a_terminal_that_answers_it(host):
    script = r"""test -t 1 && stty -echo; printf 'ab\033[6n'; read -rsd R at; echo " at ${at#*[} $TERM"; exit 3"""
    agent_of(host, script)
    assert host.hutch("--detach", "--name", "n", "tool").stdout == "n\n"
    assert "ab at 1;3 xterm-256color\n" in host.hutch("logs", "-f", "n").stdout
    assert "n has ended" in host.hutch("attach", "n", check=125).stderr


def test_the_log_of_a_program_that_redraws_has_each_line_once_and_outlasts_gc_until_read(host):
    agent_of(host, r"for i in $(seq 40); do printf 'spinning\n\033[A\033[K\033[1mline\033[m %s\n' $i; done")
    host.hutch("--detach", "--name", "n", "tool")
    wait_until(lambda: not live(host))
    assert "kept the log of n" in host.hutch("gc").stdout
    assert host.hutch("logs", "n").stdout.split("\n")[1:41] == [f"line {number}" for number in range(1, 41)]
    assert "removed the log of n" in host.hutch("gc").stdout


@pytest.mark.parametrize("modes", ["", r"\033[?1049h\033[?1000h\033[?1h\033[?25l\033[3;20r\033[5;5H"])
def test_attach_shows_what_a_terminal_would_have_and_leaving_undoes_it(host, modes):
    agent_of(host, f"clear; seq 100; printf '{modes}'\n{DRAW}printf ready; touch drawn; read -r; seq 40; read -r")
    plain, ours = Window(host, "plain"), Window(host, "ours")
    plain.enter("cd; bash project/agent.sh")
    ours.enter("hutch --detach --name n tool; until test -e drawn; do sleep .1; done; hutch attach")
    for last in ("ready", "39\n40"):
        plain.expect(last)
        ours.await_(lambda: ours.picture() == plain.picture(), plain.picture())
        if last == "ready":
            plain.press("Enter")
            ours.press("Enter")
    assert "\n1\n2\n3\n" in ours.tmux("capture-pane", "-p", "-S", "-200")
    ours.detach()
    assert ours.picture()[0].split()[2:] == ["1", "0", "0", "0", "29"]
    ours.enter("stty -a | grep -o ' icanon'; echo $((6 * 7))x")
    ours.expect(" icanon\n42x")


def test_a_foreground_run_can_be_left_outlives_its_terminal_and_is_taken_from_another(host):
    first, second, third = Window(host, "1"), Window(host, "2", (60, 20)), Window(host, "3")
    first.enter("hutch run --name n -- env 'PS1=inner$ ' bash --norc; echo left=$?")
    first.at_prompt("inner$")
    first.enter("kept=yes; echo said-$kept")
    first.expect("said-yes")
    first.detach()
    assert "left=0" in first.screen()
    first.tmux("respawn-pane", "-k", "cat")
    second.enter("hutch attach; echo left=$?")
    second.expect("said-yes")
    second.enter("echo $(stty size) $kept")
    second.expect("20 60 yes")
    second.tmux("resize-window", "-x", 70, "-y", 25)
    second.enter("until stty size | grep 70; do sleep .1; done")
    second.expect("25 70")
    third.enter("hutch attach n; echo left=$?")
    second.expect("left=0")
    assert "now attached to another terminal" in second.screen()
    third.expect("25 70")
    third.enter("exit 7")
    third.expect("left=7")
    assert not live(host)


def test_a_run_that_nobody_detached_ends_with_its_terminal_and_one_that_was_attached_does_not(host):
    agent_of(host, "echo ready-$((6 * 7)); sleep 1000")
    host.hutch("--detach", "--name", "stays", "tool")
    windows = Window(host, "1"), Window(host, "2")
    for window, line in zip(windows, ("hutch attach stays", "hutch --name goes tool")):
        window.enter(line)
        window.expect("ready-42")
    for window in windows:
        window.tmux("respawn-pane", "-k", "cat")
    wait_until(lambda: list(live(host)) == ["stays"] and "hutch attach stays " not in processes().values())
    windows[0].tmux("respawn-pane", "-k", "hutch attach stays; echo left=$?; cat")
    windows[0].expect("ready-42")
    host.hutch("stop", "stays")
    windows[0].expect("left=143")
    assert not any("sleep 1000" in line for line in processes().values())


def test_the_key_reaches_the_command_unless_d_follows(host):
    agent_of(host, r"stty raw -echo; printf '\033[?2004hready-%s' 42; cat > typed")
    window = Window(host, "1")
    window.enter("hutch --name n tool")
    window.expect("ready-42")
    typed = b""
    window.tmux("set-buffer", "\x1dd")
    for action, arrives in [
        (["send-keys", "C-]"], b"\x1d"),
        (["send-keys", "C-]", "x", "d"], b"\x1dxd"),
        (["send-keys", "C-]", "C-]", "d"], b"\x1dd"),
        (["send-keys", "C-]", "Up"], b"\x1d\x1b[A"),
        (["paste-buffer", "-p"], b"\x1b[200~\x1dd\x1b[201~"),
        (["send-keys", "-l", "a\x1b[93;5u\x1b[93;5:3ud"], b"a"),
    ]:
        window.tmux(*action)
        typed += arrives
        wait_until(lambda: host.path("typed").exists() and host.path("typed").read_bytes() == typed)
    window.expect("n runs on")


def test_suspending_an_attached_agent_stops_only_the_viewer(host):
    agent_of(host, "echo ready-$((6 * 7)); until test -e go; do sleep .05; done; echo went-on | tee went; read -r")
    window = Window(host, "1")
    window.enter("hutch --detach tool && hutch attach")
    window.expect("ready-42")
    window.press("C-z")
    window.expect("Stopped")
    host.write("go")
    wait_until(host.path("went").exists)
    window.enter("fg")
    window.expect("went-on")


def test_a_request_that_came_while_detached_shows_on_the_screen_and_is_answered(host):
    host.write("~/data/file", "the-data")
    agent_of(host, "echo asking; hutch request --ro ~/data; cat ~/data/file; read -r")
    host.hutch("--detach", "--name", "n", "tool")
    wait_until(lambda: json.loads(host.hutch("requests", "--json").stdout))
    window = Window(host, "1")
    window.enter("hutch attach")
    window.expect("hutch: 1 request, press Ctrl-]")
    window.detach()
    assert "press Ctrl-]" not in window.screen()
    window.enter("hutch attach")
    window.expect("press Ctrl-]")
    window.press("C-]")
    window.expect("yes, for this run")
    window.press("y")
    window.expect("the-data")
    assert "press Ctrl-]" not in window.tmux("capture-pane", "-p", "-S", "-200")


def test_a_terminal_that_takes_no_output_keeps_nobody_else_out(host):
    agent_of(host, "until test -e go; do seq 5000; done; echo done-$((6 * 7)); read -r")
    master, slave = pty.openpty()
    host.cleanup.callback(os.close, master)
    stuck = host.spawn(["setsid", "-c", HUTCH, "--name", "n", "tool"], stdin=slave, stdout=slave, stderr=slave)
    os.close(slave)
    while b"4999" not in os.read(master, 4096):  # Only then does the supervisor know that its command has started.
        pass
    window = Window(host, "1")
    window.enter("hutch attach n")
    assert stuck.wait() == 0
    host.write("go")
    window.expect("done-42")


def test_the_loss_of_the_screens_reader_ends_nothing(host):
    agent_of(host, "trap 'echo drawn-again' WINCH; while :; do echo tick; sleep .1; done")
    host.hutch("--detach", "--name", "n", "tool")
    wait_until(lambda: host.hutch("logs", "n").stdout.count("tick") > 1)
    readers = [pid for pid in children(live(host)["n"]["pid"]) if "--read" in processes().get(pid, "")]
    os.kill(readers[-1], signal.SIGKILL)
    wait_until(lambda: "drawn-again" in host.hutch("logs", "n").stdout)


def test_the_viewer_gets_no_more_than_the_first_terminal_would(host):
    agent_of(host, r"printf '\033]52;c;aGk=\a\033]2;a title\aready-%s' 42; read -r; printf '\033]52;c;aGk=\a'")
    window = Window(host, "1")
    window.tmux("set", "-g", "set-clipboard", "on")
    window.enter("hutch --detach tool && hutch attach; echo left=$?")
    window.expect("ready-42")
    window.await_(lambda: window.tmux("display", "-p", "#{pane_title}") == "a title\n", "the title")
    window.press("Enter")
    window.expect("left=0")
    assert "tried to set your clipboard" in window.screen() and window.tmux("list-buffers") == ""
    window.enter(r"printf '\033]52;c;aGk=\a'")
    wait_until(lambda: "hi" in window.tmux("list-buffers"))


def test_attach_says_what_it_lacks_and_refuses_a_sandbox(host):
    host.hutch("run", "--detach", "--name", "piped", "sleep", "1000")
    assert "hutch logs -f piped" in host.hutch("attach", check=125).stderr
    agent_of(host, "echo ready-$((6 * 7)); read -r")
    host.hutch("--detach", "--name", "n", "tool")
    assert "needs a terminal" in host.hutch("attach", check=125).stderr
    window = Window(host, "1")
    window.enter("unshare --map-current-user hutch attach n; echo left=$?")
    window.expect("left=125")
    assert "another user namespace" in window.screen() and "ready-42" not in window.screen()
    window.enter("hutch attach n")
    window.expect("ready-42")


@pytest.mark.parametrize("whole_job", [False, True])
def test_a_signal_reaches_a_foreground_command_once(host, whole_job):
    count = "import signal as s; w = {s.SIGRTMIN, s.SIGUSR1, s.SIGUSR2}; s.pthread_sigmask(s.SIG_BLOCK, w)\n"
    count += "log = open('heard', 'w')\nwhile True: print(s.sigwait(w).name, file=log, flush=True)"
    master, slave = pty.openpty()
    host.cleanup.callback(os.close, master)
    run = host.spawn(["setsid", "-c", HUTCH, "run", "/usr/bin/python3", "-c", count], stdin=slave, stdout=slave)
    os.close(slave)
    wait_until(host.path("heard").exists)
    lull(0.05)
    (os.killpg if whole_job else os.kill)(run.pid, signal.SIGUSR1)
    wait_until(host.path("heard").read_text)
    run.send_signal(signal.SIGUSR2)
    wait_until(lambda: "SIGUSR2" in host.path("heard").read_text())
    assert host.path("heard").read_text().split() == ["SIGUSR1", "SIGUSR2"]
    run.kill()
    wait_until(lambda: not any("sigwait" in line for line in processes().values()))


@pytest.mark.parametrize(
    "name, trust, keys, ready",
    [
        ("claude", "Yes, I trust", ["Down", "Enter"], "? for shortcuts"),
        ("codex", "Trust and continue", ["Enter"], "my-model default"),
        ("gemini", "Trust parent folder", ["Enter"], "1 MCP server"),
    ],
)
def test_a_real_agents_screen_is_drawn_as_tmux_had_it(repo, name, trust, keys, ready):
    move_in(repo, name)
    repo.env["TERM"] = "tmux-256color"
    first, second = Window(repo, "1", (120, 40)), Window(repo, "2", (120, 40))
    first.enter(f"hutch --detach {name} && hutch attach")
    first.expect(trust)
    wait_until(lambda: [run["state"] for run in live(repo).values()] == ["waiting"])
    first.choose(trust, *keys)
    first.choose(ready)
    first.say("hello there", ANSWER)

    # The first terminal got the agent's own output, and the second gets only the drawing. An agent may still
    # change a tip or a timer in between.
    def is_drawn_alike(one, other):
        before = one.picture()
        other.enter("clear; hutch attach")
        one.expect("now attached to another terminal")
        other.expect(ANSWER)
        lull(3, until=lambda: other.picture() == before)
        return before, other.picture()

    for _ in range(4):
        lull(1.5)
        before, after = is_drawn_alike(first, second)
        if before == after:
            break
        first, second = second, first
    assert before == after
    second.say("and once more", lambda: second.screen().count(ANSWER) >= 2)
