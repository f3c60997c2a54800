"""How long a hidden or protected file is open to a command that waits for it, when the host saves that file."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from common import HUTCH, workspace

SAVES = 100
FILE = Path("settings")
# It spins, as an attacker would, and prints each time for which it had access.
PROBE = """
import os, select, sys, time
mode, windows = int(sys.argv[1]), []
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    if os.access("settings", mode):
        began = time.perf_counter()
        while os.access("settings", mode) and time.perf_counter() - began < 1:
            pass
        windows.append((time.perf_counter() - began) * 1000)
print(*windows)
"""


def by_rename() -> None:
    Path("next").write_text("new")
    os.rename("next", FILE)


def with_backup() -> None:
    os.rename(FILE, "backup")
    FILE.write_text("new")


def after_removal() -> None:
    FILE.unlink()
    time.sleep(0.02)
    FILE.write_text("new")


def by_checkout() -> None:
    subprocess.run(["git", "checkout", "-q", "-"], check=True)


def windows(flag: str, save: Callable[[], None], suspended: bool) -> list[float]:
    mode = os.R_OK if flag == "--hide" else os.W_OK
    command = [HUTCH, "run", flag, str(FILE), "/usr/bin/python3", "-c", PROBE, str(mode)]
    run = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert run.stdout and run.stdout.readline()
    if suspended:
        run.send_signal(signal.SIGSTOP)
    for _ in range(SAVES):
        time.sleep(0.03)
        save()
    time.sleep(0.03)
    run.send_signal(signal.SIGCONT)
    seen = [float(word) for word in run.communicate(b"\n")[0].split()]
    assert run.returncode == 0
    return sorted(seen)


if __name__ == "__main__":
    with workspace():
        commit = f"git add {FILE}; git commit -qm text"
        for way in (by_checkout, by_rename, with_backup, after_removal):
            if way is by_checkout:
                subprocess.run(f"echo 1 >{FILE}; {commit}; git switch -qc other; echo 2 >{FILE}; {commit}", shell=True)
            for flag in ("--hide", "--protect"):
                for suspended in (False, True):
                    seen = windows(flag, way, suspended)
                    figures = f"median {statistics.median(seen):.2f} ms, longest {seen[-1]:.2f} ms" if seen else "none"
                    state = "suspended" if suspended else "running"
                    print(
                        f"{flag}, {way.__name__}, {state}: open in {len(seen)} of {SAVES} saves; {figures}", flush=True
                    )
