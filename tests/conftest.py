import pytest

from harness import Host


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
