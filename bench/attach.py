"""How soon `hutch attach` draws, and what a kept screen adds to typing and to bulk output, beside tmux."""

import contextlib
import os
import pty
import statistics
import subprocess
import termios
import time
from collections.abc import Iterator

from common import HUTCH, Command, compare, milliseconds, workspace

# A full history of styled lines, and then it echoes each key.
AGENT = r"""for i in $(seq 2100); do printf '\033[32m%s\033[0m %090d\n' $i 0; done; stty raw -echo; printf ready; cat"""
TMUX = ["tmux", "-S", "tmux", "-f", "/dev/null"]


@contextlib.contextmanager
def on_terminal(command: Command) -> Iterator[int]:
    master, slave = pty.openpty()
    termios.tcsetwinsize(master, (50, 120))
    with subprocess.Popen(["setsid", "-c", *command], stdin=slave, stdout=slave, stderr=slave) as process:
        os.close(slave)
        try:
            yield master
        finally:
            os.close(master)
            process.terminate()


def read_until(master: int, text: bytes) -> None:
    seen = b""
    while text not in seen:
        seen = seen[-20:] + os.read(master, 65536)


def time_to_show(command: Command, text: bytes) -> float:
    began = time.perf_counter()
    with on_terminal(command) as master:
        read_until(master, text)
        return (time.perf_counter() - began) * 1000


def time_typing(command: Command) -> float:
    with on_terminal(command) as master:
        read_until(master, b"ready")

        def type_one() -> None:
            os.write(master, b"~")
            read_until(master, b"~")

        samples = []
        for _ in range(500):
            time.sleep(0.002)
            samples.append(milliseconds(type_one))
        return statistics.median(samples)


with workspace() as project:
    os.environ["TERM"] = "xterm-256color"
    (project / "agent.sh").write_text(AGENT)
    profiles = project.parent / ".config/hutch/profiles"
    profiles.mkdir(parents=True)
    (profiles / "tool.toml").write_text('command = ["sh", "agent.sh"]')
    subprocess.run([HUTCH, "--detach", "--name", "a", "--quiet", "tool"], check=True, stdout=subprocess.DEVNULL)
    subprocess.run([*TMUX, "new-session", "-d", "sh agent.sh"], check=True)
    ours, theirs = [HUTCH, "attach", "a"], [*TMUX, "attach"]
    draws = [(time_to_show(ours, b"ready"), time_to_show(theirs, b"ready")) for _ in range(30)]
    first, second = (statistics.median(column) for column in zip(*draws))
    compare("attach, with 2,000 lines of history", first, "tmux, without them", second)
    direct = time_typing(["sh", "agent.sh"])
    for name, command in (("attached", ours), ("in the foreground", [HUTCH, "tool"]), ("in tmux", theirs)):
        print(f"a key's echo {name} gains {time_typing(command) - direct:.3f} ms")
    subprocess.run([HUTCH, "stop", "--grace", "0", "a"], check=True, stderr=subprocess.DEVNULL)
    subprocess.run([*TMUX, "kill-server"], check=True)
    flood = ["sh", "-c", "seq -f %090g 200000; echo ready; sleep 1"]
    inside, beside = [HUTCH, "run", "--", *flood], [*TMUX, "new-session", *flood]
    compare("18 MB of output", time_to_show(inside, b"ready"), "in tmux", time_to_show(beside, b"ready"))
