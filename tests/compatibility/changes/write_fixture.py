"""Writes one release's checkpoints, drafts and held changes. It is run as the script in the folder above is."""

import os
import subprocess
import sys
from pathlib import Path

from harness import Host, with_mounts
from trees import lines

ROOT = Path("/mnt/fixture")


def write(host):
    host.write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.org\n")
    for name in ("file", "gone", ".claude/old", ".claude/settings.json"):
        host.write(name, lines(20))
    for number in range(150):  # Enough for a pack.
        host.write(f".many/{number}", f"{number}\n")
    host.sh("git init -qb main --template=; git add -A; git commit -qm one")
    script = "sed -i s/^2$/draft/ file; git commit -qam draft; hutch checkpoint; rm gone; echo new > added"
    host.run(script, "--draft", "--undo", "--name", "d")
    host.run("sed -i s/^19$/run/ file; hutch checkpoint; echo run > made; rm -r .many", "--undo", "--name", "r")
    host.run("echo held > .claude/settings.json; rm .claude/old; echo held > .envrc", "--name", "h")


if __name__ == "__main__":
    if not os.path.ismount("/mnt"):
        sys.exit(subprocess.call([*with_mounts("mount -t tmpfs fixture /mnt"), sys.executable, __file__]))
    machine = Host(ROOT)
    write(machine)
    machine.close()
    subprocess.run(["tar", "czC", ROOT, "--owner=0", "--group=0", "--exclude=work", "home"], check=True)
