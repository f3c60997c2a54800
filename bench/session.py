"""A session's work on a real npm project, inside with the default settings and a tracked `.mcp.json`, beside the host.

The project is zod 3, with its own tests. scripts/bench installs its dependencies in build/session beforehand, which
leaves the lock file and npm's cache there.
"""

import shutil
import subprocess
from pathlib import Path

from common import HUTCH, SOURCE, compare, workspace
from work import time_steps

PREPARED = SOURCE / "build/session"
STEPS = {
    "install": "npm ci",
    "build": "npm run build",
    "test": "npm test",
    "git": "git switch -qc work && sed -i '1i // Edited.' src/*.ts && git status && git diff && git commit -qam edit"
    " && git log --stat && git switch -q main && git branch -qD work",
}


def make_project(project: Path) -> None:
    shutil.copytree(SOURCE / "bench/session", project, dirs_exist_ok=True)
    shutil.copytree(PREPARED / "node_modules/zod/src/v3", "src", ignore=shutil.ignore_patterns("benchmarks"))
    shutil.copy(PREPARED / "package-lock.json", project)
    # In the project, since the defaults show nothing of the home.
    shutil.copytree(PREPARED / "cache", ".cache")
    settings = ["cache=.cache", "offline=true", "audit=false", "fund=false", "update-notifier=false", "loglevel=error"]
    Path(".npmrc").write_text("\n".join(settings) + "\n")
    Path(".gitignore").write_text("node_modules\ndist\n.cache\n")
    Path(".mcp.json").write_text('{"mcpServers": {}}\n')
    subprocess.run("git switch -qc main && git add -A && git commit -qm zod", shell=True, check=True)
    subprocess.run("npm ci >/dev/null && sync", shell=True, check=True)


if __name__ == "__main__":
    if not (PREPARED / "package-lock.json").exists():
        raise SystemExit("the project's dependencies are missing; run: scripts/bench session")
    with workspace() as place:
        make_project(place)
        times = time_steps({"host": [], "inside": [HUTCH, "run", "--"]}, STEPS.values(), 3)
        for title, inside, host in zip([*STEPS, "the session, launch included"], times["inside"], times["host"]):
            compare(title, inside, "the host", host)
