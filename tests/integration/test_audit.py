import json
import os

import pytest

from harness import BASES, with_mounts

BIND = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])'"
# Keeps each walk short, and clear of whatever the machine itself has.
SMALL_HOST = "for d in /opt /usr/local /usr/share /usr/include /usr/src; do mount -t tmpfs empty $d; done; "


def audit(host, *flags, check=1):
    receipt = json.loads(host.hutch("audit", "--json", *flags, check=check).stdout)
    assert check is None or receipt["ok"] == (check == 0)
    assert receipt["baseline"]["entries"] > 1000 and not any(profile["faults"] for profile in receipt["profiles"])
    return {profile["profile"]: profile for profile in receipt["profiles"]}


def found(profile, *roots):
    return [entry["path"] for entry in profile["sockets"] if entry["path"].startswith(roots)]


@pytest.fixture
def var(host):
    """A /var of the test's own, with three sockets and a program."""
    paths = [host.listen(f"~/var/{name}/s") for name in ("lib", "spool", "tmp")]
    host.script("~/var/lib/tool", "echo ran")
    host.prefix = with_mounts(SMALL_HOST + f"mount --bind {host.home}/var /var")
    return ["/" + str(path.relative_to(host.home)) for path in paths]


def test_sockets_under_var_are_hidden_in_every_base_while_a_granted_file_executes(host, var):
    profiles = audit(host, "--ro", "/var/lib/tool", check=None)
    assert set(profiles) == set(BASES)
    for base, profile in profiles.items():
        assert not profile["skipped"] and found(profile, "/var") == []
        assert host.out("/var/lib/tool", "-p", base, "--ro", "/var/lib/tool") == "ran"


def test_var_bound_onto_itself_is_caught(host, var):
    assert found(audit(host, "-p", "governed", "--ro", "/var")["governed"], "/var") == var[:2]


def test_a_directory_left_inherited_is_caught_through_the_baseline(host):
    host.prefix = with_mounts(
        SMALL_HOST + f"{BIND} /opt/s; mkfifo /opt/f; touch /opt/file; mount --bind /opt/s /opt/file"
    )
    for profile in audit(host, "-p", "governed", "-p", "workspace").values():
        entries = {entry["path"]: entry for entry in profile["sockets"]}
        assert [entries[f"/opt/{name}"]["type"] for name in ("s", "f", "file")] == ["socket", "fifo", "socket"]
        assert profile["entries"] < 1000 and not entries["/opt/f"]["blocked_by_landlock"]


def test_two_roots_of_one_device_at_one_mount_point_are_told_apart(host):
    host.prefix = with_mounts(SMALL_HOST)
    host.listen("~/cache/only-on-the-host")
    host.run(f"{BIND} ~/cache/only-inside", "--state", "~/cache")
    host.profile("shared", '[files]\nro = ["~/cache"]')
    host.profile("private", '[files]\nstate = ["~/cache"]')
    profiles = audit(host, "-p", "shared", "-p", "private")
    assert [found(profiles[name], str(host.home)) for name in ("shared", "private")] == [
        [f"{host.home}/cache/only-on-the-host"],
        [f"{host.home}/cache/only-inside"],
    ]


def test_a_granted_socket_passes_and_nothing_is_dialled_or_opened(host):
    host.prefix = with_mounts(SMALL_HOST)
    path = host.listen("s")
    os.mkfifo(host.path("the-fifo"))
    host.path("closed").mkdir(0o100)
    assert "--hide " + str(path) in host.hutch("audit", "-p", "workspace", check=1).stdout
    host.prefix += [
        "strace",
        "-f",
        "-o",
        host.root / "trace",
        "-e",
        "trace=connect,open,openat,openat2",
        "--seccomp-bpf",
    ]
    profile = audit(host, "-p", "workspace", "--socket", path, "--ro", "the-fifo", check=0)["workspace"]
    assert [entry["granted"] for entry in profile["sockets"]] == [True, True]
    assert str(host.path("closed")) in profile["unlisted"]
    calls = (host.root / "trace").read_text().splitlines()
    assert calls and not [call for call in calls if "connect(" in call or ("the-fifo" in call and "O_PATH" not in call)]
