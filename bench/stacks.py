"""The start of a further draft whose project has a 1 GB image, beside a launch with the same options and no draft."""

import os
import subprocess
from pathlib import Path

from common import HUTCH, compare, milliseconds, race, workspace

# 20,000 files of 50 kB, in 200 folders.
FILL = """
for folder in $(seq 200); do
  mkdir -p $1/$folder; head -c 5000000 /dev/urandom | (cd $1/$folder; split -b 50000)
done
"""


def run(*words: str) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def measure(title: str, flags: list[str]) -> None:
    first = milliseconds(lambda: run(HUTCH, "run", "--draft", *flags, "true"))
    print(f"the first draft {title}: {first:.0f} ms")
    commands = {
        "draft": [HUTCH, "run", "--draft", *flags, "true"],
        "no draft": [HUTCH, "run", *flags, "true"],
        "bare draft": [HUTCH, "run", "--draft", "true"],
    }
    times = race(commands, 50)
    compare(f"a further draft {title}", times["draft"], "a plain launch with those options", times["no draft"])
    compare(f"a further draft {title}", times["draft"], "a draft without them", times["bare draft"])


with workspace():
    debian = Path(os.environ["HUTCH_CLIENTS"]).parent / "debian.tar"
    run("sh", "-ec", 'mkdir ~/root; tar -C ~/root --exclude="./dev/*" -xpf "$0"', str(debian))
    try:
        root = ["--image", "~/root", "--root"]
        run(HUTCH, "run", *root, "sh", "-ec", FILL, "sh", "/installed")
        measure("with 1 GB of root's changes", root)

        run("sh", "-ec", FILL + "tar -C $1 -cf $1.tar .; rm -r $1", "sh", "../image")
        run(HUTCH, "run", "--containers", "--ro", "~/image.tar", "sh", "-ec", "docker import ~/image.tar large")
        measure("with a 1 GB image in the store", ["--containers"])
    finally:
        run(HUTCH, "gc", "--images")
