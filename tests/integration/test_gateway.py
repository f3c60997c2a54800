"""The gateway with odd clients, outer proxies, slow servers and scarce resources."""

import contextlib
import json
import socket
import socketserver
import struct
import threading

import pytest

from harness import children_with, free_port, processes, wait_until, with_mounts
from servers import Web, certificate, serve

ALLOW = ("--allow", "allowed.test", "--allow-address", "127.0.0.0/8")
CURL = "curl -sSf --max-time 20"


def splice(one, other):
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    threading.Thread(target=copy, args=(other, one), daemon=True).start()
    copy(one, other)


@pytest.mark.parametrize("deny", ["*", "localhost", "127.0.0.1"])
def test_deny_closes_host_ports_and_published_ports(host, deny):
    server, published = serve(host, Web, "127.0.0.1"), free_port()
    flags = ("--host-port", server.port, "--publish", f"{published}:8000")
    assert host.can(f"{CURL} localhost:{server.port}", *flags)
    assert not host.can(f"{CURL} localhost:{server.port}", *flags, "--deny", deny)
    process = host.start("read x", *flags, "--deny", deny)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", published))
    assert process.communicate("\n")[1].count("has no effect") == 2


@pytest.mark.parametrize("name", ["0.0.0.0", "localhost", "127.0.0.9", "[::1]", "app.localhost", socket.gethostname()])
@pytest.mark.parametrize("options", ["", "--noproxy ''"], ids=["as-set", "always-proxied"])
def test_the_sandboxs_own_addresses_and_names_stay_inside(host, name, options):
    outside = serve(host, Web, "127.0.0.1", 8000)
    host.write("page", "from inside")
    script = f"""/usr/bin/python3 -m http.server -b :: 8000 >/dev/null 2>&1 &
        until curl -s localhost:8000 >/dev/null; do sleep .05; done; {CURL} {options} http://{name}:8000/page"""
    result = host.run(script, *ALLOW)
    assert (result.stdout, result.stderr, outside.requests) == ("from inside", "", [])


def test_localhost_is_ipv6_too_also_for_a_host_port(host):
    port = serve(host, Web, "127.0.0.1").port
    assert host.out(f"{CURL} -6 localhost:{port}; getent hosts localhost", "--host-port", port).startswith("hello::1")


class WebSocket(Web):
    def answer(self):
        assert (self.headers["Upgrade"], self.headers["Connection"]) == ("websocket", "Upgrade")
        self.wfile.write(
            b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-X: y\r\n\r\nfirst\n"
        )
        self.wfile.write(self.rfile.readline().upper())
        self.close_connection = True


def test_a_websocket_upgrade_crosses_the_plain_proxy(host):
    serve(host, WebSocket, port=80)
    client = """
import socket
connection = socket.create_connection(("198.18.0.1", 61080))
connection.sendall(b"GET http://allowed.test/ HTTP/1.1\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n")
for line in connection.makefile():
    print(line.strip())
    if line == "first\\n": connection.sendall(b"second\\n")
"""
    lines = host.python(client, *ALLOW).split("\n")
    assert lines[0].startswith("HTTP/1.1 101") and {"Upgrade: websocket", "Sec-X: y"} <= set(lines)
    assert lines[-2:] == ["first", "SECOND"]


class Connect(Web):
    def do_CONNECT(self):
        self.server.requests.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.2", 80)) as server:
            splice(self.connection, server)
        self.close_connection = True


class Socks(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        assert client.recv(99) == b"\5\2\0\2"
        client.sendall(b"\5\2")
        assert client.recv(99) == b"\1\2me\3p@s"
        client.sendall(b"\1\0")
        request = client.recv(300)
        name = request[5:-2].decode() if request[3] == 3 else socket.inet_ntoa(request[4:8])
        self.server.requests.append(f"{name}:{struct.unpack('>H', request[-2:])[0]}")
        client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.2", 80)) as server:
            splice(client, server)


@pytest.mark.parametrize("curl", [CURL, CURL + " --noproxy '*'"], ids=["proxy", "transparent"])
@pytest.mark.parametrize(
    "variable, scheme, asked",
    [
        ("HTTPS_PROXY", "https", "allowed.test:80"),
        ("ALL_PROXY", "http", "allowed.test:80"),
        ("all_proxy", "socks5h", "allowed.test:80"),
        ("HTTPS_PROXY", "socks5", "127.0.0.2:80"),
    ],
)
def test_every_kind_of_outer_proxy_is_used(host, curl, variable, scheme, asked):
    serve(host, Web, port=80)
    tls = certificate(host, "other.test") if scheme == "https" else None
    proxy = serve(host, Socks if "socks" in scheme else Connect, "127.0.0.3", tls=tls)
    host.env[variable] = f"{scheme}://me:p%40s@other.test:{proxy.port}"
    if tls:
        assert not host.can(f"{curl} allowed.test", *ALLOW, denial="502|reset|Empty") and not proxy.requests
        host.env["SSL_CERT_FILE"] = str(tls[0])
    assert host.out(f"{curl} allowed.test", *ALLOW) == "hello"
    assert proxy.requests == [asked]


def test_a_slow_name_holds_up_no_other(host):
    serve(host, Web, port=80)
    patient = host.write("~/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    host.prefix = with_mounts(f"mount --bind {patient} /etc/resolv.conf")
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 53))
        silent.settimeout(90)
        script = f"{CURL} slow.test & read x; {CURL} allowed.test; echo"
        process = host.start(script, *ALLOW, "--allow", "slow.test", bufsize=1)
        assert b"slow" in silent.recv(512)  # It gets no answer, and the host's resolver outwaits curl.
        assert process.communicate("\n")[0] == "hello\n"


def test_a_slow_secret_command_holds_up_no_other_relay(host):
    server = serve(host, Web, "127.0.0.1")
    slow = host.script("~/bin/slow", f"touch {host.root}/asked; sleep 4325; echo late")
    relay = '[relay.{0}]\nupstream = "http://127.0.0.1:{1}"\nroutes = ["GET /"]\nheader = "X: {{secret}}"\n'
    relay += 'url_env = "{0}"\nsecret.command = ["{2}", "quick"]\n'
    host.profile("two", relay.format("A", server.port, slow) + relay.format("B", server.port, "echo"))
    process = host.start(f"{CURL} $A & read x; {CURL} $B", "-p", "two")
    wait_until((host.root / "asked").exists)
    assert process.communicate("\n")[0] == "hello" and [request[2]["X"] for request in server.requests] == ["quick"]
    # Sooner than the 30 s after which it would be ended anyway.
    wait_until(lambda: not [line for line in processes().values() if line.startswith("sleep 4325")], 20)


def test_without_descriptors_connections_are_refused_at_once_and_it_is_said(host):
    serve(host, Web, port=80)
    client = """
import contextlib, socket, time
def ask():
    connection = socket.create_connection(("allowed.test", 80), timeout=60)
    try:
        connection.sendall(b"GET / HTTP/1.1\\r\\n\\r\\n")
        return connection, connection.recv(999) != b""
    except ConnectionError:
        return connection, False
held = []
for _ in range(60):
    try:
        held.append(ask())
    except ConnectionError:
        held.append((socket.socket(), False))
print(held[0][1], all(worked for _, worked in held))
for connection, _ in held: connection.close()
for _ in range(300):
    time.sleep(0.1)
    with contextlib.suppress(ConnectionError):
        if ask()[1]:
            print(True)
            break
"""
    for limit in (80, 81):  # The last descriptor goes to an accept, or to a dial.
        host.prefix = ["prlimit", f"--nofile={limit}"]
        result = host.hutch("run", *ALLOW, "/usr/bin/python3", "-c", client)
        assert result.stdout.split() == ["True", "False", "True"] and "out of descriptors" in result.stderr


def test_a_full_disk_tears_no_line_of_the_log_and_it_is_said(host):
    host.prefix = with_mounts("mount -t tmpfs -o size=4k small /mnt")
    look_up = "for i in \\$(seq 80); do getent ahostsv4 no.example || true; done"
    result = host.call(["sh", "-ec", f'hutch run --net-log /mnt/log -- sh -c "{look_up}"; cat /mnt/log'])
    assert 10 < len([json.loads(line) for line in result.stdout.splitlines()]) < 80
    assert "lines are missing from the network log: no space" in result.stderr


def test_a_callback_port_is_published_only_while_it_is_served(host):
    port = free_port()
    host.profile("login", f"network.callback_ports = [{port}]")
    script = f"read x; /usr/bin/python3 -m http.server -b 127.0.0.1 {port} 2>/dev/null >&2 & read x; kill $!; read x"
    process = host.start(script, "-p", "login", bufsize=1)

    def is_reachable():
        return host.call(["curl", "-sf", f"127.0.0.1:{port}"], check=None).returncode == 0

    wait_until(lambda: children_with(process.pid, "gateway"))
    socket.create_server(("127.0.0.1", port)).close()
    process.stdin.write("\n")
    wait_until(is_reachable)
    process.stdin.write("\n")
    wait_until(lambda: f":{port} " not in host.sh("ss -ltn"))
    for flags in (("--deny", "*"), ("-p", "restricted")):
        assert host.plan("-p", "login", *flags)["network"]["callback_ports"] == []


def test_background_traffic_is_only_in_the_report(host):
    host.profile("chatty", 'network.quiet = ["*.telemetry.test", "code.test 1"]')
    script = "for name in a.telemetry.test a.telemetry.test code.test code.test code.test; do curl -s $name; done"
    report, result = host.report(script, "-p", "chatty", *ALLOW)
    assert result.stderr == "hutch: blocked 2 connections to code.test:80; to permit them: --allow code.test\n"
    assert [(one["count"], one.get("expected")) for one in report["denied"]] == [(2, True), (1, True), (2, None)]


def test_a_name_that_moves_is_followed_and_its_new_address_is_checked(host):
    serve(host, Web, port=80)
    names = host.write("~/hosts", "127.0.0.2 allowed.test\n")
    host.prefix = with_mounts(f"mount --bind {names} /etc/hosts")
    script = f"{CURL} allowed.test; echo; read x; while {CURL} -o /dev/null allowed.test; do sleep 0.1; done"
    process = host.start(script, "--allow", "allowed.test", "--allow-address", "127.0.0.2")
    assert process.stdout.readline() == "hello\n"
    names.write_text("127.0.0.3 allowed.test\n")
    assert "--allow-address 127.0.0.3/32" in process.communicate("\n")[1]
