"""Git and file work beside the host, in a project of 20,000 files with a tracked `.mcp.json`, which is held."""

import subprocess
from pathlib import Path

from common import HUTCH, Command, compare, workspace
from work import time_steps

FILES = 20_000
CHANGED = 2000
WORK = {
    "git switch across 2,000 files, there and back": "git switch -q other && git switch -q main",
    "cp -r and rm -r of 2,000 files": "cp -r src/0 copy && rm -r copy",
    "reading 2,000 files": "find src/0 -type f -exec cat {} +",
}
WAYS: dict[str, Command] = {
    "host": [],
    "with a tracked .mcp.json": [HUTCH, "run", "--"],
    "with a tracked, hidden file too": [HUTCH, "run", "--hide", "private", "--"],
}


def commit_version(project: Path, count: int, version: str) -> None:
    for number in range(count):
        path = project / f"src/{number // CHANGED}/{number // 100}/{number}.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"export const {version}{number} = {number};\n" * 20)
    subprocess.run(f"git add -A && git commit -qm {version}", shell=True, check=True)


def make_branches(project: Path) -> None:
    (project / ".mcp.json").write_text('{"mcpServers": {}}\n')
    (project / "private").write_text("notes\n")
    subprocess.run("git config gc.auto 0 && git switch -qc main", shell=True, check=True)
    commit_version(project, FILES, "old")
    subprocess.run(["git", "switch", "-qc", "other"], check=True)
    commit_version(project, CHANGED, "new")
    subprocess.run("git switch -q main && git gc -q && sync", shell=True, check=True)


def measure(title: str, script: str) -> None:
    times = time_steps(WAYS, [script], 8)
    for name in list(WAYS)[1:]:
        for part, inside, host in zip(["the work alone", "launch included"], times[name], times["host"]):
            compare(f"{title}, {name}, {part}", inside, "the host", host)


if __name__ == "__main__":
    with workspace() as place:
        make_branches(place)
        for case, command in WORK.items():
            measure(case, command)
