"""Checkpoints beside `git status`, a draft's checkpoint and fork beside a launch, and memory."""

import os
import subprocess
from pathlib import Path

from common import HUTCH, Command, compare, finish, medians, milliseconds, race, start, workspace

FILES = 100_000


def timed(*words: str) -> float:
    return milliseconds(lambda: finish(start([HUTCH, *words])))


def report(title: str, command: Command) -> None:
    """Of the largest process that it waited for."""
    result = subprocess.run(
        ["/usr/bin/time", "-f", "%e %M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
    )
    seconds, kilobytes = result.stderr.split()[-2:]
    print(f"{title}: {float(seconds):.2f} s, {int(kilobytes) / 1024:.0f} MB", flush=True)


def time_runs(project: Path) -> None:
    report("the first checkpoint", [HUTCH, "run", "--undo", "--name", "r", "true"])
    os.sync()
    times = race(
        {"ours": [HUTCH, "checkpoint", "r"], "git": ["git", "status"], "run": [HUTCH, "run", "-q", "--undo", "true"]},
        15,
    )
    compare("a later checkpoint", times["ours"], "git status", times["git"])
    compare("a run with --undo, which takes two", times["run"], "git status", times["git"])
    with (project / "large").open("wb") as large:
        for _ in range(1024):
            large.write(os.urandom(2**20))
    report("a run with --undo that removes a new 1 GB file", [HUTCH, "run", "--undo", "rm", "large"])
    report("its diff", [HUTCH, "diff"])
    report("its undo", [HUTCH, "undo"])
    (project / "large").unlink()
    subprocess.run([HUTCH, "run", "-q", "--undo", "rm", "-r", "files"], check=True)
    report("the undo of `rm -r` of all", [HUTCH, "undo"])


def time_drafts() -> None:
    samples = []
    for number in range(15):
        edit = f"for f in files/0/{number}/*; do echo edit >> $f; done"
        subprocess.run([HUTCH, "run", "-q", "--draft", "--name", "d", "sh", "-c", edit], check=True)
        samples.append([timed("checkpoint", "d"), timed("fork", "d", "e"), race({"": [HUTCH, "run", "true"]}, 5)[""]])
        for name in "de":
            timed("discard", name)
    checkpoint, fork, launch = medians(samples)
    compare("a checkpoint of a draft with 100 changes", checkpoint, "a plain launch", launch)
    compare("a fork of it", fork, "a plain launch", launch)
    for title, script in {
        "a 1 GB file": "head -c 1G /dev/urandom > large",
        "400 MB of text": "for i in $(seq 100); do base64 /dev/urandom | head -c 4M > text$i; done",
        "100,000 changed files": "find files -type f -exec truncate -s 3 {} +",
    }.items():
        subprocess.run([HUTCH, "run", "-q", "--draft", "--name", "d", "sh", "-c", script], check=True)
        for words in (["diff", "--stat"], ["diff"], ["apply"]):
            report(f"{' '.join(words)} of a draft with {title}", [HUTCH, *words, "d"])
        timed("discard", "d")


with workspace() as top:
    for index in range(FILES):
        path = top / f"files/{index // 10000}/{index // 100}/f{index}"
        if index % 100 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"file {index}\n" * 20)
    subprocess.run(
        "git add -A; git -c gc.auto=0 commit -qm files; git gc -q; sleep 1; git status -s", shell=True, check=True
    )
    time_runs(top)
    time_drafts()
