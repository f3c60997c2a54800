"""Container images made from the machine's busybox, and a registry that serves one."""

import gzip
import hashlib
import io
import json
import platform
import subprocess
import tarfile

from servers import Web

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def busybox_layer():
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add("/bin/busybox", "bin/busybox")
        for name in set(subprocess.check_output(["/bin/busybox", "--list"], text=True).split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{name}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            archive.addfile(link)
    return data.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def registry_handler(before_layer=lambda: None):
    layer = busybox_layer()
    packed = gzip.compress(layer, 1)
    config = json.dumps(
        {
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {"Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
        }
    ).encode()
    kind = "application/vnd.oci.image."
    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": kind + "manifest.v1+json",
            "config": {"mediaType": kind + "config.v1+json", "digest": digest(config), "size": len(config)},
            "layers": [{"mediaType": kind + "layer.v1.tar+gzip", "digest": digest(packed), "size": len(packed)}],
        }
    ).encode()

    class Registry(Web):
        def do_GET(self):
            body = {digest(config): config, digest(packed): packed}.get(self.path.rpartition("/")[2], manifest)
            if body is packed:
                before_layer()
            self.send_response(200)
            self.send_header("Content-Type", kind + "manifest.v1+json")
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    return Registry
