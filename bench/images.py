"""A launch from a stored image beside a plain one and beside podman, and the disk that sandboxes and images take."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import time
from pathlib import Path

from common import HUTCH, compare, race, workspace

DEBIAN = Path(os.environ["HUTCH_CLIENTS"]).parent / "debian.tar"


def disk_bytes() -> int:
    os.sync()
    status = os.statvfs(Path.home())
    return (status.f_blocks - status.f_bfree) * status.f_frsize


def tar_of(files: dict[str, bytes]) -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def measure_sharing(count: int) -> None:
    """Debian and enough files for 300 MB, under a layer of 100 kB for each image."""
    debian = DEBIAN.read_bytes()
    filling = tar_of({f"opt/{i // 10}/{i}": os.urandom(32_768) for i in range((300_000_000 - len(debian)) // 32_768)})
    base = {digest_of(layer): layer for layer in (debian, filling)}
    archive, store = Path.home() / "task.tar", Path.home() / ".local/state/hutch/v1/images"
    sizes, seconds = [], []
    for number in range(count):
        task = tar_of({f"testbed/{number}": os.urandom(100_000)})
        layers = {**base, digest_of(task): task}
        config = {"os": "linux", "rootfs": {"type": "layers", "diff_ids": list(layers)}}
        manifest = [{"Config": "config.json", "Layers": [name[7:] for name in layers]}]
        files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
        archive.write_bytes(tar_of({**files, **{name[7:]: layer for name, layer in layers.items()}}))
        began = time.monotonic()
        subprocess.run([HUTCH, "images", "pull", f"docker-archive:{archive}"], check=True, capture_output=True)
        seconds.append(time.monotonic() - began)
        if number in (0, count - 1):
            sizes.append(int(subprocess.check_output(["podman", "unshare", "du", "-sB1", store]).split()[0]))
    print(
        f"{count} images on one base: {sizes[-1] / 1e6:.0f} MB, {sizes[-1] / sizes[0]:.2f} times the first; "
        f"the first pull took {seconds[0]:.1f} s, and the last {seconds[-1]:.2f} s"
    )
    layered = [HUTCH, "run", "--image", f"docker-archive:{archive}", "true"]
    times = race({"layers": layered, "plain": [HUTCH, "run", "true"]}, 200)
    compare("a launch from three layers", times["layers"], "a plain one", times["plain"])


with workspace():
    podman = ["podman", "--cgroup-manager=cgroupfs", "--events-backend=file", "--log-level=error", "--runtime=runc"]
    podman.append("--storage-driver=overlay")
    subprocess.run([*podman, "import", "-q", DEBIAN, "debian"], check=True)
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

        subprocess.run([HUTCH, "gc", "--images"], check=True, stdout=subprocess.DEVNULL)
        measure_sharing(100)
    finally:
        subprocess.run([HUTCH, "gc", "--images"], check=True, stdout=subprocess.DEVNULL)
        subprocess.run([*podman, "rmi", "-af"], check=True, stdout=subprocess.DEVNULL)
