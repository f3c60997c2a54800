"""Writes one release's login, image, saved profile and runner's store. It is run as the script in the folder above is.

The login is Claude Code's own, against a mock of its vendor, so its tokens are made up.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from e2b_client import TOKEN, E2b
from harness import Host, with_mounts
from images import Registry, layer_of
from integration.test_logins import log_in, vendor

ROOT = Path("/mnt/fixture")


def write_image(host):
    """It has no program, so that the archive holds none. Commands run in the project's copy of busybox."""
    files = [({"name": f"etc/{name}"}, b"image\n") for name in ("kept", "changed", "deleted")]
    image = Registry(host).push("1", layer_of(*files))
    host.write("~/image.json", json.dumps(image))
    shutil.copy("/bin/busybox", host.project)
    script = "echo root > /etc/changed; echo root > /etc/added; ./busybox rm /etc/deleted"
    host.hutch("run", "--image", image, "--root", "--", "./busybox", "sh", "-ec", script)
    host.path("busybox").unlink()


def write_runners_store(host):
    runner = E2b(host)
    runner.provision("a", labels={"team": "red"}, policy={"files": {"project": "draft"}})
    runner.exec("a", "echo a > by-a")
    runner.publish("a", {"n": 1})
    runner.call("DELETE", "/v1/agents/a")
    box = runner.create()["E2b_Sandbox_Id"]
    runner.exec(box, "echo kept > ~/file")
    assert runner.http("POST", f"/sandboxes/{box}/snapshots", {"name": "ready"}, X_API_Key=TOKEN).status == 201
    runner.call("DELETE", f"/v1/agents/{box}")
    host.write("~/red.json", json.dumps(runner.call("GET", "/v1/events?label=team=red")))
    runner.shut_down(runner.process)


def write(host):
    host.write("~/data/file", "saved\n")
    write_image(host)
    write_runners_store(host)
    vendor.__wrapped__(host)
    log_in(host, "claude")
    host.hutch("grant", "--save", "--ro", "~/data", "--allow", "saved.test", "--host-port", "5432")


if __name__ == "__main__":
    if not os.path.ismount("/mnt"):
        # A user namespace can't map subordinate ids.
        mounts = "mount -t tmpfs fixture /mnt; mount --bind /dev/null /etc/subuid"
        sys.exit(subprocess.call([*with_mounts(mounts), sys.executable, __file__]))
    machine = Host(ROOT)
    write(machine)
    machine.close()
    kept = [f"home/{name}" for name in (".config", ".local/state", "data", "project", "image.json", "red.json")]
    tar = ["tar", "czC", ROOT, "--owner=0", "--group=0", "--xattrs", "--exclude=work"]
    subprocess.run([*tar, *kept, "r-state"], check=True)
