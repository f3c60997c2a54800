"""Interception beside mitmproxy, and git with lent credentials beside git with its own."""

import contextlib
import http.server
import multiprocessing
import os
import socket
import ssl
import statistics
import subprocess
import time
from pathlib import Path

from common import HUTCH, compare, medians, workspace

SECRET = "fake-secret-for-the-benchmark"
PROFILE = """[relay.api]
upstream = "https://allowed.test"
intercept = true
routes = ["GET /v1/*"]
header = "Authorization: Bearer {secret}"
secret = { env = "REAL_KEY" }
key_env = "KEY"
"""
INSIDE = [HUTCH, "run", "-q", "--allow-address", "127.0.0.2"]
LISTEN = """import os, statistics, time, urllib.request
request = urllib.request.Request("https://allowed.test/v1/events", headers={"Authorization": os.environ["KEY"]})
print(statistics.median(time.monotonic() - float(line) for line in urllib.request.urlopen(request)) * 1000)"""


class Server(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: object) -> None:
        pass

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def do_GET(self) -> None:
        if not self.headers["Authorization"]:
            self.wfile.write(b"HTTP/1.1 401 No\r\nWWW-Authenticate: Basic realm=git\r\nContent-Length: 0\r\n\r\n")
        elif self.path == "/v1/events":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            for _ in range(200):
                time.sleep(0.005)
                self.chunk(b"%f\n" % time.monotonic())
            self.chunk(b"")
        elif self.path.startswith("/v1/"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n" + bytes(100))
        else:
            self.run_git()

    do_POST = do_GET

    def run_git(self) -> None:
        path, _, query = self.path.partition("?")
        variables = {"GIT_PROJECT_ROOT": str(Path.home()), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "user"}
        variables.update(PATH_INFO=path, QUERY_STRING=query, REQUEST_METHOD=self.command)
        variables.update(CONTENT_TYPE=self.headers.get("Content-Type", ""))
        pipe = subprocess.PIPE
        with subprocess.Popen(["git", "http-backend"], stdin=pipe, stdout=pipe, env={**os.environ, **variables}) as git:
            assert git.stdin is not None and git.stdout is not None
            git.stdin.write(self.rfile.read(int(self.headers["Content-Length"] or 0)))
            while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16) + 2):
                git.stdin.write(self.rfile.read(size)[:-2])
                if size == 2:
                    break
            git.stdin.close()
            head = b"".join(iter(git.stdout.readline, b"\r\n"))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n" + head + b"\r\n")
            while block := git.stdout.read(65536):
                self.chunk(block)
            self.chunk(b"")


def serve() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(Path.home() / "cert.pem", Path.home() / "key.pem")
    server = http.server.ThreadingHTTPServer(("127.0.0.2", 443), Server)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def seconds(way: list[str], warm_up: str, script: str) -> float:
    timed = f"{warm_up} >/dev/null; date +%s.%N; {script} >/dev/null; date +%s.%N"
    began, ended = map(float, subprocess.check_output([*way, "sh", "-ec", timed], stdin=subprocess.DEVNULL).split())
    return ended - began


def time_interception() -> None:
    authority = Path.home() / ".mitmproxy/mitmproxy-ca-cert.pem"
    ways = [
        [*INSIDE, "-p", "api"],
        ["env", "KEY=stand-in", "https_proxy=http://127.0.0.1:8080", f"SSL_CERT_FILE={authority}"],
        ["env", f"KEY={SECRET}"],
    ]
    fetch = 'curl -sSf -H "Authorization: Bearer $KEY" https://allowed.test/v1/small'
    rates = [[2000 / seconds(way, fetch, fetch + "?[1-2000]") for way in ways] for _ in range(5)]
    ours, peer, direct = medians(rates)
    compare("keep-alive requests", ours, "mitmproxy", peer, "a second")
    compare("keep-alive requests", ours, "direct", direct, "a second")
    delays = [
        [float(subprocess.check_output([*way, "/usr/bin/python3", "-c", LISTEN])) for way in ways] for _ in range(5)
    ]
    ours, peer, direct = medians(delays)
    compare("added to a streamed event", ours - direct, "mitmproxy", peer - direct)
    launches = [seconds([], "true", f"{HUTCH} run {flags} true") * 1000 for _ in range(40) for flags in ("-p api", "")]
    compare(
        "a launch that intercepts", statistics.median(launches[::2]), "a plain one", statistics.median(launches[1::2])
    )


def time_git(name: str, url: str) -> None:
    shell(f"git remote add {name} {url}; {HUTCH} confirm {url} 2>/dev/null")
    rounds = []
    for _ in range(5):
        times = []
        for way in ([*INSIDE, "--git-push", "agent/*"], ["env"]):
            shell("rm -rf ~/remote.git; git init -q --bare ~/remote.git")
            warm_up = f"git ls-remote {url}"
            times.append(seconds(way, warm_up, f"git push -q {url} HEAD:refs/heads/agent/work"))
            times.append(seconds(way, warm_up, f"git clone -q --bare {url} /dev/shm/copy{os.getpid()}"))
            shell(f"rm -rf /dev/shm/copy{os.getpid()}")
        rounds.append(times)
    our_push, our_clone, push, clone = medians(rounds)
    compare(f"a push over {name}", our_push, "direct", push, "s")
    compare(f"a clone over {name}", our_clone, "direct", clone, "s")


def prepare(project: Path) -> None:
    for number in range(5_000):
        (project / f"f{number}").write_text(os.urandom(10_000).hex())
    shell(
        f"""git add -A; git -c gc.auto=0 commit -qm files; git gc -q; cd
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=allowed.test \
            -addext subjectAltName=DNS:allowed.test -out cert.pem -keyout key.pem 2>/dev/null
        ssh-keygen -qt ed25519 -N '' -f id; echo "* $(cat id.pub)" > known
        echo https://user:{SECRET}@allowed.test > .git-credentials; git config --global credential.helper store
        git config --global core.sshCommand "ssh -i $HOME/id -o UserKnownHostsFile=$HOME/known"
        mkdir -p .config/hutch/profiles"""
    )
    (Path.home() / ".config/hutch/profiles/api.toml").write_text(PROFILE)
    certificate = str(Path.home() / "cert.pem")
    os.environ.update(REAL_KEY=SECRET, SSL_CERT_FILE=certificate, GIT_SSL_CAINFO=certificate)


def await_port(address: str, port: int) -> None:
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((address, port)) == 0:
                return
        time.sleep(0.1)


if __name__ == "__main__":
    with workspace() as top, contextlib.ExitStack() as servers:
        prepare(top)
        home = Path.home()
        web = multiprocessing.Process(target=serve, daemon=True)
        web.start()
        mitmproxy = ["mitmdump", "-q", "--listen-host", "127.0.0.1", "-H", f"/~q/Authorization/Bearer {SECRET}"]
        mitmproxy += ["--set", "stream_large_bodies=1k", "--set", f"ssl_verify_upstream_trusted_ca={home}/cert.pem"]
        streaming = home / "streaming.py"
        streaming.write_text("def responseheaders(flow): flow.response.stream = 'events' in flow.request.path\n")
        sshd = ["/usr/sbin/sshd", "-Dq", "-f", "/dev/null", "-h", f"{home}/id", "-oListenAddress=127.0.0.2"]
        sshd += [f"-oAuthorizedKeysFile={home}/id.pub", "-oStrictModes=no", "-oPidFile=none"]
        for command in ([*mitmproxy, "-s", str(streaming)], sshd):
            servers.callback(servers.enter_context(subprocess.Popen(command)).kill)
        await_port("127.0.0.1", 8080)
        time_interception()
        time_git("https", "https://allowed.test/remote.git")
        time_git("ssh", f"ssh://allowed.test{home}/remote.git")
