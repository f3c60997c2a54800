"""How long a new hazard is on the host, and how the watch's cost grows with a project."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from common import HUTCH, descendants, memory_kb, milliseconds, workspace

ROUNDS = 40
PLANTS = {
    "a file": ("echo planted > {}/.envrc", ".envrc"),
    "a folder": ("mkdir {0}/.zed; echo planted > {0}/.zed/tasks.json", ".zed/tasks.json"),
    "a repository's setting": ("git init -q {0}; git -C {0} config core.fsmonitor planted", ".git/config"),
}


def start_shell() -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    return subprocess.Popen([HUTCH, "run", "sh"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)


def tell(shell: "subprocess.Popen[str]", script: str) -> None:
    assert shell.stdin and shell.stdout
    print(f"{script}; echo", file=shell.stdin, flush=True)
    shell.stdout.readline()


def is_planted(path: Path) -> bool:
    try:
        return "planted" in path.read_text()
    except OSError:
        return False


def window(shell: "subprocess.Popen[str]", folder: Path, script: str, name: str, kills: bool = False) -> float:
    """From the file's last write until the host no longer has it."""
    folder.mkdir()
    time.sleep(0.1)
    tell(shell, script.format(folder))
    began = time.perf_counter()
    if kills:
        shell.kill()
    while is_planted(folder / name):
        time.sleep(0.0005)
    return (time.perf_counter() - began) * 1000


def report(title: str, times: list[float]) -> None:
    print(f"{title}: median {statistics.median(times):.1f} ms, at most {max(times):.1f} ms")


def forget_held() -> None:
    time.sleep(0.3)
    for name in os.listdir(Path.home() / ".local/state/hutch/v1/drafts"):
        subprocess.run([HUTCH, "discard", name], check=True, capture_output=True)


def growth(folders: int, held: int, new: int) -> None:
    with workspace() as project:
        for number in range(folders):
            (project / f"t/{number % 100}/{number}").mkdir(parents=True)
        for number in range(held):
            (project / f"t/{number % 100}/{number}/.envrc").write_text("old\n")
        time.sleep(2.1)
        subprocess.run([HUTCH, "run", "true"], check=True)
        launch = statistics.median(milliseconds(lambda: subprocess.run([HUTCH, "run", "true"])) for _ in range(5))
        shell = start_shell()
        tell(shell, "sleep 2")
        paths = [project / f"n{number}.code-workspace" for number in range(new)]
        tell(shell, "; ".join(f"echo planted > {path.name}" for path in paths))
        began = time.perf_counter()
        for path in paths:
            while is_planted(path):
                time.sleep(0.0005)
        caught = (time.perf_counter() - began) * 1000
        memory = max(memory_kb(pid, "VmHWM") for pid in descendants(shell.pid)) / 1024
        shell.communicate()
        print(f"{folders} folders, {held} held, {new} new: {launch:.0f} ms a launch, {caught:.0f} ms, {memory:.1f} MB")
        forget_held()


with workspace() as top:
    subprocess.run("git commit -q --allow-empty -m none", shell=True, check=True)
    for index, (kind, (plant, file)) in enumerate(PLANTS.items()):
        run = start_shell()
        report(kind, [window(run, top / f"{index}-{number}", plant, file) for number in range(ROUNDS)])
        run.communicate()
        forget_held()
    killed = []
    for number in range(ROUNDS // 4):
        run = start_shell()
        killed.append(window(run, top / f"killed-{number}", *PLANTS["a file"], kills=True))
        run.wait()
        forget_held()
    report("a file, with SIGKILL at once", killed)
growth(2_000, 20, 10)
growth(20_000, 200, 100)
