"""What holding files costs: at launch, and in the calls that are trapped for git's sake."""

import subprocess

from common import HUTCH, compare, fill, race, workspace

WORK = {
    "git switch across 2,000 files": "git switch -q empty; git switch -q main",
    "cp -r and rm -r of them": "cp -r files copy; rm -r copy",
    "reading them all": "find files -type f -exec cat {} +",
}

with workspace() as project:
    subprocess.run("git commit -q --allow-empty -m none; git branch -M main; git branch empty", shell=True, check=True)
    (project / "files").mkdir()
    fill(project / "files", 2000)
    (project / "settings").mkdir()
    for name in ("settings/a.json", "settings/b.json", "held", "hidden"):
        (project / name).write_text("{}\n")
    subprocess.run("git add -A; git commit -qm files", shell=True, check=True)
    kinds = {
        "a held folder": ["--hold", "settings"],
        "a held file": ["--hold", "held"],
        "a tracked, hidden file": ["--hide", "hidden"],
    }
    for title, script in {"a launch": "", **WORK}.items():
        command = ["sh", "-c", script] if script else ["true"]
        commands = {name: [HUTCH, "run", *flags, *command] for name, flags in {**kinds, "none": list[str]()}.items()}
        times = race(commands, 15 if script else 200)
        for name in kinds:
            compare(f"{title}, with {name}", times[name], "without", times["none"])
