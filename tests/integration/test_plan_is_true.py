"""For random policies over a small tree, a probe inside can read and write exactly what `plan` says."""

import json
import random
from pathlib import Path

import pytest

FILES = ["project/top", "project/.env", "project/a/f", "project/a/b/f", "project/.vscode/f", "data/f", "data/in/f", "x"]
PLACES = [*FILES, "project/a", "project/a/b", "project/.vscode", "data", "data/in"]
PROBE = """
import json, sys
def attempt(path, mode):
    try:
        with open(path, mode) as file:
            return file.read() if mode == "r" else file.write("+")
    except OSError as error:
        assert error.errno in (2, 13, 30), error
print(json.dumps([[attempt(path, "r"), attempt(path, "r+")] for path in sys.argv[1:]]))
"""


def predicted(plan, path):
    """Whether the host's content can be read, the file written, and the host's changed, by the plan's word alone."""
    grants = [grant for grant in plan["grants"] if path.is_relative_to(grant["path"])]
    holder = [grant for grant in grants if grant["kind"] not in ("pin", "link")][-1]
    source = [grant for grant in grants if grant["kind"] not in ("pin", "link", "protect")][-1]
    is_host = source["kind"] in ("project", "path", "system", "hold")
    is_copy = any(Path(file["path"]) == path for entry in plan["imports"] for file in entry["files"])
    is_there = is_host or is_copy or (source["kind"] == "state" and Path(source["path"]) == path)
    return (
        is_host or (is_copy and holder["access"] != "none"),
        (is_there or holder["kind"] == "mask") and holder["access"] in ("rw", "draft"),
        is_host and holder["access"] == "rw",
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_probe_finds_what_the_plan_says(host, seed):
    chance = random.Random(seed)
    paths = [host.home / name for name in FILES]
    launches = 0
    for _ in range(25):
        host.sh("mkdir -p ~/.local; chmod -R u+rwX ~/.local; rm -r ~/.local")
        for path in paths:
            host.write(path, "host")
        flags = ["-p", chance.choice(["workspace", "governed", "restricted", "strict"])]
        for _ in range(chance.randrange(6)):
            flag = chance.choice("ro ro rw rw state import hide protect hold unhide unprotect".split())
            flags += [f"--{flag}", f"~/{chance.choice(PLACES)}"]
        planned = host.hutch("plan", "--json", *flags, check=None)
        result = host.hutch("run", *flags, "/usr/bin/python3", "-c", PROBE, *paths, check=planned.returncode)
        if planned.returncode != 0:
            assert result.stderr == planned.stderr
            continue
        launches += 1
        for path, (content, written) in zip(paths, json.loads(result.stdout)):
            found = (content == "host", written == 1, path.read_text() != "host")
            assert found == predicted(json.loads(planned.stdout), path), f"{path}: {flags}"
    assert launches > 15
