"""A git project of 20,000 files with a tracked .mcp.json, as the benchmarks of checkpoints and drafts use it."""

import random
import subprocess
from pathlib import Path

FILES = 20_000
STATUS = ["git", "status"]


def check_out(project: Path) -> None:
    """Text of 2 kB a file at the median and 4 kB on average, no two files alike, and all of it packed."""
    rng = random.Random(1)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(2000)]
    text = "".join(" ".join(rng.choices(words, k=8)) + "\n" for _ in range(5000))
    for number in range(FILES):
        path = project / f"files/{number // 1000}/{number // 50}/f{number}.txt"
        if number % 50 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(f"file {number}\n" + text[: int(rng.lognormvariate(7.6, 1.2))])
    (project / ".mcp.json").write_text('{"mcpServers": {}}\n')
    # Git packs a large file at once, and seeks no deltas for it. After the pause, it trusts what its index has cached.
    git = "git -c core.bigFileThreshold=1 -c gc.auto=0"
    script = f"{git} add -A && {git} commit -qm all && {git} repack -dq && sleep 1 && git status -s && sync -f ."
    subprocess.run(["sh", "-c", script], cwd=project, check=True)
