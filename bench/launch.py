"""Launch time beside bubblewrap: on a clean host, in a large repository, and with many mounts."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from common import (
    BWRAP,
    HUTCH,
    PREFIX,
    SOURCE,
    Command,
    bubblewrap,
    compare,
    fill,
    finish,
    medians,
    race,
    start,
    version,
    workspace,
)

PEER = version([BWRAP])
DROP_IN = str(PREFIX / "bin/hutch-bwrap")


def beside_bubblewrap(title: str, rounds: int) -> None:
    times = race({"hutch": [HUTCH, "run", "true"], "peer": [*bubblewrap(), "true"]}, rounds)
    compare(f"workspace, {title}", times["hutch"], PEER, times["peer"])


def back_to_back() -> None:
    """In bursts, so that each program pays for the clean-up after its own launches."""
    commands = {"hutch": [HUTCH, "run", "true"], "peer": [*bubblewrap(), "true"]}
    bursts = [[race({name: command}, 20, pause=0)[name] for name, command in commands.items()] for _ in range(10)]
    ours, theirs = medians(bursts)
    compare("workspace, back to back", ours, PEER, theirs)


def system_calls(command: Command) -> int:
    with tempfile.NamedTemporaryFile("r") as summary:
        finish(start(["strace", "-fc", "-U", "calls", "-o", summary.name, *command]))
        return int(summary.read().split()[-2])


def page_faults(command: Command) -> int:
    """Of the processes that are waited for. bubblewrap waits for all only under --as-pid-1."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    finish(start(command))
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt - before


def clean() -> None:
    beside_bubblewrap("with pauses", 200)
    back_to_back()
    ours = [HUTCH, "run", "true"]
    compare("system calls", system_calls(ours), PEER, system_calls([*bubblewrap(), "true"]), "calls")
    compare("page faults", page_faults(ours), PEER, page_faults([*bubblewrap(), "--as-pid-1", "true"]), "faults")
    times = race({"plain": [HUTCH, "run", "true"], "allow": [HUTCH, "run", "--allow", "a.example", "true"]}, 100)
    compare("with an unused --allow", times["allow"], "without", times["plain"])
    times = race({"ours": [*bubblewrap(DROP_IN), "true"], "peer": [*bubblewrap(), "true"]}, 100)
    compare("hutch-bwrap, with pauses", times["ours"], PEER, times["peer"])


def commit_all() -> None:
    """It then waits, since hutch trusts what it knows of a folder only once that is two seconds old."""
    subprocess.run("git add -A && git -c gc.auto=0 commit -qm files && sync && sleep 2", shell=True, check=True)


def walk_beside_git(title: str) -> None:
    """The walk's cost is what this project adds to a plan."""
    with tempfile.TemporaryDirectory(dir=Path.home()) as empty:
        subprocess.run(["git", "init", "-q", empty], check=True)
        finish(start([HUTCH, "run", "true"]))
        commands = {"here": [HUTCH, "plan"], "empty": [HUTCH, "plan", "-C", empty], "git": ["git", "status"]}
        times = race(commands, 21)
    compare(f"the walk, {title}", times["here"] - times["empty"], "git status", times["git"])


def large_repository() -> None:
    fill(Path.cwd(), 20_000)
    Path(".mcp.json").write_text("{}\n")
    commit_all()
    beside_bubblewrap("20,000 files and a .mcp.json", 100)
    walk_beside_git("100 files in each folder")


def many_folders() -> None:
    fill(Path.cwd(), 20_000, in_each=5)
    commit_all()
    walk_beside_git("5 files in each folder")
    fill(Path("build"), 100_000, in_each=5)
    Path(".gitignore").write_text("build\n")
    commit_all()
    walk_beside_git("and 20,000 ignored folders")


def padded() -> None:
    title = f"{len(Path('/proc/self/mounts').read_text().splitlines())} mounts"
    beside_bubblewrap(title, 15)
    plain = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"]
    times = race(
        {"hutch": [HUTCH, "run", "-p", "governed", "true"], "drop-in": [DROP_IN, *plain], "peer": [BWRAP, *plain]},
        7,
        pause=0.1,
    )
    compare(f"governed, {title}", times["hutch"], PEER + " --ro-bind / /", times["peer"])
    compare(f"hutch-bwrap --ro-bind / /, {title}", times["drop-in"], PEER, times["peer"])


if __name__ == "__main__":
    with workspace():
        if sys.argv[1:] == ["padded"]:
            padded()
        else:
            clean()
            subprocess.run(
                [SOURCE / "scripts/pad-mounts", "8000", "/mnt", sys.executable, __file__, "padded"], check=True
            )
            large_repository()
            with workspace():
                many_folders()
