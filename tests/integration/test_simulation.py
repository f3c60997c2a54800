"""Runs tests/simulation.py. `--steps 100000` is the long form."""

import json
import sys

import pytest

from harness import PREFIX, SOURCE, with_mounts


@pytest.mark.timeout(7200)
def test_a_person_and_two_agents_lose_nothing(host, request):
    seed, steps = (request.config.getoption(name) for name in ("--seed", "--steps"))
    host.prefix = with_mounts(f"mount -t tmpfs -o size=96m small {host.project}")
    host.env.update(HUTCH_PREFIX=str(PREFIX), HUTCH_CLIENTS="", PYTHONDONTWRITEBYTECODE="1")
    result = host.call([sys.executable, SOURCE / "tests/simulation.py", host.project, seed, steps], check=None)
    assert result.returncode == 0, print(result.stderr)
    print(result.stdout)
    counts = json.loads(result.stdout)
    assert counts["steps"] >= steps and all(counts[what] for what in ("undo 0", "apply 0", "recovered checkpoints"))
