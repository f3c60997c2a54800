"""A launch from a stored image beside a plain one and beside podman, and the disk that sandboxes and images take."""

import functools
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


@functools.lru_cache(4)
def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def base_layers() -> list[bytes]:
    """Debian, and enough files for 300 MB."""
    debian = DEBIAN.read_bytes()
    count = (300_000_000 - len(debian)) // 32_768
    return [debian, tar_of({f"opt/{i // 10}/{i}": os.urandom(32_768) for i in range(count)})]


def write_archive(path: Path, layers: list[bytes]) -> None:
    """In the format of `docker save`."""
    digests = [digest_of(layer) for layer in layers]
    names = [digest[7:] for digest in digests]
    config = {"os": "linux", "rootfs": {"type": "layers", "diff_ids": digests}}
    manifest = [{"Config": "config.json", "Layers": names}]
    files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    path.write_bytes(tar_of({**files, **dict(zip(names, layers))}))


def measure_sharing(count: int) -> None:
    """Each image adds 100 kB to the base."""
    base = base_layers()
    archive, store = Path.home() / "task.tar", Path.home() / ".local/state/hutch/v1/images"
    sizes, seconds = [], []
    for number in range(count):
        write_archive(archive, [*base, tar_of({f"testbed/{number}": os.urandom(100_000)})])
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


def main() -> None:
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


if __name__ == "__main__":
    with workspace():
        main()
