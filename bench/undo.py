"""The first `hutch claude` in a project beside a `tar` of it, later checkpoints beside `git status`, and an undo."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from agent import move_in
from checkout import FILES, STATUS, check_out
from common import HUTCH, Command, compare, medians, race, workspace

ROUNDS = 9


def timed(command: Command) -> list[float]:
    """Milliseconds until its first output, and until its end. What was written before is on the disk by then."""
    subprocess.run(["sync", "-f", "."], check=True)
    began = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        spoke = time.perf_counter()
    assert process.returncode == 0
    return [(moment - began) * 1000 for moment in (spoke, time.perf_counter())]


def report(title: str, command: Command) -> None:
    """The memory is that of the largest process that it waited for."""
    result = subprocess.run(
        ["/usr/bin/time", "-f", "%e %M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
    )
    seconds, kilobytes = result.stderr.split()[-2:]
    print(f"{title}: {float(seconds):.2f} s, {int(kilobytes) / 1024:.0f} MB", flush=True)


def forget_all() -> None:
    shutil.rmtree(Path.home() / ".local/state/hutch", ignore_errors=True)


def first_launch_and_tar() -> list[float]:
    archive = Path.home() / "project.tar"
    forget_all()
    times = [*timed([HUTCH, "claude"]), timed(["tar", "-cf", str(archive), "."])[1]]
    archive.unlink()
    return times


def time_later_checkpoints() -> None:
    forget_all()
    report("a first run with --undo", [HUTCH, "run", "--undo", "--name", "r", "true"])
    os.sync()
    times = race({"ours": [HUTCH, "checkpoint", "r"], "git": STATUS, "run": [HUTCH, "run", "--undo", "true"]}, 15)
    compare("a later checkpoint", times["ours"], "git status", times["git"])
    compare("a run with --undo, which takes two", times["run"], "git status", times["git"])


def time_undos(project: Path) -> None:
    subprocess.run([HUTCH, "run", "-q", "--undo", "rm", "-r", "files"], check=True)
    report("the undo of `rm -r` of all", [HUTCH, "undo"])
    with (project / "large").open("wb") as large:
        for _ in range(1024):
            large.write(os.urandom(2**20))
    report("a run with --undo that removes a new 1 GB file", [HUTCH, "run", "--undo", "rm", "large"])
    report("its undo", [HUTCH, "undo"])


if __name__ == "__main__":
    with workspace() as top:
        move_in(Path.home(), "/bin/echo")
        check_out(top)
        started, ended, tar = medians([first_launch_and_tar() for _ in range(ROUNDS)])
        compare(f"the first hutch claude in {FILES:,} files, until it has ended", ended, "tar", tar)
        compare("  until the agent starts", started, "tar", tar)
        time_later_checkpoints()
        time_undos(top)
