import json
import os
import shutil
import sys

import pytest

from harness import SOURCE, with_mounts


def doctor(host, *flags, check=0):
    return json.loads(host.hutch("doctor", "--json", *flags, check=check).stdout)


def test_a_working_host_passes_without_its_optional_features(host):
    host.env["PATH"] = str(host.home)
    report = doctor(host)
    checks = {check["id"]: check for check in report["checks"]}
    assert report["ok"] and 0 < report["setup_ms"] < 5000 and report["mounts"] > 0 and report["bubblewrap"] is None
    assert all(
        checks[name]["ok"] for name in ("user-namespaces", "fresh-proc", "mount-setattr", "seccomp", "overlayfs")
    )
    assert not checks["podman"]["ok"] and checks["podman"]["remedy"]


@pytest.mark.parametrize("firewall, program", [("nftables", "nft"), ("iptables", "iptables")])
def test_podman_fails_the_check_without_the_firewall_that_its_netavark_wants(host, firewall, program):
    def podman_check():
        return next(check for check in doctor(host)["checks"] if check["id"] == "podman")

    scripts = {"podman": "echo podman version 5.0.0", "netavark": f"""echo '{{"default_fw_driver": "{firewall}"}}'"""}
    for name, script in scripts.items():
        host.write(f"own/bin/{name}", f"#!/bin/sh\n{script}\n")
        host.path(f"own/bin/{name}").chmod(0o755)
    host.env["PATH"] = f"{host.path('own/bin')}:{host.env['PATH']}"
    assert podman_check()["ok"]
    host.prefix = with_mounts(f"mount --bind /dev/null {os.path.realpath(shutil.which(program))}")
    check = podman_check()
    assert not check["ok"] and f"install the {firewall} package" in check["detail"]


def test_time_decides_and_the_mounts_only_explain(host):
    host.prefix = [sys.executable, SOURCE / "scripts/pad-mounts", "2000", "/mnt"]
    assert doctor(host, "--max-setup-ms", "5000")["ok"]
    report = doctor(host, "--max-setup-ms", "1", check=1)
    assert (report["ok"], report["dominant_prefix"], report["dominant_count"]) == (False, "/mnt/leaked", 2000)
    assert report["mounts"] > 2000 and "hutch-bwrap" in report["bubblewrap"]["advice"]
    text = host.hutch("doctor", "--max-setup-ms", "1", check=1).stdout
    assert "2000 of them under /mnt/leaked" in text and "wsl --shutdown" in text and "bubblewrap 0." in text


def test_doctor_and_run_give_the_same_diagnosis(host):
    host.prefix = with_mounts("mount -t tmpfs mask /proc/irq")
    (failed,) = [check for check in doctor(host, check=1)["checks"] if check["required"] and not check["ok"]]
    assert failed["id"] == "fresh-proc" and failed["remedy"] in host.hutch("run", "true", check=125).stderr


def test_plan_starts_no_process(host):
    host.call(["strace", "-o", host.root / "trace", "-e", "trace=process,unshare", "hutch", "plan", "-p", "governed"])
    assert "exit_group(0)" in (trace := (host.root / "trace").read_text()) and "clone" not in trace
