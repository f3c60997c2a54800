"""--ssh-key, with the real ssh, sshd and ssh-agent."""

import pytest

from harness import wait_until
from lending import private_key_line, sealed, start_agent, start_sshd, uses


def prepare(host, key_type="ed25519"):
    port = start_sshd(host, key_type)
    host.sh("ssh-keygen -qt ed25519 -N '' -f ~/.ssh/second")
    start_agent(host, "~/.ssh/second", "~/.ssh/id")
    return port


def inside(host, script, *ports):
    flags = [word for port in ports for word in ("--allow", f"allowed.test:{port}")]
    return sealed(host, script, "--ssh-key", "~/.ssh/id.pub", *flags, secrets=[private_key_line(host)])


def login(port, options=""):
    return f"ssh -o BatchMode=yes {options} -p {port} allowed.test echo logged in"


@pytest.mark.parametrize("key_type", ["ed25519", "ecdsa", "ecdsa -b 384", "ecdsa -b 521", "rsa"])
def test_ssh_logs_in_to_an_allowed_host_that_the_user_knows(host, key_type):
    port = prepare(host, key_type)
    result = inside(host, f"{login(port)}; {login(port, '-o PubkeyAuthentication=unbound')}", port)
    assert (result.stdout, result.stderr) == ("logged in\n" * 2, "")
    assert uses(host) == {f"ssh-key {host.home}/.ssh/id.pub": 2}


@pytest.mark.parametrize("change", ["rm known_hosts", "sed -i 's/^/@revoked /' known_hosts"])
def test_a_host_that_the_user_does_not_know_gets_no_signature(host, change):
    port = prepare(host)
    host.sh(f"cd ~/.ssh; {change}")
    result = inside(host, "! " + login(port, "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"), port)
    assert "Permission denied" in result.stderr and "known_hosts lacks" in result.stderr and uses(host) == {}


def test_a_known_host_that_is_not_allowed_gets_no_signature(host):
    port, allowed = prepare(host), start_sshd(host)
    host.spawn(["socat", "TCP-LISTEN:2200,bind=127.0.0.1,fork,reuseaddr", f"TCP:127.0.0.2:{port}"])
    wait_until(lambda: ":2200 " in host.sh("ss -ltn"))
    detour = "ssh -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p 2200 localhost true"
    flags = ["--ssh-key", "~/.ssh/id.pub", "--host-port", "2200", "--allow", f"allowed.test:{allowed}"]
    result = sealed(host, f"{login(allowed)}; ! {detour}", *flags)
    assert "Permission denied" in result.stderr and list(uses(host).values()) == [1]


def test_the_agent_does_nothing_else(host):
    port = prepare(host)
    host.sh("cp ~/.ssh/id.pub .; echo text > text")
    before = host.sh("ssh-add -L")
    refused = ["ssh-add new", "ssh-add -d id.pub", "ssh-add -D", "ssh-add -T id.pub"]
    refused += ["ssh-keygen -Y sign -n git -f id.pub text", f"ssh -A -p {port} allowed.test ssh-add -T $PWD/id.pub"]
    script = "ssh-keygen -qt ed25519 -N '' -f new; " + "".join(f"if {one}; then exit 9; fi; " for one in refused)
    listed = inside(host, script + "ssh-add -L", port).stdout
    assert [line.split()[1] for line in listed.splitlines()] == [host.path("id.pub").read_text().split()[1]]
    assert host.sh("ssh-add -L") == before and list(uses(host).values()) == [1]


def test_bad_input_is_refused_with_its_fix(host):
    prepare(host)
    assert "is the private key; name ~/.ssh/id.pub" in host.refusal("--ssh-key", "~/.ssh/id")
    assert "not a readable public key" in host.refusal("--ssh-key", "~/.ssh/none.pub")
    assert "no host is allowed" in host.run("true", "--ssh-key", "~/.ssh/id.pub").stderr
    del host.env["SSH_AUTH_SOCK"]
    assert "start ssh-agent" in host.refusal("--ssh-key", "~/.ssh/id.pub")
