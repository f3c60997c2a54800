import json
import os
import re
import shutil
import sys

import pytest

from harness import SOURCE, with_mounts
from terminal import Terminal


def doctor(host, *flags, check=0):
    flags = flags or ("--max-setup-ms", "5000")  # The most there is, since the host's check is not about this machine.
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


def set_up_an_agent(host):
    """Its servers stay with it, and need a folder, a variable and a host. The project's needs a program."""
    command = 'command = ["sh", "-c", "cat ~/data/file; echo ended=$SHOP_TOKEN."]'
    host.profile("mine", f'include = ["claude"]\n{command}\nmcp.files.inside = true\nmcp.shop.inside = true')
    host.env.update(SHOP_TOKEN="fake", ANTHROPIC_API_KEY="fake")
    files = {"command": "cat", "args": [str(host.write("~/data/file", "the data\n").parent)]}
    shop = {"type": "http", "url": "https://allowed.test/mcp", "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}
    host.write("~/.claude.json", json.dumps({"mcpServers": {"files": files, "shop": shop}}))
    host.write(".mcp.json", json.dumps({"mcpServers": {"own": {"command": str(host.script("~/bin/own", "true"))}}}))


def test_doctor_lists_what_an_agent_would_lack_and_its_fixes_work(host):
    set_up_an_agent(host)
    report = doctor(host, "mine", check=1)
    assert {(*one["fix"], one["doubted"]) for one in report["findings"]} == {
        ("--ro", str(host.path("~/data")), False),
        ("--env", "SHOP_TOKEN", False),
        ("--allow", "allowed.test", False),
        ("--program", str(host.path("~/bin/own")), True),
    }
    assert not report["ok"] and not host.path("~/.local").exists()
    assert doctor(host, *[word for one in report["findings"] for word in one["fix"]], "mine")["findings"] == []
    for command in re.findall("hutch grant .*", host.hutch("doctor", "mine", check=1).stdout):
        host.sh(command)
    assert "knows of nothing" in host.hutch("doctor", "mine").stdout


def test_doctor_gives_the_fix_for_a_server_that_runs_apart(host):
    set_up_an_agent(host)
    host.path(".mcp.json").unlink()
    host.profile("mine", 'include = ["claude"]\ncommand = ["true"]')
    (finding,) = doctor(host, "mine", check=1)["findings"]
    assert finding["fix"] is None and finding["mcp"] == {"name": "files", "fix": ["--ro", str(host.path("~/data"))]}
    host.hutch("grant", "--save", "--mcp", "files", *finding["mcp"]["fix"])
    assert doctor(host, "mine")["findings"] == [] and not host.can("cat ~/data/file", "-p", "mine")


def test_doctor_lists_every_guard_that_stops_the_launch_and_any_other_refusal(host):
    set_up_an_agent(host)
    hooks = [{"type": "command", "command": str(host.script(f"~/bin/{name}", "true"))} for name in ("a", "b")]
    host.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [{"hooks": hooks}]}}))
    kinds = [one["kind"] for one in doctor(host, "mine", check=1)["findings"]]
    assert kinds == ["refused"] * 2 + ["missing"] * 4
    host.hutch("grant", "--save", "--program", "~/bin/a")
    assert "--program ~/bin/b" in host.hutch("mine", check=125).stderr
    (refusal,) = doctor(host, "--ro", "absent", "mine", check=1)["findings"]
    assert refusal["kind"] == "refused" and "absent" in refusal["problem"]
    assert "no agent" in host.hutch("doctor", "node", check=125).stderr


@pytest.mark.parametrize("answer, here, elsewhere", [("", False, False), ("p", True, False), ("a", True, True)])
def test_the_first_launch_on_a_terminal_offers_to_save_the_fixes(host, answer, here, elsewhere):
    set_up_an_agent(host)
    screen = Terminal(host, size=(200, 40))
    screen.enter("hutch mine")
    screen.expect("[a] for all projects")
    (question,) = re.findall("^Save .*", screen.screen(), re.M)
    assert "--ro ~/data" in question and "~/bin/own" in screen.screen() and "own" not in question
    screen.enter(answer)
    screen.expect("ended=fake." if here else "ended=.")
    screen.at_prompt()
    assert screen.screen().count("MCP server files") == 1
    screen.enter("clear; hutch mine; echo again=$?")
    screen.expect("again=0")
    assert "hutch: " not in screen.screen() and ("the data" in screen.screen()) == here
    assert ("the data" in host.hutch("mine", cwd=host.write("~/other/file").parent).stdout) == elsewhere
