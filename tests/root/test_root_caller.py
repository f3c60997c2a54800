import json
import os

import pytest

from kernel import has_delegated_cgroup

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs a caller who is root")


@pytest.mark.parametrize("base", ["workspace", "governed"])
def test_root_cannot_read_its_private_system_files(host, base):
    host.sh("cat /etc/shadow > /dev/null")
    assert host.can("cat /etc/passwd", "-p", base)
    assert not host.can("cat /etc/shadow", "-p", base)
    assert host.can("cat /etc/shadow > /dev/null", "-p", base, "--ro", "/etc/shadow")


def test_root_cannot_change_kernel_settings(host):
    # The host name belongs to the sandbox's own namespace, so even a failure here would be harmless.
    assert host.can("cat /proc/sys/kernel/hostname")
    assert not host.can("echo x > /proc/sys/kernel/hostname")
    assert host.out("test -w /proc/sys/kernel/core_pattern || echo closed") == "closed"
    assert host.can("echo 500 > /proc/self/oom_score_adj && touch file && echo > /dev/null")


def test_without_id_mapping_known_secrets_are_hidden_and_the_gap_is_listed(host):
    host.prefix = ["unshare", "--map-root-user"]
    host.sh("cat /etc/shadow > /dev/null")
    assert not host.can("cat /etc/shadow")
    assert "root-files" in [gap["id"] for gap in host.plan()["unenforced"]]


@pytest.mark.skipif(has_delegated_cgroup("pids"), reason="a cgroup is available, so the limit holds")
def test_a_process_limit_that_root_would_ignore_is_refused(host):
    assert "root ignores" in host.refusal("--pids", "10")


def test_audit_on_a_file_system_without_entry_types(host):
    found = []
    for features in ("filetype", "^filetype"):
        host.sh(f"rm -f ../disk; mkdir -p ../mounted; mke2fs -q -O {features} ../disk 2M")
        receipt = host.call(
            [
                "unshare",
                "--mount",
                "sh",
                "-ec",
                "mount -o loop ../disk ../mounted; cd ../mounted; mkdir -p a/b; mkfifo a/f; "
                "python3 -c \"import socket; socket.socket(1).bind('a/b/s')\"; hutch audit --json -p workspace",
            ],
            check=1,
        ).stdout
        found.append(
            [entry["path"] for entry in json.loads(receipt)["profiles"][0]["sockets"] if "mounted" in entry["path"]]
        )
    assert found == [[f"{host.home}/mounted/a/b/s", f"{host.home}/mounted/a/f"]] * 2
