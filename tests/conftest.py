import re
import subprocess

import pytest

from harness import CLIENTS, PREFIX, Host

SANITIZER_REPORTS = PREFIX.parent / "sanitizer-reports"


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=25, help="how often to kill each of checkpoint, undo and apply")
    parser.addoption("--fault-step", type=int, default=5, help="fail only every Nth call of a launch or apply")
    parser.addoption("--git-seeds", type=int, default=3, help="how many series of random git commands to compare")
    parser.addoption("--jobs", type=int, default=60, help="how many jobs the fleet runs under faults")
    parser.addoption("--steps", type=int, default=1500, help="how many steps the simulation takes")
    parser.addoption("--seed", type=int, default=1, help="for those faults, and for the simulation")
    parser.addoption("--part", default="1/1", help="run only every Nth test, as in 1/2 and 2/2")
    parser.addoption("--expected-skips", metavar="REGEX", help="fail on a skip for any other reason; if empty, on all")


def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.getoption("--part").split("/"))
    items[:] = items[part - 1::parts]


def pytest_sessionfinish(session):
    expected = session.config.getoption("--expected-skips")
    if expected is None:
        return
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    for report in terminal.stats.get("skipped", []):
        _, _, reason = report.longrepr
        if not (expected and re.search(expected, reason)):
            terminal.write_line(f"\nFAILED {report.nodeid} - no such skip is expected here. {reason}")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=SANITIZER_REPORTS.exists())
def no_sanitizer_report():
    """Names the test that a report came from. scripts/isolated prints it at the end."""
    before = SANITIZER_REPORTS.read_bytes()[8:16]
    yield
    if SANITIZER_REPORTS.read_bytes()[8:16] != before:
        pytest.fail("a sanitizer reported during this test; see the end of the output", pytrace=False)


@pytest.fixture
def host(tmp_path_factory):
    """A user's machine in small: a home, and in it a project."""
    machine = Host(tmp_path_factory.mktemp("h"))
    yield machine
    machine.close()


@pytest.fixture
def repo(host):
    """The same, where the project is a git repository with one commit."""
    host.write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.org\n[init]\ndefaultBranch = main\n")
    host.sh("git init -q && echo one > file && git add -A && git commit -qm one")
    return host


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    """A directory with a small Debian."""
    root = tmp_path_factory.mktemp("debian")
    subprocess.run(["tar", "-C", root, "--exclude=./dev/*", "-xpf", CLIENTS.parent / "debian.tar"], check=True)
    return root
