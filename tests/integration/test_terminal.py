import re

import pytest

from harness import wait_until
from terminal import Terminal


@pytest.fixture
def terminal(host):
    return Terminal(host)


def test_ctrl_c_interrupts_only_the_inner_job(terminal):
    terminal.enter("hutch run --env PS1=inner$ -- bash --norc; echo ended=$?")
    terminal.at_prompt("inner$")
    terminal.enter("sh -c 'echo sleep$((1))ng; exec sleep 1000'")
    terminal.expect("sleep1ng")
    terminal.press("C-c")
    terminal.at_prompt("inner$")
    terminal.enter("exit 7")
    terminal.expect("ended=7")


@pytest.mark.parametrize("pipeline", ["", "| cat"])
def test_ctrl_z_and_fg(terminal, pipeline):
    terminal.enter(f"hutch run -- sh -c 'echo wait$((1))ng; read x; echo got=$x' {pipeline}")
    terminal.expect("wait1ng")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.enter("echo outer=$((6*7))")
    terminal.expect("outer=42")
    terminal.enter("fg")
    wait_until(lambda: terminal.screen().count("hutch run") == 3)
    terminal.enter("every-key")
    terminal.expect("got=every-key")


def test_the_size_follows_and_the_terminal_is_private(terminal):
    terminal.enter(
        "hutch run -- sh -c 'stty size; echo ttys=$(ls /dev/pts) $(tty); while sleep 0.1; do stty size; done'"
    )
    terminal.expect("40 100")
    terminal.expect("ttys=0 ptmx /dev/pts/0")
    terminal.tmux("resize-window", "-x", "90", "-y", "30")
    terminal.expect("30 90")


def test_prompts_work_and_piped_bytes_are_unchanged(terminal, host):
    host.write(
        "ask.py",
        "import getpass, sys\nsys.stdout.buffer.write(getpass.getpass('Word: ').encode() + b'\\n\\r\\0' +"
        " input().encode())",
    )
    terminal.enter("hutch run -- /usr/bin/python3 ask.py | cat > out; echo ended=$?")
    terminal.expect("Word:")
    terminal.enter("unseen")
    wait_until(lambda: "icanon" in host.sh(f"stty -a -F {terminal.tmux('display', '-p', '#{pane_tty}')}").split())
    terminal.enter("echoed")
    terminal.expect("ended=0")
    assert host.path("out").read_bytes() == b"unseen\n\r\0echoed"
    assert "unseen" not in terminal.screen() and terminal.screen().count("echoed") == 1


def test_dev_tty_works_with_every_stream_redirected(terminal):
    terminal.enter(
        "hutch run -- sh -c 'echo ask$((1))ng > /dev/tty; read x < /dev/tty; "
        "echo got=$x > /dev/tty' </dev/null &>/dev/null"
    )
    terminal.expect("ask1ng")
    terminal.enter("answer")
    terminal.expect("got=answer")


def test_a_pager_in_the_pipeline_keeps_its_keys(terminal):
    terminal.enter("hutch run -- sh -c 'seq 1000; sleep 1000' | less")
    terminal.at_prompt(":")
    terminal.press("Space")
    terminal.expect("\n70\n")


@pytest.mark.parametrize("ending", ["exit 0", "kill -KILL $$", "sleep 1000"])
def test_the_outer_terminal_is_restored(terminal, ending):
    terminal.enter(
        f"a=$(stty -g); hutch run --timeout 1s -- sh -c 'stty raw -echo; {ending}'; [ $a = $(stty -g) ]; echo same=$?"
    )
    terminal.expect("same=0")


def test_the_command_cannot_push_input(terminal, host):
    host.write(
        "push.py", "import fcntl, termios\nfor c in b'touch pushed\\n': fcntl.ioctl(0, termios.TIOCSTI, bytes([c]))"
    )
    terminal.enter("hutch run -- /usr/bin/python3 push.py")
    terminal.expect("PermissionError")
    terminal.at_prompt()  # Until then, keys go to the sandbox.
    terminal.enter("echo idle=$((1))")
    terminal.expect("idle=1")
    assert not host.path("pushed").exists()


def test_a_background_run_leaves_the_terminal_alone(terminal):
    terminal.enter("hutch run -- sh -c 'echo back$((1))ground; read x; echo got=$x' &")
    terminal.expect("back1ground")
    terminal.enter("echo outer=$((6*7))")
    terminal.expect("outer=42")
    terminal.enter("fg")
    wait_until(lambda: terminal.screen().count("hutch run") == 2)
    terminal.enter("late")
    terminal.expect("got=late")


def test_exec_has_a_terminal_of_its_own(terminal, host):
    host.start("read x", "--name", "live")
    terminal.enter("hutch exec live -- sh -c 'echo on=$(tty); sleep 1000'; echo ended=$?")
    terminal.expect("on=/dev/pts/0")
    terminal.press("C-c")
    terminal.expect("ended=130")


def test_the_clipboard_is_never_read_and_set_only_with_the_flag(terminal, host):
    terminal.tmux("set", "-g", "set-clipboard", "on", ";", "set-buffer", "fake-copied")
    host.write("ask", r"""stty raw -echo; printf '\033]52;c;?\a\033[5n'; read -rd n reply; stty sane
        echo "${reply//[^a-zA-Z0-9]}" > reply; printf '\033]52;c;%s\a' $(printf planted | base64)""")
    for number, (start, is_read, is_set) in enumerate(
        [("hutch run --", False, False), ("hutch run --clipboard --", False, True), ("", True, True)]
    ):
        terminal.tmux("set-buffer", "fake-copied")
        terminal.enter(f"clear; {start} bash ask; echo ended=$(({number}))")
        terminal.expect(f"ended={number}")
        assert ("ZmFrZS1jb3BpZWQ" in host.path("reply").read_text()) == is_read
        assert terminal.tmux("show-buffer") == ("planted" if is_set else "fake-copied")
        assert ("--clipboard" in terminal.screen()) == (not is_set)


@pytest.mark.parametrize("ending", ["", " | cat", " & wait"])
def test_no_reply_is_left_for_the_outer_shell(terminal, host, ending):
    host.write("ask", r"printf '\033[5n\033[c\033[?1004h'; for n in $(seq 200); do printf '\033[>q'; done")
    host.write("outer", r"""stty raw -echo; printf '\033[6n'; read -rd R left; stty sane; echo "left=${#left}." """)
    command = "sh -c 'sh ask > /dev/tty'"
    terminal.enter(f"hutch run -- {command}{ending}; clear; bash outer")
    terminal.expect("left=5.")
    terminal.enter(f"stty -icanon; {command}; clear; bash outer")
    terminal.await_(lambda: re.search(r"left=\d{4}", terminal.screen()), "the replies")


def test_colours_titles_and_the_mouse_still_work(terminal, host):
    host.write("draw", r"printf '\033[31mred\033[m\033]2;a title\a\033[?1000h'; read line")
    terminal.enter("hutch run -- sh draw; echo ended=$?")
    state = ("display", "-p", "#{pane_title} #{mouse_any_flag}")
    wait_until(lambda: terminal.tmux(*state) == "a title 1\n")
    assert "\x1b[31mred" in terminal.tmux("capture-pane", "-pe")
    terminal.press("Enter")
    terminal.expect("ended=0")
    assert terminal.tmux(*state) == "a title 0\n"
