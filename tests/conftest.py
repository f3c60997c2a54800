import subprocess

import pytest

from harness import CLIENTS, Host


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=25, help="how often to kill each of checkpoint, undo and apply")
    parser.addoption("--fault-step", type=int, default=5, help="fail only every Nth call of a launch or apply")
    parser.addoption("--git-seeds", type=int, default=3, help="how many series of random git commands to compare")
    parser.addoption("--jobs", type=int, default=60, help="how many jobs the fleet runs under faults")
    parser.addoption("--steps", type=int, default=1500, help="how many steps the simulation takes")
    parser.addoption("--seed", type=int, default=1, help="for those faults, and for the simulation")
    parser.addoption("--part", default="1/1", help="run only every Nth test, as in 1/2 and 2/2")


def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.getoption("--part").split("/"))
    items[:] = items[part - 1::parts]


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
