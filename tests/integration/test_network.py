import functools
import glob
import http.server
import json
import os
import select
import socket
import urllib.request

import pytest

from harness import children_with, free_port, processes, wait_until, with_mounts
from servers import Counter, Web, certificate, serve

LOCAL = ("--allow-address", "127.0.0.0/8")
ALLOW = ("--allow", "allowed.test", *LOCAL)
CURL = "curl -sSf --max-time 20"
DIRECT = CURL + " --noproxy '*'"
both_ways = pytest.mark.parametrize("curl", [CURL, DIRECT], ids=["proxy", "transparent"])
ASK_PROXY = """
import socket, sys
connection = socket.create_connection(("198.18.0.1", 61080))
connection.sendall(sys.stdin.buffer.read())
print(connection.makefile().readline())
"""


@both_ways
def test_only_the_allowed_host_and_port_are_reached(host, curl):
    servers = [
        serve(host, Web, "127.0.0.2", 80),
        serve(host, Web, "127.0.0.2", 81),
        serve(host, Web, "127.0.0.3", 80),
        serve(host, Web, "127.0.0.1", 80),
    ]
    assert host.out(f"{curl} http://ALLOWED.test./", *ALLOW) == "hello"
    for url in (
        "allowed.test:81",
        "other.test",
        "www.allowed.test",
        "127.0.0.2",
        "0x7f.2",
        "[::ffff:127.0.0.2]",
        "localhost",
    ):
        assert not host.can(f"{curl} http://{url}/", *ALLOW), url
    assert [len(server.requests) for server in servers] == [1, 0, 0, 0]
    assert host.can(f"{curl} allowed.test:81 other.test", "--allow", "allowed.test:81", "--allow", "other.test", *LOCAL)


@both_ways
def test_wildcards_deny_and_non_public_addresses(host, curl):
    serve(host, Web, port=80)
    assert host.can(f"{curl} www.allowed.test", "--allow", "*.allowed.test", *LOCAL)
    assert not host.can(f"{curl} allowed.test", "--allow", "*.allowed.test", *LOCAL)
    assert not host.can(f"{curl} allowed.test", "--allow", "*", "--deny", "allowed.test", *LOCAL)
    assert not host.can(f"{curl} allowed.test", *ALLOW, "--deny", "127.0.0.2")
    report, _ = host.report(f"! {curl} allowed.test", "--allow", "allowed.test")
    assert report["denied"][0]["fix"] == "--allow-address 127.0.0.2/32"


@both_ways
def test_literal_addresses_and_ipv6_upstreams(host, curl):
    serve(host, Web, "192.0.2.10", 80)
    serve(host, Web, "::1", 80)
    assert host.out(f"{curl} 192.0.2.10", "--allow", "::ffff:192.0.2.10") == "hello"
    assert host.out(f"{curl} six.test", "--allow", "six.test", "--allow-address", "::1/128") == "hello"


def test_node_python_git_and_npm_need_no_settings(repo):
    repo.sh(
        """mkdir -p ~/www/package; git clone -q --bare . ~/www/r.git; cd ~/www; git -C r.git update-server-info
        echo hi > hi
               echo '{"name": "dep", "version": "1.0.0"}' > package/package.json; tar czf dep.tgz package"""
    )
    serve(repo, functools.partial(http.server.SimpleHTTPRequestHandler, directory=repo.home / "www"), port=80)
    output = repo.out(
        """node -e 'fetch("http://allowed.test/hi").then(r => r.text()).then(console.log)'
        /usr/bin/python3 -c 'import urllib.request as u; print(u.urlopen("http://allowed.test/hi").read().decode())'
        git clone -q http://allowed.test/r.git copy; cat copy/file
        npm install --silent --no-audit --no-update-notifier http://allowed.test/dep.tgz; ls node_modules""",
        *ALLOW,
    )
    assert output.split() == ["hi", "hi", "one", "dep"]


def test_ssh_reaches_an_allowed_host_despite_system_includes(host):
    port = free_port()
    host.sh("ssh-keygen -qt ed25519 -N '' -f ~/hostkey; ssh-keygen -qt ed25519 -N '' -f key")
    host.spawn(
        [
            "/usr/sbin/sshd",
            "-De",
            "-f",
            "/dev/null",
            "-h",
            host.home / "hostkey",
            "-o",
            f"ListenAddress=127.0.0.2:{port}",
            "-o",
            f"AuthorizedKeysFile={host.project}/key.pub",
            "-o",
            "StrictModes=no",
            "-o",
            "PidFile=none",
        ]
    ).stderr.readline()
    # An included file that is root's, and so nobody's inside. Any file of comments will do.
    host.sh("mkdir ~/includes; touch ~/includes/a.conf")
    host.prefix = with_mounts(
        f"mount --bind {host.home}/includes /etc/ssh/ssh_config.d;"
        "mount --bind /etc/hosts.deny /etc/ssh/ssh_config.d/a.conf"
    )
    login = f"ssh -i key -p {port} -o StrictHostKeyChecking=no -o BatchMode=yes allowed.test echo logged in"
    assert host.out(login, "--allow", f"allowed.test:{port}", *LOCAL) == "logged in"


def test_psql_reaches_an_allowed_host_and_a_host_port(host):
    port, tools = free_port(), sorted(glob.glob("/usr/lib/postgresql/*/bin"))[-1]
    host.sh(f"{tools}/initdb --no-sync -A trust ~/db; echo 'host all all 127.0.0.0/8 trust' > ~/db/pg_hba.conf")
    database = host.spawn(
        [f"{tools}/postgres", "-D", host.home / "db", "-h", "127.0.0.1,127.0.0.2", "-p", port, "-k", ""]
    )
    host.cleanup.callback(lambda: (database.terminate(), database.wait()))
    wait_until(lambda: "ready to accept" in database.stderr.readline())
    query = f"psql -p {port} -d postgres -Atc 'select 6 * 7' -h"
    assert host.out(f"{query} allowed.test", "--allow", f"allowed.test:{port}", *LOCAL) == "42"
    assert host.out(f"{query} localhost", "--host-port", port) == "42"
    assert not host.can(f"{query} localhost")


@both_ways
def test_tls_must_name_the_allowed_server(host, curl):
    server = serve(host, Web, port=443, tls=certificate(host, "allowed.test"))
    assert host.out(f"{curl} -k https://allowed.test", *ALLOW) == "hello"
    report, _ = host.report(f"! {curl} -k --connect-to ::allowed.test: https://other.test", *ALLOW)
    assert "other.test" in report["denied"][0]["reason"] and len(server.requests) == 1


def test_half_close_bulk_and_a_server_that_speaks_first(host):
    server = serve(host, Counter)
    code = f"""
import socket, time
connection = socket.create_connection(("allowed.test", {server.port}))
print(connection.recv(6).decode(), end="")
time.sleep(0.5)
connection.sendall(b"x" * 50_000_000)
connection.shutdown(socket.SHUT_WR)
print(connection.recv(100).decode())"""
    assert host.python(code, "--allow", f"allowed.test:{server.port}", *LOCAL) == "ready\n50000000"


def test_what_a_command_wrote_just_before_its_exit_arrives(host):
    server = serve(host, Counter, "127.0.0.1")
    host.run(
        f"exec bash -c 'exec 3<>/dev/tcp/127.0.0.1/{server.port}; read <&3; head -c 100000 /dev/zero >&3'",
        "--host-port",
        server.port,
    )
    assert wait_until(lambda: server.requests) == [100000]


def test_publish_and_a_taken_port(host):
    port = free_port()
    host.write("page", "from inside")
    process = host.start("exec /usr/bin/python3 -u -m http.server -b 127.0.0.1 8000", "--publish", f"{port}:8000")
    process.stdout.readline()
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read() == b"from inside"
    assert "already in use" in host.refusal("--publish", port)


def test_denials_name_their_fix_and_the_log_holds_no_content(host):
    serve(host, Web, port=80)
    report, result = host.report(
        f"""curl -s other.test:8080 other.test:8080; {CURL} -H 'X: private' 'allowed.test/?private'""",
        *ALLOW,
        "--net-log",
        host.root / "net.log",
    )
    assert "--allow other.test:8080" in result.stdout
    assert report["denied"] == [
        {"host": "other.test", "port": 8080, "count": 2, "reason": "not allowed", "fix": "--allow other.test:8080"}
    ]
    assert result.stderr == "hutch: blocked 2 connections to other.test:8080; to permit them: --allow other.test:8080\n"
    log = (host.root / "net.log").read_text()
    lines = [json.loads(line) for line in log.splitlines()]
    assert sorted(line["outcome"] for line in lines) == ["denied", "denied", "ok"] and "private" not in log
    assert all(line["bytes_received"] > 5 and line["duration_ms"] >= 0 for line in lines if line["outcome"] == "ok")


def test_lookups_are_summarised_with_no_grants_never_forwarded_and_stay_text(host):
    code = r"""
import socket
stub = socket.socket(type=socket.SOCK_DGRAM)
for name in (b"\x04data\x04test", b"\x0a\x1b[2J$(id)\n"):
    stub.sendto(b"garbage", ("198.18.0.1", 53))
    stub.sendto(b"id\1\0\0\1\0\0\0\0\0\0" + name + b"\0\0\1\0\1", ("198.18.0.1", 53))
    assert stub.recv(512)[3] & 15 == 3"""
    with socket.socket(type=socket.SOCK_DGRAM) as hosts_resolver:
        hosts_resolver.bind(("127.0.0.1", 53))
        errors = host.hutch("run", "/usr/bin/python3", "-c", code).stderr
        assert not select.select([hosts_resolver], [], [], 0)[0]
    assert errors.splitlines() == [
        "hutch: blocked 1 lookup of data.test; to permit it: --allow data.test",
        "hutch: blocked 1 lookup of \\x1b[2J$(id)\\x0a: not a host name",
    ]


@pytest.mark.parametrize(
    "request_text, status",
    [
        ("GET http://allowed.test/ HTTP/1.1\r\n\r\n", "200"),
        ("nonsense\r\n\r\n", "400"),
        ("GET /relative HTTP/1.1\r\n\r\n", "400"),
        ("CONNECT allowed.test HTTP/1.1\r\n\r\n", "400"),
        ("CONNECT a;b:443 HTTP/1.1\r\n\r\n", "400"),
        ("GET http://allowed.test@other.test/ HTTP/1.1\r\n\r\n", "403"),
        ("POST http://allowed.test/ HTTP/1.1\r\nTransfer-Encoding: chunked, gzip\r\n\r\n", "400"),
        ("POST http://allowed.test/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", "400"),
        ("GET http://allowed.test/ HTTP/1.1\r\n" + "X: y\r\n" * 20000 + "\r\n", "431"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_to_the_proxy_gets_a_4xx(host, request_text, status):
    server = serve(host, Web, port=80)
    assert host.python(ASK_PROXY, *ALLOW, input=request_text).split()[1] == status
    assert len(server.requests) == (status == "200")


def test_a_kept_proxy_connection_is_judged_for_each_request(host):
    allowed, other = serve(host, Web, port=80), serve(host, Web, "127.0.0.3", 80)
    host.run(
        "curl -s -H 'Host: other.test' -H 'Transfer-Encoding: chunked' -d body allowed.test allowed.test other.test",
        *ALLOW,
    )
    assert [(headers["Host"], body) for _, _, headers, body in allowed.requests] == [("allowed.test", b"body")] * 2
    assert not other.requests


def test_limits_on_names_and_connections(host):
    code = """
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
known = 0
try:
    while socket.gethostbyname(f"n{known}.allowed.test"): known += 1
except socket.gaierror:
    held = [socket.create_connection(("198.18.0.1", 61080)) for _ in range(4097)]
    print(known, held[-1].recv(12).decode(), socket.gethostbyname("n0.allowed.test"))"""
    assert host.python(code, "--allow", "*.allowed.test:80") == "2048 HTTP/1.1 429 198.18.0.2"


@both_ways
def test_chaining_through_the_callers_proxy(host, curl):
    class Proxy(Web):
        def do_CONNECT(self):
            self.server.requests.append((self.path, self.headers["Proxy-Authorization"]))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.close_connection = False

    proxy, direct = serve(host, Proxy, "127.0.0.1"), serve(host, Web, port=80)
    host.env.update(HTTPS_PROXY=f"http://user:p%40ss@127.0.0.1:{proxy.port}", NO_PROXY="x.test, .allowed.test")
    flags = (*ALLOW, "--allow", "outside.test")
    assert (
        host.out(f"{curl} outside.test allowed.test; ! {curl} denied.test; ! env | grep 40ss", *flags) == "hellohello"
    )
    assert proxy.requests[0] == ("outside.test:80", "Basic dXNlcjpwQHNz") and len(proxy.requests) == 2
    assert len(direct.requests) == 1


def test_the_gateway_starts_late_is_confined_and_its_crash_closes_the_network(host):
    serve(host, Web, port=80)
    process = host.start(f"while read x; do {CURL} allowed.test; echo =$?; done", *ALLOW, bufsize=1)
    assert not children_with(process.pid, "gateway")
    process.stdin.write("\n")
    assert process.stdout.readline() == "hello=0\n"
    (gateway,) = children_with(process.pid, "gateway")
    assert "Seccomp:\t2" in open(f"/proc/{gateway}/status").read()
    os.kill(gateway, 9)
    assert "network is closed" in process.stderr.readline()
    process.stdin.write("\n")
    assert process.stdout.readline() == "=7\n"


def test_the_gateway_dies_with_the_supervisor(host):
    before = set(processes())
    process = host.start("getent hosts allowed.test; read x", *ALLOW)
    process.stdout.readline()
    assert children_with(process.pid, "gateway")
    process.kill()
    wait_until(lambda: set(processes()) <= before)


def test_large_bodies_cross_the_plain_proxy_whole_and_a_cut_one_fails(host):
    body = os.urandom(3_000_000)

    class Large(Web):
        def answer(self):
            self.close_connection = self.path == "/cut"
            self.reply(body, **({"Content-Length": len(body) + 1} if self.close_connection else {}))

    url = f"allowed.test:{serve(host, Large).port}"
    flags = ["--allow", url, "--allow-address", "127.0.0.2"]
    assert host.out(f"curl -sf -w '%{{num_connects}}' -o a {url}/a -o b {url}/b", *flags) == "10"
    assert host.path("a").read_bytes() == host.path("b").read_bytes() == body
    host.run(f"curl -sf -o c {url}/cut", *flags, check=18)
