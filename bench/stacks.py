"""The start of a further draft whose project has a 1 GB image, beside a launch with the same options and no draft."""

import os
import subprocess
import time
from pathlib import Path

from common import HUTCH, compare, medians, workspace

# 20,000 files of 50 kB, in 200 folders.
FILL = """
for folder in $(seq 200); do
  mkdir -p $1/$folder; head -c 5000000 /dev/urandom | (cd $1/$folder; split -b 50000)
done
"""


def run(*words: str) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def until_started(*flags: str) -> float:
    began = time.perf_counter()
    with subprocess.Popen([HUTCH, "run", *flags, "echo"], stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"\n"
        started = time.perf_counter()
    time.sleep(0.02)
    return (started - began) * 1000


def measure(title: str, flags: list[str]) -> None:
    print(f"the first draft {title}: {until_started('--draft', *flags):.0f} ms")
    # In another project: after a run that is root, the next draft looks at each file that root has changed.
    plain = ["-C", "../other", *flags]
    cases = [["--draft", *flags], plain, ["--draft"], ["-C", "../other"]]
    draft, no_draft, bare_draft, bare = medians([[until_started(*case) for case in cases] for _ in range(30)])
    compare(f"a further draft {title}", draft, "a plain launch with those options", no_draft)
    compare(f"a further draft {title}", draft, "a draft without them", bare_draft)
    compare(f"a further draft {title}", draft, "a launch with no option", bare)


with workspace():
    debian = Path(os.environ["HUTCH_CLIENTS"]).parent / "debian.tar"
    run("sh", "-ec", 'git init -q ../other; mkdir ~/root; tar -C ~/root --exclude="./dev/*" -xpf "$0"', str(debian))
    try:
        root = ["--image", "~/root", "--root"]
        run(HUTCH, "run", *root, "sh", "-ec", FILL, "sh", "/installed")
        measure("with 1 GB of root's changes", root)
        run(HUTCH, "run", *root, "true")
        print(f"the next draft after a run that was root: {until_started('--draft', *root):.0f} ms")

        run("sh", "-ec", FILL + "tar -C $1 -cf $1.tar .; rm -r $1", "sh", "../image")
        run(HUTCH, "run", "--containers", "--ro", "~/image.tar", "sh", "-ec", "docker import ~/image.tar large")
        measure("with a 1 GB image in the store", ["--containers"])
    finally:
        run(HUTCH, "gc", "--images")
