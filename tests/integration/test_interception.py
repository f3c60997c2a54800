"""Relays that answer at the upstream's own name."""

import base64
import gzip
import hashlib
import json
import socket
import threading
import time

import pytest

from lending import REACH, SECRET, sealed, uses
from servers import Web, certificate, serve

CURL = 'curl -sS -H "Authorization: Bearer $API_KEY" '
FLAGS = ["-p", "api"]


class Api(Web):
    def answer(self):
        getattr(self, self.path.split("/")[2].partition("?")[0], self.plain)()

    def plain(self):
        self.reply(b"granted\n" if self.headers["Authorization"] == f"Bearer {SECRET}" else b"anonymous\n")

    def echo(self):
        own = self.headers["Authorization"]
        squeezes = "gzip" in self.headers["Accept-Encoding"] or "always" in self.path
        body = gzip.compress(own.encode()) if squeezes else own.encode()
        self.reply(body, X_Echo=own, Set_Cookie="session=1", **({"Content_Encoding": "gzip"} if squeezes else {}))

    def stream(self, pieces=None):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces or self.events():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            time.sleep(0.003)
        self.wfile.write(b"0\r\n\r\n")

    def events(self):
        yield b"data: first\n\n"
        yield b"data: second\n\n" if self.server.heard.wait(60) else b"data: held back\n\n"

    def heard(self):
        self.server.heard.set()
        self.reply(b"")

    def drip(self):
        self.stream([bytes([byte]) for byte in self.headers["Authorization"].encode()])

    def socket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.end_headers()
        size = self.rfile.read(2)[1] & 127
        mask = self.rfile.read(4)
        said = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(size)))
        own = self.headers["Authorization"].encode()
        for flags, payload in [(0x81, said), (0x01, own[:15]), (0x89, b""), (0x80, own[15:])]:
            self.wfile.write(bytes([flags, len(payload)]) + payload)
        self.rfile.read()


def write_profile(host, secret='{ env = "REAL_KEY" }'):
    host.profile(
        "api",
        f"""[relay.api]
        upstream = "https://allowed.test"
        intercept = true
        routes = ["GET /v1/*", "POST /v1/upload"]
        quiet_routes = ["GET /telemetry"]
        header = "Authorization: Bearer {{secret}}"
        secret = {secret}
        key_env = "API_KEY"
        ca_file = "~/allowed.test.pem"
        """,
    )


@pytest.fixture
def api(host):
    server = serve(host, Api, port=443, tls=certificate(host, "allowed.test"))
    server.heard = threading.Event()
    host.env["REAL_KEY"] = SECRET
    write_profile(host)
    return server


def test_the_search_finds_a_secret_that_is_inside(host, api):
    host.write("leak", SECRET)
    with pytest.raises(AssertionError, match=SECRET):
        sealed(host, "true", *FLAGS)


BEARER, BASIC = 'header = "Authorization: Bearer {secret}"', base64.b64encode(f"me:{SECRET}".encode()).decode()


def rewrite_profile(host, lines):
    file = host.path("~/.config/hutch/profiles/api.toml")
    file.write_text(file.read_text().replace(BEARER, lines))


def test_a_login_with_the_stand_in_gets_the_secret_as_the_relay_says(host, api):
    assert sealed(host, f"curl -sS -u me:$API_KEY {URL}; curl -sS -u $API_KEY: {URL}", *FLAGS).stdout == "granted\n" * 2
    assert not host.can(f"curl -sSf -u me:other {URL}", *FLAGS, *REACH)
    rewrite_profile(host, 'header = "Authorization: Basic me:{secret}"')
    echo = sealed(host, "curl -sS -u me:$API_KEY https://allowed.test/v1/echo", *FLAGS, secrets=[SECRET, BASIC])
    assert "Basic hutch-relay" in echo.stdout and api.requests[-1][2]["Authorization"] == f"Basic {BASIC}"


@pytest.mark.parametrize("intercepts", [True, False])
def test_a_stand_in_in_the_query_gets_a_hint_that_works(host, api, intercepts):
    if not intercepts:
        file = host.path("~/.config/hutch/profiles/api.toml")
        file.write_text(file.read_text().replace("intercept = true", 'url_env = "API"'))
    call = 'curl -sS "${API:-https://allowed.test}/v1/plain?a=1&%s=$API_KEY"'
    hint = sealed(host, call % "key", *FLAGS).stdout
    assert "in the header Authorization, or" in hint and not api.requests
    rewrite_profile(host, hint.partition("give the relay ")[2])
    assert "no secret into the parameter title" in sealed(host, f"{call % 'title'}; {call % 'key'}", *FLAGS).stdout
    assert [(one[1], one[2]["Authorization"]) for one in api.requests] == [(f"/v1/plain?key={SECRET}&a=1", None)]


URL = "https://allowed.test/v1/plain"
CLIENTS = {
    "curl": CURL + URL,
    "curl, preferring HTTP/2": CURL + "--http2 " + URL,
    "curl, with no proxy or variables": 'env -i API_KEY=$API_KEY ' + CURL + URL,
    "node": f"""node -e 'fetch("{URL}", {{headers: {{authorization: "Bearer " + process.env.API_KEY}}}})
        .then(answer => answer.text()).then(console.log)'""",
    "python": f"""/usr/bin/python3 -c 'import os, ssl, urllib.request as r
strict = ssl.create_default_context(); strict.verify_flags |= ssl.VERIFY_X509_STRICT
print(r.urlopen(r.Request("{URL}", headers={{"Authorization": os.environ["API_KEY"]}}), context=strict).read())'""",
    "requests": f"""/usr/bin/python3 -c 'import os, requests
print(requests.get("{URL}", headers={{"Authorization": os.environ["API_KEY"]}}).text)'""",
    "go": f"""echo 'package main; import ("io"; "net/http"; "os")
        func main() {{ r, _ := http.NewRequest("GET", "{URL}", nil); r.Header.Set("Authorization", os.Getenv("API_KEY"))
        a, e := http.DefaultClient.Do(r); if e != nil {{ panic(e) }}; io.Copy(os.Stdout, a.Body) }}' > m.go
        GOCACHE=/dev/shm/go go run m.go""",
    "java": f"""echo 'import java.net.*; import java.net.http.*; class M {{
        public static void main(String[] a) throws Exception {{ System.out.println(HttpClient.newHttpClient().send(
        HttpRequest.newBuilder(URI.create("{URL}")).header("Authorization", System.getenv("API_KEY")).build(),
        HttpResponse.BodyHandlers.ofString()).body()); }} }}' > M.java; java M.java
        keytool -list -cacerts -storepass changeit | grep -q hutch""",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_clients_trust_the_runs_authority_with_no_settings(host, api, client):
    assert "granted" in sealed(host, CLIENTS[client], *FLAGS).stdout
    assert uses(host) == {"relay api": 1} and host.last_report()["denied"] == []


@pytest.mark.parametrize(
    "script",
    [
        'git -c http.extraHeader="Authorization: $API_KEY" ls-remote https://allowed.test/v1/plain',
        """CARGO_HOME=/tmp/cargo; export CARGO_HOME; cargo init -q --vcs none --name x
        echo 'y = { git = "https://allowed.test/v1/plain" }' >> Cargo.toml; cargo fetch --config net.retry=0""",
    ],
    ids=["git", "cargo"],
)
def test_tools_get_through_the_handshake(host, api, script):
    sealed(host, f"({script}) || true", *FLAGS, "--program", "cargo", "-p", "rust")
    assert api.requests and api.requests[0][1].startswith("/v1/plain/info/refs")


def test_the_authority_is_new_for_each_run_and_binds_only_the_intercepted_names(host, api):
    shown = [host.out("openssl x509 -text -in $NODE_EXTRA_CA_CERTS", *FLAGS) for _ in range(2)]
    assert shown[0] != shown[1]
    constraints = shown[0].partition("Name Constraints: critical")[2].partition("Signature")[0].split()
    assert constraints[:3] == ["Permitted:", "DNS:allowed.test", "Excluded:"] and len(constraints) == 5
    sealed(host, CURL + URL, *FLAGS, secrets=[SECRET, "PRIVATE KEY-----\nM"])


def test_other_hosts_stay_unopened(host, api):
    other = certificate(host, "www.allowed.test")
    port = serve(host, Web, tls=other).port
    host.write("other.pem", other[0].read_text())
    fetch = f"curl -sS --cacert other.pem https://www.allowed.test:{port}/"
    assert sealed(host, fetch, *FLAGS, "--allow", f"www.allowed.test:{port}").stdout == "hello"


def test_a_stand_in_in_another_header_smuggles_no_key_of_the_commands_own(host, api):
    call = f'curl -sS -H "Authorization: Bearer own" -H "Private-Token: $API_KEY" {URL}'
    assert host.out(call, *FLAGS, *REACH) == "anonymous" and api.requests[0][2]["Authorization"] is None
    host.run(call, *FLAGS, *REACH, "--allow", "allowed.test")
    assert api.requests[1][2]["Authorization"] == "Bearer own"


def test_each_request_on_a_connection_is_judged(host, api):
    paths = ["v1/plain", "v1/plain", "v1/../admin", "v1/..%2Fb", "telemetry"]
    script = CURL + "--path-as-is -w '%{http_code} %{num_connects}\n' "
    result = sealed(host, script + " ".join(f"-o /dev/null https://allowed.test/{path}" for path in paths), *FLAGS)
    assert result.stdout.split("\n")[:5] == ["200 1", "200 0", "403 0", "400 1", "403 1"]
    assert len(api.requests) == 2 and uses(host) == {"relay api": 2}
    assert "GET /admin is not among the routes of relay api" in result.stderr and "telemetry" not in result.stderr
    logged = [json.loads(line) for line in (host.root / "net.log").read_text().splitlines()]
    assert [one["credentials"] for one in logged if one.get("credentials")] == [[{"name": "relay api", "count": 2}]]


def test_host_must_be_the_name_that_was_dialled(host, api):
    assert "Host is not the name" in sealed(host, CURL + "-H 'Host: other.test' " + URL, *FLAGS).stdout
    assert api.requests == []


def test_only_the_stand_in_earns_the_secret(host, api):
    assert sealed(host, f"curl -sS {URL}", *FLAGS).stdout == "anonymous\n"
    own = f"curl -sS -H 'Authorization: Bearer own' {URL} https://allowed.test/v2/plain"
    assert sealed(host, own, *FLAGS).stdout.count("to permit it: --allow allowed.test") == 2
    assert sealed(host, own, *FLAGS, "--allow", "allowed.test").stdout == "anonymous\n" * 2
    assert [request[2]["Authorization"] for request in api.requests] == [None, "Bearer own", "Bearer own"]
    assert uses(host) == {}


def test_the_address_rules_and_deny_rules_apply(host, api):
    assert "--allow-address 127.0.0.2" in host.out(CURL + URL, *FLAGS)
    assert not host.can(CURL + URL, *FLAGS, *REACH, "--deny", "allowed.test")
    assert api.requests == []


def test_an_echo_of_the_secret_is_replaced(host, api):
    urls = " ".join(f"https://allowed.test/v1/{path}" for path in ["echo", "drip", "echo?always"])
    shown = sealed(host, CURL + "-i --compressed -H 'Range: bytes=9-' " + urls, *FLAGS).stdout
    assert shown.count("Bearer hutch-relay-placeholde") == 3 and "session=1" not in shown
    assert "502 hutch: the server compressed" in shown and not any(request[2]["Range"] for request in api.requests)


def test_events_and_uploads_stream(host, api):
    script = f"""{CURL} -N https://allowed.test/v1/stream |
        while read -r line; do echo $line; {CURL} https://allowed.test/v1/heard; done
        head -c 5000000 /dev/zero | {CURL} -X POST -T - https://allowed.test/v1/upload"""
    assert sealed(host, script, *FLAGS).stdout.split() == ["data:", "first", "data:", "second", "granted"]
    assert len(api.requests[-1][3]) == 5000000


def test_websocket_works_and_is_searched_across_fragments(host, api):
    script = """/usr/bin/python3 -c 'import os, websocket
peer = websocket.create_connection("wss://allowed.test/v1/socket", header={"Authorization": os.environ["API_KEY"]})
peer.send("ping"); print(peer.recv(), peer.recv())'"""
    assert sealed(host, script, *FLAGS).stdout == "ping Bearer hutch-relay-placeholde\n"


def test_a_failing_source_gives_a_502_that_names_it(host, api):
    host.script("~/bin/vault", f"[ -e ~/unlocked ] && echo run >> ~/runs && echo {SECRET}")
    write_profile(host, '{ command = ["~/bin/vault"] }')
    result = sealed(host, CURL + "-i " + URL, *FLAGS)
    assert "502 hutch: relay api got no secret from the command vault" in result.stdout and "status 1" in result.stderr
    host.write("~/unlocked")
    assert sealed(host, f"{CURL} {URL}; {CURL} {URL}", *FLAGS).stdout == "granted\n" * 2
    assert host.path("~/runs").read_text() == "run\n"


def test_a_false_upstream_gets_nothing(host, api):
    certificate(host, "allowed.test")
    assert "TLS to allowed.test failed" in sealed(host, CURL + URL, *FLAGS).stdout
    assert api.requests == []


def test_the_plan_tells_of_it(host, api):
    assert host.plan(*FLAGS)["network"]["relays"][0]["intercept"] is True
    assert "only through a relay" in host.hutch("why", *FLAGS, "allowed.test").stdout
    assert "needs network isolation" in host.refusal(*FLAGS, "--host-network")
