"""A registry for each package manager, with an old and a new version of `lib`, and a host that keeps its files."""

import base64
import gzip
import hashlib
import io
import json
import re
import tarfile
import zipfile
from urllib.parse import unquote

from servers import Web, certificate, serve

TOKEN = "fake-registry-token-4be1"
BASIC = base64.b64encode(f"user:{TOKEN}".encode()).decode()
CUTOFF = "2025-06-01"
DATES = {"1.0.0": "2024-01-01T00:00:00Z", "1.1.0": "2025-05-31T23:59:59Z", "1.2.0": "2025-06-01T00:00:00Z"}
UNDATED = "0.9.0"
VERSIONS = [UNDATED, *DATES]
MODULE = "example.test/lib"
BRANCH = "v1.2.1-0.20250701000000-0123456789ab"


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in files.items():
            data = text if isinstance(text, bytes) else text.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def tgz(files):
    return gzip.compress(tar(files), mtime=0)


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return packed.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def dated(version, key):
    return {key: DATES[version]} if version in DATES else {}


def npm_files(downloads, name):
    files, versions = {}, {}
    for version in VERSIONS:
        manifest = {"name": name, "version": version}
        data = tgz({"package/package.json": json.dumps(manifest), "package/index.js": f"console.log('{version}')"})
        path = f"/npm/{name}/-/{name.split('/')[-1]}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(data).digest()).decode()
        dist = {"tarball": downloads + path, "integrity": integrity, "shasum": hashlib.sha1(data).hexdigest()}
        versions[version] = {**manifest, "dist": dist}
        files[path], files[f"/npm/{name}/{version}"] = data, json.dumps(versions[version])
    tags = {"latest": "1.2.0", "next": "1.2.0", "old": "1.0.0"}
    whole = {"name": name, "dist-tags": tags, "versions": versions, "time": DATES, "readme": "new in 1.2.0"}
    return {**files, f"/npm/{name}": json.dumps(whole), f"/npm/-/package/{name}/dist-tags": json.dumps(tags)}


def python_files(downloads, name):
    files, listed = {}, []
    for version in VERSIONS:
        info, wheel = f"{name}-{version}.dist-info", f"{name}-{version}-py3-none-any.whl"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        data = zipped(
            {
                f"{name}.py": f"print('{version}')",
                f"{info}/METADATA": metadata,
                f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                f"{info}/RECORD": "",
            }
        )
        files[f"/wheels/{wheel}"], files[f"/wheels/{wheel}.metadata"] = data, metadata
        entry = {"filename": wheel, "url": f"{downloads}/wheels/{wheel}", "hashes": {"sha256": sha256(data)}}
        listed.append({**entry, "core-metadata": True, "size": len(data), **dated(version, "upload-time")})
    page = {"meta": {"api-version": "1.1"}, "name": name, "versions": VERSIONS, "files": listed}
    anchors = [
        f"<A HREF='../../wheels/{one['filename']}#sha256={one['hashes']['sha256']}'\n"
        f" data-upload-time=\"{one.get('upload-time', '')}\">{one['filename']}</A>"
        for one in listed
    ]
    return {**files, f"/simple/{name}/": json.dumps(page), f"/html/{name}/": "<html>" + "".join(anchors)}


def cargo_files(downloads):
    files, lines = {}, []
    for version in VERSIONS:
        manifest = f'[package]\nname = "lib"\nversion = "{version}"\n'
        data = tgz({f"lib-{version}/Cargo.toml": manifest, f"lib-{version}/src/lib.rs": ""})
        files[f"/crates/lib/{version}/download"] = data
        entry = {"name": "lib", "vers": version, "deps": [], "cksum": sha256(data), "features": {}, "yanked": False}
        lines.append(json.dumps({**entry, **dated(version, "pubtime")}))
    settings = json.dumps({"dl": f"{downloads}/crates", "auth-required": True})
    return {**files, "/cargo/config.json": settings, "/cargo/3/l/lib": "\n".join(lines)}


def go_files():
    top = f"/go/{MODULE}"
    files = {f"{top}/@v/list": "".join(f"v{version}\n" for version in VERSIONS)}
    times = {f"v{version}": DATES.get(version, "0001-01-01T00:00:00Z") for version in VERSIONS}
    for version, time in {**times, BRANCH: "2025-07-01T00:00:00Z"}.items():
        files[f"{top}/@v/{version}.info"] = json.dumps({"Version": version, "Time": time})
        files[f"{top}/@v/{version}.mod"] = f"module {MODULE}\n"
        files[f"{top}/@v/{version}.zip"] = zipped({f"{MODULE}@{version}/go.mod": f"module {MODULE}\n"})
    files[f"{top}/@latest"] = files[f"{top}/@v/v1.2.0.info"]
    files[f"{top}/@v/main.info"] = files[f"{top}/@v/{BRANCH}.info"]
    return files


def maven_files():
    pom = """<project><modelVersion>4.0.0</modelVersion><groupId>test.example</groupId><artifactId>lib</artifactId>
        <version>1.0.0</version><packaging>pom</packaging></project>"""
    path = "/maven/test/example/lib/1.0.0/lib-1.0.0.pom"
    return {path: pom, f"{path}.sha1": hashlib.sha1(pom.encode()).hexdigest()}


class Registry(Web):
    """Wants the login for everything. Go's archives are redirected to the other host."""

    def answer(self):
        path, login = unquote(self.path.partition("?")[0]), self.headers["Authorization"]
        if self.server.is_private and login not in (f"Bearer {TOKEN}", f"Basic {BASIC}", TOKEN):
            self.reply(b"", 401, WWW_Authenticate='Basic realm="registry"')
        elif self.command not in ("GET", "HEAD") or "/tokens" in path:
            self.reply(b'{"ok": true}', Content_Type="application/json")
        elif path.endswith("/echo"):
            self.reply(json.dumps({"name": "echo", "said": login}).encode(), Content_Type="application/json")
        elif self.server.is_private and path.endswith(".zip"):
            self.reply(b"", 302, Location=f"{self.server.downloads}{path}?signed=1")
        elif (body := self.server.files.get(path)) is None:
            self.reply(b"{}", 404)
        else:
            self.send_file(path, body if isinstance(body, bytes) else body.encode())

    def send_file(self, path, body):
        kinds = {"/simple/": "application/vnd.pypi.simple.v1+json", "/html/": "text/html", "/npm/": "application/json"}
        headers = {"Content_Type": kinds.get(re.match("/[^/]*/?", path)[0], "application/octet-stream")}
        headers["ETag"] = f'"{hashlib.md5(body).hexdigest()}"'
        if "gzip" in (self.headers["Accept-Encoding"] or "") and body.startswith(b"{"):
            body, headers["Content_Encoding"] = gzip.compress(body), "gzip"
        self.reply(body, **headers)


def start_registry(host, tls=True, name="registry.test", address="192.0.2.10"):
    """The registry has a private address. Its `storage` is on 127.0.0.2, and wants no login."""
    keys = certificate(host, name, "www.allowed.test") if tls else None
    if tls:
        host.env["SSL_CERT_FILE"] = str(keys[0])
    registry, storage = serve(host, Registry, address, tls=keys), serve(host, Registry, tls=keys)
    scheme = "https" if tls else "http"
    registry.place, storage.place = f"{name}:{registry.port}", f"www.allowed.test:{storage.port}"
    registry.url, storage.url = f"{scheme}://{registry.place}", f"{scheme}://{storage.place}"
    registry.with_login = f"{scheme}://user:{TOKEN}@{registry.place}"
    registry.is_private, storage.is_private = True, False
    registry.downloads, registry.storage = storage.url, storage
    registry.files = storage.files = {
        **npm_files(registry.url, "lib"),
        **npm_files(registry.url, "@co/lib"),
        **npm_files(storage.url, "far"),
        **python_files(storage.url, "lib"),
        **python_files(storage.url, "pip"),
        **cargo_files(storage.url),
        **go_files(),
        **maven_files(),
    }
    return registry
