"""Real work on the host, in a sandbox and in a draft, launch included."""

import itertools
import json
import shutil
import subprocess
import tarfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from common import HUTCH, SOURCE, Command, compare, fill, medians, race, workspace


def time_steps(ways: Mapping[str, Command], steps: Iterable[str], rounds: int) -> dict[str, list[float]]:
    """For each way, the median milliseconds of each step of one shell, and last of the whole with its launch."""
    script = "set -e; exec 3>&1 >/dev/null; date +%s%N >&3" + "".join(f"; ({step}); date +%s%N >&3" for step in steps)
    samples: dict[str, list[list[float]]] = {name: [] for name in ways}
    for number in range(rounds):
        # Each leaves the disk work to do, so none may always follow the same one.
        for name in sorted(ways, reverse=number % 2 == 1):
            began = time.perf_counter()
            clock = subprocess.check_output([*ways[name], "sh", "-c", script], stdin=subprocess.DEVNULL).split()
            whole = (time.perf_counter() - began) * 1000
            samples[name].append([*((end - start) / 1e6 for start, end in itertools.pairwise(map(int, clock))), whole])
    return {name: medians(rows) for name, rows in samples.items()}


def measure(title: str, command: Command, rounds: int) -> None:
    ways: dict[str, Command] = {
        "host": [],
        "inside": [HUTCH, "run", "--"],
        "in a draft": [HUTCH, "run", "--quiet", "--draft", "--"],
    }
    times = race({name: [*way, *command] for name, way in ways.items()}, rounds)
    for name in list(ways)[1:]:
        compare(f"{title}, {name}", times[name], "the host", times["host"])


def compile_one_file(project: Path) -> None:
    shutil.copytree(SOURCE / "include", project / "include")
    shutil.copy(SOURCE / "examples/library/main.cpp", project)
    measure("a compile", ["c++", "-std=c++20", "-O2", "-Iinclude", "-c", "main.cpp"], 5)


def install_packages(project: Path) -> None:
    """40 packages of 100 files, from tarballs in the project."""
    fill(Path.home() / "package", 100)
    for number in range(40):
        (Path.home() / "package/package.json").write_text(json.dumps({"name": f"p{number}", "version": "1.0.0"}))
        with tarfile.open(f"p{number}.tgz", "w:gz") as archive:
            archive.add(Path.home() / "package", "package")
    (project / "package.json").write_text(json.dumps({"dependencies": {f"p{n}": f"file:p{n}.tgz" for n in range(40)}}))
    (project / ".gitignore").write_text("node_modules\n.cache\n")
    npm = ["npm", "--offline", "--no-audit", "--no-fund", "--no-update-notifier", "--silent", "--cache", ".cache"]
    subprocess.run([*npm, "install"], check=True)
    measure("npm ci", [*npm, "ci"], 5)


def git_status(project: Path) -> None:
    fill(project, 100_000)
    subprocess.run("git add -A && git -c gc.auto=0 commit -qm files && sync", shell=True, check=True)
    measure("git status", ["git", "status"], 7)
    kinds: dict[str, Command] = {"sandbox": [], "draft": ["--draft"]}
    for title, options in kinds.items():
        live = [HUTCH, "run", "--detach", *options, "--name", title, "--", "sleep", "infinity"]
        subprocess.run(live, check=True, stdout=subprocess.DEVNULL)
        times = race({"host": ["git", "status"], "live": [HUTCH, "exec", title, "--", "git", "status"]}, 21)
        subprocess.run([HUTCH, "stop", title], check=True)
        compare(f"git status, in a live {title}", times["live"], "the host", times["host"])


if __name__ == "__main__":
    for case in (compile_one_file, install_packages, git_status):
        with workspace() as place:
            case(place)
