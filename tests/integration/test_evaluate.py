"""The example that scores a folder of tasks."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from e2b_client import TOKEN, E2b
from harness import CLIENTS
from kernel import needs_ids

pytestmark = needs_ids
TASK = "tasks/largest-number"


@pytest.fixture
def e2b(host, debian):
    shutil.copytree(Path(__file__).parents[2] / "examples/evaluate", host.project, dirs_exist_ok=True)
    host.path("node_modules").symlink_to(CLIENTS)
    dockerfile = host.path(f"{TASK}/environment/Dockerfile")
    dockerfile.write_text(dockerfile.read_text().replace("debian:12", str(debian)))
    return E2b(host, "--ceiling", host.write("~/ceiling.toml", f'image.source = "{debian}"\nprocess.root = true'))


def evaluate(e2b, agent, *variables):
    variables = [f"E2B_API_URL={e2b.url}", f"E2B_SANDBOX_URL={e2b.url}", f"E2B_API_KEY={TOKEN}", *variables]
    command = ["env", "E2B_DOMAIN=e2b.test", *variables, "node", "evaluate.mjs", "tasks", agent]
    return e2b.host.spawn(command, stdout=subprocess.PIPE, stderr=None)


def result_of(program, status=0):
    output = program.communicate()[0]
    assert program.returncode == status, output
    return json.loads(output)


def test_the_solution_scores_1_and_doing_nothing_0(e2b):
    assert result_of(evaluate(e2b, "--solution")) == {"task": "largest-number", "score": 1, "agent": 0, "attempts": 1}
    e2b.shut_down(e2b.process)
    e2b.start()
    assert result_of(evaluate(e2b, "exit 3")) == {"task": "largest-number", "score": 0, "agent": 3, "attempts": 1}
    assert e2b.sdk("return Sandbox.list().nextItems()") == []


@pytest.mark.parametrize("is_crash", [False, True])
def test_a_restart_under_the_agent_costs_no_score(e2b, is_crash):
    solution = e2b.host.path(f"{TASK}/solution.sh").read_text()
    program = evaluate(e2b, f"touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.02; done; {solution}")
    find_agent = """
    let box
    for (; !box; await sleep(50)) for (const one of await Sandbox.list({query: {state: ['running']}}).nextItems()) {
      if (one.metadata.task && one.sandboxId != FIRST) box = await Sandbox.connect(one.sandboxId)
    }
    while (!await box.files.exists('/tmp/began')) await sleep(20)
    """
    first = e2b.sdk(find_agent.replace("FIRST", "''") + "return box.sandboxId")
    e2b.crash() if is_crash else e2b.shut_down(e2b.process)
    e2b.start()
    # The agent may end, and its sandbox go, before the write is answered.
    e2b.sdk(find_agent.replace("FIRST", repr(first)) + "await box.files.write('/tmp/go', '').catch(() => 0)")
    assert result_of(program) == {"task": "largest-number", "score": 1, "agent": 0, "attempts": 2}
    assert e2b.sdk("return Sandbox.list().nextItems()") == []


def test_the_verifier_is_alone_and_its_failure_is_no_score(e2b):
    e2b.host.write(f"{TASK}/verify.sh", "echo files: $(cat ~/seen), processes: $(pgrep -cx sleep) >&2; exit 2")
    agent = "sleep 1000 >/dev/null 2>&1 & until pgrep -cx sleep > ~/seen; do :; done"
    result = result_of(evaluate(e2b, agent), status=1)
    assert (result["score"], result["error"]) == (None, "the verifier exited with 2: files: 1, processes: 0\n")
