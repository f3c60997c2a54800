"""A launch from a stored image beside a plain one and beside podman, and the disk that live sandboxes take."""

import os
import subprocess
from pathlib import Path

from common import HUTCH, compare, race, workspace


def disk_bytes() -> int:
    os.sync()
    status = os.statvfs(Path.home())
    return (status.f_blocks - status.f_bfree) * status.f_frsize


with workspace():
    podman = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=file", "--log-level=error", "--runtime=runc"]
    podman.append("--storage-driver=overlay")
    subprocess.run(
        [*podman, "import", "-q", Path(os.environ["HUTCH_CLIENTS"]).parent / "debian.tar", "debian"], check=True
    )
    subprocess.run([*podman, "save", "-qo", Path.home() / "image.tar", "debian"], check=True)
    image = ["--image", "docker-archive:~/image.tar"]
    subprocess.run([HUTCH, "run", *image, "true"], check=True)
    try:
        times = race({"image": [HUTCH, "run", *image, "true"], "plain": [HUTCH, "run", "true"]}, 200)
        compare("a launch from an image", times["image"], "a plain one", times["plain"])
        peer = [*podman, "run", "--rm", "--network=none", "debian", "true"]
        times = race({"image": [HUTCH, "run", *image, "true"], "podman": peer}, 20)
        compare("a launch from an image", times["image"], "podman run --rm", times["podman"])

        before = disk_bytes()
        names = [
            subprocess.check_output([HUTCH, "run", *image, "--detach", "sleep", "999"], text=True).strip()
            for _ in range(100)
        ]
        print(f"100 live sandboxes: {(disk_bytes() - before) / 100_000:.1f} kB of disk each")
        for name in names:
            subprocess.run([HUTCH, "stop", "--grace", "0", name], check=True, stdout=subprocess.DEVNULL)
        times = race({"root": [HUTCH, "run", *image, "--root", "true"], "plain": [HUTCH, "run", "true"]}, 50)
        compare("a launch with --root", times["root"], "a plain one", times["plain"])
    finally:
        subprocess.run([HUTCH, "gc", "--images"], check=True, stdout=subprocess.DEVNULL)
        subprocess.run([*podman, "rmi", "-af"], check=True, stdout=subprocess.DEVNULL)
