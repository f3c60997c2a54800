"""hutch's own share of `hutch claude`: the agent is a program that exits at once, in npm's layout."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from common import HUTCH, compare, finish, medians, milliseconds, race, start, workspace

IMPORTED = 200


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def move_in(home: Path, program: str = "/bin/true") -> None:
    package = home / ".npm-packages/lib/node_modules/agent"
    write(package / "package.json", "{}")
    shutil.copy(program, package / "claude")
    (home / ".npm-packages/bin").mkdir()
    (home / ".npm-packages/bin/claude").symlink_to(package / "claude")
    os.environ.update(
        PATH=f"{home}/.npm-packages/bin:{os.environ['PATH']}", ANTHROPIC_API_KEY="fake", SHELL="/bin/bash"
    )
    servers = {"notes": {"command": "python3", "args": ["-m", "notes"]}}
    projects = {f"/work/{number}": {"allowedTools": ["Bash(make:*)"]} for number in range(50)}
    write(home / ".claude.json", json.dumps({"mcpServers": servers, "projects": projects}))
    write(home / ".claude/settings.json", json.dumps({"model": "opus"}))
    for number in range(IMPORTED - 2):
        name = f"skills/skill{number // 4}/part{number}.md" if number % 2 else f"commands/command{number}.md"
        write(home / ".claude" / name, "Some words of advice.\n" * 100)


def first_and_plain() -> list[float]:
    subprocess.run([HUTCH, "gc", "--state"], check=True, capture_output=True)
    return [milliseconds(lambda: finish(start(command))) for command in ([HUTCH, "claude"], [HUTCH, "run", "true"])]


if __name__ == "__main__":
    with workspace():
        move_in(Path.home())
        plan = json.loads(subprocess.check_output([HUTCH, "plan", "--json", "-p", "claude"]))
        assert sum(len(entry["files"]) for entry in plan["imports"]) == IMPORTED
        first, plain = medians([first_and_plain() for _ in range(11)])
        compare("the first launch in a project, which copies", first, "hutch run", plain)
        times = race({"agent": [HUTCH, "claude"], "plain": [HUTCH, "run", "true"]}, 200)
        compare(f"hutch claude, {IMPORTED} imported files", times["agent"], "hutch run", times["plain"])
