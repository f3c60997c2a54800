"""A cold `npm ci` of 500 packages from a registry that wants a login: through --packages, and on the host."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from common import HUTCH, compare, finish, medians, milliseconds, serving, start, workspace

COUNT = 500
ROUNDS = int(os.environ.get("ROUNDS", "3"))
TOKEN = "fake-registry-token"
URL = "https://allowed.test"


def pack(name: str) -> bytes:
    """Like a small real package: ten files, and 40 KB that compress to half."""
    files = {f"file{number}.js": os.urandom(2000).hex() for number in range(10)}
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0"})
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def publish(root: Path, project: Path) -> None:
    manifest = {"name": "shop", "dependencies": {f"lib{number}": "1.0.0" for number in range(COUNT)}}
    locked: dict[str, object] = {"": manifest}
    for name in manifest["dependencies"]:
        data, path = pack(name), f"{name}/-/{name}-1.0.0.tgz"
        (root / path).parent.mkdir(parents=True)
        (root / path).write_bytes(data)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()
        locked[f"node_modules/{name}"] = {"version": "1.0.0", "resolved": f"{URL}/{path}", "integrity": integrity}
    (project / "package.json").write_text(json.dumps(manifest))
    (project / "package-lock.json").write_text(json.dumps({"name": "shop", "lockfileVersion": 3, "packages": locked}))


def configure(home: Path) -> None:
    subprocess.run(
        """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=allowed.test \
            -addext subjectAltName=DNS:allowed.test -out cert.pem -keyout key.pem 2>/dev/null""",
        shell=True,
        check=True,
        cwd=home,
    )
    scratch = "".join(f"{kind}_temp_path {home};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (home / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {home}/pid; events {{}} http {{ access_log off; {scratch}"
        f"server {{ listen 127.0.0.2:443 ssl; ssl_certificate {home}/cert.pem; ssl_certificate_key {home}/key.pem;"
        f'root {home}/registry; if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }} }} }}'
    )
    settings = f"registry={URL}/\n//allowed.test/:_authToken={TOKEN}\ncafile={home}/cert.pem\n"
    (home / ".npmrc").write_text(settings + "audit=false\nfund=false\nupdate-notifier=false\n")


def cold_install(prefix: list[str], project: Path) -> float:
    for folder in ("node_modules", "cache"):
        shutil.rmtree(project / folder, ignore_errors=True)
    took = milliseconds(lambda: finish(start([*prefix, "npm", "ci", "--cache", "cache"])))
    assert len(list(project.glob("node_modules/*/package.json"))) == COUNT
    return took


with workspace() as project:
    home = project.parent
    publish(home / "registry", project)
    configure(home)
    sandbox = [HUTCH, "run", "--packages", "--"]
    print(f"the first launch, which asks every tool: {milliseconds(lambda: finish(start([*sandbox, 'true']))):.0f} ms")
    with serving(["nginx", "-e", "stderr", "-c", f"{home}/nginx.conf"], ("127.0.0.2", 443)):
        ours, direct = medians([[cold_install(one, project) for one in (sandbox, list[str]())] for _ in range(ROUNDS)])
    compare(f"a cold npm ci of {COUNT} packages", ours, "direct", direct)
