"""Container images made from the machine's busybox, and registries that serve them."""

import functools
import glob
import gzip
import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
from pathlib import Path

from servers import Web, serve

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def add_entries(archive, entries):
    for attributes, content in entries:
        entry = tarfile.TarInfo()
        entry.size = len(content)
        for name, value in attributes.items():
            setattr(entry, name, value)
        archive.addfile(entry, io.BytesIO(content))


def layer_of(*entries):
    """`entries` are pairs of a TarInfo's attributes and its content."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        add_entries(archive, entries)
    return data.getvalue()


def busybox_layer(*more):
    """`more` are as for layer_of."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add("/bin/busybox", "bin/busybox")
        for name in sorted(set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}):
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
        add_entries(archive, more)
    return data.getvalue()


def postgres_layer():
    """The machine's PostgreSQL. `/start` makes a cluster in /data if there is none, and serves it as the user db."""
    home = Path(sorted(glob.glob("/usr/lib/postgresql/*"))[-1])
    files = [*(home / "bin" / name for name in ("postgres", "initdb", "psql", "pg_isready"))]
    files += [home / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")]
    files += map(Path, set(re.findall(r"\s(/\S+) \(", subprocess.check_output(["ldd", *files], text=True))))
    files += filter(Path.is_file, Path("/usr/share/postgresql", home.name).rglob("*"))
    start = f"""#!/bin/sh -e
        chown db /data; chmod 700 /data
        exec su db -c 'export PATH=/bin:{home}/bin
        [ -e /data/PG_VERSION ] || initdb -D /data -A trust --no-sync --locale C
        echo host all all all trust > /data/pg_hba.conf
        exec postgres -D /data -h 0.0.0.0 -k "" -c shared_buffers=4MB'"""
    links = [f"{home}/bin/{name}" for name in ("psql", "pg_isready")]
    return busybox_layer(
        *(({"name": str(file)[1:], "mode": 0o755}, file.read_bytes()) for file in files),
        *(({"name": f"bin/{Path(to).name}", "type": tarfile.SYMTYPE, "linkname": to}, b"") for to in links),
        ({"name": "usr/share/zoneinfo", "type": tarfile.DIRTYPE, "mode": 0o755}, b""),
        ({"name": "etc/passwd"}, b"root:x:0:0::/:/bin/sh\ndb:x:70:70::/:/bin/sh\n"),
        ({"name": "start", "mode": 0o755}, start.encode()),
    )


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


@functools.lru_cache(8)
def pack(layer, compression):
    if compression == "zstd":
        return subprocess.check_output(["zstd", "-1"], input=layer)
    return gzip.compress(layer, 1, mtime=0)


def image_blobs(*layers, compression="gzip", claimed=None):
    """The manifest, the config and the packed layers. The config describes the `claimed` layers, if there are any."""
    packed = [pack(layer, compression) for layer in layers]
    config = json.dumps(
        {
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {"Env": ["PATH=/bin", "FROM_IMAGE=yes", "HOME=/nowhere"]},
            "history": [{"created_by": "the tests"}],
            "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in claimed or layers]},
        }
    ).encode()
    kind = "application/vnd.oci.image."
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": kind + "manifest.v1+json",
            "config": {"mediaType": kind + "config.v1+json", "digest": digest(config), "size": len(config)},
            "layers": [
                {"mediaType": f"{kind}layer.v1.tar+{compression}", "digest": digest(blob), "size": len(blob)}
                for blob in packed
            ],
        }
    ).encode()

    return manifest, config, *packed


def write_tar(path, files):
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def write_oci_archive(path, *layers, **options):
    blobs = image_blobs(*layers, **options)
    entry = {"mediaType": json.loads(blobs[0])["mediaType"], "digest": digest(blobs[0]), "size": len(blobs[0])}
    index = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    files = {f"blobs/{digest(blob).replace(':', '/')}": blob for blob in blobs}
    write_tar(path, {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}', "index.json": index, **files})


def write_docker_archive(path, layer):
    manifest = json.dumps([{"Config": "config.json", "RepoTags": [], "Layers": ["layer.tar"]}]).encode()
    write_tar(path, {"manifest.json": manifest, "config.json": image_blobs(layer)[1], "layer.tar": layer})


def registry_handler(before_layer=lambda: None, damage=lambda layer: layer):
    manifest, config, packed = image_blobs(busybox_layer())
    kind = "application/vnd.oci.image."

    class Registry(Web):
        def do_GET(self):
            body = {digest(config): config, digest(packed): packed}.get(self.path.rpartition("/")[2], manifest)
            if body is packed:
                before_layer()
                body = damage(body)
            self.send_response(200)
            self.send_header("Content-Type", kind + "manifest.v1+json")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    return Registry


class Registry:
    """Serves what is pushed, by tag and by digest."""

    def __init__(self, host):
        files = self.files = {}

        class Handler(Web):
            def answer(self):
                body = b"{}" if self.path == "/v2/" else files.get(self.path.rpartition("/")[2])
                self.send_response(404 if body is None else 200)
                if body and "/manifests/" in self.path:
                    self.send_header("Content-Type", json.loads(body)["mediaType"])
                self.send_header("Content-Length", len(body or b""))
                self.end_headers()
                self.wfile.write(body or b"")

        self.server = serve(host, Handler)
        self.address = f"127.0.0.2:{self.server.port}"
        host.write(
            "~/.config/containers/registries.conf", f'[[registry]]\nlocation = "{self.address}"\ninsecure = true\n'
        )

    def push(self, tag, *layers, edit=lambda manifest: manifest, **options):
        """Returns the reference."""
        manifest, *blobs = image_blobs(*layers, **options)
        self.files[tag] = edit(manifest)
        self.files.update({digest(blob): blob for blob in [self.files[tag], *blobs]})
        return f"{self.address}/box:{tag}"

    def downloads_of(self, layer):
        return sum(path.endswith(digest(pack(layer, "gzip"))) for _, path, *_ in self.server.requests)
